"""ONNX detectors that end in NonMaxSuppression, in the lab."""

import numpy as np
import onnx
import pytest

import perfkit
from perfkit.lab.models.loader import load_model
from perfkit.lab.runtime.reference import run_reference
from tests.support.engines import built, installed
from tests.support.onnx_models import run_onnxruntime
from tests.support.shipped_models import detector, image_file


@pytest.mark.parametrize("engine", ["compiled", "onednn", "openvino", "paddle"])
@pytest.mark.parametrize(("most", "centres"), [(2, 0), (1000, 1)])
def test_the_labs_nms_keeps_the_boxes_that_onnxruntime_does(engine, most, centres, tmp_path):
    path = detector(tmp_path / "d.onnx", most=most, centres=centres)
    model = load_model(path)
    _, picked = run_onnxruntime(onnx.load(path), model.inputs)
    for outputs in (
        run_reference(model.graph, model.inputs),
        built(installed(engine), model, "fp32").run(model.inputs),
    ):
        rows = outputs["picked.detections"][0, : outputs["picked.count"][0]]
        expected = outputs["scores"][tuple(picked.T)]
        np.testing.assert_allclose(rows[:, 1], np.sort(expected)[::-1], rtol=1e-5)
        assert sorted(rows[:, 0]) == sorted(picked[:, 1])


def test_the_outputs_are_the_models_own(tmp_path):
    path, image = detector(tmp_path / "d.onnx"), image_file(tmp_path / "x.npy")
    files = {"input": tmp_path / "x.npy", "save_outputs": tmp_path / "y.npz"}
    result = perfkit.run(path, variants="fp32", engines="onednn", **files)
    assert "the lab's graph ends at NMS, so 2 op(s) after it are not timed" in result.notes
    saved = np.load(tmp_path / "y.npz")
    assert list(saved) == ["found", "picked"]
    for name, wanted in zip(saved, run_onnxruntime(onnx.load(path), {"image": image}), strict=True):
        np.testing.assert_allclose(saved[name], wanted, rtol=1e-4, atol=1e-5, strict=True)


@pytest.mark.parametrize("limits_as_inputs", [False, True])
def test_an_export_has_the_inputs_and_outputs_of_its_source(limits_as_inputs, tmp_path):
    path = detector(tmp_path / "d.onnx", limits_as_inputs=limits_as_inputs)
    perfkit.export(path, variant="fp32", out=tmp_path / "out.onnx")
    inputs = {"image": image_file(tmp_path / "x.npy")}
    if limits_as_inputs:
        inputs |= {"most": np.int64([3]), "iou": np.float32([0.1]), "least": np.float32([0.7])}
    ours, theirs = (
        run_onnxruntime(onnx.load(each), inputs) for each in (tmp_path / "out.onnx", path)
    )
    for found, wanted in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-5, strict=True)


def test_what_the_importer_adds_before_nms_rounds_no_box(tmp_path):
    for centres in (0, 1):
        nodes = perfkit.explain(detector(tmp_path / "d.onnx", centres=centres)).nodes
        assert {node.precision for node in nodes if node.name.startswith("picked.")} == {"fp32"}
