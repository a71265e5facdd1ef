"""The lungs of one scan, dense parts included: the chest network's labels, refined on the CT."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from LungCADLib.anatomy.border import repair_border
from LungCADLib.anatomy.chest_labels import ChestLabels, label_chest
from LungCADLib.anatomy.lungs import (
    MARGIN_MM,
    MIN_LUNG_MM3,
    NO_LUNGS,
    PARENCHYMA_HU,
    SPACING_MM,
    Lungs,
    NoLungsError,
    cut_edges,
    segment_lungs,
    within_outline,
)
from LungCADLib.geometry.morphology import components, dilate, erode, largest_component
from LungCADLib.geometry.resampling import resample, resample_isotropic
from LungCADLib.geometry.volume import Mask, Volume, bounding_box
from LungCADLib.models.loader import Model

AERATED_HU = -500
# A piece of lung counts from the first size if it holds air, and else from the second.
MIN_PIECE_MM3, MIN_AIRLESS_PIECE_MM3 = 10_000, 100_000
# Lung without air reaches at most this far above or below the lung that has some.
MAX_AIRLESS_REACH_MM = 80
# With this much lung texture outside the network's lungs, region growing has a say too.
MAX_OVERLOOKED_MM3 = 30_000
# A scan whose lung is thinner than this is a crop around a nodule.
MIN_EXTENT_MM = 36
_EMPTY_HU = -950


@dataclass(frozen=True)
class Chest:
    """`hu`, `lungs` and `opaque` share one grid of 2 mm, around the lungs."""

    labels: ChestLabels
    hu: Volume
    lungs: Lungs
    opaque: Mask

    @property
    def aerated(self) -> Lungs:
        air = self.hu.voxels < AERATED_HU
        right, left = (Mask(lung.voxels & air, lung.grid) for lung in self.lungs.by_side.values())
        return replace(self.lungs, right=right, left=left)


def find_chest(volume: Volume, model: Model) -> Chest:
    """Raises NoLungsError where there is too little lung to call it a chest."""
    coarse = resample_isotropic(volume.reoriented(), SPACING_MM, "area")
    labels = _with_overlooked_lung(_without_strays(label_chest(coarse, model)), coarse)
    lung = labels.lung
    textured = (lung.voxels > 0.5) & _is_textured(labels.hu.voxels)
    if np.count_nonzero(textured) * lung.grid.voxel_mm3 < MIN_LUNG_MM3:
        raise NoLungsError(NO_LUNGS)
    extent = lung.grid.cropped(bounding_box(lung.voxels > 0.5))
    if min(extent.shape * extent.spacing_mm) < MIN_EXTENT_MM:
        raise NoLungsError("No lungs were found: the scan is too small a part of a chest")

    box = coarse.grid.box_around(extent.corners_lps_mm(), MARGIN_MM)
    hu = coarse.cropped(box)
    right, left, opaque = (
        resample(part, hu.grid, "linear", 0.0).voxels
        for part in (labels.right, labels.left, labels.opaque)
    )
    # Air shows the lung's edge better than the network does. Dense lung has no such edge.
    needed = np.where(hu.voxels < AERATED_HU, 0.15, np.where(opaque > 0.25, 0.5, 0.85))
    inside = right + left > needed.astype(np.float32)
    on_right = right > left
    sides = (Mask(inside & on_right, hu.grid), Mask(inside & ~on_right, hu.grid))
    outside = np.broadcast_to(_beside_body(coarse.voxels)[box[1:]], inside.shape)
    no_airways = Mask(np.zeros_like(inside), hu.grid)
    lungs = Lungs(*sides, no_airways, cut_edges(inside, outside))
    return Chest(labels, hu, lungs, Mask(inside & (opaque > 0.5), hu.grid))


def _is_textured(hu: np.ndarray) -> np.ndarray:
    """Air with tissue in it, as lung is and bowel gas is not."""
    return (hu < AERATED_HU) & (hu > PARENCHYMA_HU)


def _without_strays(labels: ChestLabels) -> ChestLabels:
    """Drop what the network takes for lung in a breast, the bowel or the head."""
    lung, grid = labels.lung.voxels > 0.5, labels.hu.grid
    aerated = lung & _is_textured(labels.hu.voxels)
    if not aerated.any():
        return labels
    levels = np.nonzero(largest_component(aerated))[0]
    reach = MAX_AIRLESS_REACH_MM / grid.spacing_mm[0]
    low, high = np.percentile(levels, (0.5, 99.5)) + np.array([-reach, reach])
    is_level = (np.arange(len(lung)) >= low) & (np.arange(len(lung)) <= high)
    pieces, sizes = components(lung & is_level[:, None, None])
    aerated_mm3 = np.bincount(pieces[aerated], minlength=len(sizes)) * grid.voxel_mm3
    is_large = (aerated_mm3 > MIN_PIECE_MM3) | (sizes * grid.voxel_mm3 > MIN_AIRLESS_PIECE_MM3)
    kept = dilate(is_large[pieces] & (pieces > 0), 3)
    names = ("right", "left", "opaque", "mass")
    return replace(
        labels,
        **{name: Volume(getattr(labels, name).voxels * kept, labels.hu.grid) for name in names},
    )


def _with_overlooked_lung(labels: ChestLabels, coarse: Volume) -> ChestLabels:
    """Add lung that holds air where the network is unsure, as in a scan unlike any it saw."""
    hu, grid = labels.hu.voxels, labels.hu.grid
    lung = labels.lung.voxels > 0.5
    inside = within_outline(largest_component(erode(hu > AERATED_HU)))
    overlooked = erode(_is_textured(hu) & inside) & ~dilate(lung)
    if np.count_nonzero(overlooked) * grid.voxel_mm3 < min(
        MAX_OVERLOOKED_MM3, lung.sum() * grid.voxel_mm3
    ):
        return labels
    with suppress(NoLungsError):
        grown = repair_border(segment_lungs(coarse))
        added = {}
        for side, mask in grown.by_side.items():
            share = resample(mask, grid, "area", 0.0).voxels * ~lung
            added[side] = Volume(np.maximum(getattr(labels, side).voxels, share), grid)
        return replace(labels, **added)
    return labels


def _beside_body(hu: np.ndarray) -> np.ndarray:
    """The pixels that are empty on every slice, and reach the image's edge: the air around the
    body, and all that lies beyond the field of view.
    """
    pieces, _ = ndimage.label(np.pad(hu.max(axis=0) < _EMPTY_HU, 1, constant_values=True))
    return dilate(pieces == pieces[0, 0])[1:-1, 1:-1]
