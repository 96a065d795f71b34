import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfkit.errors import PerfkitError
from perfkit.lab.ir.spec import spec_of
from perfkit.lab.passes.pinning import origins
from perfkit.lab.passes.pipeline import apply_variant
from perfkit.lab.passes.placement_file import Placement, read_placement, write_placement
from perfkit.lab.passes.variant import FP32, Variant, parse_variant
from perfkit.lab.runtime.executable import Executable
from perfkit.lab.runtime.reference import run_reference
from perfkit.shipped.accuracy import relative_error
from tests.support.graphs import graph_of, random_graphs, seeded, sequence
from tests.support.threads import one_thread  # noqa: F401

BLOCK = graph_of("c = conv2d x w", "r = relu c", ("s = scale r", {"scale": 3, "bias": 1}))


def pinned(graph, precisions, **options):
    return apply_variant(graph, Variant(placement=Placement("p.json", precisions)), **options)


def test_no_rule_overrides_the_file():
    """Both the scale skip and the orphans rule would put this scale back in fp32."""
    graph = graph_of("a = tanh x", ("s = scale a", {"bias": 1}), "b = tanh s")
    assert sequence(pinned(graph, {"a": "fp32", "s": "bf16", "b": "fp32"})) == (
        "tanh Q scale* DQ tanh"
    )


def test_nodes_fuse_only_within_one_precision():
    def names(**precisions):
        return pinned(BLOCK, precisions).node_names & BLOCK.node_names

    assert names(c="bf16", r="bf16", s="fp32") == {"c", "s"}
    assert names(c="bf16", r="fp32", s="fp32") >= {"c", "r"}


def test_a_node_that_cannot_take_bf16_stays_in_fp32_and_says_why():
    graph = graph_of("y = add x x", inputs={"x": {"shape": [4], "dtype": "int64"}})
    (node,) = pinned(graph, {"y": "bf16"}).nodes
    assert (node.precision, node.reason) == ("fp32", "its data is int64, not float32")


@given(random_graphs(), st.data())
def test_any_placement_is_honoured_and_keeps_the_meaning(graph, data):
    precisions = {n.name: data.draw(st.sampled_from(["fp32", "bf16"])) for n in graph.nodes}
    result = pinned(graph, precisions)
    unfused = {node.name: node.precision for node in pinned(graph, precisions, fuse=False).nodes}
    for node in graph.nodes:
        if node.op != "cast" and spec_of(node.op).bf16 != "never":
            assert unfused[node.name] == precisions[node.name]
    assert all(unfused[n.name] == n.precision for n in result.nodes if n.name in precisions)
    inputs = seeded(graph)
    outputs = Executable(result).run(inputs)
    assert list(outputs) == list(graph.outputs)
    for name, expected in run_reference(graph, inputs).items():
        assert relative_error(outputs[name], expected) < 0.1


@given(random_graphs())
def test_every_node_is_traced_to_the_fused_node_that_does_its_work(graph):
    graph = graph.pruned()
    assert set().union(*origins(apply_variant(graph, FP32), graph).values()) == graph.node_names


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["c", "r", "s", "old"], "the model has no node 'old';"),
        (["c"], r"it omits node 'r' \(and 1 more\)"),
        (["c", "act", "s"], "has no node 'act', and it omits node 'r'"),
    ],
)
def test_a_file_for_another_model_is_refused_by_node_name(names, message):
    with pytest.raises(PerfkitError, match=f"p.json does not fit this model: .*{message}"):
        pinned(BLOCK, dict.fromkeys(names, "bf16"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_survives_an_editor(tmp_path, encoding):
    path, precisions = tmp_path / "my placement", {"größe/卷积": "bf16", "b": "fp32"}
    write_placement(path, precisions, {"threads": 1})
    text = json.dumps(json.loads(path.read_bytes()), ensure_ascii=False, indent="\t")
    path.write_text(text, encoding, newline="\r\n")
    assert parse_variant(str(path)).placement.precisions == precisions


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"version": 1, "nodes": {"c": "fp16"}}', "node 'c' is 'fp16'; write"),
        ('{"version": 1, "nodes": {"c": "fp32", "c": "bf16"}}', "the key 'c' twice"),
        ('{"version": 2, "regions": []}', "version 2; upgrade perfkit"),
        ('{"nodes": {}}', "'version': Field required"),
        ('{"version": 1, "nodes": {"c": "bf', "line 1 column 31"),
        ('{"version": 1, "ops": [], "outputs": []}', "is not a placement file"),
        ("[]", "is not a placement file"),
        (None, "there is no placement file"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, message):
    if text:
        (tmp_path / "p.json").write_text(text)
    with pytest.raises(PerfkitError, match=message):
        read_placement(tmp_path / "p.json")
