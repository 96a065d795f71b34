"""Finds a model by its built-in name, its file, or `module:callable`."""

import os
import pkgutil
import re
from importlib import import_module
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.lab.importers.json_graph import load_json_graph
from perfkit.lab.ir.tensor_type import Shapes
from perfkit.lab.models import builtin
from perfkit.lab.models.model import Model, with_seeded_inputs


class UnknownModel(PerfkitError):
    """The name is not that of a built-in model in this release."""


def builtin_names() -> list[str]:
    return [module.name.replace("_", "-") for module in pkgutil.iter_modules(builtin.__path__)]


def load_model(spec: str | Path, shapes: Shapes | None = None) -> Model:
    """`shapes` fixes or overrides the shapes of the inputs that it names."""
    shapes = {name: tuple(shape) for name, shape in (shapes or {}).items()}
    model = _load(str(spec), shapes)
    for name in shapes:
        if name not in model.graph.inputs:
            inputs = ", ".join(model.graph.inputs)
            raise PerfkitError(f"{spec} has no input {name!r}; give a shape for one of: {inputs}")
    return model


def check_known(spec: str) -> None:
    """Refuse, without loading anything, a name that can only be a built-in model and is none."""
    is_file = Path(spec).suffix.lower() in (".json", ".onnx")
    if not (is_file or _is_callable(spec) or _builtin_name(spec) in builtin_names()):
        raise UnknownModel(
            f"unknown model {spec!r}; use an .onnx file, a .json graph, module:callable, "
            f"or one of: {', '.join(builtin_names())}"
        )


def _load(spec: str, shapes: Shapes) -> Model:
    check_known(spec)
    # These two are imported only when needed: onnx and torch.export are slow to load.
    if _is_callable(spec):
        from perfkit.lab.importers.torch_export import load_callable

        return Model(*load_callable(spec, shapes))
    path = Path(spec)
    if path.suffix.lower() == ".onnx":
        from perfkit.lab.importers.onnx_model import load_onnx

        return with_seeded_inputs(load_onnx(_existing(path), shapes))
    if path.suffix.lower() == ".json":
        return with_seeded_inputs(load_json_graph(_existing(path), shapes))
    module = import_module(f"{builtin.__name__}.{_builtin_name(spec).replace('-', '_')}")
    model: Model = module.build(
        {name: shapes.get(name, usual) for name, usual in module.INPUTS.items()}
    )
    return model


def _builtin_name(spec: str) -> str:
    return spec.strip().lower().replace("_", "-")


def _is_callable(spec: str) -> bool:
    return bool(re.fullmatch(r".+:[\w.]+", spec)) and not os.path.exists(spec)


def _existing(path: Path) -> Path:
    if not path.expanduser().is_file():
        raise PerfkitError(f"there is no model file {path}; check the path")
    return path.expanduser()
