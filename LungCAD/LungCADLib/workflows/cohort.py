"""A cohort table, and the nodule that each of its rows stands for."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from LungCADLib.errors import InputError
from LungCADLib.fusion import DEFAULT_METHOD, DrawnNodule, check_method, fuse_masks, group_contours
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.imaging.contours import read_contours
from LungCADLib.imaging.hounsfield import as_hounsfield
from LungCADLib.imaging.image_files import image_suffix, read_volume
from LungCADLib.imaging.reading import read_scan
from LungCADLib.imaging.scan import Scan
from LungCADLib.tables import Row, read_table

_READER_PREFIX = "mask_"
_MOST_LISTED = 8


@dataclass(frozen=True)
class Loading:
    """How a row becomes a nodule.

    With `hounsfield`, an image file must hold HU, and is put in the form that `read_scan` gives.
    Without, its values are taken as stored. DICOM is always read as HU.
    """

    method: str = DEFAULT_METHOD
    threshold: float | None = None
    hounsfield: bool = True

    def __post_init__(self) -> None:
        check_method(self.method, self.threshold)


@dataclass(frozen=True)
class CohortNodule:
    """`mask` is the fusion of `readers`, on the voxels of `volume`."""

    row: Row
    volume: Volume
    mask: Mask
    readers: tuple[Mask, ...]
    warnings: tuple[str, ...] = ()


def read_cohort(path: Path, also_required: Sequence[str] = ()) -> list[Row]:
    """The rows, each with an `id` of its own. The files they name are not looked at yet."""
    rows = read_table(path, ["id", "image", *also_required])
    if not rows:
        raise InputError(f"{path.name} has no rows under its header")
    if "mask" not in rows[0].cells and not _reader_columns(rows[0]):
        raise InputError(f"{path.name} has no column mask, nor a mask_<reader> for each reader")
    lines: dict[str, int] = {}
    for row in rows:
        if (first := lines.setdefault(row.text("id"), row.line)) != row.line:
            raise row.error("id", f"{row.get('id')!r} is also the id on line {first}")
    return rows


def load_image(row: Row, loading: Loading) -> Scan | Volume:
    path = row.path("image")
    if path.is_dir() or not image_suffix(path):
        return read_scan(path)
    # Not `read_scan`, which refuses the single slice that a small nodule's crop may be.
    volume = read_volume(path)
    return as_hounsfield(volume, overwrite=True) if loading.hounsfield else volume


def load_nodule(
    row: Row, loading: Loading | None = None, image: Scan | Volume | None = None
) -> CohortNodule:
    """Read a row's files and fuse its readers. `image` spares reading a scan that rows share."""
    loading = loading or Loading()
    paths = _mask_paths(row)
    image = image or load_image(row, loading)
    volume = image.volume if isinstance(image, Scan) else image
    warnings = list(image.warnings) if isinstance(image, Scan) else []
    contours = [each for path in paths for each in read_contours(path, image, warnings.append)]
    nodule = _chosen(group_contours(contours), row)
    if len(nodule.parts) > 1 or len(paths) > 1:
        warnings += nodule.notes
    mask = fuse_masks(nodule.masks, loading.method, loading.threshold, volume.grid)
    return CohortNodule(row, volume, mask, tuple(nodule.masks), tuple(warnings))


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


def _chosen(nodules: list[DrawnNodule], row: Row) -> DrawnNodule:
    wanted = row.get("segment")
    chosen = [nodule for nodule in nodules if not wanted or _is_named(nodule, wanted)]
    if len(chosen) == 1:
        return chosen[0]
    listed = "; ".join(
        ", ".join(dict.fromkeys(repr(part.name) for part in nodule.parts))
        for nodule in nodules[:_MOST_LISTED]
    ) + ("; ..." if len(nodules) > _MOST_LISTED else "")
    if not chosen:
        problem = f"the mask has no segment {wanted!r}, only {listed}"
    elif wanted:
        problem = (
            f"{wanted!r} is in {len(chosen)} separate nodules; give each its own name or label"
        )
    else:
        problem = f"the mask holds {len(nodules)} separate nodules ({listed}); name one here"
    raise row.error("segment", problem)


def _is_named(nodule: DrawnNodule, wanted: str) -> bool:
    # A spreadsheet may have turned the label 2 into 2.0.
    spellings = {wanted.casefold(), wanted.removesuffix(".0").removesuffix(",0")}
    return any(spellings & {part.name.casefold(), part.key.casefold()} for part in nodule.parts)
