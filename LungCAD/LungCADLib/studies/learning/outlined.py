"""Nodules that readers have outlined, as training and scoring use them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from LungCADLib.geometry.ball import ball_diameter_mm
from LungCADLib.geometry.resampling import resample_mask
from LungCADLib.geometry.volume import Mask, Volume, bounding_box

SURROUNDINGS_MM = 45


@dataclass(frozen=True)
class OutlinedNodule:
    """`votes` is the share of readers who drew each voxel of `image`.

    `texture` is the readers' mean LIDC rating, from 1 (non-solid) to 5 (solid), where known.
    """

    id: str
    patient: str
    image: Volume
    votes: Volume
    readers: int
    texture: float | None

    @classmethod
    def from_masks(
        cls, id: str, patient: str, image: Volume, masks: Sequence[Mask], texture: float | None
    ) -> "OutlinedNodule":
        corners = np.concatenate([mask.trimmed().grid.corners_lps_mm() for mask in masks])
        image = image.reoriented()
        image = image.cropped(image.grid.box_around(corners, SURROUNDINGS_MM))
        votes = np.mean([resample_mask(mask, image.grid).voxels for mask in masks], axis=0)
        drawn = Volume(votes.astype(np.float32), image.grid).cropped(bounding_box(votes > 0, 6))
        image, drawn = (Volume(part.voxels.copy(), part.grid) for part in (image, drawn))
        return cls(id, patient, image, drawn, len(masks), texture)

    @cached_property
    def majority(self) -> Mask:
        """What at least half of the readers drew."""
        return Mask(self.votes.voxels >= min(0.5, self.votes.voxels.max()), self.votes.grid)

    @cached_property
    def center_lps_mm(self) -> np.ndarray:
        return self.votes.grid.to_lps(ndimage.center_of_mass(self.votes.voxels))

    @cached_property
    def diameter_mm(self) -> float:
        """Of the ball with the readers' mean volume."""
        return float(ball_diameter_mm(self.votes.voxels.sum() * self.votes.grid.voxel_mm3))

    @property
    def density(self) -> str:
        if self.texture is None or self.texture > 3.5:
            return "solid"
        return "non-solid" if self.texture < 2.5 else "part-solid"
