"""Imports an ONNX model."""

from pathlib import Path

from google.protobuf.message import DecodeError
from onnx import ModelProto

from perfkit.errors import PerfkitError
from perfkit.lab.importers.from_onnx.inputs import input_types
from perfkit.lab.importers.from_onnx.post_processing import NMS, Detector, PostProcessing
from perfkit.lab.importers.from_onnx.support import check_supported
from perfkit.lab.importers.from_onnx.translation import OnnxTranslator
from perfkit.lab.importers.idioms import recognise_idioms
from perfkit.lab.ir.graph import Graph, GraphError
from perfkit.lab.ir.tensor_type import Shapes
from perfkit.shipped.arrays import Arrays
from perfkit.shipped.onnx_file import NOT_WHOLE, read_outline
from perfkit.shipped.sources import model_file

MAX_FILE_BYTES = 2 * 2**30  # Protobuf's own limit.


def load_onnx(path: Path, shapes: Shapes) -> Graph:
    """`shapes` fixes the dimensions that the model leaves open."""
    return load_with_post_processing(path, shapes, {})[0]


def load_with_post_processing(
    path: Path, shapes: Shapes, given: Arrays
) -> tuple[Graph, PostProcessing | None]:
    """Import a model up to its NMS, if it has one. `given` may hold the limits of that NMS."""
    model_file(path)
    try:
        model = _read_model(path)
        if not any(node.op_type == NMS for node in model.graph.node):
            return import_model(model, path.parent, shapes), None
        detector = Detector(model, read_outline(str(path)), given)
        graph = import_model(detector.first_part(), path.parent, shapes)
        ends = {**{name: name for name in graph.inputs}, **graph.outputs}
        types = {name: graph.types[value] for name, value in ends.items()}
        return graph, detector.post_processing(path.parent, types)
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
    try:
        model: ModelProto = ModelProto.FromString(content)
    except DecodeError as error:
        raise PerfkitError(NOT_WHOLE) from error
    # A file cut between two fields still parses. The opsets are written after the graph.
    if not model.graph.output or not model.opset_import:
        raise PerfkitError(NOT_WHOLE)
    return model
