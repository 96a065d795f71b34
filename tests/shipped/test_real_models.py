"""Pretrained models as their makers ship them."""

import pytest

import perfkit
from tests.support.engines import installed
from tests.support.pretrained import pretrained
from tools.fetch_test_models import MINILM_INT8, OCR_DETECTOR, OCR_RECOGNISER, PICODET
from tools.real_detector import draw_page, with_nms

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("path", "shape"), [(OCR_DETECTOR, (1, 3, 160, 128)), (OCR_RECOGNISER, (1, 3, 48, 160))]
)
@pytest.mark.parametrize("suffix", [".pdmodel", ".onnx"])
def test_pp_ocr_is_right_on_paddle_as_it_is_and_as_the_lab_writes_it(path, shape, suffix, tmp_path):
    installed("paddle")
    options = {"shapes": {"x": shape}, "input": draw_page(tmp_path / "page.png"), "calls": 1}
    model = pretrained(path.with_suffix(suffix))
    (row,) = perfkit.run(model, engines="paddle", variants="fp32", **options).variants
    assert row.as_is == (suffix == ".pdmodel") and row.error < 1e-3


def test_an_int8_encoder_is_not_wrong_for_its_rounding():
    options = {"shapes": {"input_ids": (1, 16)}, "calls": 1}
    (row,) = perfkit.run(pretrained(MINILM_INT8), as_is=True, **options).variants
    assert not row.wrong and row.conversions


def test_the_lab_and_onnxruntime_count_alike_at_a_real_detectors_nms(tmp_path):
    pretrained(PICODET)
    options = {"input": draw_page(tmp_path / "page.png"), "variants": "fp32", "calls": 1}
    result = perfkit.run(
        with_nms(tmp_path / "d.onnx"), engines=["onnxruntime", "onednn"], **options
    )
    theirs, ours = result.variants
    assert ours.nms_candidates == pytest.approx(theirs.nms_candidates, abs=1)
    assert ours.boxes_kept == pytest.approx(theirs.boxes_kept, abs=1) and ours.boxes_kept > 10
