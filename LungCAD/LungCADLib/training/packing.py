"""Turning scans and outlined nodules into the plain arrays that batches are simulated from."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from LungCADLib.anatomy.lungs import Lungs, segment_lungs
from LungCADLib.files import whole_file
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.morphology import dilate, erode
from LungCADLib.geometry.patches import UNSEEN_HU, cut_patch, encode_hu
from LungCADLib.geometry.resampling import resample
from LungCADLib.geometry.volume import Volume
from LungCADLib.models.loader import Model
from LungCADLib.nodules.outlining import outline_nodule
from LungCADLib.studies.learning.outlined import OutlinedNodule
from LungCADLib.training.training_data import AnnotatedScan

BODY_SPACING_MM, BODY_MARGIN_MM, LUNG_MARGIN_MM = 3.0, 60, 16
SLAB_PIXEL_MM, SLAB_PIXELS = 0.75, 112
NEIGHBOURS = 4
POINT_FINDING_MM = 4.0


def pack_scan(scan: AnnotatedScan, path: Path, whole_body: bool = False) -> None:
    """Store a scan's lungs at 1 mm or, with `whole_body`, its whole chest at 3 mm.

    The file has `codes`, their `spacing_mm`, `lungs` (1 right, 2 left) over the same space, and
    `findings`: a row each of three array coordinates in mm, a diameter, and 1 for a nodule or
    -1 for what counts neither way.
    """
    volume = scan.read().reoriented()
    lungs = segment_lungs(volume)
    margin_mm = BODY_MARGIN_MM if whole_body else LUNG_MARGIN_MM
    grid = volume.grid.cropped(volume.grid.box_around(lungs.grid.corners_lps_mm(), margin_mm))
    grid = grid.with_spacing(
        BODY_SPACING_MM if whole_body else [max(grid.spacing_mm[0], 1.0), 1.0, 1.0]
    )
    findings = [
        [*(grid.to_index(center) + 0.5) * grid.spacing_mm, diameter_mm, kind]
        for center, diameter_mm, kind in _findings(scan, volume)
    ]
    with whole_file(path) as partial, partial.open("wb") as file:
        np.savez(
            file,
            codes=encode_hu(resample(volume, grid, "area").voxels),
            spacing_mm=grid.spacing_mm,
            lungs=_closed_lungs(lungs, grid),
            findings=np.reshape(findings, (-1, 5)),
        )


def pack_nodules(nodules: Sequence[OutlinedNodule], path: Path) -> None:
    """Store the slices of all nodules as one tall stack, with a table that says whose they are.

    `erased` is the same stack with the nodules painted out, to continue a thin crop with.
    """
    by_patient: dict[str, list[OutlinedNodule]] = {}
    for nodule in nodules:
        by_patient.setdefault(nodule.patient, []).append(nodule)
    slabs = [_slab(nodule, by_patient[nodule.patient]) for nodule in nodules]
    columns = {name: np.concatenate([slab[name] for slab in slabs]) for name in slabs[0]}
    with whole_file(path) as partial, partial.open("wb") as file:
        np.savez(file, allow_pickle=False, pixel_mm=SLAB_PIXEL_MM, **columns)


def _findings(scan: AnnotatedScan, volume: Volume) -> list[tuple[np.ndarray, float, int]]:
    """Each finding's centre, diameter and kind. LIDC marks a mass with a point alone, so a
    point in thick tissue is outlined to learn its size.
    """
    rows = [(np.array(nodule.center_lps_mm), nodule.diameter_mm, 1) for nodule in scan.nodules]
    outliner = Model("outliner")
    for finding in scan.excluded:
        center, diameter_mm = np.array(finding.center_lps_mm), finding.diameter_mm
        if diameter_mm <= 0 and cut_patch(volume, center, 3.0, 2).voxels.mean() > -450:
            mask = outline_nodule(volume, center, outliner).mask
            rows.append((mask.center_lps_mm, 1.2 * np.cbrt(6 / np.pi * mask.volume_mm3), -1))
        rows.append((center, max(diameter_mm, POINT_FINDING_MM), -1))
    return rows


def _closed_lungs(lungs: Lungs, covering: Grid) -> np.ndarray:
    """The lungs with their vessels, in voxels of about 2 mm that fill the same space as a grid."""
    extent_mm = covering.spacing_mm * covering.shape
    grid = covering.with_spacing(extent_mm / np.rint(extent_mm / 2))
    labels = np.zeros(grid.shape, dtype=np.uint8)
    for label, lung in enumerate(lungs.by_side.values(), 1):
        closed = erode(dilate(lung.voxels, 3), 3)
        filled = ndimage.binary_fill_holes(closed, ndimage.generate_binary_structure(2, 1)[None])
        filled &= ~lungs.airways.voxels
        labels[resample(Volume(filled, lung.grid), grid, "linear", 0.0).voxels > 0.5] = label
    return labels


def _slab(nodule: OutlinedNodule, same_patient: Sequence[OutlinedNodule]) -> dict[str, np.ndarray]:
    source = nodule.image.grid
    grid = source.with_spacing([max(source.spacing_mm[0], 1.0), SLAB_PIXEL_MM, SLAB_PIXEL_MM])
    center = grid.to_index(nodule.center_lps_mm)
    corner = grid.to_lps([0, *(center[1:] - (SLAB_PIXELS - 1) / 2)])
    grid = replace(grid, shape=(grid.shape[0], SLAB_PIXELS, SLAB_PIXELS), origin_lps_mm=corner)
    hu = resample(nodule.image, grid, "linear", UNSEEN_HU).voxels
    votes = resample(nodule.votes, grid, "linear", 0.0).voxels
    lung = hu[(votes == 0) & (hu < -600) & (hu > UNSEEN_HU)]

    neighbours = np.zeros((NEIGHBOURS, 4))
    others = [other for other in same_patient if other is not nodule]
    others.sort(key=lambda other: np.linalg.norm(other.center_lps_mm - nodule.center_lps_mm))
    for row, other in zip(neighbours, others, strict=False):
        row[:] = *(other.center_lps_mm - nodule.center_lps_mm) @ grid.direction, other.diameter_mm
    facts = {
        "depth": grid.shape[0],
        "slice_mm": grid.spacing_mm[0],
        "center_slice": center[0],
        "diameter_mm": nodule.diameter_mm,
        "readers": nodule.readers,
        "is_solid": nodule.density == "solid",
        "lung_hu": np.median(lung) if lung.size else -850.0,
        "neighbours": neighbours,
    }
    return {
        "codes": encode_hu(hu),
        "erased": encode_hu(_painted_out(hu, votes)),
        "votes": np.rint(255 * votes).astype(np.uint8),
        **{name: np.array([value]) for name, value in facts.items()},
    }


def _painted_out(hu: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """The slices with the nodule covered by the neighbouring piece that fits its rim best."""
    covered = ndimage.binary_dilation(votes > 0.01, np.ones((3, 3, 3)), iterations=2)
    rim = ndimage.binary_dilation(covered, np.ones((1, 7, 7))) & ~covered
    if not rim.any():
        return hu
    width = max(covered.any(axis=(0, 1)).sum(), covered.any(axis=(0, 2)).sum())
    margin = 2 * width
    padded = np.pad(hu, ((0, 0), (margin, margin), (margin, margin)), constant_values=UNSEEN_HU)

    def shifted(turn: float, reach: float) -> np.ndarray:
        row, column = np.rint(margin + reach * np.array([np.sin(turn), np.cos(turn)])).astype(int)
        return padded[:, row : row + SLAB_PIXELS, column : column + SLAB_PIXELS]

    at_rim, inside = np.nonzero(rim), np.nonzero(covered)

    def misfit(piece: np.ndarray) -> float:
        unlike_lung = np.abs(piece[inside] + 850).mean()
        return float(np.abs(piece[at_rim] - hu[at_rim]).mean() + 0.3 * unlike_lung)

    turns = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    piece = min((shifted(turn, far * width) for turn in turns for far in (1, 1.4)), key=misfit)
    piece = np.where(piece > UNSEEN_HU, piece, -850)
    blend = ndimage.uniform_filter(covered.astype(np.float32), (1, 3, 3))
    return hu + blend * (piece - hu)
