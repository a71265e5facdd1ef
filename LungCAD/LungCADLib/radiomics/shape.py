"""Shape features, from the mask's marching-cubes surface and its principal axes."""

from functools import cache

import numpy as np
from scipy.spatial import ConvexHull
from scipy.spatial.distance import cdist, pdist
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
    ordered = vertices_mm[np.argsort(vertices_mm[:, axis])]
    edges = np.flatnonzero(np.diff(ordered[:, axis], prepend=-1, append=-1))
    # No distance exceeds the diagonal of a plane's box, which rules out many planes.
    boxes = np.maximum.reduceat(ordered, edges[:-1]) - np.minimum.reduceat(ordered, edges[:-1])
    diagonals = (boxes**2).sum(axis=1)
    longest = 0.0
    for plane in np.argsort(-diagonals):
        if diagonals[plane] <= longest:
            break
        points = ordered[edges[plane] : edges[plane + 1]]
        longest = max(longest, cdist(points, points, "sqeuclidean").max())
    return longest**0.5


def _area_and_volume(padded: np.ndarray, spacing_mm: np.ndarray) -> tuple[float, float]:
    # A cube's case has a bit for each of its corners, the first corner lowest.
    cases: np.ndarray = padded.view(np.uint8)
    cases = cases[:, :, :-1] | cases[:, :, 1:] << 1
    cases = cases[:, :-1] | cases[:, 1:] << 2
    cases = cases[:-1] | cases[1:] << 4
    is_cut = (cases > 0) & (cases < 255)
    case = cases[is_cut]
    owners, normals, sums, moments = _cube_surfaces()
    voxel_mm3 = spacing_mm.prod()
    areas_mm2 = np.sqrt(normals**2 @ (voxel_mm3 / spacing_mm) ** 2)
    # The divergence theorem: a third of the flux of the position through the surface.
    flux = moments[case].sum() + (sums[case] * np.argwhere(is_cut)).sum()
    return areas_mm2 @ np.bincount(case, minlength=256)[owners], flux / 3 * voxel_mm3


@cache
def _cube_surfaces() -> tuple[np.ndarray, ...]:
    """The triangles of all 256 cases, meshed in one row of cubes.

    Returns each triangle's case and outward area vector, and for each case the sum of those
    vectors and their flux about the cube's first corner.
    """
    corners = (np.arange(256)[:, None] >> np.arange(8) & 1).reshape(256, 2, 2, 2)
    # pyradiomics meshes half of the cases as their complement turned inside out, which decides
    # whether voxels that meet only along an edge are joined.
    is_complement = corners[:, 1, 1, 0]
    row = (corners ^ is_complement[:, None, None, None]).reshape(512, 2, 2)
    vertices, faces, _, _ = marching_cubes(row, 0.5, method="lorensen")
    triangles = vertices[faces].astype(float)
    owners, place = np.divmod(triangles[:, :, 0].mean(axis=1), 2)
    is_kept = (place > 0) & (place < 1)  # The rest join one cube to the next.
    owners = owners[is_kept].astype(int)
    a, b, c = triangles[is_kept].transpose(1, 0, 2) - np.outer(owners, [2, 0, 0])
    normals = np.cross(b - a, c - a) * (is_complement[owners, None] - 0.5)
    of_case = owners == np.arange(256)[:, None]
    return owners, normals, of_case @ normals, of_case @ (normals * a).sum(axis=1)
