"""Turning scans and outlined nodules into the plain arrays that batches are simulated from."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from LungCADLib.anatomy.chest_labels import ORGANS
from LungCADLib.anatomy.lungs import Lungs, segment_lungs
from LungCADLib.files import whole_file
from LungCADLib.geometry.ball import ball_diameter_mm
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.morphology import dilate, erode
from LungCADLib.geometry.patches import UNSEEN_HU, cut_patch, encode_hu
from LungCADLib.geometry.resampling import resample, resample_labels, resample_mask
from LungCADLib.geometry.volume import Volume
from LungCADLib.models.loader import Model
from LungCADLib.nodules.outlining import outline_nodule
from LungCADLib.studies.learning.outlined import OutlinedNodule
from LungCADLib.training.training_data import AnnotatedScan

BODY_SPACING_MM, BODY_MARGIN_MM, LUNG_MARGIN_MM = 3.0, 60, 16
SLAB_PIXEL_MM, SLAB_PIXELS = 0.75, 112
NEIGHBOURS = 4
POINT_FINDING_MM = 4.0


def pack_scan(scan: AnnotatedScan, path: Path) -> None:
    """Store a scan's lungs at 1 mm, for the detector and the outliner."""
    volume = scan.read().reoriented()
    lungs = segment_lungs(volume)
    grid = _around(volume, lungs.grid, LUNG_MARGIN_MM)
    grid = grid.with_spacing([max(grid.spacing_mm[0], 1.0), 1.0, 1.0])
    _store(path, volume, grid, _closed_lungs(lungs), _findings(scan, volume))


def pack_body(scan: AnnotatedScan, path: Path, organs: Callable[[Volume], Volume]) -> None:
    """Store a scan's whole chest at 3 mm, for the chest network. `organs` labels a CT."""
    volume = scan.read().reoriented()
    lungs = segment_lungs(volume)
    grid = _around(volume, lungs.grid, BODY_MARGIN_MM).with_spacing(BODY_SPACING_MM)
    closed, labels = _closed_lungs(lungs), resample_labels(organs(volume), grid).voxels
    # Whatever holds air, a threshold outlines better than any network.
    labels[resample_labels(closed, grid).voxels > 0] = 0
    labels[resample_mask(lungs.airways, grid).voxels] = 1 + ORGANS.index("airways")
    _store(path, volume, grid, closed, _findings(scan, volume), labels)


def pack_drawn_body(ct: Volume, lungs: Volume, organs: Volume, path: Path) -> None:
    """Store a CT that was drawn from the label maps `lungs` and `organs`."""
    grid = ct.grid.with_spacing(BODY_SPACING_MM)
    _store(path, ct, grid, lungs, [], resample_labels(organs, grid).voxels)


def _around(volume: Volume, lungs: Grid, margin_mm: float) -> Grid:
    return volume.grid.cropped(volume.grid.box_around(lungs.corners_lps_mm(), margin_mm))


def _store(
    path: Path,
    volume: Volume,
    grid: Grid,
    lungs: Volume,
    findings: Sequence[tuple[np.ndarray, float, int]],
    organs: np.ndarray | None = None,
) -> None:
    """Write a packed scan. All of its images fill the same space.

    The file has `codes` and their `spacing_mm`; `lungs` (1 right, 2 left); `organs` (1 + the place
    in ORGANS); and `findings`: a row each of three array coordinates in mm, a diameter, and 1 for
    a nodule or -1 for what counts neither way.
    """
    extent_mm = grid.spacing_mm * grid.shape
    coarse = grid.with_spacing(extent_mm / np.rint(extent_mm / 2))
    labels = np.zeros(coarse.shape, dtype=np.uint8)
    for label in (1, 2):
        lung = Volume(lungs.voxels == label, lungs.grid)
        labels[resample(lung, coarse, "linear", 0.0).voxels > 0.5] = label
    rows = [
        [*(grid.to_index(center) + 0.5) * grid.spacing_mm, diameter_mm, kind]
        for center, diameter_mm, kind in findings
    ]
    with whole_file(path) as partial, partial.open("wb") as file:
        np.savez(
            file,
            codes=encode_hu(resample(volume, grid, "area").voxels),
            spacing_mm=grid.spacing_mm,
            lungs=labels,
            organs=np.zeros((1, 1, 1), np.uint8) if organs is None else organs,
            findings=np.reshape(rows, (-1, 5)),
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
            rows.append((mask.center_lps_mm, 1.2 * ball_diameter_mm(mask.volume_mm3), -1))
        rows.append((center, max(diameter_mm, POINT_FINDING_MM), -1))
    return rows


def _closed_lungs(lungs: Lungs) -> Volume:
    """A label map of the lungs with their vessels: 1 for the right, and 2 for the left."""
    labels = np.zeros(lungs.grid.shape, dtype=np.uint8)
    for label, lung in enumerate(lungs.by_side.values(), 1):
        closed = erode(dilate(lung.voxels, 3), 3)
        filled = ndimage.binary_fill_holes(closed, ndimage.generate_binary_structure(2, 1)[None])
        labels[filled & ~lungs.airways.voxels] = label
    return Volume(labels, lungs.grid)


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
