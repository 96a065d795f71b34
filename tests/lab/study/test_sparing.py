"""No command overwrites one of its own inputs."""

import numpy as np
import pytest

import perfkit
from tests.support.shipped_models import classifier

ROWS = {"x": (1, 32)}


@pytest.mark.parametrize(
    ("weights", "command"),
    [
        ("m.bin", lambda m: perfkit.export(m, shapes=ROWS, out=m.with_suffix(".xml"))),
        ("w.onnx", lambda m: perfkit.export(m, shapes=ROWS, out=m.with_name("w.onnx"))),
        ("w.npz", lambda m: perfkit.run(m, shapes=ROWS, save_outputs=m.with_name("w.npz"))),
        (
            "w.npz",
            lambda m: perfkit.run(m, shapes=ROWS, as_is=True, save_outputs=m.with_name("w.npz")),
        ),
        ("w.json", lambda m: perfkit.explain(m, shapes=ROWS, save_graph=m.with_name("w.json"))),
        ("p.svg", lambda m: perfkit.tune(m, shapes=ROWS, max_error=1, out=m.with_name("p"))),
    ],
)
def test_a_models_external_data_is_spared(weights, command, tmp_path):
    saving = {"save_as_external_data": True, "size_threshold": 0, "location": weights}
    model = classifier(tmp_path / "m.onnx", **saving)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(perfkit.PerfkitError, match="would replace a file in use"):
        command(model)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("engine", ["onednn", "torch"])
def test_what_a_modules_function_reads_is_spared(engine, tmp_path):
    np.savez(tmp_path / "example.npz", x=np.ones((1, 4), "f4"))
    source = tmp_path / f"reading_{engine}.py"
    source.write_text(
        "import numpy, torch\n"
        f"example = numpy.load({str(tmp_path / 'example.npz')!r})['x']\n"
        "def build(): return torch.nn.ReLU(), torch.tensor(example)"
    )
    for target in (tmp_path / "example.npz", source):
        with pytest.raises(perfkit.PerfkitError, match="would replace a file"):
            perfkit.run(f"{source}:build", engines=engine, save_outputs=target)
