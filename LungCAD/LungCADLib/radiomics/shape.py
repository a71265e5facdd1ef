"""Shape features, from the mask's marching-cubes surface and its principal axes."""

from functools import cache

import numpy as np

from LungCADLib.radiomics.counting import run_edges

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
_CHUNK_POINTS = 256


def shape_features(inside: np.ndarray, spacing_mm: np.ndarray) -> dict[str, float]:
    """The shape features of a mask that is cropped to its bounding box."""
    padded = np.zeros([size + 2 for size in inside.shape], dtype=bool)
    padded[1:-1, 1:-1, 1:-1] = inside
    area_mm2, volume_mm3 = _area_and_volume(padded, spacing_mm)
    centres_mm = np.array(inside.nonzero()) * spacing_mm[:, None]
    count = centres_mm.shape[1]
    centres_mm -= centres_mm.sum(axis=1, keepdims=True) / count
    variances = np.linalg.eigvalsh(centres_mm @ centres_mm.T / count).tolist()
    least, minor, major = (4 * variance**0.5 if variance > 1e-10 else 0.0 for variance in variances)
    vertices_mm = (_vertices(padded) - (np.array(padded.shape) - 1) / 2) * spacing_mm
    in_slice, in_column, in_row = (_diameter_in_planes(vertices_mm, axis) for axis in range(3))
    # Both ends of the diameter lie at least this far from the middle.
    radii_mm = np.sqrt((vertices_mm * vertices_mm).sum(axis=1))
    is_far = radii_mm >= max(in_slice, in_column, in_row) - radii_mm.max() - 1e-6
    sphericity = np.cbrt(36 * np.pi * volume_mm3**2) / area_mm2
    return {
        "Elongation": minor / major if major else np.nan,
        "Flatness": least / major if major else np.nan,
        "LeastAxisLength": least,
        "MajorAxisLength": major,
        "Maximum2DDiameterColumn": in_column,
        "Maximum2DDiameterRow": in_row,
        "Maximum2DDiameterSlice": in_slice,
        "Maximum3DDiameter": _longest_squared(vertices_mm[is_far]) ** 0.5,
        "MeshVolume": volume_mm3,
        "MinorAxisLength": minor,
        "Sphericity": sphericity,
        "SurfaceArea": area_mm2,
        "SurfaceVolumeRatio": area_mm2 / volume_mm3,
        "VoxelVolume": count * spacing_mm.prod(),
        "Compactness1": volume_mm3 / (np.pi**0.5 * area_mm2**1.5),
        "Compactness2": sphericity**3,
        "SphericalDisproportion": 1 / sphericity,
    }


def _vertices(padded: np.ndarray) -> np.ndarray:
    """The surface's vertices, which lie halfway between a voxel inside and one outside."""
    crossed = np.zeros((3, *padded.shape), dtype=bool)
    crossed[0, :-1] = padded[1:] != padded[:-1]
    crossed[1, :, :-1] = padded[:, 1:] != padded[:, :-1]
    crossed[2, :, :, :-1] = padded[:, :, 1:] != padded[:, :, :-1]
    axis, *index = crossed.nonzero()
    return np.array(index).T + np.eye(3)[axis] / 2


def _diameter_in_planes(vertices_mm: np.ndarray, axis: int) -> float:
    """The longest distance between two vertices with the same position along `axis`."""
    ordered = vertices_mm[vertices_mm[:, axis].argsort()]
    edges = run_edges(ordered[1:, axis] != ordered[:-1, axis])
    # No distance exceeds the diagonal of a plane's box, which rules out many planes.
    boxes = np.maximum.reduceat(ordered, edges[:-1]) - np.minimum.reduceat(ordered, edges[:-1])
    planes = zip(
        (boxes * boxes).sum(axis=1).tolist(), edges.tolist(), edges[1:].tolist(), strict=False
    )
    longest = 0.0
    for diagonal, start, stop in sorted(planes, reverse=True):
        if diagonal <= longest:
            break
        longest = max(longest, _longest_squared(ordered[start:stop]))
    return longest**0.5


def _longest_squared(points: np.ndarray) -> float:
    """The square of the longest distance between two of the points."""
    halves, longest = (points * points).sum(axis=1) / 2, 0.0
    for start in range(0, len(points), _CHUNK_POINTS):
        chunk = slice(start, start + _CHUNK_POINTS)
        farthest = (halves[start:] - points[chunk] @ points[start:].T).max(axis=1)
        longest = max(longest, 2 * float((farthest + halves[chunk]).max()))
    return longest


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
    flux = moments[case].sum() + (sums[case] * np.array(is_cut.nonzero()).T).sum()
    return areas_mm2 @ np.bincount(case, minlength=256)[owners], flux / 3 * voxel_mm3


@cache
def _cube_surfaces() -> tuple[np.ndarray, ...]:
    """The triangles of all 256 cases, meshed in one row of cubes.

    Returns each triangle's case and outward area vector, and for each case the sum of those
    vectors and their flux about the cube's first corner.
    """
    from skimage.measure import marching_cubes  # Slow to import.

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
