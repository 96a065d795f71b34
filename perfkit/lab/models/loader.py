"""Finds a model by its built-in name, its file, or `module:callable`."""

import pkgutil
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from perfkit.errors import PerfkitError
from perfkit.lab.importers.json_graph import load_json_graph
from perfkit.lab.ir.tensor_type import Shapes
from perfkit.lab.models import builtin
from perfkit.lab.models.model import Model, with_seeded_inputs
from perfkit.shipped.arrays import Arrays
from perfkit.shipped.choice import AS_IS_FORMATS
from perfkit.shipped.sources import FORMAT_NAMES, format_of, is_callable, model_file


class UnknownModel(PerfkitError):
    """The name is not that of a built-in model in this release."""


def builtin_names() -> list[str]:
    return [module.name.replace("_", "-") for module in pkgutil.iter_modules(builtin.__path__)]


def load_model(
    spec: str | Path, shapes: Shapes | None = None, given: Arrays | None = None
) -> Model:
    """`shapes` fixes or overrides the shapes of the inputs that it names.

    `given` has the user's inputs, from which a detector's NMS takes its limits.
    """
    shapes = {name: tuple(shape) for name, shape in (shapes or {}).items()}
    model = _load(str(spec), shapes, given or {})
    for name in shapes:
        if name not in model.graph.inputs:
            inputs = ", ".join(model.graph.inputs)
            raise PerfkitError(f"{spec} has no input {name!r}; give a shape for one of: {inputs}")
    return model


def check_known(spec: str) -> None:
    """Refuse, without loading anything, a name that can only be a built-in model and is none."""
    is_file = Path(spec).suffix.lower() in (".json", ".onnx")
    if not (is_file or is_callable(spec) or _builtin_name(spec) in builtin_names()):
        raise UnknownModel(
            f"unknown model {spec!r}; use an .onnx, .pdmodel, .xml or .json file, module:callable, "
            f"or one of: {', '.join(builtin_names())}"
        )


def _load(spec: str, shapes: Shapes, given: Arrays) -> Model:
    if (kind := format_of(spec)) and kind in AS_IS_FORMATS:
        raise PerfkitError(
            f"{spec} is {FORMAT_NAMES[kind]}, which only runs as it is, in run and explain; "
            "give its ONNX form to place it"
        )
    check_known(spec)
    # These two are imported only when needed: onnx and torch.export are slow to load.
    if is_callable(spec):
        from perfkit.lab.importers.torch_export import load_callable

        return Model(*load_callable(spec, shapes))
    path = Path(spec)
    if path.suffix.lower() == ".onnx":
        from perfkit.lab.importers.onnx_model import load_with_post_processing

        graph, rest = load_with_post_processing(path.expanduser(), shapes, given)
        return replace(with_seeded_inputs(graph), post_processing=rest)
    if path.suffix.lower() == ".json":
        return with_seeded_inputs(load_json_graph(model_file(path), shapes))
    module = import_module(f"{builtin.__name__}.{_builtin_name(spec).replace('-', '_')}")
    model: Model = module.build(
        {name: shapes.get(name, usual) for name, usual in module.INPUTS.items()}
    )
    return model


def _builtin_name(spec: str) -> str:
    return spec.strip().lower().replace("_", "-")
