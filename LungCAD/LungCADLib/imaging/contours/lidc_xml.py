"""LIDC-IDRI's XML: a session for each reader, with outlines in the CT's pixels."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.imaging.contours.contour import Contour, compact
from LungCADLib.imaging.contours.planes import fill_polygon

_SLICE_SHAPE = (512, 512)


def lidc_contours(path: Path, ct: Volume, series_uid: str | None) -> list[Contour]:
    """The outlined nodules. Those under 3 mm, and non-nodules, are only points and are left out."""
    try:
        root = ElementTree.parse(path).getroot()
    except ElementTree.ParseError as error:
        raise InputError(f"{path} is not well-formed XML: {error}") from error
    if not root.tag.endswith("LidcReadMessage"):
        raise InputError(f"{path} is not an LIDC reading of a CT")
    read_uid = root.findtext("{*}ResponseHeader/{*}SeriesInstanceUid", "").strip()
    if series_uid and read_uid and read_uid != series_uid:
        raise InputError(f"{path} is a reading of another series than this CT")
    # The pixels are the DICOM images' own. A converted file may have been flipped since.
    grid = (ct if series_uid else ct.reoriented()).grid
    if grid.shape[1:] != _SLICE_SHAPE:
        raise InputError(f"{path} counts pixels of 512 × 512 slices, so it needs the uncropped CT")

    contours = []
    for layer, session in enumerate(root.iterfind("{*}readingSession")):
        for nodule in session.iterfind("{*}unblindedReadNodule"):
            outlines = [roi for roi in nodule.iterfind("{*}roi") if _is_outline(roi)]
            if outlines:
                key = nodule.findtext("{*}noduleID", "").strip()
                try:
                    mask = _fill(outlines, grid)
                except ValueError as error:
                    raise InputError(f"Nodule '{key}' of {path} cannot be read: {error}") from error
                name = f"Reader {layer + 1}: {key}"
                contours.append(Contour(name, mask, str(path), layer, key, ct.grid))
    return contours


def _is_outline(roi: ElementTree.Element) -> bool:
    return len(roi.findall("{*}edgeMap")) > 1


def _fill(outlines: list[ElementTree.Element], grid: Grid) -> Mask:
    """Fill a nodule's outlines, which run through the first pixels outside it, also at a hole."""
    indices = [_slice_of(roi, grid) for roi in outlines]
    first, last = min(indices), max(indices)
    kept, removed = np.zeros((2, last - first + 1, *_SLICE_SHAPE), dtype=bool)
    for roi, index in zip(outlines, indices, strict=True):
        edge = np.array(
            [
                [int(point.findtext(tag, "")) for tag in ("{*}yCoord", "{*}xCoord")]
                for point in roi.iterfind("{*}edgeMap")
            ]
        )
        is_hole = roi.findtext("{*}inclusion", "").strip().upper() == "FALSE"
        pixels = fill_polygon(edge, _SLICE_SHAPE)
        pixels[tuple(edge.clip(0, _SLICE_SHAPE[0] - 1).T)] = is_hole
        (removed if is_hole else kept)[index - first] |= pixels
    box = (slice(first, last + 1), *(slice(0, size) for size in _SLICE_SHAPE))
    return compact(kept & ~removed, grid.cropped(box))


def _slice_of(roi: ElementTree.Element, grid: Grid) -> int:
    z_mm = float(roi.findtext("{*}imageZposition", ""))
    index = round((z_mm - grid.origin_lps_mm[2]) / grid.steps_lps_mm[2, 0])
    if not 0 <= index < grid.shape[0]:
        raise ValueError(f"its outline at z = {z_mm:g} mm lies outside the CT")
    return index
