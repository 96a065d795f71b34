"""Settings and opsets that ONNX's own cases leave out, judged by onnxruntime."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.support.onnx_models import check_against_onnxruntime, onnx_model, ops_of


def one_node(node, shape, opset=17, **weights):
    return onnx_model(f"g (float{list(shape)} x) => (float y) {{ y = {node} }}", opset, **weights)


def normal(*shape):
    return np.random.default_rng(1).standard_normal(shape)


def numbers(data, low, high, count):
    return data.draw(st.lists(st.integers(low, high), min_size=count, max_size=count))


def padding(data, axes):
    mode = data.draw(st.sampled_from(["NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"]))
    return f"pads={numbers(data, 0, 1, 2 * axes)}" if mode == "NOTSET" else f'auto_pad="{mode}"'


@given(st.data(), st.integers(1, 3), st.sampled_from([1, 2]))
def test_convolution(data, axes, groups):
    pads = padding(data, axes)
    dilations = numbers(data, 1, 1 if "SAME" in pads else 2, axes)
    attrs = f"{pads}, strides={numbers(data, 1, 2, axes)}, dilations={dilations}, group={groups}"
    weights = {"w": normal(4, 2 // groups, *numbers(data, 2, 3, axes)), "b": normal(4)}
    shape = (2, 2, *numbers(data, 5, 7, axes))
    check_against_onnxruntime(one_node(f"Conv<{attrs}>(x, w, b)", shape, **weights))


@given(st.data(), st.integers(1, 2), st.sampled_from([1, 2]))
def test_transposed_convolution(data, axes, groups):
    pads = padding(data, axes)
    extra = numbers(data, 0, 0 if "SAME" in pads else 1, axes)
    attrs = f"{pads}, strides={[2] * axes}, output_padding={extra}, group={groups}"
    weights = {"w": normal(2, 3, *numbers(data, 2, 4, axes)), "b": normal(3 * groups)}
    shape = (1, 2, *numbers(data, 3, 5, axes))
    check_against_onnxruntime(one_node(f"ConvTranspose<{attrs}>(x, w, b)", shape, **weights))


@given(st.data(), st.integers(1, 3), st.integers(0, 1))
def test_pooling(data, axes, ceil_mode):
    op = data.draw(
        st.sampled_from(["MaxPool<", "AveragePool<", "AveragePool<count_include_pad=1,"])
    )
    pads = padding(data, axes)
    assume(not ceil_mode or pads.startswith("pads"))
    sizes = f"kernel_shape={numbers(data, 2, 3, axes)}, strides={numbers(data, 1, 2, axes)}"
    node = f"{op} {pads}, {sizes}, ceil_mode={ceil_mode}>(x)"
    check_against_onnxruntime(one_node(node, (2, 3, *numbers(data, 4, 7, axes)), opset=19))


@given(
    st.sampled_from(["nearest", "linear", "cubic"]),
    st.sampled_from(["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]),
    st.sampled_from(["round_prefer_floor", "floor", "ceil"]),
    st.tuples(*[st.sampled_from([0.5, 1.0, 2.0, 4.0])] * 2),
)
def test_resize(mode, coordinates, rounding, scales):
    assume(
        (mode, coordinates) != ("nearest", "align_corners")
    )  # float32 breaks its ties at random.
    attrs = f'mode="{mode}", coordinate_transformation_mode="{coordinates}"'
    node = f'Resize<{attrs}, nearest_mode="{rounding}">(x, , s)'
    check_against_onnxruntime(one_node(node, (1, 2, 6, 8), s=[1.0, 1.0, *scales]))


@pytest.mark.parametrize(
    ("mode", "op"), [("nearest", "nearest_interp"), ("linear", "bilinear_interp")]
)
def test_the_usual_upsampling_is_one_node(mode, op):
    model = one_node(f'Resize<mode="{mode}">(x, , , s)', (1, 2, 3, 5), s=[1, 2, 6, 10])
    assert ops_of(check_against_onnxruntime(model)) == [op]


BOUNDS = st.integers(-8, 8) | st.sampled_from([-(2**63), 2**62])


@given(BOUNDS, BOUNDS, st.sampled_from([-2, -1, 1, 3]))
def test_slice(start, end, step):
    operands = {"start": [start], "end": [end], "axis": [-1], "step": [step]}
    check_against_onnxruntime(one_node("Slice(x, start, end, axis, step)", (2, 5), **operands))


@given(st.data(), st.sampled_from(["constant", "edge", "reflect"]))
def test_pad(data, mode):
    pads = numbers(data, -1, 2, 4)
    check_against_onnxruntime(one_node(f'Pad<mode="{mode}">(x, p)', (5, 6), p=pads))


@pytest.mark.parametrize(
    "node",
    [
        "Softmax(x)",
        "LogSoftmax<axis=-2>(x)",
        "Squeeze<axes=[1]>(x)",
        "Unsqueeze<axes=[-1, 0]>(x)",
        "ReduceSum<axes=[0, 2], keepdims=0>(x)",
        "ReduceMean<axes=[2, 3], keepdims=0>(x)",
        "ReduceL2<axes=[-1]>(x)",
        "Dropout<ratio=0.3>(x)",
    ],
)
def test_opset_11(node):
    check_against_onnxruntime(one_node(node, (2, 1, 3, 4), opset=11))


def test_split_by_attribute():
    text = "g (float[2,5] x) => (float a, float b) { a, b = Split<axis=1, split=[2, 3]>(x) }"
    check_against_onnxruntime(onnx_model(text, opset=11))


def test_integer_arithmetic_stays_exact():
    model = onnx_model("g (int64[2] x) => (int64 y) { y = Add(x, one) }", one=1)
    graph = check_against_onnxruntime(model, {"x": np.array([2**60, -3])})
    assert ops_of(graph) == ["add"]


def test_the_sign_of_nan_is_nan():
    text = "g (float[8] x) => (float y) { root = Sqrt(x) y = Sign(root) }"
    check_against_onnxruntime(onnx_model(text, 17))


@pytest.mark.parametrize("op", ["ReduceL2", "ReduceLogSum"])
def test_a_reduction_of_integers_that_ends_in_a_root_or_a_logarithm(op):
    text = f"g (int32[3,5] x) => (int32 y) {{ y = {op}<axes=[1]>(x) }}"
    check_against_onnxruntime(onnx_model(text, 17))


def test_batch_normalization_of_a_vector():
    statistics = {name: abs(normal(1)) + offset for offset, name in enumerate("sbmv")}
    check_against_onnxruntime(one_node("BatchNormalization(x, s, b, m, v)", [5], **statistics))
