"""A nodule's look as numbers, from which the trait model rates its texture, calcium and spicules.

Filters work within axial slices, as the rated nodules come without the slices above and below.
Each number changes smoothly with the image, so that a rescan gives nearly the same.
"""

import numpy as np
from scipy import ndimage
from scipy.special import expit

from LungCADLib.geometry.ball import ball_diameter_mm
from LungCADLib.geometry.resampling import resample, resample_mask
from LungCADLib.nodules.closeup import TISSUE_HU, Closeup

# A mass is looked at through coarser voxels, so that it takes no longer than a nodule.
_MOST_VOXELS_ACROSS = 40
# Bands around the outline, by their distance from it in mm.
_BANDS = {"rim": (-1, 0.5), "near": (0.5, 2), "middle": (2, 4), "far": (4, 7)}


def appearance(closeup: Closeup) -> dict[str, float]:
    """Every number, by its name. All are finite."""
    diameter_mm = ball_diameter_mm(closeup.mask.volume_mm3)
    size = {"log_diameter": np.log(diameter_mm), "slice_mm": min(closeup.spacing_mm[0], 4)}
    if (step_mm := diameter_mm / _MOST_VOXELS_ACROSS) > closeup.spacing_mm.min():
        grid = closeup.mask.grid.with_spacing(np.maximum(closeup.spacing_mm, step_mm))
        coarse = resample_mask(closeup.mask, grid)
        closeup = (
            closeup if coarse.is_empty else Closeup(resample(closeup.ct, grid, "area"), coarse)
        )
    opacity = _opacity(closeup)
    numbers = size | _inside(closeup, opacity) | _calcium(closeup) | _margin(closeup, opacity)
    return {name: float(value) for name, value in numbers.items()}


def _opacity(closeup: Closeup) -> np.ndarray:
    """0 for the lung and 1 for soft tissue. Vessels and a cavity look like the nodule itself."""
    lung_hu = closeup.lung_hu
    opacity = ((closeup.hu - lung_hu) / (TISSUE_HU - lung_hu)).clip(-0.1, 1.03)
    own = closeup.tissue & ~closeup.vessels
    typical = np.median(opacity[own if own.any() else closeup.tissue])
    opacity[closeup.vessels] = np.minimum(opacity[closeup.vessels], typical)
    opacity[closeup.cavity] = typical
    return opacity


def _inside(closeup: Closeup, opacity: np.ndarray) -> dict[str, float]:
    tissue, inner = closeup.tissue, closeup.innermost(0.5)
    areas = tissue.sum(axis=(1, 2))
    # The end slices are mostly partial volume, so they count for less.
    weights = np.broadcast_to((areas**2.0)[:, None, None], tissue.shape)[tissue]
    own = opacity[tissue]
    radius_mm = np.sqrt(
        np.average(areas, weights=areas**3.0) * closeup.spacing_mm[1:].prod() / np.pi
    )

    def share_over(level: float) -> float:
        return float(np.average(expit((own - level) / 0.05), weights=weights))

    peak = max(float(np.quantile(own, 0.97)), 0.1)
    return {
        # A small solid nodule on thick slices is as faint as ground glass, so HU would mislead.
        "unblurred_opacity": np.mean(opacity[inner] / closeup.fill[inner]),
        "inner_fill": closeup.fill[inner].mean(),
        "inner_opacity": opacity[inner].mean(),
        "inner_least": np.quantile(opacity[inner], 0.1),
        "inner_spread": opacity[inner].std(),
        "peak_opacity": peak,
        "core_opacity": closeup.opened(opacity * tissue, 2).max(),
        "wide_core_opacity": closeup.opened(opacity * tissue, 3.5).max(),
        **{f"share_over_{level}": share_over(level / 100) for level in (20, 35, 50, 65, 80)},
        "haze_mm": radius_mm * (share_over(0.18) ** 0.5 - share_over(0.6) ** 0.5),
        "soft_edge_mm": radius_mm * (share_over(0.4 * peak) ** 0.5 - share_over(0.8 * peak) ** 0.5),
        "lung_hu": closeup.lung_hu,
    }


def calcium_scale(hu: float) -> float:
    """HU on a scale that starts at water, and flattens where all is calcium anyway."""
    return float(np.arcsinh(max(hu, 0) / 300))


def _calcium(closeup: Closeup) -> dict[str, float]:
    inner, centre = closeup.innermost(0.5), closeup.innermost(0.1)
    unblurred = (closeup.hu[inner] - closeup.lung_hu) / closeup.fill[inner] + closeup.lung_hu
    return {
        "dense_inner": calcium_scale(unblurred.mean()),
        "dense_centre": calcium_scale(closeup.hu[centre].mean()),
        "dense_peak": calcium_scale(closeup.hu[closeup.tissue].max()),
        "calcium_share": expit((closeup.ct.voxels[inner].clip(-500, 1500) - 400) / 60).mean(),
    }


def _margin(closeup: Closeup, opacity: np.ndarray) -> dict[str, float]:
    """Thin strands in bands around the outline, on its three largest slices.

    Spicules fade within a few mm and run outward, while vessels go on and walls are left out.
    """
    whole, pixel_mm = closeup.mask.voxels | closeup.cavity, closeup.spacing_mm[1:]
    areas = whole.sum(axis=(1, 2))
    levels = np.argsort(-areas, kind="stable")[:3]
    weights = (areas[levels] ** 2.0)[:, None, None]
    inside = whole[levels]
    image = opacity[levels] / max(np.quantile(opacity[whole], 0.8), 0.25)
    inner, outer = (
        ndimage.distance_transform_edt(side, (1000, *pixel_mm)) for side in (inside, ~inside)
    )
    distance_mm = np.where(inside, pixel_mm[0] / 2 - inner, outer - pixel_mm[0] / 2)
    broad = closeup.opened(image, 3)
    reach = 2 * np.rint(2.5 / pixel_mm).astype(int) + 1
    is_free = ~ndimage.maximum_filter((broad > 0.5) & (distance_mm > 1.5), (1, *reach))
    slope, outward = (
        np.stack(np.gradient(values, *pixel_mm, axis=(1, 2)))
        for values in (image, ndimage.gaussian_filter(distance_mm, 0.8 / pixel_mm, axes=(1, 2)))
    )
    outward /= np.hypot(*outward) + 1e-6
    measures = {
        "strands": image - broad,
        "haze": image.clip(0, 1),
        "slope_across": np.abs((slope * outward).sum(axis=0)),
        "slope_along": np.abs(slope[0] * outward[1] - slope[1] * outward[0]),
    }
    numbers = {}
    for band, (near_mm, far_mm) in _BANDS.items():
        counted = weights * (is_free & (distance_mm > near_mm) & (distance_mm <= far_mm))
        for name, values in measures.items():
            mean = (values * counted).sum() / max(counted.sum(), 1)
            numbers[f"{band}_{name}"] = np.log(mean + 0.01)
    return numbers
