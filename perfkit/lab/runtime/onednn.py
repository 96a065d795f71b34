"""torch's private oneDNN ops. No other module names them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor

from perfkit.cpu import Bf16Path, this_cpu
from perfkit.lab.ir.ops.products import Activation
from perfkit.lab.ir.tensor_type import Shape

# oneDNN's name for an activation, its numbers, and its algorithm.
PostOp = tuple[str, list[float], str]
NO_POST_OP: PostOp = ("none", [], "")


@dataclass(frozen=True)
class OnednnOps:
    conv: Callable[..., Tensor]
    conv_add: Callable[..., Tensor]
    conv_transpose: Callable[..., Tensor]
    linear: Callable[..., Tensor]
    linear_add: Callable[..., Tensor]
    pack_conv: Callable[[Tensor, Shape, Shape, Shape, int, Shape], Tensor]
    pack_conv_transpose: Callable[[Tensor, Shape, Shape, Shape, Shape, int, Shape], Tensor]
    pack_linear: Callable[[Tensor, int], Tensor]


@cache
def ops() -> OnednnOps | None:
    """Return the private ops, or None if this torch lacks them. Public ops then run instead."""
    if not torch.backends.mkldnn.is_available():
        return None
    mkldnn = torch.ops.mkldnn
    try:
        return OnednnOps(
            conv=mkldnn._convolution_pointwise.default,
            conv_add=mkldnn._convolution_pointwise.binary,
            conv_transpose=mkldnn._convolution_transpose_pointwise.default,
            linear=mkldnn._linear_pointwise.default,
            linear_add=mkldnn._linear_pointwise.binary,
            pack_conv=mkldnn._reorder_convolution_weight.default,
            pack_conv_transpose=mkldnn._reorder_convolution_transpose_weight.default,
            pack_linear=mkldnn._reorder_linear_weight.default,
        )
    except AttributeError:
        return None


@cache
def bf16_path() -> Bf16Path:
    """Return the CPU's bf16 path, or `widened` if torch has no bf16 kernels here."""
    supported = ops() is not None and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return this_cpu().bf16_path if supported else "widened"


def post_op(activation: Activation | None) -> PostOp | None:
    """Return how oneDNN applies this activation inside a kernel, if it can."""
    if activation is None:
        return NO_POST_OP
    op, attrs = activation
    if op == "gelu":
        return op, [], "tanh" if attrs["approximate"] else "none"
    if op == "leaky_relu":
        return op, [attrs["slope"]], ""
    if op == "clip":
        low, high = attrs["min"], attrs["max"]
        bounded = low is not None and high is not None and low <= high
        return ("hardtanh", [low, high], "") if bounded else None
    return (op, [], "") if has_torch_defaults(attrs) else None


def has_torch_defaults(attrs: Mapping[str, Any]) -> bool:
    """Tell whether a swish or a hard-sigmoid is torch's own, to fp32's precision."""
    defaults = {"beta": 1.0, "slope": 1 / 6, "offset": 0.5}
    return all(math.isclose(value, defaults[name], rel_tol=3e-7) for name, value in attrs.items())
