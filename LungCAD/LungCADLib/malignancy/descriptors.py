"""What a radiologist would say of a nodule, as numbers: size, shape, density, margin, contacts.

Every filter works within axial slices, and reaches no farther than `MARGIN_MM` from the outline.
So a nodule has the same descriptors on a whole scan as on a crop that ends with its last slice.
"""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from LungCADLib.geometry.ball import ball_diameter_mm
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.malignancy.slice_shapes import depths_mm, notched_shares, outline_measures

MARGIN_MM = 5.0


class Descriptor(NamedTuple):
    """How a descriptor is named to users. Those of one `group` explain a score together."""

    group: str
    words: str
    unit: str = ""


SIZE = "Size"
DESCRIPTORS = {
    "diameter_mm": Descriptor(SIZE, "volume-equivalent diameter", "mm"),
    "length_mm": Descriptor(SIZE, "length on the largest slices", "mm"),
    "width_mm": Descriptor(SIZE, "width on the largest slices", "mm"),
    "height_mm": Descriptor(SIZE, "craniocaudal extent", "mm"),
    "solid_diameter_mm": Descriptor(SIZE, "volume-equivalent diameter of the solid part", "mm"),
    "thickness_mm": Descriptor(SIZE, "largest circle that fits inside", "mm"),
    "elongation": Descriptor("Shape", "length over width"),
    "flatness": Descriptor("Shape", "width over height"),
    "indented_percent": Descriptor("Shape", "lobulation of the outline, by area", "%"),
    "lobulation_percent": Descriptor("Shape", "lobulation of the visible edge, by area", "%"),
    "core_lobulation_percent": Descriptor("Shape", "lobulation of the dense part, by area", "%"),
    "mean_hu": Descriptor("Density", "mean", "HU"),
    "core_hu": Descriptor("Density", "median of the core", "HU"),
    "peak_hu": Descriptor("Density", "peak", "HU"),
    "calcified_percent": Descriptor("Density", "calcium, as the share over 200 HU", "%"),
    "hazy_percent": Descriptor("Density", "ground glass or air, as a share of the core", "%"),
    "edge_hu_per_mm": Descriptor("Margin", "sharpness", "HU/mm"),
    "edge_blur_mm": Descriptor("Margin", "width of the blur", "mm"),
    "spokes_hu_per_mm": Descriptor("Margin", "contrast of spicules and vessels around it", "HU/mm"),
    "halo_hu": Descriptor("Surroundings", "haze over the nearby lung", "HU"),
    "contact_percent": Descriptor("Surroundings", "margin in contact with pleura or vessels", "%"),
    "wall_percent": Descriptor("Surroundings", "soft tissue 3 to 5 mm away", "%"),
    "lung_hu": Descriptor("Surroundings", "density of the nearby lung", "HU"),
}

# Evens out the noise of sharp kernels and low doses.
_BLUR_MM = 0.6
_MOST_SLICES = 7
_SOLID_HU, _CALCIUM_HU = -350.0, 200.0
_LUNG_HU = -850.0
_HU_RANGE = (-1024.0, 1500.0)


def nodule_descriptors(crop: Volume, mask: Mask) -> dict[str, float]:
    """Each of `DESCRIPTORS`, finite for any mask that is not empty. The two share an axial grid."""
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
    core = hu[depth_mm >= np.median(depth_mm[inside])]
    core_hu = float(np.median(core))
    length_mm, width_mm, indented = weights @ outline_measures(inside, spacing_mm[1:])
    height_mm = 1.5 * areas.sum() / areas.max() * spacing_mm[0]  # As of an ellipsoid.
    descriptors = {
        "diameter_mm": ball_diameter_mm(mask.volume_mm3),
        "length_mm": length_mm,
        "width_mm": width_mm,
        "height_mm": height_mm,
        "solid_diameter_mm": ball_diameter_mm(
            np.count_nonzero(own > _SOLID_HU) * crop.grid.voxel_mm3
        ),
        "thickness_mm": 2 * depth_mm.max(),
        "elongation": length_mm / width_mm,
        "flatness": width_mm / height_mm,
        "indented_percent": 100 * indented,
        "mean_hu": own.mean(),
        "core_hu": core_hu,
        "peak_hu": np.quantile(own, 0.98),
        "calcified_percent": 100 * np.count_nonzero(own > _CALCIUM_HU) / own.size,
        "hazy_percent": 100 * np.count_nonzero(core < _SOLID_HU) / core.size,
    } | _margin(hu, depth_mm, weights, spacing_mm[1:], core_hu)
    return {name: float(descriptors[name]) for name in DESCRIPTORS}


def _margin(
    hu: np.ndarray, depth_mm: np.ndarray, weights: np.ndarray, pixel_mm: np.ndarray, core_hu: float
) -> dict[str, float]:
    """Describe the margin and the surroundings. `weights` say how much each slice counts."""

    def ring(near_mm: float, far_mm: float) -> np.ndarray:
        return (depth_mm < -near_mm) & (depth_mm >= -far_mm)

    def mean(values: np.ndarray) -> float:
        return float(values.sum(dtype=float)) / max(values.size, 1)

    outside, is_dense, soft_hu = ring(1.5, MARGIN_MM), hu > _SOLID_HU, np.minimum(hu, 100)
    around = hu[outside & (hu < -500)]
    lung_hu = float(np.quantile(around, 0.3)) if around.size else _LUNG_HU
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
    return ndimage.gaussian_filter(values, sigma_mm / pixel_mm, mode="nearest", axes=(1, 2))


def _slope(values: np.ndarray, pixel_mm: np.ndarray) -> list[np.ndarray]:
    """The gradient down and across each slice, per mm."""
    return [
        ndimage.correlate1d(values, [-0.5, 0, 0.5], axis, mode="nearest") / pixel_mm[axis - 1]
        for axis in (1, 2)
    ]
