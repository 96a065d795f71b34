"""Tells what kind of model a MODEL argument names."""

import os
import re
from pathlib import Path
from typing import Literal

from perfkit.errors import PerfkitError

Format = Literal["onnx", "paddle", "openvino", "torch"]
FORMAT_NAMES: dict[Format, str] = {
    "onnx": "an ONNX file",
    "paddle": "a Paddle model",
    "openvino": "an OpenVINO model",
    "torch": "a torch module",
}
_SUFFIXES: dict[str, Format] = {".onnx": "onnx", ".pdmodel": "paddle", ".xml": "openvino"}
_PADDLE_JSON = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"(base_code|program)"')


def is_callable(spec: str) -> bool:
    return bool(re.fullmatch(r".+:[\w.]+", spec)) and not os.path.exists(spec)


def format_by_name(spec: str) -> Format | None:
    return "torch" if is_callable(spec) else _SUFFIXES.get(Path(spec).suffix.lower())


def format_of(spec: str) -> Format | None:
    """Return None for what only perfkit reads: a built-in model, or one of its JSON graphs."""
    path = Path(spec).expanduser()
    if path.suffix.lower() == ".pdiparams":
        raise PerfkitError(f"{spec} holds only weights; give the .pdmodel or .json beside it")
    if path.suffix.lower() == ".json" and path.is_file():
        with path.open("rb") as stream:
            return "paddle" if _PADDLE_JSON.match(stream.read(4096)) else None
    return format_by_name(spec)


def model_file(spec: str | Path) -> Path:
    """Return the path of a file that is there, and that holds more than a promise of a model."""
    path = Path(spec).expanduser()
    if not path.is_file():
        raise PerfkitError(f"there is no model file {path}; check the path")
    with path.open("rb") as stream:
        start = stream.read(64)
    if not start:
        raise PerfkitError(f"{path}: the file is empty; export or download it again")
    if start.startswith(b"version https://git-lfs"):
        raise PerfkitError(f"{path}: it is a Git LFS pointer, not the model; run `git lfs pull`")
    return path


def weights_file(model: Path, suffix: str) -> Path:
    """Return the file of weights that an engine expects beside the model."""
    path = model.with_suffix(suffix)
    if not path.is_file():
        raise PerfkitError(f"{model} lacks its weights; put {path.name} beside it")
    return model_file(path) if path.stat().st_size else path
