import functools

import numpy as np
import pytest

from perfkit.errors import PerfkitError
from perfkit.lab.ir.text import to_text
from perfkit.lab.models.loader import builtin_names, load_model
from perfkit.lab.models.shapes import parse_shapes
from perfkit.lab.passes.variant import Rule
from perfkit.lab.runtime.executable import Executable
from perfkit.lab.runtime.reference import reference_values
from perfkit.lab.study.accuracy import Reference
from tests.support.graphs import placed, program_of

loaded = functools.cache(load_model)


@pytest.mark.parametrize("name", builtin_names())
def test_each_model_is_accurate_in_each_precision(name):
    model = loaded(name)
    reference = Reference(model)
    assert reference.accuracy_of(program_of(model, "fp32")).error < 2e-5
    for path in (None, "widened"):
        program = program_of(model, "bf16-wide", bf16_path=path)
        assert 1e-4 < reference.accuracy_of(program).error < 0.04


@pytest.mark.parametrize("rule", Rule)
def test_each_rule_changes_its_own_model(rule):
    graph = loaded(rule.value).graph
    assert to_text(placed(graph)) != to_text(placed(graph, f"bf16-no-{rule}"))


def test_picodet_is_as_large_as_picodet_s():
    graph = loaded("picodet").graph
    convolutions = [node for node in graph.nodes if node.op == "conv2d"]
    assert (len(convolutions), sum(n.attrs["groups"] > 1 for n in convolutions)) == (98, 33)
    untrained = (".mean", ".variance", ".steps", ".centres", ".strides")
    parameters = sum(w.size for name, w in graph.weights.items() if not name.endswith(untrained))
    assert parameters == pytest.approx(1_186_496, abs=10)
    assert graph.types["scores"].shape == (1, 80, 2125)


@pytest.mark.parametrize("on_noise", [False, True])
def test_picodets_activations_neither_vanish_nor_blow_up(on_noise):
    model = loaded("picodet")
    noise = np.random.default_rng(5).standard_normal((1, 3, 320, 320), np.float32)
    wanted = [node.name for node in model.graph.nodes if node.op == "hardswish"]
    inputs = {"image": noise} if on_noise else model.inputs
    values = reference_values(model.graph, inputs, [*wanted, "nms:2"])
    assert all(0.3 < values[name].std() < 4 for name in wanted)
    assert 100 < values["nms:2"][0] < (5000 if on_noise else 500)


def test_a_lost_bias_floods_nms_unless_the_scale_is_skipped():
    def corrupt_bias(node):
        biased = node.op == "scale" and node.precision == "bf16" and node.attrs["bias"]
        return node.with_attrs(bias=1.0) if biased else node

    model = loaded("picodet")
    reference = Reference(model)
    skipped, flooded = (
        reference.accuracy_of(program_of(model, variant, rewrite=corrupt_bias))
        for variant in ("bf16", "bf16-no-scale-skip")
    )
    assert skipped.nms_candidates < 500 and skipped.boxes.survived > 85
    assert flooded.nms_candidates == 170_000 and flooded.error > 10


def test_a_built_in_takes_another_shape():
    model = load_model("PicoDet", {"image": (2, 3, 64, 96)})
    outputs = Executable(placed(model.graph)).run(model.inputs)
    assert outputs["detections"].shape == (2, 100, 6)
    usual = loaded("picodet").graph.weights
    assert all(
        np.array_equal(w, usual[k]) for k, w in model.graph.weights.items() if "decode" not in k
    )


@pytest.mark.parametrize(
    ("spec", "shapes", "message"),
    [
        ("picodett", {}, "one of: .*picodet, resnet18"),
        ("missing.onnx", {}, "no model file missing.onnx"),
        ("missing.json", {}, "no model file missing.json"),
        ("squash", {"image": (1,)}, "no input 'image'; give a shape for one of: x"),
        ("picodet", {"image": (3, 320)}, "needs four sizes"),
        ("picodet", {"image": (1, 3, 32000, 32000)}, "over the limit"),
        ("picodet", {"image": (1, 3, 100, 100)}, "multiples of 32"),
    ],
)
def test_a_bad_model_is_refused(spec, shapes, message):
    with pytest.raises(PerfkitError, match=message):
        load_model(spec, shapes)


@pytest.mark.parametrize("text", ["a=1x3", "a = 1X3", "a=1,3", "a=[1, 3]", "a=(1×3)"])
def test_shapes_as_people_type_them(text):
    assert parse_shapes([text]) == {"a": (1, 3)}


@pytest.mark.parametrize("texts", [["1x3"], ["a="], ["a=1x0"], ["a=-1x3"], ["a=1", "a=2"]])
def test_a_bad_shape_is_refused(texts):
    with pytest.raises(PerfkitError, match="shape"):
        parse_shapes(texts)
