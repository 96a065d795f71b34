import numpy as np
import pytest
from PIL import Image

from perfkit.errors import PerfkitError
from perfkit.lab.models.model import with_seeded_inputs
from perfkit.lab.study.input_files import save_arrays, with_input_file
from tests.support.graphs import graph_of

TWO_INPUTS = {"x": [2], "ids": {"shape": [2], "dtype": "int64"}}


def read(path, **inputs):
    return with_input_file(with_seeded_inputs(graph_of("y = relu x", inputs=inputs)), path).inputs


@pytest.mark.parametrize(
    "image",
    [
        Image.new("RGB", (9, 5), "white"),
        Image.new("RGBA", (2, 2), "white"),
        Image.new("1", (2, 2), 1),
        Image.new("I;16", (2, 2), 65535),
    ],
)
def test_an_image_is_resized_and_normalised(image, tmp_path):
    image.save(tmp_path / "a.PNG")
    white = [2.2489, 2.4286, 2.64]
    np.testing.assert_allclose(
        read(tmp_path / "a.PNG", x=[2, 3, 4, 6])["x"][1, :, 3, 5], white, 1e-4
    )
    np.testing.assert_allclose(read(tmp_path / "a.PNG", x=[1, 4, 6, 3])["x"][0, 3, 5], white, 1e-4)
    assert read(tmp_path / "a.PNG", x={"shape": [1, 1, 2, 2], "dtype": "uint8"})["x"].min() == 255


def test_a_photograph_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 3  # Upside down.
    Image.fromarray(np.uint8([[0, 0], [255, 255]])).save(tmp_path / "a.png", exif=exif)
    assert read(tmp_path / "a.png", x=[1, 1, 2, 2])["x"].ravel().tolist() == [1, 1, 0, 0]


def test_an_array_may_lack_its_batch_and_have_another_dtype_or_order(tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(np.arange(6, dtype=">f8").reshape(2, 3)))
    expected = np.arange(6, dtype=np.float32).reshape(1, 2, 3)
    np.testing.assert_array_equal(read(tmp_path / "a.npy", x=[1, 2, 3])["x"], expected, strict=True)


def test_several_inputs_go_by_name_or_by_order(tmp_path):
    np.savez(tmp_path / "named.npz", ids=[3, 4], x=[1, 2])
    np.savez_compressed(tmp_path / "ordered.npz", [1, 2], [3, 4])
    for name in ("named.npz", "ordered.npz"):
        np.testing.assert_equal(read(tmp_path / name, **TWO_INPUTS), {"x": [1, 2], "ids": [3, 4]})


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": [1, 2]}, "the model takes x, ids"),
        ({"x": [1, 2, 3], "ids": [1, 2]}, "--shape x=3"),
        ({"x": [1, 2], "ids": [0.5, 1]}, "values that 'ids'"),
        ({"x": ["a", "b"], "ids": [1, 2]}, "convert the data"),
        ({"x": [None, 1], "ids": [1, 2]}, "more than plain arrays"),
    ],
)
def test_arrays_that_do_not_fit_are_refused(arrays, message, tmp_path):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(PerfkitError, match=message):
        read(tmp_path / "a.npz", **TWO_INPUTS)


@pytest.mark.parametrize("suffix", ["npy", "npz", "png", "jpg"])
@pytest.mark.parametrize("share", [0, 0.03, 0.5])
def test_a_cut_off_file_is_refused(suffix, share, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 255, (32, 32, 3), np.uint8)
    path = tmp_path / f"a.{suffix}"
    {"npy": np.save, "npz": np.savez}.get(suffix, lambda p, a: Image.fromarray(a).save(p))(
        path, pixels
    )
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(PerfkitError, match=f"a.{suffix}"):
        read(path, x=[1, 32, 32, 3])


def test_outputs_are_saved_in_order_under_any_name(tmp_path):
    arrays = {"z": np.zeros(2), "file": np.ones(1), "a/b:0": np.array(3)}
    save_arrays(arrays, tmp_path / "out.npz")
    with np.load(tmp_path / "out.npz") as saved:
        assert list(saved) == list(arrays)
        np.testing.assert_equal(dict(saved), arrays)
