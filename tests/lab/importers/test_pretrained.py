import numpy as np
import pytest

from perfkit.lab.passes.variant import Rule
from tests.support.commands import perfkit_json
from tests.support.onnx_models import ops_of, run_variant
from tests.support.pretrained import pretrained
from tools import import_figures
from tools.fetch_test_models import MINILM, PICODET, RESNET_WEIGHTS

BF16_VARIANTS = ["bf16", "bf16-wide", *(f"bf16-no-{rule}" for rule in Rule)]


def check_every_variant(model, reference, bf16_bound):
    assert list(model.graph.outputs) == list(reference)
    assert import_figures.error_of(model, "fp32", reference) < 1e-4
    for variant in BF16_VARIANTS:
        assert 1e-4 < import_figures.error_of(model, variant, reference) < bf16_bound, variant


@pytest.fixture(scope="module")
def minilm():
    pretrained(MINILM)
    return import_figures.minilm_and_reference()


def test_picodet_matches_onnxruntime():
    pretrained(PICODET)
    model, reference = import_figures.picodet_and_reference()
    ops = ops_of(model.graph)
    assert (ops.count("hardswish"), ops.count("clip"), ops.count("scale")) == (94, 0, 0)
    check_every_variant(model, reference, bf16_bound=0.3)


def test_minilm_matches_onnxruntime(minilm):
    ops = ops_of(minilm[0].graph)
    assert (ops.count("layer_norm"), ops.count("gelu")) == (13, 6)
    check_every_variant(*minilm, bf16_bound=0.05)


@pytest.mark.parametrize("variant", ["bf16", "bf16-wide", "bf16-no-scale-skip"])
@pytest.mark.parametrize("tokens", [0, 40])
def test_minilm_stays_finite_on_padding(minilm, variant, tokens):
    model, _ = minilm
    inputs = {**model.inputs, "attention_mask": (np.arange(128) < tokens)[None].astype(np.int64)}
    assert np.isfinite(run_variant(model.graph, inputs, variant)["last_hidden_state"]).all()


@pytest.mark.slow
def test_minilm_runs_from_the_command_line_on_seeded_tokens():
    arguments = ["--shape", "input_ids=1x16", "--variant", "fp32"]
    (fp32,) = perfkit_json("run", pretrained(MINILM), *arguments)["variants"]
    assert fp32["error"] < 1e-4


@pytest.mark.slow
def test_resnet50_matches_its_torch_module():
    pretrained(RESNET_WEIGHTS)
    model, reference = import_figures.resnet50_and_reference()
    assert "aten" not in ops_of(model.graph)
    assert "resnet.embedder.embedder.convolution" in model.graph.node_names
    check_every_variant(model, reference, bf16_bound=0.1)
