"""Imports a torch module by the way that users' modules take."""

import sys
import types

import numpy as np
import torch

from perfkit.lab.importers.torch_export import load_callable
from perfkit.lab.runtime.reference import run_reference
from tests.support.onnx_models import run_variant


class Calling(torch.nn.Module):
    def __init__(self, function, **layers):
        super().__init__()
        self.function = function
        self.layers = torch.nn.ModuleDict(layers)

    def forward(self, x):
        return self.function(x, **self.layers)


def import_factory(factory, **shapes):
    source = types.ModuleType("a_users_module")
    source.build = factory
    sys.modules[source.__name__] = source
    return load_callable("a_users_module:build", shapes)


def check_against_torch(module, x):
    """`module` returns a dict. Both runtimes must agree with it. Returns the graph."""
    graph, inputs = import_factory(lambda: (module, x))
    with torch.no_grad():
        expected = {name: result.numpy() for name, result in module(x.clone()).items()}
    for outputs in (run_reference(graph, inputs), run_variant(graph, inputs)):
        assert list(outputs) == list(expected)
        for name, wanted in expected.items():
            np.testing.assert_allclose(outputs[name], wanted, 1e-4, 1e-5, err_msg=name, strict=True)
    for name, rounded in run_variant(graph, inputs, "bf16-wide").items():
        assert (rounded.shape, rounded.dtype) == (expected[name].shape, expected[name].dtype)
    return graph
