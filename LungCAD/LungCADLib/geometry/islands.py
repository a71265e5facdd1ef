"""Telling one nodule in several pieces from several nodules in one mask."""

import numpy as np
import scipy  # It imports each subpackage on first use, and most masks need only ndimage.
from scipy import ndimage

from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import Box
from LungCADLib.geometry.volume import Mask

# Islands with no more clear space than this between them are pieces of one nodule.
ISLAND_GAP_MM = 3.0
MOST_ISLANDS = 5000

_CORNERS_TOUCH = np.ones((3, 3, 3), dtype=bool)


def split_far_islands(mask: Mask, within_mm: float = ISLAND_GAP_MM) -> list[Mask]:
    """The clusters of nearby islands, trimmed, largest first. The mask must not be empty."""
    mask = mask.trimmed()
    labels, count = ndimage.label(mask.voxels, _CORNERS_TOUCH)
    if count == 1:
        return [mask]
    if count > MOST_ISLANDS:
        raise InputError(
            f"A mask has {count:,} separate islands, over the limit of {MOST_ISLANDS:,}; "
            "remove the noise from it"
        )
    boxes = ndimage.find_objects(labels)
    islands = [
        Mask(labels[box] == label, mask.grid.cropped(box)) for label, box in enumerate(boxes, 1)
    ]
    near = np.zeros((count, count), dtype=bool)
    for first, second in nearby_pairs(islands, within_mm):
        near[first, second] = gap_mm(islands[first], islands[second]) <= within_mm
    cluster_count, cluster_of = scipy.sparse.csgraph.connected_components(near, directed=False)
    clusters = []
    for cluster in range(cluster_count):
        members = np.flatnonzero(cluster_of == cluster)
        box = _box_around_boxes([boxes[member] for member in members])
        clusters.append(Mask(np.isin(labels[box], members + 1), mask.grid.cropped(box)))
    return sorted(clusters, key=lambda cluster: -cluster.volume_mm3)


def nearby_pairs(masks: list[Mask], within_mm: float) -> list[tuple[int, int]]:
    """The pairs of masks whose bounding boxes come this near to each other."""
    corners = np.array([mask.grid.corners_lps_mm() for mask in masks])
    low, high = corners.min(axis=1), corners.max(axis=1) + within_mm + 1e-3
    return [
        (first, int(second))
        for first in range(len(masks))
        for second in np.flatnonzero(((low <= high[first]) & (high >= low[first])).all(axis=1))
        if second > first
    ]


def gap_mm(first: Mask, second: Mask) -> float:
    """The clear space between the nearest surface voxels of two masks; 0 if they touch."""
    ours, theirs = surface_lps_mm(first), surface_lps_mm(second)
    _, nearest = scipy.spatial.KDTree(theirs).query(ours)
    along_axes_mm = np.abs((theirs[nearest] - ours) @ first.grid.direction)
    clear_mm = np.maximum(along_axes_mm - first.grid.spacing_mm, 0)
    return round(float(np.linalg.norm(clear_mm, axis=1).min()), 2)


def surface_lps_mm(mask: Mask) -> np.ndarray:
    """The centres of the voxels that have a face outside."""
    return mask.grid.to_lps(np.argwhere(mask.voxels & ~ndimage.binary_erosion(mask.voxels)))


def _box_around_boxes(boxes: list[Box]) -> Box:
    return tuple(
        slice(min(edge.start for edge in edges), max(edge.stop for edge in edges))
        for edges in zip(*boxes, strict=True)
    )
