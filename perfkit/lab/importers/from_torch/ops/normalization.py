"""Normalization, for inference."""

from collections.abc import Sequence

import numpy as np

from perfkit.lab.importers.building.emitter import Emitter
from perfkit.lab.importers.building.value import Value
from perfkit.lab.importers.from_torch.registry import aten_op


@aten_op("_native_batch_norm_legit_no_training")
def batch_norm(
    emit: Emitter,
    x: Value,
    weight: Value | None,
    bias: Value | None,
    mean: Value,
    variance: Value,
    momentum: float,
    epsilon: float,
) -> Value:
    weight, bias = weight or _filled(emit, mean, 1), bias or _filled(emit, mean, 0)
    return emit("batch_norm", x, weight, bias, mean, variance, epsilon=epsilon)


@aten_op("layer_norm")
def layer_norm(
    emit: Emitter,
    x: Value,
    shape: Sequence[int],
    weight: Value | None,
    bias: Value | None,
    epsilon: float,
    cudnn: bool,
) -> Value:
    return emit("layer_norm", x, *_affine(emit, weight, bias), axis=-len(shape), epsilon=epsilon)


@aten_op("group_norm")
def group_norm(
    emit: Emitter,
    x: Value,
    groups: int,
    weight: Value | None,
    bias: Value | None,
    epsilon: float,
    cudnn: bool,
) -> Value:
    return emit("group_norm", x, *_affine(emit, weight, bias), groups=groups, epsilon=epsilon)


def _affine(emit: Emitter, weight: Value | None, bias: Value | None) -> list[Value | None]:
    """Only a node's last operands can be left out, so a bias needs a weight before it."""
    return [weight or (bias and _filled(emit, bias, 1)), bias]


def _filled(emit: Emitter, like: Value, number: float) -> Value:
    return emit.constant(np.full(like.shape, number), like.dtype)
