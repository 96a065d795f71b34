"""`tune` on real kernels. Which placement wins depends on the machine, so nothing here asks."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest
from typer.testing import CliRunner

import perfkit
from perfkit.cli.main import build_app
from perfkit.lab.engines import load_engine
from perfkit.lab.models.loader import load_model
from perfkit.lab.passes.pipeline import apply_variant
from perfkit.lab.passes.variant import BF16, FP32
from perfkit.lab.study.tuning.costs import ALL_FP32
from perfkit.lab.study.tuning.measurer import ModelMeasurer
from tests.support.graphs import IMAGE, document
from tests.support.threads import one_thread  # noqa: F401

BLOCK = document("a = conv2d x w", "r = relu a", "b = conv2d r w", "y = softmax b")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.json").write_text(json.dumps(BLOCK))
    for seed in range(3):
        np.save(f"{seed}.npy", np.random.default_rng(seed).normal(size=IMAGE))
    return tmp_path


def command(*arguments):
    result = CliRunner().invoke(build_app(), ["tune", *arguments], catch_exceptions=False)
    assert result.exit_code == 0
    return result


def test_the_file_gives_the_error_that_was_reported(folder):
    (folder / "copy.npy").write_bytes((folder / "0.npy").read_bytes())
    files = ["0.npy", "1.npy", "2.npy", "copy.npy"]
    inputs = [f"--input={file}" for file in files]
    done = command("model.json", "--max-error=0.05", "--out=p.json", *inputs, "--json")
    result = json.loads(done.stdout)
    assert result.keys() >= {"ratio", "interval", "error", "fp32_nodes"}
    assert result["held_out"] == ["2.npy"] and "copy.npy holds the same data" in done.stderr
    runs = [perfkit.run("model.json", variants="p.json", input=file) for file in files[:3]]
    assert max(run.variants[0].error for run in runs) == pytest.approx(result["error"])
    assert result["error"] <= 0.05
    nodes = perfkit.explain("model.json", variant="p.json").nodes
    in_fp32 = [n.name for n in nodes if n.precision == "fp32" and n.rule != "conversion"]
    assert in_fp32 == result["fp32_nodes"]
    texts = set(ElementTree.parse("p.json.svg").getroot().itertext())
    assert texts >= {"fp32", "bf16", "chosen", "over the budget"}


def test_it_says_so_when_nothing_beats_fp32(folder):
    printed = command("model.json", "--max-error=1e-5", "--out=p.json", "--plot=p.png").stdout
    assert "fp32 is the fastest here" in printed
    assert set(json.loads((folder / "p.json").read_text())["nodes"].values()) == {"fp32"}
    assert (folder / "p.png").read_bytes().startswith(b"\x89PNG")


def test_a_model_with_nothing_to_place_stays_fp32(folder):
    graph = document("y = add x x", inputs={"x": {"shape": [4], "dtype": "int64"}})
    (folder / "model.json").write_text(json.dumps(graph))
    result = perfkit.tune("model.json", max_error=0.1, out="p.json")
    assert (result.kind, result.ratio, result.error) == ("fp32", 1, 0)


def test_a_model_without_ops_is_refused(folder):
    (folder / "model.json").write_text(json.dumps(document(outputs=["x"])))
    with pytest.raises(perfkit.PerfkitError, match="has no op to place"):
        perfkit.tune("model.json", max_error=0.1, out="p.json")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_error": 0}, "no error budget"),
        ({"max_error": float("nan")}, "no error budget"),
        ({"out": "model.json"}, "model.json exists, and is no placement"),
        ({"out": "."}, "not a plain file"),
        ({"out": "model.json/p.json"}, "no writable folder"),
        ({"plot": "p.gif"}, "end its name in .svg"),
        ({"plot": "photo.png", "inputs": "photo.png"}, "photo.png would replace a file"),
        ({"inputs": ["0.npy", "absent.npy"]}, "no input file absent.npy"),
    ],
)
def test_bad_options_are_refused_before_the_search_and_lose_nothing(folder, options, message):
    before, said = {path: path.read_bytes() for path in folder.iterdir()}, []
    options = {"max_error": 0.1, "out": "p.json"} | options
    with pytest.raises(perfkit.PerfkitError, match=message):
        perfkit.tune("model.json", progress=said.append, **options)
    assert not said and {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize(
    ("name", "shapes"),
    [("picodet", {"image": (1, 3, 64, 64)}), ("transformer", {"tokens": (1, 8)})],
)
def test_the_rivals_are_the_real_variants(name, shapes):
    def essence(graph):
        return [(node.name, node.op, node.precision, node.inputs) for node in graph.nodes]

    model = load_model(name, shapes)
    measurer = ModelMeasurer([model], load_engine("compiled"), 1)
    assert essence(measurer.graph(ALL_FP32)) == essence(apply_variant(model.graph, FP32))
    assert essence(measurer.graph(measurer.bf16)) == essence(apply_variant(model.graph, BF16))


def test_every_node_and_conversion_has_a_price(folder):
    costs = ModelMeasurer([load_model("model.json")], load_engine("compiled"), 1).costs()
    assert list(costs.savings) == ["a", "b", "y"]
    prices = [(c.producer, *c.readers, c.quantize > 0, c.dequantize > 0) for c in costs.conversions]
    assert prices == [
        (None, "a", True, False),
        ("a", "b", True, True),
        ("b", "y", True, True),
        ("y", None, False, True),
    ]
