"""Activations, softmax and their gradients."""

import torch
from torch import Tensor
from torch.nn import functional

from perfkit.lab.runtime.plain_kernel import plain

plain("relu", takes_bf16=True)(torch.relu)
plain("sigmoid", takes_bf16=True)(torch.sigmoid)
plain("tanh", takes_bf16=True)(torch.tanh)
plain("hardswish", takes_bf16=True)(functional.hardswish)


@plain("leaky_relu", takes_bf16=True)
def leaky_relu(x: Tensor, *, slope: float) -> Tensor:
    return functional.leaky_relu(x, slope)


@plain("hardsigmoid")
def hardsigmoid(x: Tensor, *, slope: float, offset: float) -> Tensor:
    return torch.clamp(x * slope + offset, 0, 1)


@plain("gelu", takes_bf16=True)
def gelu(x: Tensor, *, approximate: bool) -> Tensor:
    return functional.gelu(x, approximate="tanh" if approximate else "none")


@plain("swish")
def swish(x: Tensor, *, beta: float) -> Tensor:
    return x * torch.sigmoid(beta * x)


@plain("swish_grad")
def swish_grad(x: Tensor, out_grad: Tensor, *, beta: float) -> Tensor:
    gate = torch.sigmoid(beta * x)
    return out_grad * gate * (1 + beta * x * (1 - gate))


@plain("softmax")
def softmax(x: Tensor, *, axis: int) -> Tensor:
    return torch.softmax(x, axis)


@plain("softmax_grad")
def softmax_grad(out: Tensor, out_grad: Tensor, *, axis: int) -> Tensor:
    return out * (out_grad - (out * out_grad).sum(axis, keepdim=True))
