"""A model's inputs: seeded data, or the user's own images, .npy and .npz files."""

import math
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from perfkit.errors import PerfkitError
from perfkit.shipped.arrays import MAX_TENSOR_BYTES, Array, Arrays, InputType, Shape
from perfkit.shipped.shapes import fixed_shape

InputFiles = str | Path | Sequence[str | Path] | None
MAX_INPUT_FILES = 1000
_ARRAY_SUFFIXES = (".npy", ".npz")
_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".webp", ".tif", ".tiff", ".gif", ".ppm")


def seeded(
    name: str, shape: Shape, dtype: str, rng: np.random.Generator, table_rows: int | None = None
) -> Array:
    """`table_rows` is the size of the look-up table that an integer input indexes, if any."""
    if math.prod(shape) * np.dtype(dtype).itemsize > MAX_TENSOR_BYTES:
        raise PerfkitError(f"the input {name!r} would take over 4 GiB; give a smaller --shape")
    kind = np.dtype(dtype).kind
    values: Array
    if "mask" in name.lower() and kind != "c":
        return np.ones(shape, dtype)
    if kind in "fc":
        values = rng.standard_normal(shape, np.float32)
        if kind == "c":
            values = values + 1j * rng.standard_normal(shape, np.float32)
    elif kind == "b":
        values = rng.integers(0, 2, shape)
    elif table_rows:
        values = rng.integers(0, min(table_rows, np.iinfo(dtype).max), shape)
    else:
        values = rng.integers(1, 256 if dtype == "uint8" else 10, shape)
    return np.asarray(values, dtype)


def input_files(given: InputFiles) -> list[Path]:
    """List the files that were named. A folder stands for the images and arrays in it."""
    files: list[Path] = []
    for each in [given] if isinstance(given, str | Path) else given or ():
        path = Path(each).expanduser()
        if path.is_dir():
            found = sorted(
                file
                for file in path.iterdir()
                if file.suffix.lower() in _ARRAY_SUFFIXES + _IMAGE_SUFFIXES and file.name[0] != "."
            )
            if not found:
                raise PerfkitError(f"{path} holds no image, .npy or .npz file; check the path")
            files += found
        else:
            files.append(path)
    if len(files) > MAX_INPUT_FILES:
        raise PerfkitError(f"{len(files)} inputs are too many; give at most {MAX_INPUT_FILES}")
    return files


def read_inputs(
    path: Path, kinds: Mapping[str, InputType], optional: Sequence[str] = ()
) -> dict[str, Array]:
    """Read an array for each input. The file may leave out those that are `optional`."""
    needed = [name for name in kinds if name not in optional] or list(kinds)
    if arrays := named_arrays(path):
        arrays = _by_input(arrays, needed, list(kinds), path)
    elif len(needed) == 1 and path.suffix.lower() not in _ARRAY_SUFFIXES:
        (name,) = needed
        arrays = {name: _read_image(path, name, kinds[name])}
    else:
        raise PerfkitError(f"the model takes {', '.join(needed)}; give them in one .npz file")
    return {n: _fitted(arrays[n], n, kind, path) for n, kind in kinds.items() if n in arrays}


def named_arrays(path: Path) -> Arrays:
    """Return what an .npy or .npz file holds. Any other file holds no arrays."""
    if not path.is_file():
        raise PerfkitError(f"there is no input file {path}; check the path")
    if path.suffix.lower() not in _ARRAY_SUFFIXES:
        return {}
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {"arr_0": loaded}
        with loaded:
            if sum(member.file_size for member in loaded.zip.infolist()) > MAX_TENSOR_BYTES:
                raise PerfkitError(f"{path} unpacks to over 4 GiB; save smaller inputs")
            return {name: np.asarray(array) for name, array in loaded.items()}
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error):
        raise PerfkitError(
            f"{path} is cut off, or holds more than plain arrays; save it again with numpy"
        ) from None


def _read_image(path: Path, name: str, kind: InputType) -> Array:
    try:
        from perfkit.shipped.images import read_image
    except ModuleNotFoundError:
        raise PerfkitError(f"reading {path} needs pillow; install it, or give an .npy") from None
    return read_image(path, name, fixed_shape(name, kind), kind.dtype)


def _by_input(arrays: Arrays, needed: list[str], names: list[str], path: Path) -> Arrays:
    """Match arrays to inputs by name, or in order if they are unnamed or there is one of each."""
    if all(name in arrays for name in needed):
        return arrays
    unnamed = list(arrays) == [f"arr_{index}" for index in range(len(arrays))]
    for wanted in (names, needed):
        if len(arrays) == len(wanted) and (unnamed or len(wanted) == 1):
            return dict(zip(wanted, arrays.values(), strict=True))
    raise PerfkitError(
        f"{path} holds {', '.join(arrays)}, but the model takes {', '.join(names)}; "
        "save one array under each of those names, with numpy.savez"
    )


def _fitted(array: Array, name: str, kind: InputType, path: Path) -> Array:
    shape = next(filter(kind.admits, (array.shape, (1, *array.shape))), None)
    if shape is None:
        wanted = "x".join(map(str, array.shape))
        raise PerfkitError(
            f"{path} has the shape {list(array.shape)}, but the input {name!r} is {kind}; "
            f"reshape the data, or pass --shape {name}={wanted}"
        )
    wanted = np.dtype(kind.dtype).kind
    if array.dtype.kind not in ("biufc" if wanted == "c" else "biuf"):
        raise PerfkitError(f"{path} holds {array.dtype}, but {name!r} is {kind}; convert the data")
    with np.errstate(invalid="ignore", over="ignore"):
        converted = np.array(array, kind.dtype, order="C")
    if not (wanted in "fc" or np.array_equal(converted, array)):
        raise PerfkitError(f"{path} holds values that {name!r}, a {kind}, cannot; convert the data")
    return converted.reshape(shape)
