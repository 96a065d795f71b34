"""Reads a tensor that is stored beside the model, and never from outside the model's folder."""

import os
from pathlib import Path

from onnx import TensorProto

from perfkit.errors import PerfkitError


def read_external_data(tensor: TensorProto, folder: Path, size: int) -> bytes:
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
