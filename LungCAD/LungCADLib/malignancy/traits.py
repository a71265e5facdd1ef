"""What a radiologist would say of a nodule, as numbers: size, shape, density, margin, contacts.

Every filter works within axial slices, and reaches no farther than `MARGIN_MM` from the outline.
So a nodule has the same traits on a whole scan as on a crop that ends with its last slice.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.malignancy.slice_shapes import depths_mm, notched_shares, outline_measures

MARGIN_MM = 5.0


class Trait(NamedTuple):
    """How a trait is named to users. Those of one `group` explain a score together."""

    group: str
    words: str
    unit: str = ""


SIZE = "Size"
TRAITS = {
    "diameter_mm": Trait(SIZE, "volume-equivalent diameter", "mm"),
    "length_mm": Trait(SIZE, "length on the largest slices", "mm"),
    "width_mm": Trait(SIZE, "width on the largest slices", "mm"),
    "height_mm": Trait(SIZE, "craniocaudal extent", "mm"),
    "solid_diameter_mm": Trait(SIZE, "volume-equivalent diameter of the solid part", "mm"),
    "thickness_mm": Trait(SIZE, "largest circle that fits inside", "mm"),
    "elongation": Trait("Shape", "length over width"),
    "flatness": Trait("Shape", "width over height"),
    "indented_percent": Trait("Shape", "lobulation of the outline, by area", "%"),
    "lobulation_percent": Trait("Shape", "lobulation of the visible edge, by area", "%"),
    "core_lobulation_percent": Trait("Shape", "lobulation of the dense part, by area", "%"),
    "mean_hu": Trait("Density", "mean", "HU"),
    "core_hu": Trait("Density", "median of the core", "HU"),
    "peak_hu": Trait("Density", "peak", "HU"),
    "calcified_percent": Trait("Density", "calcium, as the share over 200 HU", "%"),
    "hazy_percent": Trait("Density", "ground glass or air, as a share of the core", "%"),
    "edge_hu_per_mm": Trait("Margin", "sharpness", "HU/mm"),
    "edge_blur_mm": Trait("Margin", "width of the blur", "mm"),
    "spokes_hu_per_mm": Trait("Margin", "contrast of spicules and vessels around it", "HU/mm"),
    "halo_hu": Trait("Surroundings", "haze over the nearby lung", "HU"),
    "contact_percent": Trait("Surroundings", "margin in contact with pleura or vessels", "%"),
    "wall_percent": Trait("Surroundings", "soft tissue 3 to 5 mm away", "%"),
    "lung_hu": Trait("Surroundings", "density of the nearby lung", "HU"),
}

# Evens out the noise of sharp kernels and low doses.
_BLUR_MM = 0.6
_MOST_SLICES = 7
_SOLID_HU, _CALCIUM_HU = -350.0, 200.0
_LUNG_HU = -850.0
_HU_RANGE = (-1024.0, 1500.0)


def nodule_traits(crop: Volume, mask: Mask) -> dict[str, float]:
    """Each of `TRAITS`, finite for any mask that is not empty. The two share an axial grid."""
    spacing_mm, inside = crop.grid.spacing_mm, mask.voxels
    hu = crop.voxels.astype(np.float32)
    hu = _blurred(np.where(np.isnan(hu), _LUNG_HU, hu).clip(*_HU_RANGE), _BLUR_MM, spacing_mm[1:])
    own = hu[inside]
    areas = np.count_nonzero(inside, axis=(1, 2))
    # The end slices are mostly partial volume, and readers disagree on them.
    main = np.flatnonzero(areas >= areas.max() / 2)
    if len(main) > _MOST_SLICES:
        main = main[np.linspace(0, len(main) - 1, _MOST_SLICES).round().astype(int)]
    hu, inside, weights = hu[main], inside[main], areas[main] ** 2.0 / (areas[main] ** 2.0).sum()
    depth_mm = depths_mm(inside, spacing_mm[1:])
    core = hu[depth_mm >= _quantile(depth_mm[inside], 0.5)]
    core_hu = _quantile(core, 0.5)
    length_mm, width_mm, indented = weights @ outline_measures(inside, spacing_mm[1:])
    height_mm = 1.5 * areas.sum() / areas.max() * spacing_mm[0]  # As of an ellipsoid.
    traits = {
        "diameter_mm": _ball_mm(mask.volume_mm3),
        "length_mm": length_mm,
        "width_mm": width_mm,
        "height_mm": height_mm,
        "solid_diameter_mm": _ball_mm(np.count_nonzero(own > _SOLID_HU) * crop.grid.voxel_mm3),
        "thickness_mm": 2 * depth_mm.max(),
        "elongation": length_mm / width_mm,
        "flatness": width_mm / height_mm,
        "indented_percent": 100 * indented,
        "mean_hu": own.mean(),
        "core_hu": core_hu,
        "peak_hu": _quantile(own, 0.98),
        "calcified_percent": 100 * np.count_nonzero(own > _CALCIUM_HU) / own.size,
        "hazy_percent": 100 * np.count_nonzero(core < _SOLID_HU) / core.size,
    } | _margin(hu, depth_mm, weights, spacing_mm[1:], core_hu)
    return {name: float(traits[name]) for name in TRAITS}


def _ball_mm(volume_mm3: float) -> float:
    return float(np.cbrt(6 / np.pi * volume_mm3))


def _quantile(values: np.ndarray, share: float) -> float:
    """`np.quantile` without its slow start."""
    ordered, (index, part) = np.sort(values), divmod((len(values) - 1) * share, 1)
    low, high = float(ordered[int(index)]), float(ordered[int(index) + (part > 0)])
    return low + (high - low) * part


def _margin(
    hu: np.ndarray, depth_mm: np.ndarray, weights: np.ndarray, pixel_mm: np.ndarray, core_hu: float
) -> dict[str, float]:
    """The traits of the margin and the surroundings. `weights` say how much each slice counts."""

    def ring(near_mm: float, far_mm: float) -> np.ndarray:
        return (depth_mm < -near_mm) & (depth_mm >= -far_mm)

    def mean(values: np.ndarray) -> float:
        return float(values.sum(dtype=float)) / max(values.size, 1)

    outside, is_dense, soft_hu = ring(1.5, MARGIN_MM), hu > _SOLID_HU, np.minimum(hu, 100)
    around = hu[outside & (hu < -500)]
    lung_hu = _quantile(around, 0.3) if around.size else _LUNG_HU
    contrast_hu = max(min(core_hu, 100) - lung_hu, 100)
    # What is still dense this far out is a wall or a vessel, and says nothing of the margin.
    near_walls = outside & is_dense
    for axis, pixels in enumerate(np.rint(1.5 / pixel_mm).astype(int).tolist(), 1):
        near_walls = ndimage.maximum_filter1d(near_walls, 2 * pixels + 1, axis)
    is_free = ~near_walls

    slope, inward = _slope(soft_hu, pixel_mm), _slope(_blurred(depth_mm, 0.8, pixel_mm), pixel_mm)

    def turned(where: np.ndarray) -> np.ndarray:
        """The gradient as a complex number: real across the outline, imaginary along it."""
        down, right = (part[where] for part in inward)
        return (slope[0][where] + 1j * slope[1][where]) * np.exp(-1j * np.arctan2(right, down))

    edge = np.abs(depth_mm) <= max(1.0, pixel_mm.max())
    across = mean(np.abs(turned(edge & is_free if (edge & is_free).any() else edge).real))

    # Outlines are smoother than nodules, so the image's own contours are followed, close to them.
    fill = (soft_hu - lung_hu) / contrast_hu
    heights = [
        np.minimum(fill - level, (depth_mm + mm) / 2) for level, mm in ((0.5, 1), (0.75, 0.5))
    ]
    visible, dense = notched_shares(np.concatenate(heights)).reshape(2, -1) @ weights
    return {
        "lobulation_percent": 100 * float(visible),
        "core_lobulation_percent": 100 * float(dense),
        "edge_hu_per_mm": across,
        "edge_blur_mm": min(contrast_hu / max(across, 1), 2 * MARGIN_MM),
        "halo_hu": mean(hu[ring(1.0, 3.0) & is_free] - lung_hu),
        "spokes_hu_per_mm": mean(np.abs(turned(ring(1.0, 4.0) & ~is_dense).imag)),
        "contact_percent": 100 * mean(is_dense[ring(1.0, 2.5)]),
        "wall_percent": 100 * mean(is_dense[ring(3.0, MARGIN_MM)]),
        "lung_hu": lung_hu,
    }


def _blurred(values: np.ndarray, sigma_mm: float, pixel_mm: np.ndarray) -> np.ndarray:
    """A Gaussian blur within each slice."""
    for axis, sigma in enumerate((sigma_mm / pixel_mm).tolist(), 1):
        values = ndimage.correlate1d(values, _gaussian(sigma), axis, mode="nearest")
    return values


@lru_cache(maxsize=64)
def _gaussian(sigma: float) -> np.ndarray:
    """The weights of SciPy's Gaussian filter, which would work them out for every call."""
    impulse = np.pad([1.0], int(4 * sigma + 0.5))
    return ndimage.gaussian_filter1d(impulse, sigma, mode="constant")


def _slope(values: np.ndarray, pixel_mm: np.ndarray) -> list[np.ndarray]:
    """The gradient down and across each slice, per mm."""
    return [
        ndimage.correlate1d(values, [-0.5, 0, 0.5], axis, mode="nearest") / pixel_mm[axis - 1]
        for axis in (1, 2)
    ]
