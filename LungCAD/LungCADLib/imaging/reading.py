"""Reading a CT scan, whatever form it comes in."""

from pathlib import Path

import numpy as np

from LungCADLib.errors import InputError
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.dicom.sources import FILE_LIST_ENDING, files_beside, read_file_list
from LungCADLib.imaging.hounsfield import as_hounsfield
from LungCADLib.imaging.image_files import image_suffix, read_volume
from LungCADLib.imaging.scan import Scan
from LungCADLib.imaging.stacking import plane_grid, stack_slices
from LungCADLib.imaging.thickness import thickness_warnings

_PLAUSIBLE_VOXEL_MM = (0.02, 50.0)


def read_scan(path: Path | str, series: str | int | None = None) -> Scan:
    """Read a DICOM folder, zip or file, or a NRRD, NIfTI or MetaImage file.

    `series` picks one of several DICOM series, by number or UID. Raises InputError where the
    scan is ambiguous, incomplete or not in HU.
    """
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path} does not exist")
    try:
        if path.is_file() and image_suffix(path):
            if series is not None:
                raise InputError(f"--series is for DICOM, and {path} is a single image")
            return _read_image_file(path)
        return _read_dicom(path, None if series is None else str(series))
    except MemoryError as error:
        raise InputError(f"{path} is too large for this computer's free memory") from error


def _read_dicom(path: Path, wanted: str | None) -> Scan:
    # Importing pydicom takes as long as reading a scan, so other formats are spared it.
    from LungCADLib.imaging.dicom.choosing import choose_series
    from LungCADLib.imaging.dicom.loading import load_series
    from LungCADLib.imaging.dicom.series import find_series, series_in

    if path.name.endswith(FILE_LIST_ENDING):
        return load_series(choose_series(series_in(read_file_list(path)), wanted, path))
    if path.is_file() and path.name.upper() == "DICOMDIR":
        path = path.parent
    inventory = find_series(path)
    if path.is_file() and path.suffix.lower() != ".zip":
        if not inventory.series and not inventory.strays:
            raise InputError(f"{path} is not a DICOM, NRRD, NIfTI or MetaImage file")
        # One slice stands for its series.
        if [len(found.slices) for found in inventory.series] == [1]:
            wanted = wanted or inventory.series[0].header.uid
            inventory = series_in(files_beside(path))
    return load_series(choose_series(inventory, wanted, path))


def _read_image_file(path: Path) -> Scan:
    volume = read_volume(path)
    spacing_mm = volume.grid.spacing_mm
    if spacing_mm.min() < _PLAUSIBLE_VOXEL_MM[0] or spacing_mm.max() > _PLAUSIBLE_VOXEL_MM[1]:
        size = " x ".join(f"{step:g}" for step in spacing_mm[::-1])
        raise InputError(f"{path} has a voxel spacing of {size}, which cannot be a CT's in mm")
    volume, warnings = _rectangular(as_hounsfield(volume, overwrite=True), path)
    thickness_mm = float(volume.grid.spacing_mm.max())
    warnings += thickness_warnings(thickness_mm, thickness_mm)
    # A name in a legacy encoding is not valid Unicode, and could not be stored.
    name = path.name[: -len(image_suffix(path))].encode(errors="replace").decode()
    return Scan(volume, name, thickness_mm, warnings=tuple(warnings))


def _rectangular(volume: Volume, path: Path) -> tuple[Volume, list[str]]:
    """Resample a volume whose axes are sheared, as a gantry tilt leaves them."""
    skew = np.abs(volume.grid.direction.T @ volume.grid.direction - np.eye(3))
    if skew.max() < 1e-3:
        return volume, []
    volume = volume.reoriented()
    grid = volume.grid
    if abs(grid.direction[:, 1] @ grid.direction[:, 2]) > 1e-3:
        raise InputError(f"{path} has rows and columns that are not at right angles")
    plane = plane_grid(grid.shape[1:], grid.spacing_mm[1:], grid.direction[:, 1:])
    origins_lps_mm = grid.to_lps([(at, 0, 0) for at in range(grid.shape[0])])
    return stack_slices(volume.voxels, origins_lps_mm, plane)
