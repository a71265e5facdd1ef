"""A nodule's outline from one point in it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.special import expit

from LungCADLib.geometry.morphology import dilate, erode
from LungCADLib.geometry.overlay import shared_mm3
from LungCADLib.geometry.patches import UNSEEN_HU, cut_patch, network_input
from LungCADLib.geometry.resampling import resample, smooth
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.models.loader import Model

FINEST_STEP_MM = 0.55
COARSEST_STEP_MM = 9.0
MAX_LOOKS = 6
# From a known size the view widens only so far, lest it run on along a vessel to the heart.
MAX_ZOOM_OUT = 1.5
GUESSES_MM = (10.0, 30.0, 65.0)
AERATED_HU = -450
# With less lung around it than the first share, an outline may be part of something larger.
FREE_SHARE, MIN_AERATED_SHARE = 0.75, 0.15
# The farther a click is from a wider outline's centre, in diameters, the less plain lung that may
# hold. Plain lung is at most so many HU denser than the lung around.
OFF_CENTER, MAX_PLAIN_LUNG_SHARE, PLAIN_LUNG_EXCESS_HU = (0.2, 0.4), (0.4, 0.25), 120
# Voxels that so few readers would draw are left out, whatever the volume.
MIN_VOTE = 0.2
# From the first fullness to the second, a nodule turns from ground glass to solid.
HAZY_TO_SOLID = (0.55, 0.95)
# An outliner may have a network of its own for views with voxels of this size and more.
WIDE_STEP_MM = 1.5
_FLIPS = ((), (0, 1), (0, 2), (1, 2))


@dataclass(frozen=True)
class OutlinerSettings:
    """The network sees best when a nodule's volume-equivalent diameter spans
    `voxels_across_nodule`. Its votes are raised to `vote_exponent` before they are added up to a
    volume, and to `hazy_vote_exponent`, if there is one, for ground glass. Under 1, that
    makes up for a network that is timid at an edge.
    """

    patch_voxels: int = 32
    voxels_across_nodule: float = 12
    vote_exponent: float = 0.85
    hazy_vote_exponent: float | None = None
    first_step_mm: float = 10 / 12

    def step_mm(self, diameter_mm: float) -> float:
        step_mm = diameter_mm / self.voxels_across_nodule
        return float(np.clip(step_mm, FINEST_STEP_MM, COARSEST_STEP_MM))


@dataclass(frozen=True)
class Outline:
    """`mask` is never empty. `certainty` is the highest share of readers expected to draw in it."""

    mask: Mask
    certainty: float


def outline_nodule(
    volume: Volume, point_lps_mm: ArrayLike, model: Model, diameter_mm: float | None = None
) -> Outline:
    """The nodule at a point of the scan, on its voxels, without attached vessels or wall.

    `diameter_mm` is a first guess, where there is one.
    """
    volume, point = volume.reoriented(), np.asarray(point_lps_mm, dtype=float)
    if diameter_mm:
        return _outline_from(volume, point, model, diameter_mm, MAX_ZOOM_OUT * diameter_mm)
    outline = _outline_from(volume, point, model, GUESSES_MM[0])
    # Seen from close by, the inside of a mass is plain tissue and its edge is a wall.
    aerated = _aerated_share(volume, outline.mask)
    for guess_mm in GUESSES_MM[1:]:
        if aerated >= FREE_SHARE:
            break
        wider = _outline_from(volume, point, model, guess_mm)
        share = _aerated_share(volume, wider.mask)
        part_mm3 = outline.mask.volume_mm3
        holds_part = shared_mm3(wider.mask, outline.mask) > part_mm3 / 2
        is_larger = wider.mask.volume_mm3 > 2 * part_mm3
        is_freer = share > max(aerated - 0.1, MIN_AERATED_SHARE)
        if holds_part and is_larger and is_freer and _is_lesion(volume, wider.mask, point):
            outline, aerated = wider, share
    return outline


def _is_lesion(volume: Volume, mask: Mask, click_lps_mm: np.ndarray) -> bool:
    """Whether an outline holds so little plain lung that it can be what a click meant.

    From afar, the network may draw a ring around a small nodule and the lung beside it.
    """
    diameter_mm = np.cbrt(6 / np.pi * mask.volume_mm3)
    off_center = np.linalg.norm(click_lps_mm - mask.center_lps_mm) / diameter_mm
    allowed = np.interp(off_center, OFF_CENTER, MAX_PLAIN_LUNG_SHARE)
    return bool(_plain_lung_share(volume, mask) < allowed)


def _plain_lung_share(volume: Volume, mask: Mask) -> float:
    """How much of an outline is neither denser than the lung around it, nor a cavity."""
    patch = cut_patch(volume, mask.center_lps_mm, np.cbrt(mask.volume_mm3) / 24, 56)
    inside = resample(mask, patch.grid, "area", 0.0).voxels > 0.5
    dense = patch.voxels > _lung_hu(patch, inside) + PLAIN_LUNG_EXCESS_HU
    # A cavity's wall may lie just outside the outline.
    walls = dense & dilate(inside, 2)
    lesion = ndimage.binary_fill_holes(walls, ndimage.generate_binary_structure(2, 1)[None])
    return float(np.sum(inside & ~lesion) / max(inside.sum(), 1))


def _lung_hu(patch: Volume, inside: np.ndarray) -> float:
    """The density of the lung around an outline."""
    lung = patch.voxels[~inside & (patch.voxels < -600) & (patch.voxels > UNSEEN_HU)]
    return float(np.median(lung)) if lung.size else -850.0


def _aerated_share(volume: Volume, mask: Mask) -> float:
    """How much of what lies around the mask is lung."""
    step_mm = max(np.cbrt(mask.volume_mm3) / 8, 0.7)
    patch = cut_patch(volume, mask.center_lps_mm, step_mm, 32)
    inside = resample(mask, patch.grid, "area", 0.0).voxels > 0.3
    shell = dilate(inside, 3) & ~dilate(inside) & (patch.voxels > UNSEEN_HU)
    return float(np.sum(patch.voxels[shell] < AERATED_HU) / max(shell.sum(), 1))


def _outline_from(
    volume: Volume, point: np.ndarray, model: Model, diameter_mm: float, most_mm: float = np.inf
) -> Outline:
    """The view centres and zooms until it fits the nodule, or one of `most_mm`."""
    settings = model.settings(OutlinerSettings)
    center, step_mm = point, settings.step_mm(diameter_mm)
    for _ in range(MAX_LOOKS):
        patch = cut_patch(volume, center, step_mm, settings.patch_voxels)
        votes = _island_at(_predict_votes(patch, model, _FLIPS[:1]), point)
        new_center = votes.grid.to_lps(ndimage.center_of_mass(votes.voxels))
        new_step_mm = settings.step_mm(np.cbrt(6 / np.pi * votes.voxels.sum()) * step_mm)
        if _reaches_edge(votes.voxels > 0.5):
            new_step_mm = min(max(new_step_mm, 1.3 * step_mm), COARSEST_STEP_MM)
        new_step_mm = min(new_step_mm, settings.step_mm(most_mm))
        moved = np.linalg.norm(new_center - center) / step_mm
        settled = moved < 1.5 and abs(np.log(new_step_mm / step_mm)) < 0.15
        center, step_mm = new_center, new_step_mm
        if settled:
            break
    patch = cut_patch(volume, center, step_mm, settings.patch_voxels)
    votes = _island_at(_predict_votes(patch, model, _FLIPS), point)
    exponent = settings.vote_exponent
    if settings.hazy_vote_exponent:
        fullness = _fullness(patch, votes, volume.grid.spacing_mm)
        exponent = np.interp(fullness, HAZY_TO_SOLID, (settings.hazy_vote_exponent, exponent))
    mask = _on_scan(Volume(votes.voxels**exponent, votes.grid), volume)
    return Outline(mask, float(votes.voxels.max()))


def _fullness(patch: Volume, votes: Volume, spacing_mm: np.ndarray) -> float:
    """How dense an outline is, over what solid tissue of its shape would show at the scan's blur.

    HU alone would mislead: a small solid nodule on thick slices is as faint as ground glass.
    """
    inside = votes.voxels >= votes.voxels.max() / 2
    lung_hu = _lung_hu(patch, inside)
    if _is_hollow(patch, inside, lung_hu):
        return 1.0  # A cavity's thin wall is blurred by the view, and is no haze.
    solid = smooth(Mask(inside, patch.grid), np.hypot(0.8, 0.4 * spacing_mm)).voxels
    filled = inside & (patch.voxels > lung_hu)
    excess_hu = np.minimum(patch.voxels[filled], 0) - lung_hu
    return float(excess_hu.sum() / max(solid[filled].sum() * -lung_hu, 1))


def _is_hollow(patch: Volume, inside: np.ndarray, lung_hu: float) -> bool:
    """Whether an outline has a solid wall around a core that is emptier than the lung."""
    core = patch.voxels[erode(inside, 2)]
    has_wall = np.quantile(patch.voxels[inside], 0.9) > AERATED_HU
    return bool(has_wall and core.size and np.quantile(core, 0.3) < lung_hu)


def _predict_votes(patch: Volume, model: Model, flips: tuple[tuple[int, ...], ...]) -> Volume:
    """The share of readers expected to draw each voxel."""
    views = np.stack([np.flip(network_input(patch.voxels), axes) for axes in flips])
    is_wide = patch.grid.spacing_mm[0] >= WIDE_STEP_MM and "wide" in model.card.files
    logits = model.run("wide" if is_wide else "network", views[:, None])[0][:, 0]
    votes = np.mean([expit(np.flip(*pair)) for pair in zip(logits, flips, strict=True)], axis=0)
    # The network is not taught what lies beyond the scan's edge.
    seen = patch.voxels > UNSEEN_HU
    # A thin crop can fall between two planes of a coarse patch.
    seen[(slice(len(seen) // 2 - 1, len(seen) // 2 + 1),) * 3] = True
    return Volume(votes * seen, patch.grid)


def _island_at(votes: Volume, point_lps_mm: np.ndarray) -> Volume:
    """Only the island at the point, so that the view can't wander off to a neighbour."""
    labels, _ = ndimage.label(votes.voxels >= min(MIN_VOTE, votes.voxels.max() / 2))
    index = np.argwhere(labels)
    nearness = (4 + np.sum((index - votes.grid.to_index(point_lps_mm)) ** 2, axis=1)) ** -3.0
    island = labels == np.bincount(labels[labels > 0], votes.voxels[labels > 0] * nearness).argmax()
    return Volume(votes.voxels * dilate(island), votes.grid)


def _reaches_edge(voxels: np.ndarray) -> bool:
    return bool(voxels.sum() - voxels[1:-1, 1:-1, 1:-1].sum() > 8)


def _on_scan(votes: Volume, volume: Volume) -> Mask:
    """The likeliest voxels of the scan, as many as keep the readers' expected mean volume."""
    extent = Mask(votes.voxels, votes.grid).trimmed().grid.corners_lps_mm()
    grid = volume.grid.cropped(volume.grid.box_around(extent))
    fine = resample(votes, grid, "linear", 0.0).voxels
    count = max(round(float(fine.sum())), 1)
    level = np.partition(fine, -count, axis=None)[-count]
    return Mask(fine >= level, grid).trimmed()
