"""Imports an ONNX model."""

from pathlib import Path

from onnx import ModelProto

from perfkit.errors import PerfkitError
from perfkit.lab.importers.from_onnx.inputs import input_types
from perfkit.lab.importers.from_onnx.model_file import read_model
from perfkit.lab.importers.from_onnx.support import check_supported
from perfkit.lab.importers.from_onnx.translation import Translation
from perfkit.lab.importers.idioms import recognise_idioms
from perfkit.lab.ir.graph import Graph, GraphError
from perfkit.lab.ir.tensor_type import Shapes


def load_onnx(path: Path, shapes: Shapes) -> Graph:
    """`shapes` fixes the dimensions that the model leaves open."""
    try:
        return import_model(read_model(path), path.parent, shapes)
    except PerfkitError as error:
        blames_shapes = shapes and isinstance(error, GraphError)
        advice = "; check that the model can run at the --shape given" if blames_shapes else ""
        raise PerfkitError(f"{path}: {error}{advice}") from error


def import_model(model: ModelProto, folder: Path, shapes: Shapes) -> Graph:
    """`folder` is where the model's external data lies."""
    check_supported(model)
    graph = Translation(model, folder).graph(input_types(model.graph, shapes))
    return recognise_idioms(graph)
