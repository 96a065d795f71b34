"""Cuts a detector in two at its `NonMaxSuppression`, after which shapes depend on the data.

The lab places and times the first part, with its own NMS. The second part stays ONNX: it turns the
first part's values into the model's outputs, and is put back on when the model is exported.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, helper, numpy_helper, version_converter

from perfkit.errors import PerfkitError
from perfkit.lab.importers.from_onnx.tensors import ELEMENT_TYPES, stored_array
from perfkit.lab.ir.tensor_type import TensorType
from perfkit.shipped.arrays import Array, Arrays
from perfkit.shipped.detectors import Nms, limit_inputs
from perfkit.shipped.outline import Op, Outline
from perfkit.shipped.shapes import fixed_shape

NMS = "NonMaxSuppression"
# The op that stands for it in the first part. It gives rows of a fixed number, and their count.
NMS_AS_ROWS = "NonMaxSuppressionAsRows"


@dataclass(frozen=True)
class PostProcessing:
    """`model` is NMS and all that follows. `limits` are its inputs that the lab made constant."""

    model: ModelProto
    limits: Arrays
    untimed_ops: int

    def run(self, values: Arrays) -> dict[str, Array]:
        from onnx.reference import ReferenceEvaluator  # It is slow to import.

        graph, values = self.model.graph, {**values, **self.limits}
        try:
            results = ReferenceEvaluator(self.model).run(
                None, {v.name: values[v.name] for v in graph.input}
            )
        except Exception as error:
            cause = str(error).partition("\n")[0][:200]
            raise PerfkitError(f"cannot run the ops after NMS ({cause}); pass --as-is") from error
        return {v.name: np.asarray(each) for v, each in zip(graph.output, results, strict=True)}

    def for_opset(self, opset: int) -> ModelProto:
        try:
            return version_converter.convert_version(self.model, opset)
        except (RuntimeError, version_converter.ConvertError) as error:
            raise PerfkitError(
                f"cannot write the ops after NMS for opset {opset} ({error}); use that opset"
            ) from None


class Detector:
    """`given` may hold values for the limits of NMS that the model takes as inputs."""

    def __init__(self, model: ModelProto, outline: Outline, given: Arrays) -> None:
        self._model, self._outline = model, outline
        every = [op for op in outline.ops if op.type == NMS]
        self._after = outline.after(op.outputs[0] for op in every)
        self._nms = [op for op in every if self._after.isdisjoint(op.inputs)]
        self._limits: dict[str, Array] = {}
        for name, usual in limit_inputs(outline, list(map(Nms, self._nms))).items():
            kind, value = outline.inputs[name], np.ravel(given.get(name, usual))[0]
            self._limits[name] = np.full(fixed_shape(name, kind), value, kind.dtype)
        self._varying = outline.after(outline.inputs.keys() - self._limits.keys())
        self._outputs = [output.name for output in model.graph.output]
        read = (value for op in outline.ops if op.outputs[0] in self._after for value in op.inputs)
        crossing = dict.fromkeys([*self._outputs, *read])
        self._crossing = [v for v in crossing if v in self._varying and v not in self._after]

    def first_part(self) -> ModelProto:
        model = ModelProto()
        model.CopyFrom(self._model)
        graph, outputs = model.graph, [v for v in self._crossing if v not in self._outline.inputs]
        nodes = [node for node in self._model.graph.node if self._after.isdisjoint(node.output)]
        for op, node in zip(self._nms, self._nodes_of(self._nms), strict=True):
            results = [f"{op.name}.detections", f"{op.name}.count"]
            nodes.append(helper.make_node(NMS_AS_ROWS, node.input, results, op.name))
            nodes[-1].attribute.extend(node.attribute)
            outputs += results
        needed = self._outline.leading_to([*outputs, *(v for op in self._nms for v in op.inputs)])
        made = {op.outputs[0] for op in needed}
        inputs = [value for value in self._model.graph.input if value.name not in self._limits]
        for field in ("node", "input", "output"):
            graph.ClearField(field)
        graph.node.extend(n for n in nodes if n.output[0] in made or n.op_type == NMS_AS_ROWS)
        graph.input.extend(inputs)
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
        graph.initializer.extend(numpy_helper.from_array(a, n) for n, a in self._limits.items())
        return model

    def post_processing(self, folder: Path, types: Mapping[str, TensorType]) -> PostProcessing:
        """`types` has the type of each input and output of the first part."""
        later = [op for op in self._outline.ops if op.outputs[0] not in self._varying - self._after]
        ops = Outline({}, later).leading_to(self._outputs)
        used, source = {value for op in ops for value in op.inputs}, self._model.graph
        inputs = [
            helper.make_tensor_value_info(name, ELEMENT_TYPES[types[name].dtype], types[name].shape)
            for name in self._crossing
        ]
        inputs += [value for value in source.input if value.name in self._limits]
        weights = [
            numpy_helper.from_array(stored_array(tensor, folder), tensor.name)
            for tensor in source.initializer
            if tensor.name in used
        ]
        outputs = list(map(_with_open_sizes, source.output))
        model = helper.make_model(
            helper.make_graph(self._nodes_of(ops), "post_processing", inputs, outputs, weights),
            opset_imports=self._model.opset_import,
            ir_version=self._model.ir_version,
            functions=self._model.functions,
        )
        untimed = sum(op.outputs[0] in self._after for op in ops) - len(self._nms)
        return PostProcessing(model, self._limits, untimed)

    def _nodes_of(self, ops: Iterable[Op]) -> list[NodeProto]:
        results = {op.outputs for op in ops}
        return [node for node in self._model.graph.node if tuple(node.output) in results]


def _with_open_sizes(declared: onnx.ValueInfoProto) -> onnx.ValueInfoProto:
    """Some exporters declare the sizes that only the largest result would have."""
    value = onnx.ValueInfoProto(name=declared.name, type=declared.type)
    for dimension in value.type.tensor_type.shape.dim:
        dimension.Clear()
    return value
