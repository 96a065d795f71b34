"""Imports an ONNX model."""

from pathlib import Path

from google.protobuf.message import DecodeError
from onnx import ModelProto

from perfkit.errors import PerfkitError
from perfkit.lab.importers.from_onnx.inputs import input_types
from perfkit.lab.importers.from_onnx.support import check_supported
from perfkit.lab.importers.from_onnx.translation import OnnxTranslator
from perfkit.lab.importers.idioms import recognise_idioms
from perfkit.lab.ir.graph import Graph, GraphError
from perfkit.lab.ir.tensor_type import Shapes

MAX_FILE_BYTES = 2 * 2**30  # Protobuf's own limit.
_NOT_WHOLE = "it is cut off, or is no ONNX model; export or download it again"


def load_onnx(path: Path, shapes: Shapes) -> Graph:
    """`shapes` fixes the dimensions that the model leaves open."""
    try:
        return import_model(_read_model(path), path.parent, shapes)
    except PerfkitError as error:
        blames_shapes = shapes and isinstance(error, GraphError)
        advice = "; check that the model can run at the --shape given" if blames_shapes else ""
        raise PerfkitError(f"{path}: {error}{advice}") from error


def import_model(model: ModelProto, folder: Path, shapes: Shapes) -> Graph:
    """`folder` is where the model's external data lies."""
    check_supported(model)
    graph = OnnxTranslator(model, folder).graph(input_types(model.graph, shapes))
    return recognise_idioms(graph)


def _read_model(path: Path) -> ModelProto:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise PerfkitError(
                f"it is over the limit of {MAX_FILE_BYTES // 2**30} GiB for an .onnx file; "
                "save its weights as external data"
            )
        content = path.read_bytes()
    except OSError as error:
        raise PerfkitError(f"cannot read it: {error.strerror}; check the path") from error
    if not content:
        raise PerfkitError("the file is empty; export or download it again")
    if content.startswith(b"version https://git-lfs"):
        raise PerfkitError("it is a Git LFS pointer, not the model; run `git lfs pull`")
    try:
        model: ModelProto = ModelProto.FromString(content)
    except DecodeError as error:
        raise PerfkitError(_NOT_WHOLE) from error
    # A file cut between two fields still parses. The opsets are written after the graph.
    if not model.graph.output or not model.opset_import:
        raise PerfkitError(_NOT_WHOLE)
    return model
