"""A nodule's outline from one point in it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.special import expit

from LungCADLib.geometry.ball import ball_diameter_mm
from LungCADLib.geometry.morphology import dilate
from LungCADLib.geometry.patches import UNSEEN_HU, cut_patch, network_input
from LungCADLib.geometry.resampling import resample
from LungCADLib.geometry.volume import AERATED_HU, Mask, Volume
from LungCADLib.models.loader import Model
from LungCADLib.nodules.haze import haziness

FINEST_STEP_MM = 0.55
COARSEST_STEP_MM = 9.0
MAX_LOOKS = 6
# While a view is being fitted, the nodule spans so many of its voxels. A mass, with a diameter over
# the second of MASS_MM, keeps that view, since its edges are told from what lies around it.
WIDE_VOXELS_ACROSS, MASS_MM = 12, (25, 35)
# From a known size the view zooms only so far. Else it could run on along a vessel to the heart,
# or close in on one edge of a mass that merges with its neighbours.
MAX_ZOOM = 1.5
# Voxels that so few readers would draw are left out, whatever the volume.
MIN_VOTE = 0.2
# A vote is sure if it is this share of the highest.
SURE_SHARE = 0.85
_COARSE_STEPS_MM = (1.5, 2.5)
_FLIPS = ((), (0, 1), (0, 2), (1, 2))


@dataclass(frozen=True)
class OutlinerSettings:
    """How an outliner sees a nodule, and how its votes become a volume.

    In the last view, a nodule's volume-equivalent diameter spans `voxels_across_nodule`.
    At a click, where the size is unknown, its first view has voxels of `first_step_mm`. Its votes
    are raised to `vote_exponent` before they are added up to a volume, and for ground glass to
    `hazy_vote_exponent`, if the card has one.
    """

    patch_voxels: int = 32
    voxels_across_nodule: float = 12
    vote_exponent: float = 0.85
    hazy_vote_exponent: float | None = None
    first_step_mm: float = 10 / 12

    def last_step_mm(self, diameter_mm: float) -> float:
        """The voxel size of the view in which a nodule of this size is outlined."""
        across = np.interp(diameter_mm, MASS_MM, (self.voxels_across_nodule, WIDE_VOXELS_ACROSS))
        return _within_limits(diameter_mm / across)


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
    settings = model.settings(OutlinerSettings)
    patch = _fitted_view(volume, point, model, diameter_mm)
    votes = _island_at(_predict_votes(patch, model, _FLIPS), point)
    exponent = settings.vote_exponent
    if settings.hazy_vote_exponent:
        hazy = haziness(patch, votes, volume.grid.spacing_mm)
        exponent += hazy * (settings.hazy_vote_exponent - exponent)
    # The exponent moves an edge by part of a voxel, which in the view of a mass would be too far.
    exponent = float(np.interp(patch.grid.spacing_mm[0], _COARSE_STEPS_MM, (exponent, 1)))
    mask = _on_scan(Volume(votes.voxels**exponent, votes.grid), volume)
    return Outline(mask, float(votes.voxels.max()))


def _fitted_view(
    volume: Volume, point: np.ndarray, model: Model, diameter_mm: float | None
) -> Volume:
    """Centre and zoom a view, look by look, until it fits the nodule at the point."""
    settings, center = model.settings(OutlinerSettings), point
    step_mm = _wide_step_mm(diameter_mm) if diameter_mm else settings.first_step_mm
    least_mm = _wide_step_mm((diameter_mm or 0) / MAX_ZOOM)
    most_mm = _wide_step_mm((diameter_mm or np.inf) * MAX_ZOOM)
    for look in range(MAX_LOOKS):
        patch = cut_patch(volume, center, step_mm, settings.patch_voxels)
        # A click's wide first view may show a neighbour too, for which the votes are less sure.
        is_wide = look == 0 and not diameter_mm
        votes = _island_at(_predict_votes(patch, model, _FLIPS[:1]), point, is_wide)
        # Where nothing is seen, there may be something too small to see, so the view closes in.
        is_seen = votes.voxels.max() >= MIN_VOTE
        new_center = votes.grid.to_lps(ndimage.center_of_mass(votes.voxels)) if is_seen else point
        seen_mm = ball_diameter_mm(votes.voxels.sum()) * step_mm
        new_step_mm = _wide_step_mm(seen_mm)
        # From within a large mass, all is plain tissue, and only a wider view can tell.
        is_inside = votes.voxels[votes.grid.nearest_voxel(point)] > 0.5
        if not is_inside and not _has_lung_near_middle(patch):
            new_center, new_step_mm = point, 2 * step_mm
        elif _reaches_edge(votes.voxels > 0.5):
            new_step_mm = max(new_step_mm, 1.3 * step_mm)
        new_step_mm = float(np.clip(new_step_mm, max(step_mm / 2.5, least_mm), most_mm))
        moved = np.linalg.norm(new_center - center) / step_mm
        settled = moved < 1.5 and abs(np.log(new_step_mm / step_mm)) < 0.15
        center, step_mm = new_center, new_step_mm
        if settled:
            break
    last_mm = min(step_mm, settings.last_step_mm(max(seen_mm, step_mm * WIDE_VOXELS_ACROSS)))
    return cut_patch(volume, center, last_mm, settings.patch_voxels)


def _wide_step_mm(diameter_mm: float) -> float:
    return _within_limits(diameter_mm / WIDE_VOXELS_ACROSS)


def _within_limits(step_mm: float) -> float:
    return float(np.clip(step_mm, FINEST_STEP_MM, COARSEST_STEP_MM))


def _predict_votes(patch: Volume, model: Model, flips: tuple[tuple[int, ...], ...]) -> Volume:
    """The share of readers expected to draw each voxel."""
    views = np.stack([np.flip(network_input(patch.voxels), axes) for axes in flips])
    logits = model.run("network", views[:, None])[0][:, 0].clip(-30)  # So that no vote is 0.
    votes = np.mean([expit(np.flip(*pair)) for pair in zip(logits, flips, strict=True)], axis=0)
    # The network is not taught what lies beyond the scan's edge.
    seen = patch.voxels > UNSEEN_HU
    # A thin crop can fall between two planes of a coarse patch.
    seen[(slice(len(seen) // 2 - 1, len(seen) // 2 + 1),) * 3] = True
    return Volume(votes * seen, patch.grid)


def _island_at(votes: Volume, point_lps_mm: np.ndarray, only_sure: bool = False) -> Volume:
    """Only the island at the point, so that the view can't wander off to a neighbour."""
    highest = votes.voxels.max()
    least = SURE_SHARE * highest if only_sure else min(MIN_VOTE, highest / 2)
    labels, _ = ndimage.label(votes.voxels >= least)
    index = np.argwhere(labels)
    nearness = (4 + np.sum((index - votes.grid.to_index(point_lps_mm)) ** 2, axis=1)) ** -3.0
    island = labels == np.bincount(labels[labels > 0], votes.voxels[labels > 0] * nearness).argmax()
    return Volume(votes.voxels * dilate(island), votes.grid)


def _has_lung_near_middle(patch: Volume) -> bool:
    margin = len(patch.voxels) // 2 - 2
    middle = patch.voxels[(slice(margin, -margin),) * 3]
    return bool(np.any((middle < AERATED_HU) & (middle > UNSEEN_HU)))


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
