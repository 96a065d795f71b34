"""What each window's noise looks like: its width, its shape and its autocorrelation.

Arrays hold one window a row, padded with NaN. Values are logarithms, so widths are fractions.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

# Residuals are binned by asinh(residual / width): finely near the level, coarsely far from it.
_BINS = 161
_CENTRES, _BIN_WIDTH = np.linspace(-8, 8, _BINS, retstep=True)
_SMOOTHING = 0.25

_JUMP_RANGE = 0.3
"""The span over which a new level, or an outlier, is expected to fall."""
_OUTLIER_SHARE = 0.02
_PRIOR_POINTS = 20
"""The weight of the prior distribution, in points, against the series' own residuals."""
_DEGREES_OF_FREEDOM = 4
_SMALL_SAMPLE_WIDTH = 0.1
"""A few points may agree by luck: among n, noise is taken to be at least this ÷ n."""
_MIN_WIDTH = 5e-4
_NEWEST_POINTS = 5
_MAX_CORRELATION = 0.6


@dataclass(frozen=True)
class NoiseModel:
    width: Floats
    costs: Floats
    """The negative log density of a residual in each bin, in units of the width."""

    def cost(self, residuals: Floats) -> Floats:
        """The cost of each residual. The last axis runs over the windows."""
        offsets = np.arange(len(self.width), dtype=np.int32) * _BINS
        return self.costs.ravel().take(_bins(residuals / self.width) + offsets)


def least_width(counts: NDArray[np.intp] | int) -> NDArray[np.float64]:
    return np.asarray(np.maximum(_SMALL_SAMPLE_WIDTH / counts, _MIN_WIDTH))


def width_of(windows: Floats) -> Floats:
    """The median move between neighbours, which steps hardly affect."""
    counts = np.isfinite(windows).sum(axis=1)
    moves = np.sort(np.abs(np.diff(windows, axis=1)), axis=1)
    picked = moves[np.arange(len(windows)), (counts - 2) // 2]
    return np.asarray(np.hypot(np.where(counts > 2, picked, 0), least_width(counts)), np.float32)


def student_t(width: Floats) -> NoiseModel:
    """The first pass has no residuals to learn from, so it assumes Student's t."""
    return NoiseModel(width, _costs(_student_shares(), width))


def learned(residuals: Floats, width: Floats) -> NoiseModel:
    """The residuals' own distribution, with its skew, outliers and modes."""
    counts = np.isfinite(residuals).sum(axis=1)
    # The newest points are left out, or a fresh step would be learned as noise.
    settled = np.arange(residuals.shape[1]) < (counts - _NEWEST_POINTS)[:, None]
    rows, columns = np.nonzero(settled)
    bins = _bins(residuals[rows, columns] / width[rows]) + rows * _BINS
    histogram = np.bincount(bins, minlength=len(width) * _BINS).reshape(-1, _BINS)
    kernel = np.exp(-0.5 * ((_CENTRES[:, None] - _CENTRES) / _SMOOTHING) ** 2)
    kernel /= kernel.sum(axis=1, keepdims=True)
    # A matrix product would start BLAS's threads, which cost more here than they save.
    shares = (
        np.einsum("wb,bc->wc", histogram.astype(np.float64), kernel)
        + _PRIOR_POINTS * _student_shares()
    )
    costs = _costs(shares / shares.sum(axis=1, keepdims=True), width)
    return NoiseModel(width, costs)


def effective_sample_share(scaled_residuals: NDArray[np.floating]) -> Floats:
    """The effective sample size of one point: (1 - r) / (1 + r) under AR(1) noise."""
    clipped = np.nan_to_num(np.clip(scaled_residuals, -2, 2))
    lagged = (clipped[..., 1:] * clipped[..., :-1]).sum(axis=-1)
    correlation = np.clip(lagged / ((clipped**2).sum(axis=-1) + _PRIOR_POINTS), 0, _MAX_CORRELATION)
    return np.asarray((1 - correlation) / (1 + correlation), np.float32)


def jump_probability(width: Floats) -> Floats:
    """The chance that a jump lands within one width of any given place."""
    return width / (_JUMP_RANGE + 10 * width)


def _bins(scaled: Floats) -> NDArray[np.int32]:
    bins = np.arcsinh(scaled)
    bins *= np.float32(1 / _BIN_WIDTH)
    bins += _BINS / 2
    return np.clip(bins, 0, _BINS - 1, out=bins).astype(np.int32)


def _student_shares() -> NDArray[np.float64]:
    """Student's t, as a share for each bin."""
    density = (1 + np.sinh(_CENTRES) ** 2 / _DEGREES_OF_FREEDOM) ** (-(_DEGREES_OF_FREEDOM + 1) / 2)
    shares = density * np.cosh(_CENTRES)
    return np.asarray(shares / shares.sum())


def _costs(shares: NDArray[np.float64], width: Floats) -> Floats:
    density = shares / (_BIN_WIDTH * np.cosh(_CENTRES))
    return np.asarray(
        -np.log(density + _OUTLIER_SHARE * jump_probability(width)[:, None]), np.float32
    )
