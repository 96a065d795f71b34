from dataclasses import dataclass

import numpy as np
import pytest
import torch
from torch import nn

from perfkit.errors import PerfkitError
from perfkit.lab.importers.torch_export import load_callable
from perfkit.lab.ir.text import to_text
from perfkit.lab.runtime.reference import run_reference
from tests.support.commands import perfkit_json
from tests.support.onnx_models import ops_of
from tests.support.torch_models import Calling, check_against_torch, import_factory

USERS_FILE = """
import torch

class Net(torch.nn.Module):
    def forward(self, x):
        return torch.lgamma(x).relu()

def build():
    print("loading")
    return Net(), (torch.ones(2, 3),)
"""


@dataclass
class Result:
    scores: torch.Tensor
    extras: dict
    loss: None = None


class Masked(nn.Module):
    def forward(self, pair, factor=1, *, mask=None, **more):
        scores = (pair[0] - 2 * pair[1]) * mask * factor
        return Result(scores, {"parts": [more["bias"] + 1, pair[0]], "label": "text"})


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(1))
        self.register_buffer("offset", torch.ones(3), persistent=False)

    def forward(self, x):
        self.calls += 1
        return x + self.calls + self.offset


def failure(load, *args, **shapes):
    with pytest.raises(PerfkitError) as caught:
        load(*args, **shapes)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_explain_finds_a_module_in_the_working_directory_and_says_what_is_opaque(tmp_path):
    (tmp_path / "my_net.py").write_text(USERS_FILE)
    # This keeps the working directory off the path, as the installed command does.
    report = perfkit_json("explain", "my_net:build", cwd=tmp_path, env={"PYTHONSAFEPATH": "1"})
    (opaque,) = (node for node in report["nodes"] if node["op"] == "aten")
    assert opaque["precision"] == "fp32"
    assert "opaque" in opaque["reason"] and "aten.lgamma" in opaque["reason"]


def test_a_module_may_be_given_by_its_path(tmp_path):
    (tmp_path / "net_by_path.py").write_text(USERS_FILE)
    graph, _ = load_callable(f"{tmp_path}/net_by_path.py:build", {})
    assert ops_of(graph) == ["aten", "relu"]


def test_in_place_ops_reach_their_views():
    def forward(x):
        y = x * 2
        row = y[0]
        y.relu_()
        y[:, 1:] += 1
        x.mul_(3)
        return {"row": row, "y": y, "x": x + 0}

    check_against_torch(Calling(forward), torch.tensor([[-1.0, 2, -3], [4, -5, 6]]))


def test_a_module_in_training_mode_is_imported_for_inference_with_stable_names():
    def build():
        block = nn.Sequential(nn.Conv2d(2, 2, 1), nn.BatchNorm2d(2), nn.Dropout(0.9))
        return Calling(lambda x, block: x + block(x), block=block), torch.randn(1, 2, 3, 3)

    (graph, _), (again, _) = import_factory(build), import_factory(build)
    assert [(node.name, node.op) for node in graph.nodes] == [
        ("layers.block.0", "conv2d"),
        ("layers.block.1", "batch_norm"),
        ("add", "add"),
    ]
    assert to_text(graph) == to_text(again)
    weight = "layers.block.0.weight"
    np.testing.assert_array_equal(graph.weights[weight], again.weights[weight])


def test_keyword_and_nested_inputs_and_dataclass_outputs():
    one = torch.ones(2)
    examples = {"mask": torch.tensor([1, 0]), "pair": (one, one), "factor": 3, "bias": one}
    graph, inputs = import_factory(lambda: (Masked(), examples))
    assert list(inputs) == list(graph.inputs) == ["pair.0", "pair.1", "mask", "bias"]
    outputs = run_reference(graph, {**inputs, "pair.1": np.float32([5, 5])})
    assert {name: array.tolist() for name, array in outputs.items()} == {
        "scores": [-27, 0],
        "extras.parts.0": [2, 2],
        "extras.parts.1": [1, 1],
    }


def test_every_run_starts_from_the_same_buffers():
    graph, inputs = import_factory(lambda: (Counting(), torch.zeros(3)))
    assert [run_reference(graph, inputs)["output"].tolist() for _ in range(2)] == [[2, 2, 2]] * 2


def test_a_shape_repeats_or_cuts_the_example():
    example = torch.tensor([[1, 2, 3]])
    graph, inputs = import_factory(lambda: (nn.Embedding(4, 5), example), input=(2, 2))
    assert inputs["input"].tolist() == [[1, 2], [1, 2]]
    assert graph.types[graph.outputs["output"]].shape == (2, 2, 5)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({"x": (1, 3)}, "no input 'x'; give --shape for one of: 'input'"),
        ({"input": (3,)}, "cannot be resized to [3]"),
        ({"input": (1, 4)}, "torch.export cannot trace the module"),
    ],
)
def test_a_wrong_shape(shapes, message):
    assert message in failure(import_factory, lambda: (nn.Linear(3, 2), torch.ones(1, 3)), **shapes)


def raising():
    raise FileNotFoundError("weights.pt\nand more")


def calling(function):
    return lambda: (Calling(function), torch.ones(3))


@pytest.mark.parametrize(
    ("factory", "message"),
    [
        (raising, "calling it failed (FileNotFoundError: weights.pt)"),
        (lambda: exit(3), "SystemExit"),
        (lambda size: None, "must run without arguments"),
        (nn.ReLU(), "it is one ReLU; name a function"),
        (nn.ReLU, "it returned one ReLU; make it return (a torch.nn.Module, its example inputs)"),
        (lambda: (torch.ones(1), nn.ReLU()), "it returned (Tensor, ReLU)"),
        (lambda: (nn.ReLU(), np.ones(3)), "hold no tensor"),
        (lambda: (nn.ReLU(), {"x": torch.ones(1)}), "do not fit `forward`"),
        (calling(lambda x: None), "returns no tensor"),
        (calling(lambda x: x if x.sum() > 0 else -x), "torch.export cannot trace the module"),
        (calling(lambda x: (x.nonzero(), x.masked_select(x > 0))), "select.default, aten.nonzero"),
    ],
)
def test_a_bad_callable_gets_one_line_and_nothing_else(factory, message, capfd):
    assert message in failure(import_factory, factory)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("spec", "message"),
    [("no_such_module:build", "No module named 'no_such_module'"), ("json:build", "find build")],
)
def test_a_name_that_does_not_exist(spec, message):
    assert message in failure(load_callable, spec, {})
