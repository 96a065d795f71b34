"""Activations that have attributes, and the softmax family."""

import math
from functools import partial

from perfkit.lab.importers.building.emitter import Emitter
from perfkit.lab.importers.building.value import Value
from perfkit.lab.importers.from_onnx.registry import OnnxEmitter, onnx_op
from perfkit.lab.ir.inference import checked_axis
from perfkit.lab.ir.spec import require


@onnx_op("LeakyRelu")
def leaky_relu(emit: Emitter, x: Value, *, alpha: float = 0.01) -> Value:
    return emit("leaky_relu", x, slope=alpha)


@onnx_op("Elu")
def elu(emit: Emitter, x: Value, *, alpha: float = 1.0) -> Value:
    return emit("elu", x, alpha=alpha)


@onnx_op("HardSigmoid")
def hard_sigmoid(emit: Emitter, x: Value, *, alpha: float = 0.2, beta: float = 0.5) -> Value:
    return emit("hardsigmoid", x, slope=alpha, offset=beta)


@onnx_op("Gelu")
def gelu(emit: Emitter, x: Value, *, approximate: str = "none") -> Value:
    return emit("gelu", x, approximate=approximate == "tanh")


@onnx_op("Swish")
def swish(emit: Emitter, x: Value, *, alpha: float = 1.0) -> Value:
    return emit("swish", x, beta=alpha)


def _softmax(op: str, emit: OnnxEmitter, x: Value, *, axis: int | None = None) -> Value:
    if emit.opset >= 13:
        return emit(op, x, axis=-1 if axis is None else axis)
    # Before opset 13 it ran over the axis and all those after it.
    axis = checked_axis(1 if axis is None else axis, x.rank)
    rows = emit.reshape(x, (*x.shape[:axis], math.prod(x.shape[axis:])))
    return emit.reshape(emit(op, rows, axis=-1), x.shape)


onnx_op("Softmax")(partial(_softmax, "softmax"))
onnx_op("LogSoftmax")(partial(_softmax, "log_softmax"))


@onnx_op("Dropout")
def dropout(
    emit: OnnxEmitter,
    x: Value,
    rate: Value | None = None,
    training: Value | None = None,
    *,
    ratio: float = 0.5,
    seed: int = 0,
) -> list[Value]:
    drops = training and training.known("mode") and (rate is None or rate.known("ratio"))
    require(not drops, "training mode is not supported; export the model for inference")
    return [x] if emit.output_count == 1 else [x, emit.expand(emit.constant(True), x.shape)]
