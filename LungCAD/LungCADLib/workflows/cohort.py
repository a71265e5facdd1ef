"""A cohort table, and the nodule that each of its rows stands for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import SimpleITK as sitk

from LungCADLib.errors import InputError
from LungCADLib.fusion import DEFAULT_METHOD, check_method, fuse_masks
from LungCADLib.fusion.choosing import SegmentError, choose_nodule
from LungCADLib.fusion.grouping import ONE_READER_NOTE
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.imaging.contours import Contour, read_contours
from LungCADLib.imaging.hounsfield import as_hounsfield
from LungCADLib.imaging.image_files import image_suffix, read_volume, single_volume
from LungCADLib.imaging.lost_geometry import spacing_warnings
from LungCADLib.imaging.reading import is_image_file, is_sheared, read_scan
from LungCADLib.imaging.scan import Scan
from LungCADLib.tables import Row, read_table

_READER_PREFIX = "mask_"


@dataclass(frozen=True)
class Loading:
    """How a row becomes a nodule.

    With `hounsfield`, an image file must hold HU, and is put in the form that `read_scan` gives.
    Without, its values are taken as stored. DICOM is always read as HU.
    `default_segment` is taken where a row names none and its mask holds it.
    """

    method: str = DEFAULT_METHOD
    threshold: float | None = None
    hounsfield: bool = True
    default_segment: str = ""

    def __post_init__(self) -> None:
        check_method(self.method, self.threshold)


@dataclass(frozen=True)
class CohortNodule:
    """A row's nodule. `mask` is the fusion of `readers`, on the voxels of `volume`.

    `contours` are the readers' masks again, with their names and files.
    """

    row: Row
    volume: Volume
    mask: Mask
    readers: tuple[Mask, ...]
    warnings: tuple[str, ...] = ()
    contours: tuple[Contour, ...] = ()


def read_cohort(path: Path, also_required: Sequence[str] = ()) -> list[Row]:
    """Read the rows, each with an `id` of its own. The files they name are not looked at yet."""
    rows = read_table(path, ["image", *also_required])
    if not rows:
        raise InputError(f"{path.name} has no rows under its header")
    if "mask" not in rows[0].cells and not _reader_columns(rows[0]):
        raise InputError(f"{path.name} has no column mask, nor a mask_<reader> for each reader")
    if "id" not in rows[0].cells:
        rows = _with_ids(rows)
    if "label" not in also_required and _label_is_a_segment(rows):
        for row in rows:
            row.cells["segment"] = row.cells.pop("label")
    lines: dict[str, int] = {}
    for row in rows:
        if (first := lines.setdefault(row.text("id"), row.line)) != row.line:
            raise row.error("id", f"{row.get('id')!r} is also the id on line {first}")
    return rows


def load_image(row: Row, loading: Loading) -> Scan:
    return read_ct(row.path("image"), loading)


def load_nodule(
    row: Row, loading: Loading | None = None, image: Scan | None = None
) -> CohortNodule:
    """Read a row's files and fuse its readers. `image` spares reading a scan that rows share."""
    loading, paths = loading or Loading(), _mask_paths(row)
    try:
        nodule = read_nodule(image or load_image(row, loading), paths, loading, row.get("segment"))
    except SegmentError as error:
        raise row.error("segment", str(error)) from error
    return replace(nodule, row=row)


def read_ct(source: Path | sitk.Image, loading: Loading, series: str | None = None) -> Scan:
    """Read a nodule's image. Missing slices are for `read_nodule` to judge, by the mask's place."""
    warnings: list[str] = []
    volume: Volume | None
    if isinstance(source, sitk.Image):
        volume = Volume.from_sitk(single_volume(source, "The image"))
    else:
        volume = read_volume(source, warnings.append) if is_image_file(source) else None
    if volume is None or series is not None or is_sheared(volume.grid):
        return read_scan(source, series, allow_gaps=True)
    warnings += spacing_warnings(volume.grid, source if isinstance(source, Path) else "The image")
    volume = as_hounsfield(volume, overwrite=True) if loading.hounsfield else volume
    return Scan(volume, "image", volume.grid.spacing_mm.max(), warnings=tuple(warnings))


def read_nodule(
    image: Scan, masks: Sequence[Path | sitk.Image], loading: Loading, segment: str = ""
) -> CohortNodule:
    """Read the masks, choose the nodule and fuse its readers. Its `row` is an empty one."""
    warnings = list(image.warnings)
    wanted = list(filter(None, [segment, segment.rpartition(":")[0]]))
    contours = [
        contour
        for n, mask in enumerate(masks, 1)
        for contour in read_contours(
            mask, image, warnings.append, wanted=wanted, source=f"mask {n}"
        )
    ]
    nodule = choose_nodule(contours, segment, loading.default_segment)
    warnings += [note for note in nodule.notes if note != ONE_READER_NOTE or len(masks) > 1]
    volume = image.volume_around(nodule.masks)
    mask = fuse_masks(nodule.masks, loading.method, loading.threshold, volume.grid)
    row = Row(Path(), 0, {})
    return CohortNodule(row, volume, mask, tuple(nodule.masks), tuple(warnings), nodule.readers)


def _with_ids(rows: list[Row]) -> list[Row]:
    """Name the rows of a table without ids after their images or masks, or else number them."""
    choices = [[row.get(column) for row in rows] for column in ("image", "mask")]
    numbers = [str(number) for number in range(1, len(rows) + 1)]
    ids = next((ids for ids in choices if len(set(ids) - {""}) == len(rows)), numbers)
    return [
        replace(row, cells={"id": name} | row.cells) for row, name in zip(rows, ids, strict=True)
    ]


def _label_is_a_segment(rows: list[Row]) -> bool:
    """Whether the table is pyradiomics' own, whose `Label` is a value in the mask and no class."""
    return (
        {"Image", "Mask", "Label"} <= set(rows[0].headers)
        and "segment" not in rows[0].cells
        and all(re.fullmatch(r"([1-9]\d*([.,]0)?)?", row.get("label")) for row in rows)
    )


def mask_columns(row: Row) -> list[str]:
    """The columns that name this row's masks, also those of readers who drew nothing."""
    return ["mask"] if row.get("mask") else _reader_columns(row)


def _reader_columns(row: Row) -> list[str]:
    return [column for column in row.cells if column.startswith(_READER_PREFIX)]


def _mask_paths(row: Row) -> list[Path]:
    filled = [column for column in _reader_columns(row) if row.get(column)]
    if not row.get("mask"):
        if not filled:
            raise row.error("mask", "no mask is named")
        return [row.path(column) for column in filled]
    # Beside `mask`, a column such as mask_volume is the user's own.
    for column in filled:
        if image_suffix(Path(row.get(column))):
            raise row.error(column, "give either mask or a file per reader, not both")
    return [row.path("mask")]
