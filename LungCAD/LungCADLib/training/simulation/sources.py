"""Cutting cubes at random poses out of the packed scans and nodules."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import torch
from scipy.ndimage import binary_erosion
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn.functional import grid_sample, interpolate

from LungCADLib.geometry.patches import HU_OF_CODE, UNSEEN_HU
from LungCADLib.training.simulation.fields import offsets

# A cube is told of this many findings, the nearest to its middle.
FINDINGS = 12
# Scans that stay on the device. Of a larger cohort, another few are drawn every so often.
LOADED_SCANS, DRAWS_PER_LOADING = 32, 400
# A voxel below this lies mostly beyond the scan.
SEEN_HU = -1200
_COARSE_MM = 2.0


def tensor(values: object) -> Tensor:
    return torch.tensor(np.asarray(values, dtype=np.float32))


def _shifted_hu(codes: Tensor) -> Tensor:
    """HU above UNSEEN_HU, so that the zeros which pad a sampled cube mean "beyond the scan"."""
    per_code, values = float(HU_OF_CODE[2] - HU_OF_CODE[1]), codes.float()
    return (values * per_code).add_(values.sign_(), alpha=HU_OF_CODE[1] - UNSEEN_HU - per_code)


@dataclass(frozen=True)
class Cubes:
    """Cubes of a scan. `lungs` has a channel for the right lung and one for the left.

    A finding is three array coordinates and a diameter, in voxels, and its kind: 1 for a nodule,
    -1 for what counts neither way, 0 for none.
    """

    hu: Tensor
    lungs: Tensor
    findings: Tensor


class PackedScan:
    def __init__(self, path: Path) -> None:
        with np.load(path) as arrays:
            codes, lungs = arrays["codes"], arrays["lungs"]
            self._organs = torch.tensor(arrays["organs"]).float()[None, None]
            self.spacing_mm, self.findings = arrays["spacing_mm"], arrays["findings"]
        self.path, self._labels = path, lungs
        self.extent_mm = self.spacing_mm * codes.shape
        self.lung_points_mm = self._in_mm(np.argwhere(lungs)[::7])
        self.is_cut = bool(lungs[[0, -1]].any())
        self._fine = _shifted_hu(torch.tensor(codes))[None, None]
        self._lungs = torch.tensor(np.stack([lungs == 1, lungs == 2])).float()[None]

    @cached_property
    def rim_points_mm(self) -> np.ndarray:
        """Places at the lungs' surface."""
        lungs = self._labels > 0
        return self._in_mm(np.argwhere(lungs & ~binary_erosion(lungs))[::3])

    @cached_property
    def vessel_points_mm(self) -> np.ndarray:
        """Places in the lungs that are denser than most."""
        indices = (self.lung_points_mm / self.spacing_mm).astype(int)
        hu = self._fine[0, 0][tuple(torch.tensor(indices).T)].cpu().numpy()
        return self.lung_points_mm[hu >= np.quantile(hu, 0.92)]

    @cached_property
    def hilar_points_mm(self) -> np.ndarray:
        """The twentieth of each lung that is nearest to the middle of the chest."""
        lungs = [self._in_mm(np.argwhere(self._labels == side)[::7]) for side in (1, 2)]
        lungs = [points for points in lungs if len(points)]
        middle = np.mean([points.mean(axis=0) for points in lungs], axis=0)
        orders = (np.linalg.norm(points - middle, axis=1).argsort() for points in lungs)
        return np.concatenate(
            [p[o[: len(o) // 20 + 1]] for p, o in zip(lungs, orders, strict=True)]
        )

    def random_poses(self, steps_mm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Poses for `cubes`, as of other patients: larger or smaller, turned and mirrored."""
        # Thick slices have to stay slices, and a wide view usually shows the body upright.
        count, is_wide = len(steps_mm), steps_mm.mean() > _COARSE_MM
        is_free = rng.random() < (0.4 if is_wide else 1)
        is_tilted = is_free and (is_wide or (self.spacing_mm[0] < 1.5 and rng.random() < 0.6))
        poses = random_poses(count, 1.0, 2.0 if is_tilted else 0.15, 3.0 if is_free else 0.25, rng)
        poses *= (steps_mm * np.exp(rng.normal(-0.06, 0.14, count)))[:, None, None]
        poses[:, :, 2] *= rng.choice([-1, 1], (count, 1))
        poses[:, :, 0] *= rng.choice([-1, 1], (count, 1)) if is_free else 1
        return poses

    def whole(self, step_mm: float) -> tuple[Tensor, Tensor]:
        """The scan's HU, and the share of each voxel that is lung, in voxels of this size."""
        shape = np.rint(self.extent_mm / step_mm).astype(int).tolist()
        source = self._coarse if step_mm > _COARSE_MM else self._fine
        hu = interpolate(source, shape, mode="trilinear")[0, 0] + UNSEEN_HU
        return hu, interpolate(self._lungs.sum(1, keepdim=True), shape)[0, 0]

    def _in_mm(self, indices: np.ndarray) -> np.ndarray:
        return (indices + 0.5) / self._labels.shape * self.extent_mm

    @cached_property
    def _coarse(self) -> Tensor:
        shape = np.ceil(self.extent_mm / np.maximum(self.spacing_mm, _COARSE_MM)).astype(int)
        return interpolate(self._fine, shape.tolist(), mode="area")

    def organs(
        self, centers_mm: np.ndarray, poses_mm: np.ndarray, size: int, extended: bool
    ) -> Tensor:
        """For each voxel of the same `cubes`, 1 + its organ's place in ORGANS, or 0."""
        grid, padding = self._grid(centers_mm, poses_mm, size), "border" if extended else "zeros"
        labels = grid_sample(self._organs, grid, "nearest", padding, align_corners=False)
        return labels.view(-1, size, size, size)

    def _grid(self, centers_mm: np.ndarray, poses_mm: np.ndarray, size: int) -> Tensor:
        """Where the cubes' voxels lie: from -1 to 1, in the order column, row, slice."""
        poses = tensor((2 * poses_mm / self.extent_mm[:, None])[:, ::-1])
        centers = tensor((2 * centers_mm / self.extent_mm - 1)[:, None, ::-1])
        grid = torch.baddbmm(
            centers, offsets(size).flatten(1).T.expand(len(poses), -1, 3), poses.mT
        )
        return grid.view(1, -1, size, size, 3)

    def cubes(
        self, centers_mm: np.ndarray, poses_mm: np.ndarray, size: int, extended: bool = False
    ) -> Cubes:
        """Cut cubes. A pose's columns are the moves in the scan from a voxel to its neighbours.

        An `extended` scan goes on beyond its edges as it ends, as a longer scan roughly would.
        """
        grid, shape = self._grid(centers_mm, poses_mm, size), (-1, len(poses_mm), size, size, size)
        steps_mm = np.cbrt(np.abs(np.linalg.det(poses_mm)))
        source = self._coarse if steps_mm.mean() > _COARSE_MM else self._fine
        padding = "border" if extended else "zeros"
        hu = (
            grid_sample(source, grid, "bilinear", padding, align_corners=False).view(shape)[0]
            + UNSEEN_HU
        )
        lungs = grid_sample(self._lungs, grid, align_corners=False).view(shape)

        findings = np.zeros((len(poses_mm), FINDINGS, 5))
        for rows, center, pose, step_mm in zip(
            findings, centers_mm, poses_mm, steps_mm, strict=True
        ):
            moved = np.linalg.solve(pose, (self.findings[:, :3] - center).T).T
            near = np.argsort(np.abs(moved).max(axis=1) - self.findings[:, 3] * 2 / step_mm)
            table = np.c_[moved + (size - 1) / 2, self.findings[:, 3:] / (step_mm, 1)]
            # Several readers' marks on one place would crowd the others out.
            _, distinct = np.unique(np.rint(table[near] / (4, 4, 4, 4, 1)), True, axis=0)
            kept = table[near[np.sort(distinct)][:FINDINGS]]
            rows[: len(kept)] = kept
        return Cubes(hu, lungs.transpose(0, 1), tensor(findings))


class PackedScans:
    """Draws scans at random, with few of them in memory at a time."""

    def __init__(self, paths: Sequence[Path], rng: np.random.Generator) -> None:
        self._paths, self._rng, self._draws = list(paths), rng, 0
        self._load = lru_cache(LOADED_SCANS)(PackedScan)

    def __len__(self) -> int:
        return len(self._paths)

    @property
    def own_share(self) -> float:
        """How often a scan is seen at one of its own nodules. A few would be learnt by heart."""
        return min(len(self) / 200, 1)

    def draw(self) -> PackedScan:
        if self._draws % DRAWS_PER_LOADING == 0:
            self._rng.shuffle(self._paths)
        self._draws += 1
        return self._load(self._paths[self._rng.integers(min(LOADED_SCANS, len(self._paths)))])


def random_poses(
    count: int, step_mm: float, tilt: float, spin: float, rng: np.random.Generator
) -> np.ndarray:
    """Poses for `PackedScan.cubes`: stretched a little, and turned by angles of these spreads.

    `spin` is about the scan's long axis, and `tilt` about the other two.
    """
    angles = rng.normal(0, (spin, tilt, tilt), (count, 3))
    turns = Rotation.from_euler("xyz", angles).as_matrix()
    stretch = np.exp(rng.normal(0, 0.07, (count, 3, 1)))
    return step_mm * stretch * turns


class PackedNodules:
    """The outlined nodules, each on the slices that its crop holds."""

    def __init__(self, path: Path) -> None:
        with np.load(path) as arrays:
            self.table = {name: arrays[name] for name in arrays if arrays[name].ndim != 3}
            self.neighbours = arrays["neighbours"]
            self._codes = torch.tensor(np.concatenate([arrays["codes"], arrays["erased"]]))
            self._votes = torch.tensor(arrays["votes"])
        self._first = np.cumsum(self.table["depth"]) - self.table["depth"]
        self.agreement = self.table["readers"] / self.table["readers"].max()
        self._weights = np.where(self.table["is_solid"], self.agreement**2, 2 * self.agreement)
        # The chance that another reader would mark each of them.
        self.labels = np.interp(self.agreement, (0.25, 0.75), (0.65, 1))

    def draw(self, count: int, size_power: float, rng: np.random.Generator) -> np.ndarray:
        """Rows of the table, favouring the agreed, the subsolid and, by a power, the large."""
        weights = self._weights * self.table["diameter_mm"] ** size_power
        return rng.choice(len(weights), count, p=weights / weights.sum())

    def draw_near(self, diameters_mm: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For each diameter, a row of a nodule that is about as large, or a little smaller."""
        own_mm = self.table["diameter_mm"]
        misfit = np.log(np.minimum(diameters_mm, 0.8 * own_mm.max())[:, None] / own_mm) - 0.1
        keys = np.log(self._weights) - 0.5 * (misfit / 0.2) ** 2
        return (keys + rng.gumbel(size=keys.shape)).argmax(axis=1)

    def cubes(
        self,
        rows: np.ndarray,
        steps_mm: np.ndarray,
        shifts: np.ndarray,
        size: int,
        rng: np.random.Generator,
        beside_mm: np.ndarray | None = None,
    ) -> tuple[Tensor, Tensor, Tensor, np.ndarray]:
        """Each nodule turned and mirrored, `shifts` voxels from the middle of a cube. With
        `beside_mm`, it is the place so far from the nodule that lies there.

        Gives HU, votes, which slices are real, and the poses. Beyond its own slices a crop goes
        on as its mirror image without the nodule, drifting sideways as vessels do.
        """
        count, column = len(rows), {name: self.table[name][rows, None] for name in _PER_SLAB}
        spins = Rotation.from_euler("x", rng.uniform(0, 2 * np.pi, (count, 1))).as_matrix()
        stretch = rng.choice([-1, 1], (count, 1, 3)) * np.exp(rng.normal(0, 0.06, (count, 1, 3)))
        poses = steps_mm[:, None, None] * spins * stretch
        if beside_mm is not None:
            shifts = shifts - np.linalg.solve(poses, beside_mm[..., None])[..., 0]
        along = np.arange(size) - (size - 1) / 2 - shifts[:, :1]
        level = column["center_slice"] + along * poses[:, 0, :1] / column["slice_mm"]
        beyond_mm = (level - level.clip(-0.5, column["depth"] - 0.5)) * column["slice_mm"]
        hu, votes = self._slices(rows, level)

        pixels = self._codes.shape[-1]
        scale = 2 / (pixels * self.table["pixel_mm"])
        drift = beyond_mm[..., None] * rng.normal(0, 0.25, (count, 1, 2))
        starts = drift - (poses[:, 1:, 1:] @ shifts[:, 1:, None]).transpose(0, 2, 1)
        plane = offsets(size)[1:, 0].flatten(1).T @ tensor(scale * poses[:, :0:-1, 1:]).mT
        grid = plane[:, None] + tensor(scale * starts[:, :, None, ::-1])
        both = torch.stack([hu, votes], 2).view(-1, 2, pixels, pixels)
        both = grid_sample(both, grid.view(-1, size, size, 2), align_corners=False)
        hu, votes = both.view(count, size, 2, size, size).unbind(2)
        return hu + UNSEEN_HU, votes, tensor(beyond_mm == 0)[..., None, None], poses

    def _slices(self, rows: np.ndarray, level: np.ndarray) -> tuple[Tensor, Tensor]:
        """Shifted HU and votes, interpolated at each `level` of each nodule's stack."""
        depth = self.table["depth"][rows, None]
        pair = np.floor(level).astype(int) + np.arange(2)[:, None, None]
        is_real = (pair >= 0) & (pair < depth)
        mirrored = np.minimum(pair % (2 * depth), (-1 - pair) % (2 * depth))
        index = self._first[rows, None] + mirrored
        codes = self._codes[torch.tensor(index + ~is_real * len(self._votes))]
        votes = self._votes[torch.tensor(index)] * tensor(is_real / 255)[..., None, None]
        share = tensor(level % 1)[..., None, None]
        return torch.lerp(*_shifted_hu(codes), share), torch.lerp(*votes, share)


_PER_SLAB = ("center_slice", "slice_mm", "depth")
