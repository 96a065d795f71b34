"""Decides whether an engine loads a model as it is, or gets the lab's graph of it."""

from collections.abc import Sequence

from perfkit.errors import PerfkitError
from perfkit.shipped.engines import Engine, engine_names, load_engine
from perfkit.shipped.sources import FORMAT_NAMES, Format, format_of, model_file

USUAL_ENGINES: dict[Format, str] = {
    "onnx": "onnxruntime",
    "paddle": "paddle",
    "openvino": "openvino",
    "torch": "torch",
}
# The lab has no importer for these formats, and cannot place a graph on these engines.
AS_IS_FORMATS = ("paddle", "openvino")
AS_IS_ENGINES = ("onnxruntime", "torch", "inductor")


class OtherEngine(PerfkitError):
    """The engine does not load this model as it is."""


def canonical(engine: str) -> str:
    return engine.strip().lower()


def is_as_is(spec: str, engine: str | None, *, asked: bool, among: Sequence[str] = ()) -> bool:
    """`among` has the engines that run beside this one. One of them can imply it for the rest."""
    kind, name = format_of(spec), canonical(engine or "")
    if asked or kind in AS_IS_FORMATS or name in AS_IS_ENGINES:
        return True
    is_implied = any(canonical(other) in AS_IS_ENGINES for other in among)
    return is_implied and loads(name, spec)


def loads(engine: str, spec: str) -> bool:
    name = canonical(engine)
    return name in engine_names() and format_of(spec) in load_engine(name).formats


def engine_for(spec: str, name: str | None) -> Engine:
    """Return the engine of that name, or the one that is usual for the model's format."""
    if (kind := format_of(spec)) is None:
        if spec.lower().endswith(".json"):
            model_file(spec)
        raise OtherEngine(
            f"no engine can load {spec} as it is; give an .onnx, .pdmodel, .xml or Paddle's .json "
            "file or module:callable, or write this model out with `perfkit export`"
        )
    name = canonical(name or USUAL_ENGINES[kind])
    if not loads(name, spec):
        raise OtherEngine(
            f"{spec} is {FORMAT_NAMES[kind]}, which {name} does not load as it is; "
            f"use --engine {USUAL_ENGINES[kind]}"
        )
    return load_engine(name)
