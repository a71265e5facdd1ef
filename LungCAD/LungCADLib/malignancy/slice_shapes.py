"""The outlines of a stack of slices: their depth, their widths and how notched they are."""

import numpy as np
from contourpy import contour_generator
from scipy import ndimage
from scipy.spatial import ConvexHull

from LungCADLib.geometry.volume import bounding_box

_LEAST_PIXELS = 0.5


def depths_mm(inside: np.ndarray, pixel_mm: np.ndarray) -> np.ndarray:
    """The distance to each slice's outline: positive inside, negative outside."""
    half_mm, box = pixel_mm.min() / 2, bounding_box(inside)
    depth_mm = half_mm - np.array([ndimage.distance_transform_edt(~on, pixel_mm) for on in inside])
    # A frame of background keeps the slices apart, so they can be measured as one picture.
    framed = _framed(inside[box], False)
    inner_mm = ndimage.distance_transform_edt(framed.reshape(-1, framed.shape[2]), pixel_mm)
    depth_mm[inside] = inner_mm[inner_mm > 0] - half_mm
    return depth_mm


def outline_measures(inside: np.ndarray, pixel_mm: np.ndarray) -> np.ndarray:
    """For each slice, the longest and shortest caliper width, and the hull's unfilled share.

    The outline runs through the middle of the outermost pixels' edges.
    """
    firsts, lasts = inside.argmax(axis=2), inside.shape[2] - 1 - inside[..., ::-1].argmax(axis=2)
    measures = []
    for pixels, first, last in zip(inside, firsts.tolist(), lasts.tolist(), strict=True):
        points = [
            point
            for row in pixels.any(axis=1).nonzero()[0].tolist()
            for column, out in ((first[row], -0.5), (last[row], 0.5))
            for point in ((row - 0.5, column), (row, column + out), (row + 0.5, column))
        ]
        hull = ConvexHull(points)
        corners_mm = hull.points[hull.vertices] @ (pixel_mm * [1, 1j])
        chords_mm = corners_mm[:, None] - corners_mm
        sides = np.roll(corners_mm, 1) - corners_mm
        width_mm = np.abs((chords_mm * (np.abs(sides) / sides)).imag).max(axis=0).min()
        area = np.count_nonzero(pixels) - 0.5  # Less its four cut corners.
        measures.append([np.abs(chords_mm).max(), width_mm, max(1 - area / hull.volume, 0)])
    return np.array(measures)


def notched_shares(heights: np.ndarray) -> np.ndarray:
    """The share of its hull that each slice's largest contour at height 0 leaves unfilled."""
    framed = _framed(heights, -1.0)
    picture = framed.reshape(-1, framed.shape[2])
    largest: dict[int, tuple[float, np.ndarray]] = {}
    for line in contour_generator(z=picture, line_type="Separate").lines(0):
        points = np.asarray(line)
        number, area = int(points[0][1] // framed.shape[1]), _area(points)
        if area >= _LEAST_PIXELS and area > largest.get(number, (0,))[0]:
            largest[number] = area, points
    shares = np.zeros(len(heights))
    for number, (area, points) in largest.items():
        shares[number] = max(1 - area / ConvexHull(points).volume, 0)
    return shares


def _framed(slices: np.ndarray, value: float) -> np.ndarray:
    framed = np.full((len(slices), slices.shape[1] + 2, slices.shape[2] + 2), value)
    framed[:, 1:-1, 1:-1] = slices
    return framed


def _area(polygon: np.ndarray) -> float:
    x, y = polygon.T
    return abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2
