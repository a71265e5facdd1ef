"""Fusing files of contours into one file of nodules, with a table of agreement."""

from collections.abc import Callable, Sequence
from itertools import permutations
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from LungCADLib.errors import InputError
from LungCADLib.file_kinds import check_exists
from LungCADLib.fusion import DEFAULT_METHOD, check_method
from LungCADLib.fusion.agreement import AGREEMENT_COLUMNS, agreement_rows
from LungCADLib.fusion.fused import FusedNodule, fuse_contours, notes_of
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.overlay import covering, finest, place_in_box
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.contours import Contour, read_contours
from LungCADLib.imaging.contours.seg_nrrd import Segment, write_seg_nrrd
from LungCADLib.imaging.image_files import image_suffix, write_volume
from LungCADLib.imaging.limits import check_voxel_count
from LungCADLib.imaging.lost_geometry import is_bare, mask_geometry_warnings
from LungCADLib.imaging.reading import read_scan
from LungCADLib.imaging.scan import Scan
from LungCADLib.tables import write_table

_SEG_NRRD = ".seg.nrrd"
_OUTPUT_SUFFIXES = (_SEG_NRRD, ".nrrd", ".nii", ".nii.gz", ".mha")


def table_beside(out: Path) -> Path:
    """Where the agreement table of `out` goes unless another place is given."""
    return out.with_name(f"{out.name[: -len(_output_suffix(out))]}.agreement.csv")


def fuse_files(
    paths: Sequence[Path],
    out: Path,
    *,
    warn: Callable[[str], None],
    image: Path | None = None,
    series: str | None = None,
    method: str = DEFAULT_METHOD,
    threshold: float | None = None,
    segments: Sequence[str] = (),
    table: Path | None = None,
) -> list[FusedNodule]:
    """Write one label per nodule, on the CT's grid or else on that of the finest contours."""
    check_method(method, threshold)
    suffix, table = _output_suffix(out), table or table_beside(out)
    files = [file for path in paths for file in _contour_files(path)]
    _check_distinct([*files, *([image] if image else [])], out, table)
    scan = read_scan(image, series, allow_gaps=True) if image else None
    nodules, grid = fuse_sources(
        files, scan, warn=warn, method=method, threshold=threshold, segments=segments
    )
    fused = [Segment(f"Nodule_{n.number}", n.name, n.mask, n.color) for n in nodules if n.mask]
    rows = agreement_rows(nodules)
    if suffix == _SEG_NRRD:
        write_seg_nrrd(out, fused, grid)
    else:
        write_volume(label_map(nodules, grid, warn), out)
    write_table(table, rows, AGREEMENT_COLUMNS)
    return nodules


def fuse_sources(
    sources: Sequence[Path | sitk.Image],
    scan: Scan | None,
    *,
    warn: Callable[[str], None],
    method: str = DEFAULT_METHOD,
    threshold: float | None = None,
    segments: Sequence[str] = (),
) -> tuple[list[FusedNodule], Grid]:
    """Read and fuse files, folders or images of contours. The grid is the CT's, or the finest."""
    for warning in scan.warnings if scan else ():
        warn(warning)
    drawn = [
        contour
        for n, source in enumerate(sources, 1)
        for file in (_contour_files(source) if isinstance(source, Path) else [source])
        for contour in read_contours(file, scan, warn, wanted=segments, source=f"mask {n}")
    ]
    contours = _chosen(drawn, segments)
    grid = scan.volume.grid if scan else _common_grid(contours, warn)
    nodules = fuse_contours(contours, method, threshold, grid)
    if scan:
        for nodule in nodules:  # This refuses an outline beside missing slices.
            scan.volume_around([reader.mask for reader in nodule.readers])
    for note in notes_of(nodules):
        warn(note)
    return nodules, grid


def _output_suffix(out: Path) -> str:
    for suffix in _OUTPUT_SUFFIXES:
        if out.name.lower().endswith(suffix):
            return suffix
    raise InputError(f"{out} must end in one of {', '.join(_OUTPUT_SUFFIXES)}")


def _contour_files(path: Path) -> list[Path]:
    """A file, or the SEG and RTSTRUCT objects under a folder."""
    if not path.is_dir():
        return [path]
    from LungCADLib.imaging.contours.dicom_objects import CONTOUR_MODALITIES, dicom_modality

    files = [
        file
        for file in sorted(path.rglob("[!.]*"))
        if file.is_file() and not image_suffix(file) and dicom_modality(file) in CONTOUR_MODALITIES
    ]
    if not files:
        raise InputError(f"{path} holds no DICOM SEG or RTSTRUCT; name other files one by one")
    return files


def _check_distinct(inputs: Sequence[Path], out: Path, table: Path) -> None:
    if table.suffix.lower() != ".csv":
        raise InputError(f"The table {table} must end in .csv")
    seen = set()
    for path in inputs:
        check_exists(path)
        if path.resolve() in seen:
            raise InputError(f"{path} is given twice")
        seen.add(path.resolve())
        if out.exists() and path.exists() and out.samefile(path):
            raise InputError(f"{out} is one of the inputs; choose another name for the result")
    for target in (out, table):
        if target.is_dir():
            raise InputError(f"{target} is a folder; name a file")


def _chosen(contours: list[Contour], wanted: Sequence[str]) -> list[Contour]:
    for text in wanted:
        if not any(contour.is_named(text) for contour in contours):
            names = ", ".join(dict.fromkeys(f"'{contour.name}'" for contour in contours))
            raise InputError(f"No segment is called '{text}'; there are {names}")
    return [c for c in contours if not wanted or any(map(c.is_named, wanted))]


def _common_grid(contours: Sequence[Contour], warn: Callable[[str], None]) -> Grid:
    # With no CT to compare with, a file that lost its geometry shows only beside the others.
    drawn_on = {c.source: c.source_grid for c in contours if c.source_grid}
    for (source, grid), (other, its_grid) in permutations(drawn_on.items(), 2):
        if is_bare(grid):
            for warning in mask_geometry_warnings(grid, its_grid, source, other):
                warn(warning)
    lattice = finest(contour.source_grid or contour.mask.grid for contour in contours)
    grid = covering(lattice, [lattice, *(contour.mask.grid for contour in contours)])
    check_voxel_count(grid.shape, "The grid around all the contours")
    return grid


def label_map(nodules: Sequence[FusedNodule], grid: Grid, warn: Callable[[str], None]) -> Volume:
    """Label each nodule with its number. Where two overlap, the smaller keeps its voxels."""
    labels = np.zeros(grid.shape, np.min_scalar_type(len(nodules)))
    masks = {nodule.number: nodule.mask for nodule in nodules if nodule.mask}
    for number in sorted(masks, key=lambda number: -masks[number].volume_mm3):
        box, voxels = place_in_box(masks[number], grid)
        if lost := np.count_nonzero(labels[box][voxels]):
            warn(f"Nodule {number} takes {lost} voxels of a neighbour; {_SEG_NRRD} would keep both")
        labels[box][voxels] = number
    return Volume(labels, grid)
