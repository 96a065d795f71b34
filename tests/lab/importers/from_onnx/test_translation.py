import pytest

from perfkit.errors import PerfkitError
from perfkit.lab.importers.building import builder
from tests.support.onnx_models import check_against_onnxruntime, imported, onnx_model, ops_of

LOCAL = '<domain: "local", opset_import: ["": 17, "local": 1]>'


def test_shape_arithmetic_is_folded():
    model = onnx_model(
        """g (float[N,3,4] x) => (float y) {
            shape = Shape(x)
            batch = Gather(shape, first)
            target = Concat<axis=0>(batch, rest)
            y = Reshape(x, target)
        }""",
        first=[0],
        rest=[-1],
    )
    assert ops_of(check_against_onnxruntime(model, x=(5, 3, 4))) == ["reshape"]


def test_nodes_keep_their_onnx_names_or_else_their_outputs():
    model = onnx_model("g (float[4] x) => (float y) { a = Relu(x) b = Tanh(a) y = Relu(b) }")
    model.graph.node[0].name = model.graph.node[2].name = "block/act"
    assert [node.name for node in imported(model).nodes] == ["block/act", "b", "block/act_1"]


def test_an_output_may_be_an_input_or_a_constant():
    text = "g (float[2] x) => (float same, int64 size) { same = Identity(x) size = Size(x) }"
    assert check_against_onnxruntime(onnx_model(text)).nodes == ()


def test_functions_are_inlined_with_their_attributes():
    model = onnx_model(f"""
        g (float[4] x) => (float y) {{ y = local.Twice<slope=0.3>(x) }}
        {LOCAL} Twice <slope> (a) => (c) {{
            b = LeakyRelu<alpha: float = @slope>(a)
            c = LeakyRelu<alpha: float = @slope>(b)
        }}""")
    assert [node.name for node in check_against_onnxruntime(model).nodes] == ["y/b", "y/c"]


@pytest.mark.parametrize(("rows", "op"), [(1, "relu"), (2, "tanh")])
def test_a_branch_on_a_shape_is_decided_on_import(rows, op):
    model = onnx_model(
        """g (float[N] x) => (float y) {
            size = Size(x)
            single = Equal(size, one)
            y = If(single) <
                then_branch = a () => (float[N] p) { p = Relu(x) },
                else_branch = b () => (float[N] q) { q = Tanh(x) }>
        }""",
        one=1,
    )
    assert ops_of(check_against_onnxruntime(model, x=(rows,))) == [op]


def test_one_error_lists_every_unsupported_op():
    model = onnx_model(f"""
        g (float[2,2] x) => (float y) {{
            a = Det(x)
            b = com.acme.Relu(a)
            c = Det(b)
            y = local.Inner(c)
        }}
        {LOCAL} Inner (a) => (b) {{ b = Hardmax(a) }}""")
    with pytest.raises(PerfkitError, match=r"Det \(×2\), Hardmax \(×1\), com.acme.Relu \(×1\);"):
        imported(model)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Relu(z)", "node 'y' .*'z' is used before it is defined"),
        ("y = Relu<mystery=1>(x)", "node 'y' .*'mystery' is not supported"),
        ("y = Relu<op=1>(x)", "node 'y' .*'op' is not supported"),
        ("y = Conv(x)", "node 'y' .*not valid"),
        ("y = Reshape(x, n)", "node 'y' .*shape is computed from the input's values"),
        ("y = Add(x, n)", "node 'y.add' .*mix float32 and int64"),
        ("y = Cast<to=8>(x)", "string, which is not supported"),
        ("y = Expand(x, huge)", "over the limit of 4 GiB"),
        ("z = Relu(x)", "'y' is used before it is defined"),
    ],
)
def test_a_broken_node_is_named(nodes, message):
    text = f"g (float[1] x, int64[1] n) => (float y) {{ {nodes} }}"
    with pytest.raises(PerfkitError, match=message):
        imported(onnx_model(text, huge=[2**20, 2**20]))


@pytest.mark.parametrize("opset", [9, 999])
def test_an_opset_out_of_range_is_refused(opset):
    with pytest.raises(PerfkitError, match=f"opset {opset}; export it for an opset from 11"):
        imported(onnx_model("g (float[2] x) => (float y) { y = Clip(x) }", opset))


def test_a_function_that_calls_itself_is_refused():
    model = onnx_model(f"""
        g (float[2] x) => (float y) {{ y = local.Again(x) }}
        {LOCAL} Again (a) => (b) {{ b = local.Again(a) }}""")
    with pytest.raises(PerfkitError, match="32 nested functions"):
        imported(model)


def test_folded_constants_count_against_the_size_limit(monkeypatch):
    monkeypatch.setattr(builder, "MAX_CONSTANT_BYTES", 1000)
    model = onnx_model("g (float[1] x) => (float y) { y = ConstantOfShape(s) }", s=[300])
    with pytest.raises(PerfkitError, match="weights and constants pass the limit"):
        imported(model)
