"""The lungs of one scan, dense parts included: the chest network's labels, refined on the CT."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage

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
from LungCADLib.geometry.volume import AERATED_HU, Mask, Volume, bounding_box
from LungCADLib.models.loader import Model

# A piece of lung counts from the first size if it holds air, and else from the second.
MIN_PIECE_MM3, MIN_AIRLESS_PIECE_MM3 = 10_000, 100_000
# Lung without air reaches at most this far above or below the lung that has some.
MAX_AIRLESS_REACH_MM = 80
# With this much lung texture outside the network's lungs, region growing has a say too.
MAX_OVERLOOKED_MM3, SURE_LUNG_MM3 = 30_000, 2_000_000
# A scan whose lung is thinner than this is a crop around a nodule.
MIN_EXTENT_MM = 36
# Ground glass is this much denser than the median lung, within these limits.
GROUND_GLASS_EXCESS_HU, GROUND_GLASS_HU = 220, (-650, -450)
_EMPTY_HU = -950


@dataclass(frozen=True)
class Chest:
    """`hu`, `lungs` and `opaque` share one grid of 2 mm, around the lungs."""

    labels: ChestLabels
    hu: Volume
    lungs: Lungs
    opaque: Mask

    @cached_property
    def organs(self) -> dict[str, Mask]:
        """Each of ORGANS that the network knows and has found, on its coarser grid."""
        found = {}
        for name, chance in self.labels.organs.items():
            voxels = chance.voxels > 0.5
            if voxels.any():
                voxels = largest_component(voxels) if name == "heart" else voxels
                found[name] = Mask(voxels, chance.grid).trimmed()
        return found

    @property
    def aerated(self) -> Lungs:
        air = self.hu.voxels < AERATED_HU
        right, left = (Mask(lung.voxels & air, lung.grid) for lung in self.lungs.by_side.values())
        return replace(self.lungs, right=right, left=left)


def find_chest(volume: Volume, model: Model) -> Chest:
    """Raises NoLungsError where there is too little lung to call it a chest."""
    coarse = resample_isotropic(volume.reoriented(), SPACING_MM, "area")
    labels = _with_overlooked_lung(_without_strays(label_chest(coarse, model)), coarse)
    found, grid = labels.lung.voxels > 0.5, labels.hu.grid
    textured = found & _is_textured(labels.hu.voxels)
    if np.count_nonzero(textured) * grid.voxel_mm3 < MIN_LUNG_MM3:
        raise NoLungsError(NO_LUNGS)
    extent = grid.cropped(bounding_box(found))
    if min(extent.shape * extent.spacing_mm) < MIN_EXTENT_MM:
        raise NoLungsError("No lungs were found: the scan is too small a part of a chest")

    box = coarse.grid.box_around(extent.corners_lps_mm(), MARGIN_MM)
    hu = coarse.cropped(box)
    right, left, opaque = (
        resample(part, hu.grid, "linear", 0.0).voxels
        for part in (labels.right, labels.left, _with_ground_glass(labels))
    )
    # Air shows the lung's edge better than the network does. Dense lung has no such edge.
    lung = right + left
    outside = _beside_body(coarse.voxels)[box[1:]]
    inside = ((lung > 0.3) & (hu.voxels < AERATED_HU)) | ((lung > 0.5) & (opaque > 0.25))
    inside = (inside | (lung > 0.75)) & ~outside
    on_right = right > left
    sides = (Mask(inside & on_right, hu.grid), Mask(inside & ~on_right, hu.grid))
    no_airways = Mask(np.zeros_like(inside), hu.grid)
    lungs = Lungs(
        *sides,
        no_airways,
        cut_edges(inside & (hu.voxels < AERATED_HU), np.broadcast_to(outside, inside.shape)),
    )
    return Chest(labels, hu, lungs, Mask(inside & (opaque > 0.5), hu.grid))


def _is_textured(hu: np.ndarray) -> np.ndarray:
    """Air with tissue in it, as lung is and bowel gas is not."""
    return (hu < AERATED_HU) & (hu > PARENCHYMA_HU)


def _inside_body(labels: ChestLabels) -> np.ndarray:
    return within_outline(largest_component(erode(labels.hu.voxels > AERATED_HU)))


def _with_ground_glass(labels: ChestLabels) -> Volume:
    """The opaque lung, with any thick patch that is plainly denser than the rest of the lung."""
    hu, lung = labels.hu.voxels, labels.lung.voxels > 0.5
    level_hu = np.clip(np.median(hu[lung]) + GROUND_GLASS_EXCESS_HU, *GROUND_GLASS_HU)
    hazy = lung & (hu > level_hu)
    # Vessels and dependent haze are too thin to outlast the erosion.
    hazy &= dilate(erode(hazy, 2), 3)
    return Volume(np.maximum(labels.opaque.voxels, hazy), labels.hu.grid)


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
    # A pillow has the texture of lung. A lung that the field of view cuts open is large.
    is_inside = np.bincount(pieces[_inside_body(labels)], minlength=len(sizes)) > 0.7 * sizes
    is_lung = (aerated_mm3 > MIN_PIECE_MM3) & (is_inside | (sizes > 0.2 * sizes.max()))
    for side in (labels.right.voxels > 0.5, labels.left.voxels > 0.5):
        # A piece without air counts only where it is all that is left of its lung.
        if np.count_nonzero(aerated & side) < 0.1 * np.count_nonzero(aerated):
            own_mm3 = np.bincount(pieces[side], minlength=len(sizes)) * grid.voxel_mm3
            is_lung |= own_mm3 > MIN_AIRLESS_PIECE_MM3
    kept = dilate(is_lung[pieces] & (pieces > 0), 3)
    parts = (labels.right, labels.left, labels.opaque, labels.mass)
    right, left, opaque, mass = (Volume(part.voxels * kept, grid) for part in parts)
    return replace(labels, right=right, left=left, opaque=opaque, mass=mass)


def _with_overlooked_lung(labels: ChestLabels, coarse: Volume) -> ChestLabels:
    """Add lung that holds air where the network is unsure, as in a scan unlike any it saw."""
    hu, grid = labels.hu.voxels, labels.hu.grid
    lung = labels.lung.voxels > 0.5
    overlooked = erode(_is_textured(hu) & _inside_body(labels)) & ~dilate(lung)
    lung_mm3 = np.count_nonzero(lung) * grid.voxel_mm3
    if lung_mm3 > SURE_LUNG_MM3:  # Then what lies far from it is the bowel or the throat.
        overlooked &= dilate(lung, round(MARGIN_MM / grid.spacing_mm[0]))
    if np.count_nonzero(overlooked) * grid.voxel_mm3 < min(MAX_OVERLOOKED_MM3, lung_mm3):
        return labels
    with suppress(NoLungsError):
        added = {}
        for side, grown in segment_lungs(coarse).by_side.items():
            closed = Mask(erode(dilate(grown.voxels, 3), 3), grown.grid)
            share = resample(closed, grid, "area", 0.0).voxels * ~lung
            added[side] = Volume(np.maximum(getattr(labels, side).voxels, share), grid)
        return replace(labels, right=added["right"], left=added["left"])
    return labels


def _beside_body(hu: np.ndarray) -> np.ndarray:
    """The pixels that are empty on every slice, and reach the image's edge: the air around the
    body, and all that lies beyond the field of view.
    """
    pieces, _ = ndimage.label(np.pad(hu.max(axis=0) < _EMPTY_HU, 1, constant_values=True))
    return dilate(pieces == pieces[0, 0])[1:-1, 1:-1]
