"""The user's own inputs: an image, an .npy or an .npz file."""

import zipfile
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from perfkit.errors import PerfkitError
from perfkit.files import replacing
from perfkit.lab.ir.builder import MAX_TENSOR_BYTES
from perfkit.lab.ir.graph import Array
from perfkit.lab.ir.tensor_type import TensorType
from perfkit.lab.models.model import Model
from perfkit.lab.study.images import read_image


def with_input_file(model: Model, path: str | Path | None) -> Model:
    if path is None:
        return model
    path = Path(path).expanduser()
    if not path.is_file():
        raise PerfkitError(f"there is no input file {path}; check the path")
    kinds = {name: model.graph.types[name] for name in model.graph.inputs}
    if path.suffix.lower() in (".npy", ".npz"):
        arrays = _by_input(_read_arrays(path), list(kinds), path)
    elif len(kinds) == 1:
        arrays = {name: read_image(path, name, kind) for name, kind in kinds.items()}
    else:
        raise PerfkitError(f"the model takes {', '.join(kinds)}; give them in one .npz file")
    inputs = {name: _fitted(arrays[name], name, kind, path) for name, kind in kinds.items()}
    return replace(model, inputs=inputs)


def save_arrays(arrays: dict[str, Array], path: Path) -> None:
    """Write an .npz in order. `np.savez` would take a name like "file" for its own argument."""
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _read_arrays(path: Path) -> dict[str, Array]:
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


def _by_input(arrays: dict[str, Array], names: list[str], path: Path) -> dict[str, Array]:
    """Match arrays to inputs by name, or in order if they are unnamed or there is one of each."""
    if all(name in arrays for name in names):
        return arrays
    unnamed = list(arrays) == [f"arr_{index}" for index in range(len(arrays))]
    if len(arrays) == len(names) and (unnamed or len(names) == 1):
        return dict(zip(names, arrays.values(), strict=True))
    raise PerfkitError(
        f"{path} holds {', '.join(arrays) or 'nothing'}, but the model takes {', '.join(names)}; "
        "save one array under each of those names, with numpy.savez"
    )


def _fitted(array: Array, name: str, kind: TensorType, path: Path) -> Array:
    if kind.shape not in (array.shape, (1, *array.shape)):
        wanted = "x".join(map(str, array.shape))
        raise PerfkitError(
            f"{path} has the shape {list(array.shape)}, but the input {name!r} is {kind}; "
            f"reshape the data, or pass --shape {name}={wanted}"
        )
    if array.dtype.kind not in ("biufc" if kind.is_complex else "biuf"):
        raise PerfkitError(f"{path} holds {array.dtype}, but {name!r} is {kind}; convert the data")
    with np.errstate(invalid="ignore", over="ignore"):
        converted = np.array(array, kind.array_dtype, order="C")
    if not (kind.is_float or kind.is_complex or np.array_equal(converted, array)):
        raise PerfkitError(f"{path} holds values that {name!r}, a {kind}, cannot; convert the data")
    return converted.reshape(kind.shape)
