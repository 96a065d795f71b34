import json
import math
from xml.etree import ElementTree

import numpy as np
import pytest

import perfkit
from perfkit.shipped.accuracy import relative_error
from tests.support.graphs import document


def write(tmp_path, *ops, **parts):
    (tmp_path / "g.json").write_text(json.dumps(document(*ops, **parts)))
    return tmp_path / "g.json"


def texts(svg):
    return [text.text for text in ElementTree.parse(svg).iter("{http://www.w3.org/2000/svg}text")]


@pytest.mark.parametrize(
    ("actual", "expected", "error"),
    [
        ([3, 5], [3, 4], 0.2),
        ([0, 2], [0, 0], 2),
        ([math.nan, 1], [1, 1], math.inf),
        ([-math.inf, 2], [-math.inf, 1], 1),
        ([math.inf, 1], [-math.inf, 1], math.inf),
        ([1j], [1], 2**0.5),
        ([], [], 0),
    ],
)
def test_relative_error(actual, expected, error):
    assert relative_error(np.array(actual), np.array(expected)) == pytest.approx(error)


def test_run_reports_the_worst_output_and_saves_the_last_variants(tmp_path):
    path = write(tmp_path, "exact = tanh x", "rounded = relu x", outputs=["exact", "rounded"])
    np.save(tmp_path / "x.npy", np.full((1, 4, 8, 8), 1.001))
    result = perfkit.run(path, input=tmp_path / "x.npy", threads=2, save_outputs=tmp_path / "o.npz")
    fp32, bf16 = result.variants
    assert (fp32.error, fp32.conversions, fp32.bf16_ops, fp32.ratio) == (0, 0, 0, 1)
    assert (bf16.error, bf16.conversions, bf16.bf16_ops) == (pytest.approx(1e-3, rel=0.01), 2, 1)
    assert 0 < bf16.interval[0] <= bf16.median <= bf16.interval[1]
    assert np.load(tmp_path / "o.npz")["rounded"].max() == 1


def test_the_profile_finds_where_the_error_grows(tmp_path):
    # Adding 100 in bf16 leaves a step of 0.5, and taking it away again lays that bare.
    up, down = ({"bias": bias, "bias_after_scale": False} for bias in (100, -100))
    path = write(tmp_path, ("up = scale x", up), ("down = scale up", down), "last = relu down")
    (variant,) = perfkit.run(path, variants="bf16", profile=True).variants
    compared = [node for node in variant.profile if node.error is not None]
    assert [node.name for node in compared] == ["up", "down", "last"]
    assert max(compared, key=lambda node: node.error_added).name == "down"
    assert compared[-1].error == variant.error
    assert all(node.seconds > 0 for node in variant.profile)


def test_ablate_measures_the_rules_that_change_the_graph():
    effects = {effect.rule: effect for effect in perfkit.ablate("data-operands").rules}
    assert len(effects) == 7
    effect = effects.pop("data-operands")
    assert (effect.conversions_with, effect.conversions_without, effect.error_without) == (2, 0, 0)
    assert effect.error_with > 0
    assert effect.interval[0] <= effect.ratio <= effect.interval[1]
    assert all(not other.changes_graph and other.ratio == 1 for other in effects.values())


def test_explain_against_shows_only_what_differs(tmp_path):
    svg = tmp_path / "d.svg"
    result = perfkit.explain("scale-skip", against="bf16-no-scale-skip", svg=svg)
    assert [(n.name, n.precision, n.rule) for n in result.nodes] == [
        ("conv1.dequantize", "fp32", "conversion"),
        ("bias_after", "fp32", "scale-skip"),
        ("conv2.quantize0", "fp32", "conversion"),
    ]
    assert [(n.name, n.precision) for n in result.against_nodes] == [("bias_after", "bf16")]
    assert result.op_counts == {"quantize": 2, "dequantize": 2, "conv2d": 2, "scale": 2}
    assert "bias_after" in texts(svg) and "bias_before" not in texts(svg)


def test_a_saved_graph_is_the_model(tmp_path):
    built_in = perfkit.explain("nhwc-elementwise", save_graph=tmp_path / "m.json")
    assert perfkit.explain(tmp_path / "m.json").nodes == built_in.nodes


@pytest.mark.parametrize(
    "name", ["<script>alert(1)</script>", 'a"b&amp;c', "ends\\", "\\N\\G", "é'>"]
)
def test_a_name_stays_text_in_a_picture(name, tmp_path):
    perfkit.explain(write(tmp_path, f"{name} = relu x"), svg=tmp_path / "g.svg")
    assert name in texts(tmp_path / "g.svg")


@pytest.mark.parametrize(
    ("study", "options", "message"),
    [
        (perfkit.run, {"save_outputs": "."}, "not a plain file"),
        (perfkit.run, {"save_outputs": "x.npz", "input": "./x.npz"}, "x.npz would replace"),
        (perfkit.explain, {"save_graph": "g.json"}, "g.json would replace"),
        (perfkit.explain, {"svg": "g.json/g.svg"}, "g.json is no writable folder"),
        (perfkit.explain, {"svg": "g.png"}, "end its name in .svg"),
    ],
)
def test_a_bad_output_file_is_refused(tmp_path, monkeypatch, study, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(perfkit.PerfkitError, match=message):
        study(write(tmp_path, "y = relu x"), **options)
    assert [path.name for path in tmp_path.iterdir()] == ["g.json"]
