"""Builds a network with seeded weights, and fits its batch norms to a sample image as it goes.

The sample runs in float64, so that the statistics round to the same float32 on every CPU.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from perfkit.errors import PerfkitError
from perfkit.lab.ir.builder import GraphBuilder
from perfkit.lab.ir.graph import Array
from perfkit.lab.ir.tensor_type import Shape
from perfkit.lab.models.model import Model
from perfkit.lab.runtime.reference import run_node

# A random network whose activations straddle zero is chaotic: each layer magnifies a rounding
# error, as no trained network does. Shifted this far, they are nonlinear but stable.
_SHIFT = 1.5


@dataclass(frozen=True)
class SampledValue:
    """This is a value of the graph, with its contents on the calibration image."""

    name: str
    sample: Tensor

    @property
    def channels(self) -> int:
        return self.sample.shape[1]


class CalibratingBuilder:
    def __init__(self, seed: int) -> None:
        self.graph = GraphBuilder()
        self.rng = np.random.default_rng(seed)

    def image(self, name: str, shape: Shape, usual: Shape) -> SampledValue:
        """The sample has the `usual` shape, so that the weights are the same at every shape."""
        if len(shape) != 4 or shape[1] != usual[1]:
            example = "x".join(map(str, usual))
            raise PerfkitError(f"{name} needs four sizes and 3 channels, such as {name}={example}")
        return SampledValue(self.graph.input(name, shape), torch.from_numpy(_scene(usual)).double())

    def model(self, outputs: dict[str, str]) -> Model:
        graph = self.graph.finish(outputs)
        return Model(graph, {name: _scene(graph.types[name].shape) for name in graph.inputs})

    def weight(self, name: str, values: Array) -> SampledValue:
        name = self.graph.weight(name, values, "float32")
        return SampledValue(name, torch.from_numpy(self.graph.weights[name]).double())

    def add(self, op: str, name: str, /, *inputs: SampledValue, **attrs: Any) -> SampledValue:
        node = self.graph.add_node(op, name, [signal.name for signal in inputs], attrs)
        (sample,) = run_node(node, [signal.sample for signal in inputs])
        return SampledValue(node.outputs[0], sample)

    def conv(
        self,
        name: str,
        x: SampledValue,
        channels: int,
        kernel: int = 1,
        stride: int = 1,
        *,
        depthwise: bool = False,
    ) -> SampledValue:
        groups = x.channels if depthwise else 1
        shape = (channels, x.channels // groups, kernel, kernel)
        values = random_weight(shape, self.rng)
        if depthwise:  # Trained depthwise filters mostly pass their centre through.
            values[:, :, kernel // 2, kernel // 2] += 1
        weight = self.weight(f"{name}.weight", values)
        return self.add(
            "conv2d", name, x, weight, stride=stride, padding=kernel // 2, groups=groups
        )

    def batch_norm(self, name: str, x: SampledValue, shift: float = _SHIFT) -> SampledValue:
        variance, mean = torch.var_mean(x.sample, dim=(0, 2, 3), correction=0)
        parameters = {
            "weight": self.rng.uniform(0.8, 1.2, x.channels),
            "bias": self.rng.uniform(shift - 0.5, shift + 0.5, x.channels),
            "mean": mean.numpy(),
            # A small map has too few pixels to trust each channel's own variance.
            "variance": ((variance + variance.mean()) / 2).numpy(),
        }
        weights = [self.weight(f"{name}.{key}", values) for key, values in parameters.items()]
        return self.add("batch_norm", name, x, *weights)

    def bias(self, name: str, x: SampledValue, values: Array) -> SampledValue:
        return self.add("add", name, x, self.weight(f"{name}.values", values.reshape(-1, 1, 1)))


def random_weight(shape: Shape, rng: np.random.Generator) -> Array:
    """Draw uniform values that keep the variance of what they multiply."""
    values = rng.random(shape, np.float32)
    values -= 0.5
    values *= math.sqrt(12 / math.prod(shape[1:]))
    return values


def _scene(shape: Shape) -> Array:
    """Make noise with detail at every scale, as a normalised photograph has."""
    batch, channels, height, width = shape
    rng = np.random.default_rng(0)
    cell_sizes = (1, 4, 16, 64)
    image = np.zeros(shape)
    for cell in cell_sizes:
        coarse = rng.standard_normal((batch, channels, -(-height // cell), -(-width // cell)))
        image += coarse.repeat(cell, 2).repeat(cell, 3)[..., :height, :width]
    return (image / math.sqrt(len(cell_sizes))).astype(np.float32)
