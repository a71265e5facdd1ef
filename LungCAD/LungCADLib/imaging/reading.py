"""Reading a CT scan, whatever form it comes in."""

from __future__ import annotations

from collections.abc import Callable
from os import PathLike
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from LungCADLib.errors import InputError, Setting
from LungCADLib.file_kinds import check_exists, wrong_kind
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.dicom.sources import (
    FILE_LIST_ENDING,
    SourceFile,
    files_beside,
    read_file_list,
)
from LungCADLib.imaging.exchanged_axes import check_body_axis, check_matrix_order
from LungCADLib.imaging.hounsfield import as_hounsfield
from LungCADLib.imaging.image_files import image_suffix, read_volume, single_volume
from LungCADLib.imaging.lost_geometry import spacing_warnings
from LungCADLib.imaging.scan import Scan
from LungCADLib.imaging.stacking import plane_grid, stack_slices
from LungCADLib.imaging.thickness import thickness_warnings

# Cosines between axes: a shear that moves slices by a tenth of a millimetre in 100 is ignored, and
# rows and columns may be as far from square as in DICOM.
_LEAST_SHEAR, _MOST_SKEW = 1e-3, 0.02


def read_scan(
    path: Path | str | sitk.Image,
    series: str | int | None = None,
    *,
    allow_gaps: bool = False,
    before_pixels: Callable[[], None] = lambda: None,
) -> Scan:
    """Read a DICOM folder, zip or file, a NRRD, NIfTI or MetaImage file, or a SimpleITK image.

    `series` picks one of several DICOM series, by number or UID. Raises InputError where the
    scan is ambiguous, incomplete or not in HU. For `allow_gaps`, see `Scan.volume_around`.
    `before_pixels` is called just before a file's pixels are read, so that a caller can do other
    work in another thread meanwhile.
    """
    if not isinstance(path, str | PathLike):
        if series is not None:
            raise InputError(Setting("series"), " is for DICOM, not for a single image")
        return _scan_of(
            Volume.from_sitk(single_volume(path, "The image")), "image", "The image", []
        )
    path = Path(path)
    check_exists(path)
    try:
        if not is_image_file(path):
            return _read_dicom(
                path, None if series is None else str(series), allow_gaps, before_pixels
            )
        if series is not None:
            raise InputError(Setting("series"), f" is for DICOM, and {path} is a single image")
        warnings: list[str] = []
        # A name in a legacy encoding is not valid Unicode, and could not be stored.
        name = path.name[: -len(image_suffix(path))].encode(errors="replace").decode()
        before_pixels()
        return _scan_of(read_volume(path, warnings.append), name, path, warnings)
    except MemoryError as error:
        raise InputError(f"{path} is too large for this computer's free memory") from error


def is_image_file(path: Path) -> bool:
    return bool(image_suffix(path)) and path.is_file()


def is_sheared(grid: Grid) -> bool:
    """Whether the slices are shifted against each other, as a gantry tilt leaves them."""
    across = np.abs(grid.direction[2]).argmax()
    cosines = np.delete(grid.direction[:, across] @ grid.direction, across)
    return bool(np.abs(cosines).max() > _LEAST_SHEAR)


def _read_dicom(
    path: Path, wanted: str | None, allow_gaps: bool, before_pixels: Callable[[], None]
) -> Scan:
    # Importing pydicom takes as long as reading a scan, so other formats are spared it.
    from LungCADLib.imaging.dicom.choosing import choose_series
    from LungCADLib.imaging.dicom.loading import load_series
    from LungCADLib.imaging.dicom.series import find_series, series_in

    if path.is_file() and path.name.upper() == "DICOMDIR":
        path = path.parent
    if path.name.endswith(FILE_LIST_ENDING):
        inventory = series_in(read_file_list(path))
    else:
        inventory = find_series(path)
        if path.is_file() and path.suffix.lower() != ".zip":
            if not inventory.series and not inventory.strays:
                raise wrong_kind(path, "a DICOM, NRRD, NIfTI or MetaImage file")
            # One slice stands for its series.
            if [len(found.slices) for found in inventory.series] == [1]:
                inventory = series_in(files_beside(path))
                wanted = wanted or inventory.uid_of(SourceFile(path))
    chosen = choose_series(inventory, wanted, path)
    before_pixels()
    return load_series(chosen, allow_gaps=allow_gaps)


def _scan_of(volume: Volume, name: str, source: object, warnings: list[str]) -> Scan:
    """Check an image's geometry and values. Its voxels may be overwritten."""
    check_matrix_order(volume.grid, source)
    warnings += spacing_warnings(volume.grid, source)
    volume = as_hounsfield(volume, overwrite=True)
    axial = volume.reoriented()
    check_body_axis(axial, source)
    grid = axial.grid
    if abs(grid.direction[:, 1] @ grid.direction[:, 2]) > _MOST_SKEW:
        raise InputError(f"{source} has rows and columns that are not at right angles")
    if is_sheared(grid) and grid.shape[0] > 1:
        plane = plane_grid(grid.shape[1:], grid.spacing_mm[1:], grid.direction[:, 1:])
        origins_lps_mm = grid.to_lps([(at, 0, 0) for at in range(grid.shape[0])])
        volume, resamplings = stack_slices(axial.voxels, origins_lps_mm, plane)
        warnings += resamplings
    thickness_mm = float(volume.grid.spacing_mm.max())
    warnings += thickness_warnings(thickness_mm, thickness_mm)
    return Scan(volume, name, thickness_mm, warnings=tuple(warnings))
