"""Choosing the reader for a file of contours."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import SimpleITK as sitk

from LungCADLib.errors import InputError
from LungCADLib.file_kinds import check_exists, kind_of, wrong_kind
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.contours.contour import Contour, require_inside, required_ct
from LungCADLib.imaging.contours.label_maps import label_map_contours
from LungCADLib.imaging.contours.lidc_xml import lidc_contours
from LungCADLib.imaging.contours.seg_nrrd import has_segments, seg_nrrd_contours
from LungCADLib.imaging.image_files import image_suffix, read_image
from LungCADLib.imaging.lost_geometry import mask_geometry_warnings
from LungCADLib.imaging.nifti import TransformConflict
from LungCADLib.imaging.scan import DicomSeries, Scan

_log = logging.getLogger(__name__)


def read_contours(
    path: Path | str | sitk.Image,
    reference: Volume | Scan | None = None,
    warn: Callable[[str], None] = _log.warning,
    *,
    wanted: Sequence[str] = (),
    source: str = "image",
) -> list[Contour]:
    """Read the contours of a .seg.nrrd, label map, DICOM SEG, RTSTRUCT or LIDC XML file.

    `reference` is the CT. The last two formats need it, and with it every contour is checked to
    lie inside. An empty segment is left out with a warning; a file with nothing else is refused.
    Where segments are `wanted` by name, a fault in another's place only leaves that one out.
    `source` names a SimpleITK image that is given in place of a file.
    """
    ct = reference.volume if isinstance(reference, Scan) else reference
    if isinstance(path, sitk.Image):
        contours = _image_contours(path, source, warn)
    else:
        series = reference.series if isinstance(reference, Scan) else None
        contours, source = _file_contours(Path(path), ct, series, warn, wanted), str(path)
    if all(contour.mask.is_empty for contour in contours):
        raise InputError(f"The mask {source} is empty: nothing is outlined in it")
    is_chosen = [any(map(contour.is_named, wanted)) for contour in contours]
    drawn = []
    for contour, chosen in zip(contours, is_chosen, strict=True):
        try:
            if contour.mask.is_empty:
                warn(f"The segment {contour.title} is empty, and is left out")
                continue
            if ct is not None:
                require_inside(contour, ct.grid)
            drawn.append(contour)
        except InputError:
            if chosen or not any(is_chosen):
                raise
            warn(f"The segment {contour.title} reaches outside the CT, and is left out")
    if ct is not None and (grid := contours[0].source_grid):
        told = reference.warnings if isinstance(reference, Scan) else ()
        if any(isinstance(w, TransformConflict) for w in told) and not grid.matches(ct.grid, 0.1):
            raise InputError(
                f"The CT's qform and sform disagree, and the mask {source} may have been drawn "
                "by the one that was not used. Save the CT again with one transform"
            )
        for warning in mask_geometry_warnings(grid, ct.grid, source):
            warn(warning)
    return drawn


def _file_contours(
    path: Path,
    ct: Volume | None,
    series: DicomSeries | None,
    warn: Callable[[str], None],
    wanted: Sequence[str],
) -> list[Contour]:
    check_exists(path)
    if path.is_file() and path.suffix.lower() == ".xml":
        return lidc_contours(path, required_ct(ct, path), series.uid if series else None)
    if path.is_file() and not image_suffix(path):
        # pydicom is slow to import, so the common formats are spared it.
        from LungCADLib.imaging.contours.dicom_objects import dicom_contours, dicom_modality

        if dicom_modality(path) is not None or kind_of(path) == "DICOM":
            return dicom_contours(path, ct, series, warn, wanted)
    # A stack of pictures is a mask to ITK, which reads further formats too.
    if kind_of(path) not in (None, "an image") and path.suffix.lower() not in (".tif", ".tiff"):
        raise wrong_kind(path, "a file of contours")
    image = read_image(path, lambda warning: warn(f"{path.name}: {warning}"))
    return _image_contours(image, str(path), warn)


def _image_contours(image: sitk.Image, source: str, warn: Callable[[str], None]) -> list[Contour]:
    if has_segments(image):
        return seg_nrrd_contours(image, source)
    return label_map_contours(image, source, warn)
