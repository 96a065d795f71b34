"""Small ONNX models, and their results by perfkit and by onnxruntime."""

from pathlib import Path

import numpy as np
import onnxruntime
from onnx import numpy_helper, parser

from perfkit.lab.importers.onnx_model import import_model
from perfkit.lab.models.model import with_seeded_inputs
from perfkit.lab.passes.pipeline import apply_variant
from perfkit.lab.passes.variant import parse_variant
from perfkit.lab.runtime.executable import Executable
from perfkit.lab.runtime.reference import run_reference


def onnx_model(text, opset=17, **weights):
    """A model in ONNX's text syntax. Float weights become float32."""
    model = parser.parse_model(f'<ir_version: 9, opset_import: ["": {opset}, "local": 1]> {text}')
    for name, values in weights.items():
        array = np.asarray(values)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    return model


def imported(model, **shapes):
    return import_model(model, Path(), shapes)


def ops_of(graph):
    return [node.op for node in graph.nodes]


def run_variant(graph, inputs, variant="fp32"):
    return Executable(apply_variant(graph, parse_variant(variant))).run(inputs)


def run_onnxruntime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, dict(inputs))


def check_against_onnxruntime(model, inputs=None, **shapes):
    """Both of our runtimes must agree with it, and bf16 must keep the types. Returns the graph."""
    graph = imported(model, **shapes)
    inputs = inputs or with_seeded_inputs(graph).inputs
    expected = run_onnxruntime(model, inputs)
    for outputs in (run_reference(graph, inputs), run_variant(graph, inputs)):
        for found, wanted in zip(outputs.values(), expected, strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=2e-5, strict=True)
    rounded = run_variant(graph, inputs, "bf16-wide").values()
    assert [(a.shape, a.dtype) for a in rounded] == [(a.shape, a.dtype) for a in expected]
    return graph
