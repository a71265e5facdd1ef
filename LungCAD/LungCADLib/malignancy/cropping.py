"""How much of a nodule's surroundings a model may see.

Training images are often crops, whose extent gives the nodule away and whose edges change the
filters' values. So training and scoring both cut the image by one rule, from the mask alone.
"""

import numpy as np
from pydantic import NonNegativeFloat

from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import Box
from LungCADLib.geometry.overlay import place, place_in_box
from LungCADLib.geometry.volume import Mask, Volume, bounding_box
from LungCADLib.guidelines.facts import Frozen
from LungCADLib.radiomics.region import moved, widened

# In voxels. Keeps rounding in a file's spacing from adding one.
_TOLERANCE = 1e-3


class CropRule(Frozen):
    """The margins around the mask's bounding box: within axial slices, and above and below."""

    in_plane_mm: NonNegativeFloat
    across_mm: NonNegativeFloat

    def apply(self, volume: Volume, mask: Mask) -> tuple[Volume, Mask]:
        """The crop and the mask on one axial grid. The margins end where the image does."""
        volume = volume.reoriented()
        margins_mm = np.array([self.across_mm, self.in_plane_mm, self.in_plane_mm])
        margins = np.ceil(margins_mm / volume.grid.spacing_mm - _TOLERANCE).astype(int).tolist()
        crop = volume.cropped(widened(_nodule_box(volume, mask), margins, volume.grid.shape))
        return crop, place(mask, crop.grid)


# Enough for a network's whole patch, at the paper's voxel sizes or on 5 mm slices.
WIDE_CROP = CropRule(in_plane_mm=48, across_mm=22.5)


def room_around(volume: Volume, mask: Mask) -> CropRule:
    """The widest margins that this image has on every side of the mask."""
    volume = volume.reoriented()
    edges = zip(_nodule_box(volume, mask), volume.grid.shape, strict=True)
    room_mm = volume.grid.spacing_mm * [min(at.start, size - at.stop) for at, size in edges]
    return CropRule(in_plane_mm=float(room_mm[1:].min()), across_mm=float(room_mm[0]))


def room_from_center(volume: Volume, mask: Mask) -> CropRule:
    """How far the image reaches on every side of the mask's centre."""
    grid = volume.reoriented().grid
    center = grid.to_index(mask.center_lps_mm) + 0.5
    room_mm = (grid.spacing_mm * np.minimum(center, grid.shape - center)).clip(min=0)
    return CropRule(in_plane_mm=float(room_mm[1:].min()), across_mm=float(room_mm[0]))


def _nodule_box(volume: Volume, mask: Mask) -> Box:
    if mask.is_empty:
        raise InputError("The mask is empty")
    mask = mask.trimmed()
    if volume.grid.contains(mask.center_lps_mm):
        box, inside = place_in_box(mask, volume.grid)
        if inside.any():
            return moved(bounding_box(inside), [edge.start for edge in box])
    raise InputError("The mask lies outside the image")
