"""The smooth surface that gathers the most evidence of a fissure.

A surface is a height for each tile of each sagittal slice. Scores are 16-bit integers, with the
axes (tile, slope, height, slice): that is several times faster than floats.
"""

import numpy as np
from scipy import linalg, sparse

# What it costs, in the evidence's units, to change the slope by one step or to jump by one.
_BEND_WITHIN_SLICE, _BEND_ACROSS_SLICES = 14, 36
# The steepest rise from one slice to the next, in heights.
MAX_TILT = 5
_HOPELESS = -3000
_ROUNDS = 2
_STIFFNESS = 0.3


def trace(scores: np.ndarray) -> np.ndarray:
    """The height of the best path through each slice, where neighbouring slices agree.

    Slices vote for heights, the votes are traced across the slices, and the outcome counts
    in the slices' next search.
    """
    tilts = np.arange(-MAX_TILT, MAX_TILT + 1, dtype=np.int16)[:, None, None]
    best = _best_through(scores, _BEND_WITHIN_SLICE)
    agreed = np.zeros_like(best)
    for _ in range(_ROUNDS):
        votes = np.ascontiguousarray((_behind_best(best - agreed, 400) // 4).T)
        across = _best_through(votes[:, None] - tilts**2 // 4, _BEND_ACROSS_SLICES)
        agreed = np.ascontiguousarray((_behind_best(across, 600) // 6).T)
        best = _best_through(scores + agreed[:, None], _BEND_WITHIN_SLICE)
    return best.argmax(axis=1)


def smooth_surface(heights: np.ndarray, weights: np.ndarray, aspect: float) -> np.ndarray:
    """A thin plate through weighted heights, which lets go of those far from the rest.

    `aspect` is a step along the first axis over a step along the second.
    """

    def energy(*orders: int) -> sparse.sparray:
        """The squared differences of these orders along the two axes, as a quadratic form."""
        first, second = (
            np.diff(np.eye(size), order, axis=0)
            for size, order in zip(heights.shape, orders, strict=True)
        )
        return sparse.kron(first.T @ first, second.T @ second, "csr") / aspect ** (2 * orders[0])

    bending = energy(2, 0) + 2 * energy(1, 1) + energy(0, 2)
    # A little tension levels the plate where nothing holds it.
    stiffness = _STIFFNESS * bending + 0.002 * (energy(1, 0) + energy(0, 1))
    width = heights.shape[1]
    bands = np.zeros((2 * width + 1, heights.size))
    for offset in (0, 1, 2, width - 1, width, width + 1, 2 * width):
        bands[offset, : heights.size - offset] = stiffness.diagonal(offset)

    def solve(weights: np.ndarray) -> np.ndarray:
        system = bands.copy()
        system[0] += weights.ravel() + 1e-6
        plate = linalg.solveh_banded(system, (weights * heights).ravel(), lower=True)
        return plate.reshape(heights.shape)

    surface = solve(weights)
    for tolerance in (8, 5, 3, 3):
        surface = solve(weights / (1 + ((heights - surface) / tolerance) ** 2) ** 2)
    return surface


def _behind_best(totals: np.ndarray, limit: int) -> np.ndarray:
    return np.maximum(totals - totals.max(axis=1, keepdims=True), -limit)


def _best_through(scores: np.ndarray, bend: int) -> np.ndarray:
    """The total of the best path along the first axis through each height, less a constant."""
    totals = scores.copy()
    _add_best_arrivals(scores, bend, totals)
    _add_best_arrivals(scores[::-1, ::-1], bend, totals[::-1, ::-1])
    return totals.max(axis=1)


def _add_best_arrivals(scores: np.ndarray, bend: int, totals: np.ndarray) -> None:
    """Dynamic programming over slope and height, for all lines of the last axis at once."""
    _, slopes, heights, lines = scores.shape
    slope = np.arange(slopes)[:, None]
    rise = slope - slopes // 2
    # Half of a step rises by the old slope and half by the new. A path may rest on the edge.
    leaving, arriving = (
        slope * heights + (np.arange(heights) - half).clip(0, heights - 1)
        for half in (rise - rise // 2, rise // 2)
    )
    best = np.zeros_like(scores[0])
    for score, total in zip(scores[:-1], totals[1:], strict=True):
        best += score
        best -= best.max(axis=0).max(axis=0)
        best = best.clip(_HOPELESS, 0).reshape(-1, lines).take(leaving, axis=0)
        for step, cost in ((1, bend), (2, 5 * bend // 2), (4, 6 * bend)):
            _allow_step(best, step, cost)
        _allow_step(best.swapaxes(0, 1), 1, bend)
        best = best.reshape(-1, lines).take(arriving, axis=0)
        total += best


def _allow_step(best: np.ndarray, step: int, cost: int) -> None:
    """Let each state along the first axis be reached from those a `step` away, at a cost."""
    moved = best - cost
    np.maximum(best[step:], moved[:-step], out=best[step:])
    np.maximum(best[:-step], moved[step:], out=best[:-step])
