"""What a radiologist would say of a nodule, as numbers: size, shape, density, margin, contacts.

Every filter works within axial slices, and reaches no farther than `MARGIN_MM` from the outline.
So a nodule has the same traits on a whole scan as on a crop that ends with its last slice.
"""

from typing import NamedTuple

import numpy as np
from contourpy import contour_generator
from scipy import ndimage
from scipy.spatial import ConvexHull, distance

from LungCADLib.geometry.volume import Mask, Volume

MARGIN_MM = 5.0


class Trait(NamedTuple):
    """The traits of a `group` go together, so they explain a score as one."""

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
_LEAST_PIXELS = 0.5
_SOLID_HU, _CALCIUM_HU = -350.0, 200.0
_LUNG_HU = -850.0
_HU_RANGE = (-1024.0, 1500.0)


def nodule_traits(crop: Volume, mask: Mask) -> dict[str, float]:
    """Each of `TRAITS`, finite for any mask that is not empty. The two share an axial grid."""
    spacing_mm, inside = crop.grid.spacing_mm, mask.voxels
    hu = np.nan_to_num(crop.voxels.astype(np.float32), nan=_LUNG_HU).clip(*_HU_RANGE)
    hu = ndimage.gaussian_filter(hu, _BLUR_MM / spacing_mm[1:], mode="nearest", axes=(1, 2))
    own = hu[inside]
    areas = np.count_nonzero(inside, axis=(1, 2))
    # The end slices are mostly partial volume, and readers disagree on them.
    main = np.flatnonzero(areas >= areas.max() / 2)
    main = main[np.unique(np.linspace(0, len(main) - 1, _MOST_SLICES).round().astype(int))]
    depth_mm = np.stack([_depth_mm(pixels, spacing_mm[1:]) for pixels in inside[main]])
    core = hu[main][depth_mm >= np.median(depth_mm[inside[main]])]
    length_mm, width_mm, indented = np.average(
        [_outline(pixels, spacing_mm[1:]) for pixels in inside[main]], 0, areas[main] ** 2.0
    )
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
        "core_hu": np.median(core),
        "peak_hu": np.percentile(own, 98),
        "calcified_percent": 100 * np.mean(own > _CALCIUM_HU),
        "hazy_percent": 100 * np.mean(core < _SOLID_HU),
    } | _margin(hu[main], depth_mm, spacing_mm[1:], float(np.median(core)))
    return {name: float(traits[name]) for name in TRAITS}


def _ball_mm(volume_mm3: float) -> float:
    return float(np.cbrt(6 / np.pi * volume_mm3))


def _depth_mm(pixels: np.ndarray, pixel_mm: np.ndarray) -> np.ndarray:
    """The distance to the outline: positive inside, negative outside."""
    padded = np.pad(pixels, 1)
    inner, outer = (ndimage.distance_transform_edt(side, pixel_mm) for side in (padded, ~padded))
    half_mm = pixel_mm.min() / 2
    return np.where(padded, inner - half_mm, half_mm - outer)[1:-1, 1:-1]


def _outline(pixels: np.ndarray, pixel_mm: np.ndarray) -> tuple[float, float, float]:
    """The longest and the shortest caliper width, and the share of the hull left unfilled."""
    padded = np.pad(pixels, 1)
    edges = [np.argwhere(np.diff(padded, axis=axis)) + np.eye(2)[axis] / 2 for axis in range(2)]
    hull = ConvexHull(np.vstack(edges) * pixel_mm)
    corners_mm = hull.points[hull.vertices]
    width_mm = np.ptp(corners_mm @ hull.equations[:, :2].T, axis=0).min()
    area_mm2 = (np.count_nonzero(pixels) - 0.5) * pixel_mm.prod()  # Less its four cut corners.
    return distance.pdist(corners_mm).max(), width_mm, max(1 - area_mm2 / hull.volume, 0)


def _margin(
    hu: np.ndarray, depth_mm: np.ndarray, pixel_mm: np.ndarray, core_hu: float
) -> dict[str, float]:
    def ring(near_mm: float, far_mm: float) -> np.ndarray:
        return (-depth_mm > near_mm) & (-depth_mm <= far_mm)

    def mean(values: np.ndarray, where: np.ndarray) -> float:
        return float(values[where].mean()) if where.any() else 0.0

    around = hu[ring(1.5, MARGIN_MM) & (hu < -500)]
    lung_hu = float(np.percentile(around, 30)) if around.size else _LUNG_HU
    contrast_hu = max(min(core_hu, 100) - lung_hu, 100)
    is_dense = hu > _SOLID_HU
    # What is still dense this far out is a wall or a vessel, and says nothing of the margin.
    pixels = np.rint(1.5 / pixel_mm).astype(int)
    walls = ring(1.5, MARGIN_MM) & is_dense
    is_free = ~ndimage.maximum_filter(walls, 2 * pixels + 1, axes=(1, 2))

    slope = _slope(hu.clip(max=100), pixel_mm)
    inward = np.exp(1j * np.angle(_slope(depth_mm, pixel_mm, 0.8)))
    turned = slope * inward.conj()  # Its real part crosses the outline, the other runs along it.
    edge = np.abs(depth_mm) <= max(1.0, pixel_mm.max())
    edge = edge & is_free if (edge & is_free).any() else edge
    across = mean(np.abs(turned.real), edge)

    # Outlines are smoother than nodules, so the image's own contours are followed, close to them.
    fill = (hu.clip(max=100) - lung_hu) / contrast_hu
    weights = np.count_nonzero(depth_mm > 0, axis=(1, 2)) ** 2.0
    visible, dense = (
        np.average(list(map(_notched, np.minimum(fill - level, (depth_mm + mm) / 2))), 0, weights)
        for level, mm in ((0.5, 1.0), (0.75, 0.5))
    )
    return {
        "lobulation_percent": 100 * float(visible),
        "core_lobulation_percent": 100 * float(dense),
        "edge_hu_per_mm": across,
        "edge_blur_mm": min(contrast_hu / max(across, 1), 2 * MARGIN_MM),
        "halo_hu": mean(hu - lung_hu, ring(1.0, 3.0) & is_free),
        "spokes_hu_per_mm": mean(np.abs(turned.imag), ring(1.0, 4.0) & ~is_dense),
        "contact_percent": 100 * mean(is_dense, ring(1.0, 2.5)),
        "wall_percent": 100 * mean(is_dense, ring(3.0, MARGIN_MM)),
        "lung_hu": lung_hu,
    }


def _notched(height: np.ndarray) -> float:
    """The share of its hull that the largest contour at height 0 leaves unfilled."""
    padded = np.pad(height, 1, constant_values=-1)
    lines = list(map(np.asarray, contour_generator(z=padded, line_type="Separate").lines(0)))
    areas = [abs(x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2 for x, y in map(np.transpose, lines)]
    if max(areas, default=0) < _LEAST_PIXELS:
        return 0.0
    return max(1 - max(areas) / ConvexHull(lines[np.argmax(areas)]).volume, 0)


def _slope(values: np.ndarray, pixel_mm: np.ndarray, blur_mm: float = 0) -> np.ndarray:
    """The gradient within each slice, per mm, as complex numbers."""
    values = ndimage.gaussian_filter(values, blur_mm / pixel_mm, mode="nearest", axes=(1, 2))
    down, right = (
        ndimage.correlate1d(values, [-0.5, 0, 0.5], axis, mode="nearest") / pixel_mm[axis - 1]
        for axis in (1, 2)
    )
    return down + 1j * right
