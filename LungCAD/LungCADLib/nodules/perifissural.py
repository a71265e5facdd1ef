"""Whether a nodule looks like a lymph node on a fissure: small, flat, and on a thin sheet."""

import numpy as np
from scipy import ndimage

from LungCADLib.findings.measures import Measurements
from LungCADLib.geometry.volume import Volume
from LungCADLib.nodules.closeup import Closeup

_LARGEST_MM = 10
# On thicker slices, a fissure is no longer a line.
_THICKEST_SLICE_MM = 2.6
# A lens or an oval is at most this thick across the fissure, for its length.
_MOST_ROUNDNESS = 0.8
_SHEET_HU = 25
_BESIDE_MM = 2.5
_NORMALS, _SPOKES = 160, 12


def is_perifissural(volume: Volume, closeup: Closeup, measured: Measurements) -> bool:
    """Whether a solid nodule is under 10 mm, and lies flat on a fissure that the CT shows."""
    if measured.axial.mean_mm >= _LARGEST_MM or closeup.spacing_mm[0] > _THICKEST_SLICE_MM:
        return False
    mask = closeup.mask
    offsets_mm = mask.grid.to_lps(np.argwhere(mask.voxels)) - mask.center_lps_mm
    # Each voxel has a width of its own, which matters on thick slices.
    steps = mask.grid.steps_lps_mm
    spread = offsets_mm.T @ offsets_mm / len(offsets_mm) + steps @ steps.T / 12
    variances = np.linalg.eigvalsh(spread)
    if np.sqrt(variances[0] / variances[-1]) > _MOST_ROUNDNESS:
        return False
    normals = _hemisphere(_NORMALS)
    across = np.einsum("ni,ij,nj->n", normals, spread, normals)
    normals = normals[np.sqrt(across / variances[-1]) <= _MOST_ROUNDNESS]
    radius_mm = float(np.sqrt(5 * variances[-1]))
    return sheet_contrast_hu(volume, mask.center_lps_mm, radius_mm, normals) >= _SHEET_HU


def sheet_contrast_hu(
    volume: Volume, center_lps_mm: np.ndarray, radius_mm: float, normals: np.ndarray
) -> float:
    """How far the best plane through a nodule stands out from the lung on both of its sides.

    It must do so most of the way around the nodule, which a vessel or the chest wall does not.
    """
    near = volume.cropped(volume.grid.box_around(center_lps_mm, radius_mm + 12))
    if not (near.voxels.size and len(normals)):
        return 0.0
    first = np.cross(normals, [0.6, 0.8, 0.01])
    first /= np.linalg.norm(first, axis=1, keepdims=True)
    turns = np.linspace(0, 2 * np.pi, 2 * _SPOKES, endpoint=False)[:, None, None]
    spokes = np.cos(turns) * first + np.sin(turns) * np.cross(normals, first)
    heights_mm = np.arange(-5, 5.1, _BESIDE_MM / 3)
    points = (
        center_lps_mm
        + (radius_mm + np.array([2, 4, 6]))[:, None, None, None] * spokes
        + heights_mm[:, None, None, None, None] * normals
    )
    index = np.moveaxis(near.grid.to_index(points), -1, 0)
    hu = ndimage.map_coordinates(near.voxels, index, np.float32, order=1, mode="nearest")
    # By height, spoke and normal, each spoke being a wedge of the ring.
    hu = hu.reshape(len(heights_mm), 3, _SPOKES, 2, -1).clip(max=-400).mean(axis=(1, 3))
    ridge = hu[3:-3] - np.maximum(hu[:-6], hu[6:])
    return float(np.quantile(ridge, 0.25, axis=1).max())


def _hemisphere(count: int) -> np.ndarray:
    """Evenly spread directions, on a Fibonacci spiral."""
    height = (np.arange(count) + 0.5) / count
    turn, ring = np.pi * (1 + np.sqrt(5)) * np.arange(count), np.sqrt(1 - height**2)
    return np.stack([ring * np.cos(turn), ring * np.sin(turn), height], axis=1)
