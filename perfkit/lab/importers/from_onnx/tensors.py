"""ONNX's element types and stored tensors."""

import os
from pathlib import Path

import numpy as np
from onnx import TensorProto, numpy_helper

from perfkit.errors import PerfkitError
from perfkit.lab.ir.builder import check_limits
from perfkit.lab.ir.graph import Array
from perfkit.lab.ir.tensor_type import DTYPES, DType, TensorType

_ONNX_NAMES = {"float32": "FLOAT", "float64": "DOUBLE"}
ELEMENT_TYPES: dict[DType, int] = {
    dtype: getattr(TensorProto, _ONNX_NAMES.get(dtype, dtype.upper())) for dtype in DTYPES
}
_DTYPES = {code: dtype for dtype, code in ELEMENT_TYPES.items()}


def dtype_of(element_type: int, owner: str) -> DType:
    if element_type not in _DTYPES:
        names = {code: name.lower() for name, code in TensorProto.DataType.items()}
        raise PerfkitError(
            f"{owner} is {names.get(element_type, 'of an unknown type')}, which is not supported; "
            f"use one of: {', '.join(DTYPES)}"
        )
    return _DTYPES[element_type]


def stored_type(tensor: TensorProto) -> TensorType:
    return TensorType(tuple(tensor.dims), dtype_of(tensor.data_type, f"the tensor {tensor.name!r}"))


def stored_array(tensor: TensorProto, folder: Path) -> Array:
    kind = stored_type(tensor)
    check_limits(tensor.name, kind)
    damaged = f"the tensor {tensor.name!r} does not hold the data of a {kind}; export it again"
    if min(kind.shape, default=0) < 0:
        raise PerfkitError(damaged)
    if tensor.data_location == TensorProto.EXTERNAL:
        content = _read_external_data(tensor, folder, kind.nbytes)
        tensor = TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=content)
    try:
        return np.array(numpy_helper.to_array(tensor), dtype=kind.array_dtype)
    except ValueError as error:
        raise PerfkitError(damaged) from error


def _read_external_data(tensor: TensorProto, folder: Path, size: int) -> bytes:
    """Read a tensor that is stored beside the model, and never from outside its folder."""
    fields = {entry.key: entry.value for entry in tensor.external_data}
    location = fields.get("location", "")
    subject = f"the external data {location!r} of the tensor {tensor.name!r}"
    try:
        offset, length = int(fields.get("offset", 0)), int(fields.get("length", size))
        if offset < 0 or length != size:
            raise ValueError("its offset or length does not fit the tensor")
        path = _inside(folder, location, subject)
        if path.stat().st_size < offset + size:
            raise PerfkitError(f"{subject} is cut off; export or download it again")
        with path.open("rb") as stream:
            stream.seek(offset)
            return stream.read(size)
    except (OSError, ValueError, TypeError) as error:
        raise PerfkitError(f"cannot read {subject}: {error}; export the model again") from error


def _inside(folder: Path, location: str, subject: str) -> Path:
    path = Path(os.path.realpath(folder / location))
    if not path.is_relative_to(folder.resolve()):
        raise PerfkitError(
            f"{subject} points outside the model's folder; "
            "put the file itself, not a link, beside the model"
        )
    if not path.is_file():
        raise PerfkitError(f"{subject} is missing; put that file beside the model")
    return path
