import pytest

from perfkit.errors import PerfkitError
from perfkit.lab.passes.conversions import count_conversions
from perfkit.lab.passes.variant import Rule, parse_variant
from tests.support.graphs import graph_of, placed, sequence

INTEGERS = {"x": {"shape": [4, 4], "dtype": "int32"}}


@pytest.mark.parametrize("bias", [0.0, 1.0])
def test_the_scale_skip_looks_at_bias_after_scale_alone(bias):
    after = graph_of(("s = scale x", {"bias": bias}))
    before = graph_of(("s = scale x", {"bias": bias, "bias_after_scale": False}))
    assert sequence(placed(after)) == "scale"
    assert sequence(placed(after, "bf16-no-scale-skip")) == "Q scale* DQ"
    assert sequence(placed(before)) == "Q scale* DQ"


@pytest.mark.parametrize(
    "op",
    [
        ("r = reshape x", {"shape": [5, 125]}),
        "r = reshape x shape",
        ("r = max_pool2d x", {"kernel": 2}),
        "r = global_avg_pool2d x",
    ],
)
def test_a_shape_or_a_kernel_size_counts_only_with_the_rule_off(op):
    shape = {"shape": [2], "dtype": "int64", "values": [5, 125]}
    graph = graph_of(op, inputs={"x": [5, 5, 5, 5]}, weights={"shape": shape})
    name = graph.nodes[0].op
    assert sequence(placed(graph)) == f"Q {name}* DQ"
    assert sequence(placed(graph, "bf16-no-data-operands")) == name


@pytest.mark.parametrize("variant", ["bf16", "bf16-wide", "bf16-no-data-operands"])
def test_integer_data_is_never_placed(variant):
    graph = graph_of("a = add x x", ("r = reshape a", {"shape": [16]}), inputs=INTEGERS)
    assert sequence(placed(graph, variant)) == "add reshape"


def test_a_reshape_to_an_unknown_target_stays_in_fp32():
    assert sequence(placed(graph_of(("r = reshape x", {"shape": [-1]})))) == "reshape"


def test_each_element_of_a_list_is_converted():
    split = ("p = split x", {"sections": [1, 3], "axis": 1})
    graph = graph_of(split, ("k = concat p:1 p:0", {"axis": 1}))
    assert sequence(placed(graph, "bf16-no-squash")) == "Q split* DQ DQ Q Q concat* DQ"
    assert sequence(placed(graph)) == "Q split* concat* DQ"


def test_softmax_is_placed_and_swish_fused_only_with_their_rule():
    graph = graph_of("c = conv2d x w", "a = swish c", "s = softmax a")
    assert sequence(placed(graph)) == "Q conv2d* softmax* DQ"
    assert sequence(placed(graph, "bf16-no-softmax-swish")) == "Q conv2d* DQ swish softmax"


def test_nhwc_data_is_reordered_only_with_the_rule_off():
    graph = graph_of("c = conv2d x w", "m = multiply c x", "free = add x x", outputs=["m", "free"])
    assert "reorder" not in sequence(placed(graph))
    assert sequence(placed(graph, "bf16-no-nhwc-elementwise")) == (
        "Q conv2d* reorder* reorder* multiply* reorder* DQ add* DQ"
    )


def test_only_a_cast_between_fp32_and_bf16_joins_the_region():
    casts = [("a = cast c", {"dtype": "bfloat16"}), ("b = cast a", {"dtype": "float32"})]
    graph = graph_of("c = conv2d x w", *casts, ("d = cast b", {"dtype": "int32"}))
    assert sequence(placed(graph)) == "Q conv2d* cast* cast* DQ cast"
    assert sequence(placed(graph, "bf16-no-onednn-cast")) == "Q conv2d* DQ cast cast cast"


def test_an_orphan_returns_to_fp32():
    graph = graph_of("a = swish x", "r = relu a", "b = swish r")
    assert [(n.precision, n.rule) for n in placed(graph).nodes][1] == ("fp32", "orphans")
    assert sequence(placed(graph, "bf16-no-orphans")) == "swish Q relu* DQ swish"
    assert sequence(placed(graph, "bf16-wide")) == "Q swish* relu* swish* DQ"


def test_squash_drops_pairs_and_repeats():
    graph = graph_of("a = add x x", "r = relu a")
    assert sequence(placed(graph, "bf16-no-squash")) == "Q Q add* DQ Q relu* DQ"
    squashed = placed(graph)
    assert sequence(squashed) == "Q add* relu* DQ"
    assert count_conversions(squashed) == 2


def test_squash_keeps_a_rounding():
    assert sequence(placed(graph_of("q = quantize x", "d = dequantize q"))) == "Q DQ"


def test_a_rewrite_sees_the_placed_nodes_and_is_checked():
    graph = graph_of(("s = scale x", {"bias": 0.25, "bias_after_scale": False}))

    def lose_bias(node):
        return node.with_attrs(bias=1) if node.precision == "bf16" else node

    assert placed(graph, rewrite=lose_bias).nodes[1].attrs["bias"] == 1
    assert placed(graph, "fp32", rewrite=lose_bias).nodes[0].attrs["bias"] == 0.25
    for bad in (lambda node: node.with_attrs(bais=1), lambda node: None):
        with pytest.raises(PerfkitError, match="node 's'"):
            placed(graph, rewrite=bad)


@pytest.mark.parametrize(
    "text", ["bf16-no-squash+orphans", " BF16-no-orphans+no-squash", "bf16_no_squash+orphans"]
)
def test_a_variant_has_one_name_however_it_is_typed(text):
    assert parse_variant(text).name == "bf16-no-orphans+squash"


@pytest.mark.parametrize("text", ["bf17", "bf16-no-sqash", "bf16-no-", "fp32-no-squash", ""])
def test_an_unknown_variant_names_the_rules(text):
    with pytest.raises(PerfkitError, match=", ".join(Rule)):
        parse_variant(text)
