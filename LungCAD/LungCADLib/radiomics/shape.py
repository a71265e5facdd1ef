"""Shape features, from the mask's marching-cubes surface and its principal axes."""

from functools import cache
from itertools import product

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.distance import pdist
from skimage.measure import marching_cubes

NAMES = (
    "Elongation",
    "Flatness",
    "LeastAxisLength",
    "MajorAxisLength",
    "Maximum2DDiameterColumn",
    "Maximum2DDiameterRow",
    "Maximum2DDiameterSlice",
    "Maximum3DDiameter",
    "MeshVolume",
    "MinorAxisLength",
    "Sphericity",
    "SurfaceArea",
    "SurfaceVolumeRatio",
    "VoxelVolume",
)


def shape_features(inside: np.ndarray, spacing_mm: np.ndarray) -> dict[str, float]:
    """`inside` is cropped to its bounding box."""
    padded = np.pad(inside, 1)
    area_mm2, volume_mm3 = _area_and_volume(padded, spacing_mm)
    centres_mm = np.argwhere(inside) * spacing_mm
    variances = np.linalg.eigvalsh(np.cov(centres_mm.T, bias=True))
    least, minor, major = 4 * np.sqrt(np.where(variances > 1e-10, variances, 0))
    vertices_mm = _vertices(padded) * spacing_mm
    return {
        "Elongation": minor / major if major else np.nan,
        "Flatness": least / major if major else np.nan,
        "LeastAxisLength": least,
        "MajorAxisLength": major,
        "Maximum2DDiameterColumn": _diameter_in_planes(vertices_mm, 1),
        "Maximum2DDiameterRow": _diameter_in_planes(vertices_mm, 2),
        "Maximum2DDiameterSlice": _diameter_in_planes(vertices_mm, 0),
        "Maximum3DDiameter": pdist(vertices_mm[ConvexHull(vertices_mm).vertices]).max(),
        "MeshVolume": volume_mm3,
        "MinorAxisLength": minor,
        "Sphericity": np.cbrt(36 * np.pi * volume_mm3**2) / area_mm2,
        "SurfaceArea": area_mm2,
        "SurfaceVolumeRatio": area_mm2 / volume_mm3,
        "VoxelVolume": len(centres_mm) * spacing_mm.prod(),
    }


def _vertices(padded: np.ndarray) -> np.ndarray:
    """The surface's vertices, which lie halfway between a voxel inside and one outside."""
    return np.vstack(
        [np.argwhere(np.diff(padded, axis=axis)) + np.eye(3)[axis] / 2 for axis in range(3)]
    )


def _diameter_in_planes(vertices_mm: np.ndarray, axis: int) -> float:
    """The longest distance between two vertices with the same position along `axis`."""
    plane, row, column = np.roll(vertices_mm.T, -axis, axis=0)
    order = np.lexsort((column, row, plane))
    # Only the two ends of a row can be farthest from anything.
    is_end = np.r_[True, (np.diff(plane[order]) != 0) | (np.diff(row[order]) != 0), True]
    ends = order[is_end[:-1] | is_end[1:]]
    planes = np.split(row[ends] + 1j * column[ends], np.flatnonzero(np.diff(plane[ends])) + 1)
    return max(np.abs(points - points[:, None]).max() for points in planes)


def _area_and_volume(padded: np.ndarray, spacing_mm: np.ndarray) -> tuple[float, float]:
    cases = np.zeros(np.array(padded.shape) - 1, dtype=np.uint8)
    for bit, corner in enumerate(product((0, 1), repeat=3)):
        cases |= padded[tuple(map(slice, corner, np.add(corner, cases.shape)))] * np.uint8(1 << bit)
    cubes = np.argwhere((cases > 0) & (cases < 255))
    found, case = np.unique(cases[tuple(cubes.T)], return_inverse=True)
    normals, moments = map(np.array, zip(*map(_cube_surface, found.tolist()), strict=True))
    voxel_mm3 = spacing_mm.prod()
    areas_mm2 = np.linalg.norm(normals * (voxel_mm3 / spacing_mm), axis=2).sum(axis=1)
    # The divergence theorem: a third of the flux of the position through the surface.
    flux = moments[case].sum() + np.vdot(normals.sum(axis=1)[case], cubes)
    return areas_mm2[case].sum(), flux / 3 * voxel_mm3


@cache
def _cube_surface(case: int) -> tuple[np.ndarray, float]:
    """The outward area vectors of a cube's triangles, and their flux about its first corner."""
    corners = (case >> np.arange(8) & 1).reshape(2, 2, 2)
    # pyradiomics meshes half of the cases as their complement turned inside out, which decides
    # whether voxels that meet only along an edge are joined.
    is_complement = corners[1, 1, 0]
    vertices, faces, _, _ = marching_cubes(corners ^ is_complement, 0.5, method="lorensen")
    a, b, c = vertices[faces].astype(float).transpose(1, 0, 2)
    normals = np.cross(b - a, c - a) * (0.5 if is_complement else -0.5)
    return np.pad(normals, ((0, 5 - len(normals)), (0, 0))), float(np.vdot(normals, a))
