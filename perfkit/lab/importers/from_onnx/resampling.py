"""Where each pixel of a resized axis comes from, as ONNX's `Resize` defines it."""

import math
from dataclasses import dataclass

import numpy as np

from perfkit.lab.ir.graph import Array
from perfkit.lab.ir.spec import InvalidOp


@dataclass(frozen=True)
class ResizedAxis:
    """`scale` need not be `length / size`: the length is a whole number."""

    axis: int
    size: int
    length: int
    scale: float

    def coordinates(self, mode: str) -> Array:
        """Return each new pixel's position among the old ones."""
        pixels = np.arange(self.length, dtype=np.float64)
        half_pixel = (pixels + 0.5) / self.scale - 0.5
        match mode:
            case "half_pixel":
                return half_pixel
            case "half_pixel_symmetric":
                return half_pixel + (self.size - self.length / self.scale) / 2
            case "pytorch_half_pixel":
                return half_pixel if self.length > 1 else pixels
            case "align_corners":
                return pixels * (self.size - 1) / max(self.length - 1, 1)
            case "asymmetric":
                return pixels / self.scale
            case "tf_half_pixel_for_nn":
                return half_pixel + 0.5
        raise InvalidOp(f"the coordinate mode {mode!r} is not supported")

    def nearest(self, coordinates: Array, rounding: str) -> Array:
        # A position that is whole, or a half, must not fall to one side by rounding noise.
        coordinates = coordinates.round(9)
        rounded = {
            "round_prefer_floor": np.ceil(coordinates - 0.5),
            "round_prefer_ceil": np.floor(coordinates + 0.5),
            "floor": np.floor(coordinates),
            "ceil": np.ceil(coordinates),
        }[rounding]
        return self._clamped(rounded)

    def taps(
        self, coordinates: Array, cubic_a: float | None, antialias: bool, exclude_outside: bool
    ) -> tuple[Array, Array]:
        """Return the old pixels that each new one blends, and their linear or cubic weights."""
        sharpness = min(self.scale, 1) if antialias else 1
        reach = math.ceil((1 if cubic_a is None else 2) / sharpness)
        sources = np.floor(coordinates)[:, None] + np.arange(1 - reach, reach + 1)
        distances = np.abs(sources - coordinates[:, None]) * sharpness
        weights = np.maximum(1 - distances, 0) if cubic_a is None else _cubic(distances, cubic_a)
        if exclude_outside:
            weights *= (sources >= 0) & (sources < self.size)
        return self._clamped(sources), weights / weights.sum(axis=1, keepdims=True)

    def _clamped(self, pixels: Array) -> Array:
        clamped: Array = np.clip(pixels, 0, self.size - 1).astype(np.int64)
        return clamped


def _cubic(distances: Array, a: float) -> Array:
    """The weights are those of Keys' cubic convolution kernel."""
    near = np.polyval([a + 2, -(a + 3), 0, 1], distances)
    far = np.polyval([a, -5 * a, 8 * a, -4 * a], distances)
    return np.select([distances <= 1, distances < 2], [near, far])
