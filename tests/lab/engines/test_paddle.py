"""Real Paddle. Its bf16 passes run on any CPU, though its bf16 kernels need AVX-512."""

import re
from functools import cache

import numpy as np
import pytest

import perfkit
from perfkit.lab.engines import InexpressibleVariant
from perfkit.lab.engines._external import exposing
from perfkit.lab.engines.paddle import PaddleEngine, predictor
from perfkit.lab.models.loader import builtin_names
from perfkit.lab.models.model import with_seeded_inputs
from perfkit.lab.runtime.reference import run_reference
from perfkit.lab.study.accuracy import Reference
from perfkit.lab.study.description import describe
from perfkit.lab.study.notes import engine_notes
from perfkit.shipped.libraries import captured_output
from tests.support.engines import built, installed, small_model, with_bf16
from tests.support.graphs import graph_of
from tests.support.threads import one_thread  # noqa: F401

# What `enable_mkldnn_bfloat16` adds after the oneDNN passes, on a CPU that it accepts.
BF16_PASSES = [
    "cpu_bfloat16_placement_pass",
    "cpu_bfloat16_pass",
    "cpu_bfloat16_type_placement_pass",
    "cpu_special_ops_bf16_pass",
]
EPSILONS = [f"head.{level}.score.epsilon" for level in range(4)]


@pytest.fixture
def paddle():
    return installed("paddle")


@cache
def onednn_passes():
    """This release's own list, from the headings of a dump after every pass."""
    model = predictor.paddle_model(graph_of("y = relu x"))
    config = predictor.configuration(model, predictor.PredictorSettings(1, bf16=True))
    config.switch_ir_debug(True, [])
    with captured_output() as read:
        predictor.library().inference.create_predictor(config)
        names = re.findall(r"after (\w+) pass", read())
    if hasattr(config, "enable_onednn"):  # Some passes were renamed, but not in their headings.
        names = [name.replace("mkldnn", "onednn") for name in names]
    return names[: names.index("onednn_placement_pass") + 1]


@pytest.fixture
def planning(paddle, monkeypatch):
    """Paddle, made to plan in bf16 whatever the CPU. Its programs can be read, and not run."""
    if not paddle.has_bf16:
        if not predictor.has_new_ir():
            pytest.skip("Paddle 2 cannot be made to plan in bf16 on this CPU")
        usual = predictor.configuration
        is_early = paddle.version.startswith(("3.0.0-beta", "3.0.0-rc0"))
        passes = onednn_passes() + BF16_PASSES[: 4 - is_early]

        def configuration(model, settings):
            config = usual(model, settings)
            if settings.bf16:
                squash = [predictor.squash_pass()] * settings.squash
                config.enable_custom_passes(passes + squash, True)
                # It would run the conversions of the weights.
                config.delete_pass("constant_folding_pass")
            return config

        monkeypatch.setattr(predictor, "configuration", configuration)
        monkeypatch.setattr(PaddleEngine, "has_bf16", True)
    return paddle


def test_every_op_is_found_under_our_name(paddle):
    program = built(paddle, "picodet", "fp32")
    ours = small_model("picodet").graph
    convolutions = [node.name for node in program.graph.nodes if node.op == "conv2d"]
    assert sorted(convolutions) == sorted(n.name for n in ours.nodes if n.op == "conv2d")
    assert program.executions["backbone.stem"].fused == ("batch_norm", "hardswish")
    assert program.executions["head.0.attend"].fused == ("add", "sigmoid")
    assert "multiclass_nms3" in program.executions["nms"].kernel


def test_the_description_has_the_bias_the_candidates_values_and_times(paddle):
    program = built(paddle, "picodet", "fp32")
    nodes = {node["name"]: node for node in describe(program)["nodes"]}
    assert [nodes[name]["attrs"]["bias"] for name in EPSILONS] == [1e-9] * 4
    candidates = Reference(program.model).accuracy_of(program).nms_candidates
    assert nodes["nms"]["attrs"]["candidates"] == candidates > 0
    theirs = describe(built(installed("compiled"), "picodet", "fp32"))["nodes"]
    for node in theirs:
        if node["op"] in ("conv2d", "scale"):
            assert nodes[node["name"]]["result"] == node["result"]
            assert nodes[node["name"]]["values"] == pytest.approx(node["values"], abs=1e-3)
            assert min(nodes[node["name"]]["seconds"]) > 0


def test_paddles_passes_place_the_convolutions_and_skip_the_scale(planning):
    program = built(planning, "picodet", "bf16")
    convolutions = [node.name for node in program.graph.nodes if node.op == "conv2d"]
    if "beta" not in planning.version:
        assert [program.executions[name].ran_as for name in convolutions] == ["bf16"] * 98
    assert 0 < len(program.conversions) < 60 and not program.bf16_unused
    # The skip came with 3.0.0rc0. Before it, the bug is there for every biased scale.
    expected = ("bf16", 1) if "beta" in planning.version else ("fp32", pytest.approx(1e-9))
    if predictor.has_new_ir():
        for name in EPSILONS:
            done = program.executions[name]
            assert (done.ran_as, done.attrs["bias"]) == expected


def test_a_scale_that_escapes_the_skip_has_its_bias_turned_into_one(planning):
    if not predictor.has_new_ir():
        pytest.skip("Paddle 2 does not have this bug")
    program = built(planning, "picodet", "bf16-no-scale-skip")
    for name in EPSILONS:
        done = program.executions[name]
        assert (done.ran_as, done.attrs["bias"], done.attrs["bias_after_scale"]) == (
            "bf16",
            1,
            False,
        )
    said = engine_notes(planning, [program])[-1]
    assert "changed the bias of head.0.score.epsilon from 1e-09 to 1, and altered 3 more" in said


@pytest.mark.parametrize("model", builtin_names())
def test_each_model_is_planned_in_bf16_with_every_value_fetched_in_fp32(planning, model):
    program = built(planning, model, "bf16")
    counterparts = [program.counterpart(n, v) for n in program.graph.nodes for v in n.outputs]
    watched = predictor.paddle_model(exposing(program.source, filter(None, counterparts)))
    plan = predictor.Predictor(watched, predictor.PredictorSettings(1, bf16=True)).program
    for value in watched.fetched:
        dtype = watched.source.graph.types[value].dtype
        if dtype == "float32":
            assert plan.types[plan.outputs[watched.variables[value]]].dtype == dtype
    assert not [node.op for node in program.graph.nodes if "_op." in node.op]


def test_without_the_squash_pass_each_op_keeps_its_conversions(planning):
    squashed, kept = (built(planning, "squash", name) for name in ("bf16", "bf16-no-squash"))
    assert len(squashed.conversions) < len(kept.conversions)
    assert squashed.text != kept.text


def test_writing_the_bias_first_computes_the_same(paddle, monkeypatch):
    monkeypatch.setattr(PaddleEngine, "has_bf16", False)
    program = built(paddle, "scale-skip", "bf16-no-scale-skip")
    assert program.executions["bias_after"].attrs["bias_after_scale"] is False
    assert Reference(program.model).accuracy_of(program).error < 1e-6
    assert program.bf16_unused


@pytest.mark.slow
def test_the_scale_skip_is_worth_the_detector():
    with_bf16("paddle")
    effects = {each.rule: each for each in perfkit.ablate("picodet", engine="paddle").rules}
    skip, squash = effects.pop("scale-skip"), effects.pop("squash")
    assert skip.error_with < 0.1 and skip.error_without > 100
    assert skip.nms_candidates_without == 170_000 and "bias_after_scale" in skip.means
    assert squash.conversions_without > squash.conversions_with and "deleted" in squash.means
    assert not any(each.expressible for each in effects.values())


@pytest.mark.parametrize("variant", ["bf16-wide", "bf16-no-orphans", "bf16-no-squash+onednn-cast"])
def test_what_paddle_cannot_express_is_refused(paddle, variant):
    with pytest.raises(InexpressibleVariant, match="Paddle"):
        built(paddle, "squash", variant)


@pytest.mark.parametrize("threshold", [0.6, 2.0])
def test_its_nms_gives_our_rows_for_each_image(paddle, threshold):
    attrs = {"score_threshold": threshold, "keep": 7, "top_k": 5}
    inputs = {"b": [2, 30, 4], "s": [2, 3, 30]}
    graph = graph_of(
        ("n = multiclass_nms b s", attrs), inputs=inputs, outputs=["n:0", "n:1", "n:2"]
    )
    rng = np.random.default_rng(0)
    corners = rng.random((2, 30, 2), np.float32)
    given = {"b": np.dstack([corners, corners + 0.5]), "s": rng.random((2, 3, 30), np.float32)}
    actual = built(paddle, with_seeded_inputs(graph), "fp32").run(given)
    for name, expected in run_reference(graph, given).items():
        np.testing.assert_allclose(actual[name], expected, rtol=1e-6)
