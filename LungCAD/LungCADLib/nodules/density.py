"""Whether a nodule is solid, part-solid or non-solid, and where its solid part is."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from LungCADLib.geometry.morphology import dilate, largest_component
from LungCADLib.geometry.volume import Mask
from LungCADLib.guidelines.facts import Density
from LungCADLib.nodules.closeup import SOLID_HU, WIDEST_VESSEL_MM, Closeup
from LungCADLib.nodules.ratings import estimate_ratings, trait_model

DENSITIES: tuple[Density, ...] = ("non-solid", "part-solid", "solid")
# Below this size, blur alone gives a solid nodule a hazy rim.
_LEAST_PART_SOLID_MM = 4.0
# An opacity of about -200 HU, and a texture rating.
_PLAIN_CORE, _NEARLY_SOLID = 0.75, 3.4
# What is less than this share of a core's thickness is taken for a vessel.
_ARM_SHARE = 0.6


def classify_density(closeup: Closeup) -> Density:
    ratings, numbers = estimate_ratings(closeup)
    cuts = trait_model().card.thresholds
    return DENSITIES[density_index(ratings.texture, core_opacity(numbers), cuts)]


def core_opacity(numbers: Mapping[str, float]) -> float:
    """The opacity of the densest part that is 2 mm wide, from a nodule's `appearance`."""
    return numbers["core_opacity"] * (numbers["log_diameter"] >= np.log(_LEAST_PART_SOLID_MM))


def density_index(texture: ArrayLike, core: ArrayLike, cuts: Mapping[str, float]) -> np.ndarray:
    """The place in `DENSITIES` of each nodule, from its texture and its core's opacity.

    A nodule that is not rated solid is part-solid only if it has a core, which must be plain if
    it is rated non-solid. Without a core it is non-solid, unless it is rated close to solid.
    """
    least_core = np.where(np.less(texture, cuts["non_solid"]), _PLAIN_CORE, cuts["core"])
    coreless = np.where(np.less(texture, _NEARLY_SOLID), 0, 2)
    subsolid = np.where(np.greater_equal(core, least_core), 1, coreless)
    return np.where(np.greater_equal(texture, cuts["solid"]), 2, subsolid)


def solid_part(closeup: Closeup) -> Mask:
    """The largest solid piece of a part-solid nodule, without the vessels that cross it."""
    own = closeup.tissue & ~closeup.vessels
    own = own if own.any() else closeup.tissue
    thick_hu = closeup.opened(closeup.hu, 2)
    # A core that blur has left fainter than solid tissue is measured at its own densest level.
    level_hu = min(SOLID_HU, thick_hu[own].max() - 50)
    core = largest_component(own & (thick_hu > level_hu))
    core = _without_thin_arms(core, closeup.spacing_mm)
    # The rim that opening took from the piece itself is given back.
    return Mask(own & (closeup.hu > level_hu) & dilate(core), closeup.mask.grid)


def _without_thin_arms(core: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    """A core without the vessels that touch it: arms that are far thinner than it is."""
    if not core.any():
        return core
    in_plane_mm = (1000, *spacing_mm[1:])
    depth_mm = ndimage.distance_transform_edt(core, in_plane_mm)
    radius_mm = min(_ARM_SHARE * depth_mm.max(), WIDEST_VESSEL_MM / 2)
    middle = largest_component(depth_mm > radius_mm)
    return core & (
        ndimage.distance_transform_edt(~middle, spacing_mm) <= radius_mm + spacing_mm[1] / 2
    )
