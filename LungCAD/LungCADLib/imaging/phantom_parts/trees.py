"""Branching tubes that fill a lung, and their share of each voxel."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from LungCADLib.geometry.grid import Grid

_TIP_RADIUS_MM = 0.05
_TWIG_RADIUS_MM = 0.46
_THIN_RADIUS_MM = 1.2
_PIECES_PER_BRANCH = 3
_FISSURE_NORMAL = np.array([0.0, -0.7, 0.7])


@dataclass(frozen=True)
class Tubes:
    """Straight, tapering pieces. `starts` and `ends` have rows of x, y, z and radius, in mm."""

    starts: np.ndarray
    ends: np.ndarray

    @classmethod
    def joined(cls, parts: list["Tubes"]) -> "Tubes":
        return cls(
            np.vstack([part.starts for part in parts]), np.vstack([part.ends for part in parts])
        )

    def where(self, chosen: np.ndarray) -> "Tubes":
        return Tubes(self.starts[chosen], self.ends[chosen])

    def samples(self, step_mm: float) -> tuple[np.ndarray, np.ndarray]:
        """Evenly spread rows of x, y, z and radius, and the stretch of axis each stands for."""
        runs = self.ends - self.starts
        counts = np.maximum(np.ceil(np.linalg.norm(runs[:, :3], axis=1) / step_mm), 1).astype(int)
        piece = np.repeat(np.arange(len(counts)), counts)
        place = np.arange(len(piece)) - (np.cumsum(counts) - counts)[piece] + 0.5
        steps = (runs / counts[:, None])[piece]
        return self.starts[piece] + place[:, None] * steps, steps[:, :3]


def grow_tree(root_mm: np.ndarray, targets_mm: np.ndarray, root_radius_mm: float) -> Tubes:
    """Halve the targets again and again, growing a branch toward the middle of each half.

    A branch's radius follows the number of targets that it feeds, and each twig tapers away.
    """
    exponent = np.log(root_radius_mm / _TWIG_RADIUS_MM) / np.log(len(targets_mm))
    tips = np.array([[*root_mm, root_radius_mm]])
    headings = _unit(targets_mm.mean(axis=0, keepdims=True) - root_mm)
    owner = np.zeros(len(targets_mm), dtype=int)
    # No vessel crosses the first cut, so it is laid where a lung has its oblique fissure.
    far = (targets_mm - targets_mm.mean(axis=0)) @ _FISSURE_NORMAL > 0
    pieces = []
    while len(targets_mm):
        halves, owner = np.unique(2 * owner + far, return_inverse=True)
        starts, counts = tips[halves // 2], np.bincount(owner)
        is_twig = counts == 1
        runs = (_means(targets_mm, owner) - starts[:, :3]) * np.where(is_twig, 1, 0.45)[:, None]
        radii = _TWIG_RADIUS_MM * counts**exponent
        starts[:, 3] = np.minimum(starts[:, 3], 1.3 * radii)
        tips = np.column_stack([starts[:, :3] + runs, np.where(is_twig, _TIP_RADIUS_MM, radii)])
        # Each branch leaves partly along its parent, and bends to its own course.
        bends = (starts + tips) / 2
        bends[:, :3] += 0.2 * (np.linalg.norm(runs, axis=1)[:, None] * headings[halves // 2] - runs)
        headings = _unit(tips[:, :3] - bends[:, :3])
        path = [
            (1 - t) ** 2 * starts + 2 * t * (1 - t) * bends + t**2 * tips
            for t in np.linspace(0, 1, _PIECES_PER_BRANCH + 1)
        ]
        pieces.append(Tubes(np.vstack(path[:-1]), np.vstack(path[1:])))
        growing = ~is_twig[owner]
        targets_mm, owner = targets_mm[growing], owner[growing]
        far = _far_half(targets_mm, owner)
    return Tubes.joined(pieces)


def tube_coverage(tubes: Tubes, grid: Grid) -> np.ndarray:
    """The share of each voxel of an axial grid that the tubes fill."""
    share = np.zeros(grid.shape, dtype=np.float32)
    thin = tubes.starts[:, 3] < _THIN_RADIUS_MM
    _scatter(tubes.where(thin), grid, share)
    _draw(tubes.where(~thin), grid, share)
    return np.minimum(share, 1, out=share)


def _draw(tubes: Tubes, grid: Grid, share: np.ndarray) -> None:
    edge_mm = float(grid.spacing_mm.mean())
    reach = (np.maximum(tubes.starts, tubes.ends)[:, 3:] + edge_mm / 2) / grid.spacing_mm
    index = np.stack([grid.to_index(rows[:, :3]) for rows in (tubes.starts, tubes.ends)])
    lows = np.ceil(index.min(axis=0) - reach).clip(0, grid.shape).astype(int)
    highs = np.ceil(index.max(axis=0) + reach).clip(0, grid.shape).astype(int)
    all_z, all_y, all_x = (
        origin + step * np.arange(size)
        for origin, step, size in zip(
            grid.origin_lps_mm[::-1], grid.spacing_mm, grid.shape, strict=True
        )
    )
    for start, run, low, high in zip(
        tubes.starts, tubes.ends - tubes.starts, lows, highs, strict=True
    ):
        box = tuple(map(slice, low, high))
        x = all_x[box[2]] - start[0]
        y = all_y[box[1], None] - start[1]
        z = all_z[box[0], None, None] - start[2]
        t = ((x * run[0] + y * run[1] + z * run[2]) / (run[:3] @ run[:3] + 1e-9)).clip(0, 1)
        off_axis = np.sqrt((x - t * run[0]) ** 2 + (y - t * run[1]) ** 2 + (z - t * run[2]) ** 2)
        np.maximum(share[box], 0.5 + (start[3] + t * run[3] - off_axis) / edge_mm, out=share[box])


def _scatter(tubes: Tubes, grid: Grid, share: np.ndarray) -> None:
    """Spread thin tubes' volume over the nearest voxels. Drawn by distance, they would bead."""
    points, steps = tubes.samples(0.6 * min(grid.spacing_mm.min(), 1.0))
    volumes = np.pi * points[:, 3] ** 2 * np.linalg.norm(steps, axis=1) / grid.voxel_mm3
    index = np.clip(grid.to_index(points[:, :3]), 0, np.array(grid.shape) - 1.001)
    below = index.astype(int)
    weights = np.stack([1 - (index - below), index - below]).astype(np.float32)
    flat = np.ravel_multi_index(tuple(below.T), grid.shape)
    for k, j, i in product((0, 1), repeat=3):
        part = volumes.astype(np.float32) * weights[k, :, 0] * weights[j, :, 1] * weights[i, :, 2]
        np.add.at(share.reshape(-1), flat + np.ravel_multi_index((k, j, i), grid.shape), part)


def _far_half(points: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """Whether each point lies past its group's middle, along the group's longest axis."""
    offsets = points - _means(points, owner)[owner]
    products = (offsets[:, :, None] * offsets[:, None, :]).reshape(-1, 9)
    longest = np.linalg.eigh(_means(products, owner).reshape(-1, 3, 3))[1][:, :, -1]
    longest *= np.where(longest.sum(axis=1, keepdims=True) < 0, -1, 1)
    return (offsets * longest[owner]).sum(axis=1) > 0


def _means(rows: np.ndarray, owner: np.ndarray) -> np.ndarray:
    sums = np.column_stack([np.bincount(owner, column) for column in rows.T])
    return sums / np.maximum(np.bincount(owner), 1)[:, None]


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
