"""Choosing the reader for a file of contours."""

import logging
from collections.abc import Callable
from pathlib import Path

from LungCADLib.errors import InputError
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.contours.contour import Contour, require_inside, required_ct
from LungCADLib.imaging.contours.label_maps import label_map_contours
from LungCADLib.imaging.contours.lidc_xml import lidc_contours
from LungCADLib.imaging.contours.seg_nrrd import has_segments, seg_nrrd_contours
from LungCADLib.imaging.image_files import image_suffix, read_image
from LungCADLib.imaging.scan import DicomSeries, Scan

_log = logging.getLogger(__name__)


def read_contours(
    path: Path | str,
    reference: Volume | Scan | None = None,
    warn: Callable[[str], None] = _log.warning,
) -> list[Contour]:
    """The contours in a .seg.nrrd, label map, DICOM SEG, RTSTRUCT or LIDC XML file.

    `reference` is the CT. The last two formats need it, and with it every contour is checked to
    lie inside. An empty segment is left out with a warning; a file with nothing else is refused.
    """
    path = Path(path)
    if not path.is_file():
        cause = "is a folder, not a file of contours" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {cause}")
    ct = reference.volume if isinstance(reference, Scan) else reference
    series = reference.series if isinstance(reference, Scan) else None
    contours = _all_contours(path, ct, series, warn)
    drawn = [contour for contour in contours if not contour.mask.is_empty]
    if not drawn:
        raise InputError(f"The mask {path} is empty: nothing is outlined in it")
    for contour in contours:
        if contour.mask.is_empty:
            warn(f"The segment {contour.title} is empty, and is left out")
        elif ct is not None:
            require_inside(contour, ct.grid)
    return drawn


def _all_contours(
    path: Path, ct: Volume | None, series: DicomSeries | None, warn: Callable[[str], None]
) -> list[Contour]:
    if path.suffix.lower() == ".xml":
        return lidc_contours(path, required_ct(ct, path), series.uid if series else None)
    if not image_suffix(path):
        # pydicom is slow to import, so the common formats are spared it.
        from LungCADLib.imaging.contours.dicom_objects import dicom_contours, dicom_modality

        if dicom_modality(path) is not None:
            return dicom_contours(path, ct, series, warn)
    image = read_image(path)
    return (seg_nrrd_contours if has_segments(image) else label_map_contours)(image, path)
