"""Any graph, under any rules, means what it meant: but for rounding at the nodes marked bf16."""

import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from perfkit.lab.ir.text import to_text
from perfkit.lab.passes.fusion import fuse
from perfkit.lab.passes.pipeline import apply_variant
from perfkit.lab.passes.variant import FP32
from perfkit.lab.runtime.executable import Executable
from perfkit.lab.runtime.reference import run_node, run_reference
from perfkit.lab.runtime.tensors import to_array, to_tensor
from perfkit.shipped.accuracy import relative_error
from tests.support.graphs import random_graphs, seeded, variants


def rounding_reference(graph, marked, inputs):
    """Runs a graph that has no conversions in fp32, rounding what marked nodes read and give."""

    def rounded(tensors, node):
        wanted = node.name in marked
        return [t.bfloat16().float() if wanted and t.dtype == torch.float32 else t for t in tensors]

    values = {k: to_tensor(v, "float32") for k, v in {**graph.weights, **inputs}.items()}
    for node in graph.nodes:
        results = run_node(node, rounded([values[name] for name in node.inputs], node))
        values.update(zip(node.outputs, rounded(results, node), strict=True))
    return {name: to_array(values[value]) for name, value in graph.outputs.items()}


@settings(max_examples=300)
@given(random_graphs(), variants, st.booleans(), st.sampled_from([None, "widened"]))
def test_a_variant_agrees_with_a_reference_that_rounds_alike(graph, variant, fused, bf16_path):
    result = apply_variant(graph, variant, fuse=fused)
    assert to_text(result) == to_text(apply_variant(graph, variant, fuse=fused))
    marked = {node.name for node in result.nodes if node.precision == "bf16"}
    for node in result.nodes:
        if node.name in marked:
            assert {result.types[v].dtype for v in node.inputs + node.outputs} == {"bfloat16"}
    inputs = seeded(graph)
    expected = rounding_reference(fuse(graph, variant) if fused else graph, marked, inputs)
    actual = Executable(result, bf16_path=bf16_path).run(inputs)
    assert list(actual) == list(graph.outputs)
    # Unfused, only a near tie can round the other way. A fused kernel may also round once more.
    tolerance = 1e-2 if fused and marked else 1e-3
    for name, value in graph.outputs.items():
        assert result.types[result.outputs[name]] == graph.types[value]
        assert (actual[name].shape, actual[name].dtype) == (graph.types[value].shape, "float32")
        assert relative_error(actual[name], expected[name]) < tolerance


@settings(max_examples=150)
@given(random_graphs())
def test_fusion_keeps_fp32_values(graph):
    inputs = seeded(graph)
    actual = Executable(apply_variant(graph, FP32)).run(inputs)
    rounds = any(node.attrs.get("dtype") == "bfloat16" for node in graph.nodes)
    for name, expected in run_reference(graph, inputs).items():
        assert relative_error(actual[name], expected) < (1e-3 if rounds else 1e-5)
