"""The paper's preliminary screening: each candidate is grown, and judged by its shape."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from LungCADLib.detection.candidates import Candidate
from LungCADLib.geometry.patches import cut_patch
from LungCADLib.geometry.volume import Volume

PATCH_SIZE = 17
VOXELS_ACROSS = 7
# All three are looser than the paper's, which lose real nodules that touch a vessel or the wall.
MIN_DIAMETER_MM = 2.0
MAX_ECCENTRICITY = 0.97
MIN_VOXEL_REMOVAL_RATE = 0.75

_MIDDLE = (PATCH_SIZE // 2,) * 3
_RADIUS = np.linalg.norm(np.indices((PATCH_SIZE,) * 3) - PATCH_SIZE // 2, axis=0)


@dataclass(frozen=True, eq=False)
class Region:
    """A candidate's voxels within a patch of HU whose step follows its size."""

    candidate: Candidate
    patch: Volume
    voxels: np.ndarray

    @property
    def step_mm(self) -> float:
        return float(self.patch.grid.spacing_mm[0])

    @property
    def diameter_mm(self) -> float:
        return float(np.cbrt(6 / np.pi * np.count_nonzero(self.voxels))) * self.step_mm

    @cached_property
    def eccentricity(self) -> float:
        """0 for a ball, toward 1 for a tube."""
        minor, major = axis_lengths(self.voxels)
        return float(np.sqrt(1 - (minor / major) ** 2))

    @cached_property
    def voxel_removal_rate(self) -> float:
        """The share of voxels that skeletonising removes. It is low for a tube."""
        from skimage.morphology import skeletonize  # Slow to import, and only this route needs it.

        return 1 - np.count_nonzero(skeletonize(self.voxels)) / np.count_nonzero(self.voxels)


def grow_region(source: Volume, candidate: Candidate) -> Region:
    """What is connected to the centre, and nearer in HU to it than to the lung around."""
    step_mm = max(candidate.diameter_mm / VOXELS_ACROSS, 0.7)
    patch = cut_patch(source, candidate.center_lps_mm, step_mm, PATCH_SIZE)
    hu = patch.voxels
    level = (hu[_RADIUS < 1.5].mean() + max(np.percentile(hu, 30), -1000)) / 2
    labels, _ = ndimage.label(((hu > level) & (_RADIUS < PATCH_SIZE / 2 - 1)) | (_RADIUS < 1))
    return Region(candidate, patch, labels == labels[_MIDDLE])


def passes_screening(region: Region) -> bool:
    """Size, eccentricity and skeleton. Nothing is ever too large."""
    return region.candidate.filter == "mass" or (
        region.diameter_mm >= MIN_DIAMETER_MM
        and region.eccentricity <= MAX_ECCENTRICITY
        and region.voxel_removal_rate >= MIN_VOXEL_REMOVAL_RATE
    )


def axis_lengths(voxels: np.ndarray) -> tuple[float, float]:
    """The least and the greatest axis, in voxels, of the ellipsoid with the same inertia."""
    points = np.argwhere(voxels).astype(float)
    points -= points.mean(axis=0)
    # A voxel is a cube, not a point, and has a variance of 1/12 of its own.
    variances = np.linalg.eigvalsh(points.T @ points / len(points)) + 1 / 12
    lengths = 2 * np.sqrt((voxels.ndim + 2) * variances)
    return float(lengths[0]), float(lengths[-1])
