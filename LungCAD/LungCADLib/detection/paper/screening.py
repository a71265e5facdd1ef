"""The paper's preliminary screening: each candidate is grown, and judged by its shape."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydantic import BaseModel, ConfigDict, Field
from scipy import ndimage

from LungCADLib.detection.paper.candidates import Candidate
from LungCADLib.geometry.ball import ball_diameter_mm
from LungCADLib.geometry.patches import cut_patch
from LungCADLib.geometry.volume import Volume

PATCH_SIZE = 17
VOXELS_ACROSS = 7

_MIDDLE = (PATCH_SIZE // 2,) * 3
_RADIUS = np.linalg.norm(np.indices((PATCH_SIZE,) * 3) - PATCH_SIZE // 2, axis=0)


class ChainSettings(BaseModel):
    """The paper's two ways to improve its candidates, and the limits of the second.

    All three limits are looser than the paper's, which lose nodules on a vessel or the wall.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    border_repair: bool = True
    screening: bool = True
    min_diameter_mm: float = Field(default=2.0, ge=0)
    max_eccentricity: float = Field(default=0.97, gt=0, le=1)
    min_voxel_removal_rate: float = Field(default=0.75, ge=0, le=1)


DEFAULT_CHAIN = ChainSettings()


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
        return float(ball_diameter_mm(np.count_nonzero(self.voxels))) * self.step_mm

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


def passes_screening(region: Region, limits: ChainSettings = DEFAULT_CHAIN) -> bool:
    """Whether its size, eccentricity and skeleton suit a nodule. Nothing is ever too large."""
    if not limits.screening or region.candidate.filter == "mass":
        return True
    return (
        region.diameter_mm >= limits.min_diameter_mm
        and region.eccentricity <= limits.max_eccentricity
        and region.voxel_removal_rate >= limits.min_voxel_removal_rate
    )


def axis_lengths(voxels: np.ndarray) -> tuple[float, float]:
    """The least and the greatest axis, in voxels, of the ellipsoid with the same inertia."""
    points = np.argwhere(voxels).astype(float)
    points -= points.mean(axis=0)
    # A voxel is a cube, not a point, and has a variance of 1/12 of its own.
    variances = np.linalg.eigvalsh(points.T @ points / len(points)) + 1 / 12
    lengths = 2 * np.sqrt((voxels.ndim + 2) * variances)
    return float(lengths[0]), float(lengths[-1])
