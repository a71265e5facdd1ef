"""Stage 1: the lungs, by region growing from automatic seeds."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from LungCADLib.anatomy.airways import grow_airways
from LungCADLib.anatomy.bowel import without_bowel
from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.morphology import components, dilate, erode, largest_component
from LungCADLib.geometry.resampling import resample_isotropic
from LungCADLib.geometry.volume import Mask, Volume, bounding_box
from LungCADLib.guidelines.facts import Side

SPACING_MM = 2.0
PADDING_HU = -1020
MIN_LUNG_MM3 = 50_000
# Room around the lungs for a mass that stands in the wall or the mediastinum.
MARGIN_MM = 30
# A lung that meets the scan's edge with less than this is only grazed.
MAX_CUT_MM2 = 300
PARENCHYMA_HU = -940
# A slice with more air than this is taken for chest, not for nose and throat.
CHEST_AIR_MM2 = 4000
NO_LUNGS = "No lungs were found. Is this a CT of the chest, with the right spacing and direction?"


class NoLungsError(InputError):
    pass


@dataclass(frozen=True)
class Lungs:
    """Both lungs on one axial grid. A lung that was removed or has collapsed is empty.

    `cut_at` names the edges of the scan that pass through lung.
    """

    right: Mask
    left: Mask
    airways: Mask
    cut_at: tuple[str, ...]

    @property
    def grid(self) -> Grid:
        return self.right.grid

    @property
    def both(self) -> Mask:
        return Mask(self.right.voxels | self.left.voxels, self.grid)

    @property
    def by_side(self) -> dict[Side, Mask]:
        return {"right": self.right, "left": self.left}


def segment_lungs(volume: Volume) -> Lungs:
    """The aerated lungs, left and right apart, without the trachea and main bronchi."""
    coarse = resample_isotropic(volume.reoriented(), SPACING_MM, "area")
    air_hu, tissue_hu = seed_values(coarse.voxels)
    # Each voxel joins the seed that it is nearer to; the regions are their connected parts.
    air = coarse.voxels < (air_hu + tissue_hu) / 2
    body = largest_component(erode(~air))  # Erosion parts the body from the table's thin shell.
    inside = within_outline(body)
    lung_air = _lung_like_regions(coarse, air & inside, air & ~inside)
    _cut_off_head(coarse, lung_air)

    box = bounding_box(lung_air, round(MARGIN_MM / SPACING_MM))
    chest = coarse.cropped(box)
    midline = np.argwhere(body[box[0]][::4].any(axis=0))[:, 1].mean() - box[2].start
    airways = grow_airways(chest, lung_air[box], midline)
    right, left = _split_sides(without_bowel(chest, lung_air[box]) & ~airways, midline)
    cut_at = cut_edges(right | left, (air & ~inside)[box])
    return Lungs(Mask(right, chest.grid), Mask(left, chest.grid), Mask(airways, chest.grid), cut_at)


def seed_values(hu: np.ndarray) -> tuple[float, float]:
    """The typical HU of air and of tissue: the two class means of the histogram."""
    sample = hu[::2, ::3, ::3]
    sample = np.minimum(sample[sample > PADDING_HU], 200)  # Bone and metal would drag the mean.
    cut = -500.0
    for _ in range(5):
        low, high = sample[sample < cut], sample[sample >= cut]
        if not low.size or not high.size:
            raise NoLungsError("No lungs were found: the scan does not hold both air and tissue")
        air_hu, tissue_hu = float(low.mean()), float(high.mean())
        cut = (air_hu + tissue_hu) / 2
    return air_hu, tissue_hu


def within_outline(body: np.ndarray) -> np.ndarray:
    """Voxels with body on both sides, in their row or their column.

    Unlike filling holes, this keeps a lung that a tight field of view has cut open.
    """
    inside = np.zeros_like(body)
    for axis in (1, 2):
        size = body.shape[axis]
        first = body.argmax(axis=axis, keepdims=True)
        last = size - 1 - np.flip(body, axis).argmax(axis=axis, keepdims=True)
        position = np.arange(size).reshape([size if a == axis else 1 for a in range(3)])
        inside |= body.any(axis=axis, keepdims=True) & (position >= first) & (position <= last)
    return inside


def _lung_like_regions(coarse: Volume, air: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """Large air regions with tissue in them. Bowel gas and skin folds hold only air."""
    labels, sizes = components(air)
    sizes_mm3 = sizes * coarse.grid.voxel_mm3
    boxes = ndimage.find_objects(labels)
    lungs, base = np.zeros_like(air), None
    for label in np.argsort(-sizes)[:8]:
        if sizes_mm3[label] < MIN_LUNG_MM3:
            break
        box = tuple(slice(max(edge.start - 1, 0), edge.stop + 1) for edge in boxes[label - 1])
        region = labels[box] == label
        core_hu = coarse.voxels[box][erode(region, 3)]
        rim = dilate(region) & ~region
        has_parenchyma = (
            core_hu.size > 0.1 * sizes[label] and np.mean(core_hu > PARENCHYMA_HU) > 0.1
        )
        if has_parenchyma and outside[box][rim].mean() < 0.3:
            base = box[0].start if base is None else base
            if not _is_in_belly(region.sum(axis=(1, 2)), base - box[0].start):
                lungs[box] |= region
    if not lungs.any():
        raise NoLungsError(NO_LUNGS)
    return lungs


def _is_in_belly(voxels_by_level: np.ndarray, base: int) -> bool:
    """Whether a region lies far below the largest lung's `base`. Gas in stool looks like lung."""
    depths_mm = (base - np.arange(len(voxels_by_level))) * SPACING_MM
    share_below = np.average(depths_mm > 0, weights=voxels_by_level)
    return bool(share_below > 0.8 and np.average(depths_mm, weights=voxels_by_level) > 50)


def _cut_off_head(coarse: Volume, lung_air: np.ndarray) -> None:
    """Where the trachea leads on to the throat and nose, end it 30 mm above the lungs."""
    areas_mm2 = lung_air.sum(axis=(1, 2)) * SPACING_MM**2
    wide = np.flatnonzero(areas_mm2 > CHEST_AIR_MM2)
    if not wide.size:
        return
    above = slice(wide[-1], None)
    parenchyma = erode(lung_air[above], 3) & (coarse.voxels[above] > PARENCHYMA_HU)
    narrow_lung = np.flatnonzero(parenchyma.sum(axis=(1, 2)) * SPACING_MM**2 > 100)
    apex = wide[-1] + narrow_lung.max(initial=0)
    if (np.flatnonzero(areas_mm2)[-1] - apex) * SPACING_MM > 90:
        lung_air[apex + round(30 / SPACING_MM) :] = False


def _split_sides(parenchyma: np.ndarray, midline: float) -> tuple[np.ndarray, np.ndarray]:
    """Erode until no part holds much lung on both sides of the midline, then grow back."""
    on_left = np.broadcast_to(np.arange(parenchyma.shape[2]) > midline, parenchyma.shape)
    least = MIN_LUNG_MM3 / SPACING_MM**3 / 10
    for steps in (1, 2, 4, 7):
        labels, sizes = components(erode(parenchyma, steps))
        left_share = np.bincount(labels[on_left & parenchyma], minlength=len(sizes))
        left_share = left_share / np.maximum(sizes, 1)
        large = sizes > least
        if large.any() and np.all(np.abs(left_share[large] - 0.5) > 0.25):
            break
    else:
        return parenchyma & ~on_left, parenchyma & on_left
    right, left = (large & (left_share < 0.5))[labels], (large & (left_share > 0.5))[labels]
    for _ in range(2 * steps + 4):
        right |= dilate(right) & parenchyma & ~left
        left |= dilate(left) & parenchyma & ~right
    rest = parenchyma & ~right & ~left
    return right | (rest & ~on_left), left | (rest & on_left)


def cut_edges(lungs: np.ndarray, outside: np.ndarray) -> tuple[str, ...]:
    at_side = dilate(outside)
    at_side[:, [0, -1]] = at_side[:, :, [0, -1]] = True
    contacts = {"bottom": lungs[0], "top": lungs[-1], "side": lungs & at_side}
    return tuple(
        edge
        for edge, contact in contacts.items()
        if np.count_nonzero(contact) * SPACING_MM**2 > MAX_CUT_MM2
    )
