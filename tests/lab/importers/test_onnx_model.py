"""Files, shapes and external data, as a user brings them."""

import os

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfkit.errors import PerfkitError
from perfkit.lab.importers.onnx_model import load_onnx
from perfkit.lab.runtime.reference import run_reference
from tests.support.commands import refusal
from tests.support.onnx_models import onnx_model

WEIGHT = np.arange(4.0)


def small_model():
    text = """g (float[batch,4] x, float[batch,4] z) => (float y) {
        product = Mul(x, w)
        y = Add(product, z)
    }"""
    return onnx_model(text, w=WEIGHT)


def failure(path, **shapes):
    with pytest.raises(PerfkitError) as caught:
        load_onnx(path, shapes)
    message = str(caught.value)
    assert message.startswith(f"{path}: ") and "\n" not in message
    return message


@pytest.fixture
def saved(tmp_path):
    onnx.save(small_model(), tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


@pytest.fixture
def external(tmp_path):
    path = tmp_path / "model" / "m.onnx"
    path.parent.mkdir()
    onnx.save(small_model(), path, save_as_external_data=True, location="w.bin", size_threshold=0)
    return path


def set_field(path, key, value):
    model = onnx.load(path, load_external_data=False)
    (entry,) = (e for e in model.graph.initializer[0].external_data if e.key == key)
    entry.value = value
    path.write_bytes(model.SerializeToString())


def check_reads_its_weight(path):
    inputs = {"x": np.ones((1, 4), np.float32), "z": np.zeros((1, 4), np.float32)}
    assert run_reference(load_onnx(path, {"x": (1, 4)}), inputs)["y"].tolist() == [list(WEIGHT)]


def test_a_missing_file(tmp_path):
    with pytest.raises(PerfkitError, match=r"no model file .*absent\.onnx; check the path"):
        load_onnx(tmp_path / "absent.onnx", {})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "the file is empty"),
        (b"<html>Not found</html>", "is no ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_a_file_that_is_no_model(saved, content, message):
    saved.write_bytes(content)
    assert message in failure(saved)


def test_a_file_cut_off_anywhere(saved):
    model = small_model()
    del model.opset_import[1:]
    whole = model.SerializeToString()
    for length in range(1, len(whole)):
        saved.write_bytes(whole[:length])
        assert "cut off" in failure(saved, x=(1, 4))


@given(st.lists(st.tuples(st.integers(0, 10_000), st.integers(0, 255)), min_size=1, max_size=3))
def test_a_damaged_file_loads_or_gets_one_line(tmp_path_factory, changes):
    content = bytearray(small_model().SerializeToString())
    for position, byte in changes:
        content[position % len(content)] = byte
    path = tmp_path_factory.getbasetemp() / "damaged.onnx"
    path.write_bytes(content)
    try:
        assert load_onnx(path, {"x": (1, 4)}).outputs
    except PerfkitError as error:
        assert "\n" not in str(error)


def test_a_file_over_the_limit_is_refused_unread(saved):
    os.truncate(saved, 2**31 + 1)
    assert "over the limit of 2 GiB" in failure(saved)


def test_weights_over_the_limit_are_refused_unread(external):
    model = onnx.load(external, load_external_data=False)
    model.graph.initializer[0].dims[:] = [2**32]
    external.write_bytes(model.SerializeToString())
    assert "limit of 8 GiB" in failure(external, x=(1, 4))


def test_an_unfixed_dimension_is_named_by_the_command(saved):
    assert "no fixed size for 'batch'; give --shape x=<batch>x4" in refusal("explain", saved)


def test_a_named_dimension_is_fixed_once_for_every_input(saved):
    assert load_onnx(saved, {"x": (3, 4)}).types["z"].shape == (3, 4)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({"image": (1, 4)}, "no input 'image'; give --shape for one of: 'x', 'z'"),
        ({"x": (1, 5)}, "the input 'x' is [batch, 4], so it cannot be [1, 5]"),
        ({"x": (4,)}, "so it cannot be [4]"),
        ({"x": (2, 4), "z": (3, 4)}, "check that the model can run at the --shape given"),
        ({"x": (2**40, 4)}, "over the limit of 4 GiB"),
    ],
)
def test_a_wrong_shape(saved, shapes, message):
    assert message in failure(saved, **shapes)


def test_external_data_is_read(external):
    check_reads_its_weight(external)


def test_a_link_that_stays_in_the_folder_is_followed(external, tmp_path):
    data = external.with_name("w.bin")
    data.symlink_to(data.rename(data.with_name("real.bin")))
    (tmp_path / "alias").symlink_to(external.parent)
    check_reads_its_weight(tmp_path / "alias" / "m.onnx")


def test_missing_external_data(external):
    external.with_name("w.bin").unlink()
    assert "'w.bin' of the tensor 'w' is missing" in failure(external, x=(1, 4))


def test_cut_off_external_data(external):
    os.truncate(external.with_name("w.bin"), 10)
    assert "is cut off" in failure(external, x=(1, 4))


@pytest.mark.parametrize(("key", "value"), [("offset", "-1"), ("offset", "x"), ("length", "8")])
def test_external_data_with_a_wrong_extent(external, key, value):
    set_field(external, key, value)
    assert "cannot read the external data" in failure(external, x=(1, 4))


@pytest.mark.parametrize("location", ["../outside.bin", "{absolute}", "link.bin", "up/outside.bin"])
def test_external_data_cannot_lie_outside_the_folder(external, tmp_path, location):
    outside = external.with_name("w.bin").rename(tmp_path / "outside.bin")
    external.with_name("link.bin").symlink_to(outside)
    external.with_name("up").symlink_to(tmp_path)
    set_field(external, "location", location.format(absolute=outside))
    assert "points outside the model's folder" in failure(external, x=(1, 4))
