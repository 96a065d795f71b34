import numpy as np
import pytest

from tests.support.onnx_models import (
    check_against_onnxruntime,
    imported,
    onnx_model,
    ops_of,
    run_variant,
)

LOWEST = np.finfo(np.float32).min
NUMBERS = {
    "zero": 0.0,
    "half": 0.5,
    "one": 1.0,
    "two": 2.0,
    "three": 3.0,
    "five": 5.0,
    "six": 6.0,
    "sixth": 1 / 6,
    "root2": 2**0.5,
    "tiny": 1e-5,
    "cubic": 0.044715,
    "lowest": LOWEST,
    "tanh_slope": (2 / np.pi) ** 0.5,
    "deep_six": [[[6.0]]],
    "row": [1.0, 2.0, 3.0, 4.0],
}
RELU6 = "a = Add(x, three) g = Clip(a, zero, six)"
ERF_GATE = "a = Div(x, root2) e = Erf(a) g = Add(e, one)"
TANH_GATE = """c = Pow(x, three) k = Mul(c, cubic) s = Add(x, k) a = Mul(s, tanh_slope)
    t = Tanh(a) g = Add(t, one)"""
NORM = """m = ReduceMean<axes=[-1]>(x) d = Sub(x, m) q = Pow(d, two) v = ReduceMean<axes=[-1]>(q)
    e = Add(v, tiny) r = Sqrt(e) n = Div(d, r)"""


def spelled(nodes, outputs="float y"):
    return onnx_model(f"g (float[3,4] x, float[3,4] z) => ({outputs}) {{ {nodes} }}", **NUMBERS)


@pytest.mark.parametrize(
    ("op", "nodes"),
    [
        ("hardswish", f"{RELU6} p = Mul(x, g) y = Div(p, six)"),
        ("hardswish", f"{RELU6} p = Mul(sixth, g) y = Mul(p, x)"),
        ("hardswish", "g = HardSigmoid<alpha=0.16666667>(x) y = Mul(x, g)"),
        ("swish", "g = Sigmoid(x) y = Mul(g, x)"),
        ("swish", "a = Mul(x, three) g = Sigmoid(a) y = Mul(x, g)"),
        ("gelu", f"{ERF_GATE} p = Mul(x, g) y = Mul(p, half)"),
        ("gelu", f"{ERF_GATE} p = Mul(x, half) y = Mul(p, g)"),
        ("gelu", f"{TANH_GATE} p = Mul(x, half) y = Mul(p, g)"),
        ("layer_norm", f"{NORM} y = Identity(n)"),
        ("layer_norm", f"{NORM} w = Mul(row, n) y = Add(w, row)"),
        ("scale", "y = Mul(three, x)"),
        ("scale", "y = Add(x, three)"),
        ("scale", "y = Sub(x, three)"),
        ("scale", "y = Sub(three, x)"),
        ("scale", "y = Div(x, two)"),
    ],
)
def test_an_idiom_becomes_one_op(op, nodes):
    assert ops_of(check_against_onnxruntime(spelled(nodes))) == [op]


@pytest.mark.parametrize(
    ("op", "nodes"),
    [
        ("hardswish", f"{RELU6} p = Mul(x, g) y = Div(p, five)"),
        ("hardswish", f"{RELU6} p = Mul(z, g) y = Div(p, six)"),
        ("hardswish", f"{RELU6} p = Mul(x, g) y = Div(p, deep_six)"),
        ("hardswish", "a = Add(x, three) g = Clip(a, zero, five) p = Mul(x, g) y = Div(p, six)"),
        ("hardswish", "g = HardSigmoid(x) y = Mul(x, g)"),
        ("swish", "g = Sigmoid(z) y = Mul(x, g)"),
        ("gelu", "a = Div(x, two) e = Erf(a) g = Add(e, one) p = Mul(x, g) y = Mul(p, half)"),
        ("layer_norm", NORM.replace("[-1]", "[0]") + " y = Identity(n)"),
        ("layer_norm", NORM.replace("[-1]>(q)", "[0, 1]>(q)") + " y = Identity(n)"),
        ("layer_norm", NORM.replace("Sub(x", "Sub(z") + " y = Identity(n)"),
        ("scale", "y = Div(x, three)"),
        ("scale", "y = Div(two, x)"),
        ("scale", "y = Mul(x, deep_six)"),
    ],
)
def test_a_near_miss_is_left_alone(op, nodes):
    assert op not in ops_of(check_against_onnxruntime(spelled(nodes)))


def test_a_step_that_something_else_reads_survives():
    model = spelled(f"{RELU6} p = Mul(x, g) y = Div(p, six)", "float y, float g")
    assert ops_of(check_against_onnxruntime(model)) == ["scale", "clip", "hardswish"]


@pytest.mark.parametrize("variant", ["bf16", "bf16-wide", "bf16-no-scale-skip+orphans"])
@pytest.mark.parametrize(
    "masking",
    [
        "off = Sub(one, z) mask = Mul(off, lowest) s = Add(x, mask)",
        "keep = Greater(z, zero) s = Where(keep, x, lowest)",
        "off = Sub(one, z) wide = Expand(lowest, four) mask = Mul(off, wide) s = Add(x, mask)",
    ],
)
def test_a_mask_of_the_lowest_float_gives_no_nan_in_bf16(masking, variant):
    model = spelled(f"four = Shape(row) {masking} y = Softmax(s)")
    inputs = {"x": np.ones((3, 4), np.float32), "z": np.tri(3, 4, -1, dtype=np.float32)}
    found = run_variant(check_against_onnxruntime(model, inputs), inputs, variant)["y"]
    np.testing.assert_allclose(found, [[0.25] * 4, [1, 0, 0, 0], [0.5, 0.5, 0, 0]])


def test_a_mask_that_is_also_an_output_keeps_its_value():
    graph = imported(spelled("s = Mul(z, lowest) y = Softmax(s)", "float y, float s"))
    ones = np.ones((3, 4), np.float32)
    assert (run_variant(graph, {"x": ones, "z": ones})["s"] == LOWEST).all()
