"""Builds the small models, each of which isolates one rule."""

import numpy as np

from perfkit.lab.ir.attributes import DataFormat
from perfkit.lab.ir.builder import GraphBuilder
from perfkit.lab.ir.tensor_type import Shapes
from perfkit.lab.models.calibration import random_weight
from perfkit.lab.models.model import Model, with_seeded_inputs

FEATURE_MAP = (1, 32, 56, 56)
CHANNELS = 32


class SmallModel(GraphBuilder):
    def __init__(self, shapes: Shapes) -> None:
        super().__init__()
        self._rng = np.random.default_rng(4)
        for name, shape in shapes.items():
            self.input(name, shape)

    def conv(self, name: str, x: str, data_format: DataFormat = "NCHW") -> str:
        weight = self.weight(f"{name}.weight", random_weight((CHANNELS, CHANNELS, 1, 1), self._rng))
        return self.add("conv2d", name, x, weight, data_format=data_format)

    def positive_weight(self, name: str, *shape: int) -> str:
        return self.weight(name, self._rng.uniform(0.5, 1.5, shape), "float32")

    def model(self, *outputs: str) -> Model:
        return with_seeded_inputs(self.finish(outputs))
