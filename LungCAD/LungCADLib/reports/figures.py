"""The pictures of one finding, beside those of the same place in the earlier CT."""

from dataclasses import dataclass

import numpy as np

from LungCADLib.findings.analysis import Analysis
from LungCADLib.findings.nodule import Nodule, Place
from LungCADLib.findings.priors import PriorImages, PriorNodule
from LungCADLib.geometry.volume import Volume
from LungCADLib.reports.pictures import SIDE, Picture, field_mm, nodule_pictures, place_pictures


@dataclass(frozen=True)
class Figure:
    """A finding now and before. A scan in which it is not outlined shows its place."""

    pictures: list[Picture]
    prior_pictures: list[Picture]


def nodule_figure(volume: Volume, analysis: Analysis, nodule: Nodule, side: int = SIDE) -> Figure:
    """The figure of a nodule of this exam, in pictures of `side` pixels."""
    prior, images = analysis.findings.prior, analysis.prior
    before = prior.nodule(nodule.prior_id) if prior and nodule.prior_id else None
    field = field_mm(nodule, before or nodule)
    now = nodule_pictures(volume, nodule, analysis.masks[nodule.id], field, side)
    if before:
        return Figure(now, _in_prior(images, before, field, side))
    return Figure(now, _at(images.volume, nodule.in_prior, field, side) if images else [])


def lost_figure(volume: Volume, analysis: Analysis, before: PriorNodule) -> Figure:
    """The figure of a nodule of the earlier exam that was not found again."""
    field = field_mm(before)
    now = _at(volume, before.in_current, field, SIDE)
    return Figure(now, _in_prior(analysis.prior, before, field, SIDE))


def _in_prior(
    images: PriorImages | None, before: PriorNodule, field: float, side: int
) -> list[Picture]:
    if images is None:  # In a scene, the user may have deleted them.
        return []
    if not before.measured:
        return place_pictures(images.volume, np.array(before.center_lps_mm), field, side)
    return nodule_pictures(images.volume, before, images.masks.get(before.id), field, side)


def _at(volume: Volume, place: Place | None, field: float, side: int) -> list[Picture]:
    if place is None or not place.covered:
        return []
    return place_pictures(volume, np.array(place.center_lps_mm), field, side)
