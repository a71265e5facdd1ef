"""Another detector's marks: a table in LUNA16's columns, MONAI's JSON, or a label map."""

import json
import logging
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path, PureWindowsPath

import numpy as np
import SimpleITK as sitk
from pydantic import AliasChoices, BaseModel, Field, FiniteFloat, TypeAdapter, ValidationError

from LungCADLib.anatomy.lobe_labels import air_share, read_labels
from LungCADLib.detection.marks import Mark
from LungCADLib.errors import InputError
from LungCADLib.file_kinds import check_exists
from LungCADLib.geometry.islands import split_far_islands
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.contours import Contour
from LungCADLib.imaging.contours.contour import LARGEST_LESION_MM
from LungCADLib.imaging.image_files import image_suffix
from LungCADLib.imaging.lost_geometry import point_text
from LungCADLib.imaging.scan import Scan
from LungCADLib.tables import read_table

_log = logging.getLogger(__name__)
_Warn = Callable[[str], None]

_POSITION = ("coordX", "coordY", "coordZ")
# LUNA16's own header comes first. Under another, all scans' marks would pass for sure ones of ours.
_SCAN_COLUMNS = ("seriesuid", "series_uid", "SeriesInstanceUID", "uid", "scan", "image", "case")
_SCORE_COLUMNS = ("probability", "prob", "score", "confidence")
_UID = re.compile(r"\d+(\.\d+){3,}")
_MIRROR = np.array([-1, -1, 1])
_LESION_NAME = re.compile(r"(?<![a-z])(nodule|lesion|tumou?r|mass)(e?s)?(?![a-z])", re.IGNORECASE)
_TOTALSEGMENTATOR_FILE = "lung_nodules.nii.gz"
# A label that is larger than this and mostly air is lung.
_LUNG_MM3 = 100_000
# A blob that is smaller than this says where a nodule is, and not how far it reaches.
_DOT_MM = 2.5


class _Detections(BaseModel):
    """One image's entry, as MONAI's detection bundle or its tutorial writes it."""

    image: str = ""
    box: list[tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]]
    score: list[FiniteFloat] | None = Field(
        None, validation_alias=AliasChoices("score", "label_scores")
    )


def read_marks(source: Path | sitk.Image, scan: Scan, warn: _Warn = _log.warning) -> list[Mark]:
    """The marks that a file has for `scan`, from the most confident down.

    Each has the other detector's confidence, or 1 if it gave none, and the file's name as source.
    """
    if not isinstance(source, Path):
        return _from_labels(read_labels(source, scan, warn), "a label map", scan.volume, warn)
    check_exists(source)
    if (source / _TOTALSEGMENTATOR_FILE).is_file():
        source /= _TOTALSEGMENTATOR_FILE
    # A file's name need not be Unicode.
    name, suffix = source.name.encode(errors="replace").decode(), source.suffix.lower()
    if image_suffix(source) or suffix in (".dcm", ".xml"):
        return _from_labels(read_labels(source, scan, warn), name, scan.volume, warn)
    marks = (_from_json if suffix == ".json" else _from_table)(source, name, scan, warn)
    marks.sort(key=lambda mark: -mark.confidence)
    _check_marks(marks, name, scan.volume, warn)
    return marks


def _from_table(path: Path, name: str, scan: Scan, warn: _Warn) -> list[Mark]:
    rows = read_table(path, _POSITION)

    def filled(columns: Sequence[str]) -> str | None:
        return next((column for column in columns if any(row.get(column) for row in rows)), None)

    scan_column, score_column = filled(_SCAN_COLUMNS), filled(_SCORE_COLUMNS)
    if scan_column:
        ours = _name_of_scan((row.text(scan_column) for row in rows), name, scan, warn)
        rows = [row for row in rows if row.get(scan_column) == ours]
    return [
        Mark(
            np.array([row.number(column) for column in _POSITION]),
            # LUNA16 writes -1 for a diameter that is not known.
            max(row.number("diameter_mm"), 0) or None if row.get("diameter_mm") else None,
            row.number(score_column) if score_column else 1.0,
            name,
        )
        for row in rows
    ]


def _from_json(path: Path, name: str, scan: Scan, warn: _Warn) -> list[Mark]:
    entries = _read_detections(path)
    if len(entries) > 1 or any(entry.image for entry in entries):
        ours = _name_of_scan((entry.image for entry in entries), name, scan, warn)
        entries = [entry for entry in entries if entry.image == ours]
    marks = []
    for entry in entries:
        scores = [1.0] * len(entry.box) if entry.score is None else entry.score
        if len(scores) != len(entry.box):
            raise InputError(f"{name} has {len(entry.box)} boxes but {len(scores)} scores")
        if entry.box:
            marks += [
                Mark(center_mm, float(size_mm[:2].mean()), score, name)
                for center_mm, size_mm, score in zip(*_boxes(entry, name), scores, strict=True)
            ]
    return marks


def _read_detections(path: Path) -> list[_Detections]:
    """The bundle writes a list of entries, and the tutorial puts that under "validation"."""
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path.name} cannot be read as JSON: {error}") from error
    try:
        if isinstance(content, dict):
            splits = [content[key] for key in ("training", "validation", "test") if key in content]
        else:
            splits = [content]
        entries = TypeAdapter(list[list[_Detections]]).validate_python(splits or [[content]])
    except ValidationError as error:
        fault = error.errors()[0]
        fields = "".join(f"{part}: " for part in fault["loc"][2:3])
        raise InputError(
            f"{path.name} is not MONAI's detection JSON, in which each image has a list of boxes "
            f"of six numbers and their scores ({fields}{fault['msg']})"
        ) from error
    return [entry for split in entries for entry in split]


def _boxes(entry: _Detections, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Centres and sizes. The file does not say which of MONAI's two usual box modes it is in.

    Read in the wrong one, boxes come out negative or as large as their distance from the origin.
    """
    first, second = np.hsplit(np.array(entry.box), 2)
    readings = [
        (centers_mm, sizes_mm)
        for centers_mm, sizes_mm in ((first, second), ((first + second) / 2, second - first))
        if np.all((sizes_mm > 0) & (sizes_mm <= LARGEST_LESION_MM))
    ]
    if not readings:
        raise InputError(
            f"The boxes of {name} are neither centres and sizes (cccwhd) nor two corners "
            "(xyzxyz), in mm"
        )
    return min(readings, key=lambda reading: reading[1].max(axis=1).mean())


def _name_of_scan(listed: Iterable[str], name: str, scan: Scan, warn: _Warn) -> str | None:
    """Which of the scans that a file lists is ours. None if a cohort's file has no mark on it."""
    stems = {entry: _stem(entry) for entry in listed}
    own = [scan.name]
    if scan.series:
        own += [scan.series.uid, *(file.location.parent.name for file in scan.series.files[:1])]
    own = [_stem(own_name) for own_name in own]
    for wanted in filter(None, own):
        matches = [entry for entry, stem in stems.items() if stem == wanted]
        if len(matches) > 1:
            raise InputError(
                f"{name} has marks for both {matches[0]!r} and {matches[1]!r}, and either could "
                "be this scan. Give a file with this scan's marks alone"
            )
        if matches:
            return matches[0]

    alike = [entry for entry, stem in stems.items() if _is_respelled(stem, own[0])]
    patterns = {_pattern(stem) for stem in stems.values()}
    if alike or len(stems) == 1 or patterns.isdisjoint(map(_pattern, own)):
        raise InputError(
            f"{name} has no marks for this scan, which is {scan.name!r}, but has some for "
            f"{[*alike, *stems][0]!r}. Name the scan by its series UID or its file's name or, "
            "in a file for one scan, leave the name out"
        )
    warn(f"{name} lists {len(stems)} other scans, and has no marks for this one.")
    return None


def _stem(entry: str) -> str:
    """The words of the last part of a path from any system, without an image's ending."""
    last = PureWindowsPath(entry).name.casefold()
    return ".".join(re.findall(r"[^\W_]+", last.removesuffix(image_suffix(Path(last)))))


def _pattern(stem: str) -> str:
    """What the names of one cohort have in common."""
    return "a UID" if _UID.fullmatch(stem) else re.sub(r"\d+", "0", stem)


def _is_respelled(first: str, second: str) -> bool:
    """Whether one name holds the other, as after a tool adds a suffix or a sheet drops zeros."""

    def spaced(stem: str) -> str:
        words = re.findall(r"\d+|[^\W\d_]+", stem)
        return f" {' '.join(word.lstrip('0') or '0' for word in words)} "

    return spaced(first) in spaced(second) or spaced(second) in spaced(first)


def _check_marks(marks: Sequence[Mark], name: str, ct: Volume, warn: _Warn) -> None:
    """Refuse scores that are no probabilities, and places that are not in this scan's LPS mm."""
    remedy = "Positions are LPS mm, as in LUNA16. From RAS, negate x and y"
    if name.lower().endswith(".json"):
        remedy += ", or run MONAI with affine_lps_to_ras set to true"
    for mark in marks:
        if not 0 <= mark.confidence <= 1:
            raise InputError(
                f"{name} has a score of {mark.confidence:g}; give probabilities, from 0 to 1"
            )
        if not ct.grid.contains(mark.center_lps_mm):
            corners = ct.grid.corners_lps_mm()
            raise InputError(
                f"{name} has a mark at {point_text(mark.center_lps_mm)}, outside the scan, which "
                f"runs from {point_text(corners.min(axis=0))} to "
                f"{point_text(corners.max(axis=0))}. {remedy}"
            )
    # Most scans lie about x = y = 0, so a mark in RAS still falls inside, in the other lung.
    best = marks[:10]
    as_given, mirrored = (
        sum(_stands_out(ct, mark.center_lps_mm * signs, mark.diameter_mm) for mark in best)
        for signs in (1, _MIRROR)
    )
    doubt = f"The marks of {name} fit the CT better with x and y negated. {remedy}"
    if mirrored >= 2 * as_given + 3:
        raise InputError(doubt)
    if not as_given and mirrored > len(best) / 2:
        warn(f"{doubt}.")


def _stands_out(ct: Volume, lps_mm: np.ndarray, diameter_mm: float | None) -> bool:
    """Whether there is something dense at a point, with lung around it."""
    if not ct.grid.contains(lps_mm):
        return False
    middle_hu, around_hu = (
        np.median(ct.voxels[ct.grid.box_around(lps_mm, reach_mm)])
        for reach_mm in (1, min(max(diameter_mm or 0, 15), 40))
    )
    return bool(around_hu < -500 and middle_hu > around_hu + 200)


def _from_labels(contours: Sequence[Contour], name: str, ct: Volume, warn: _Warn) -> list[Mark]:
    """A mark for each separate blob of the labels that are named as lesions, or are not lung."""
    lesions = [contour for contour in contours if _LESION_NAME.search(contour.name)]
    if lesions:
        others = [contour.name for contour in contours if contour not in lesions]
        if others := [other for other in others if other.casefold() != "lung"]:
            warn(f"Labels of {name} not named as nodules are left out, such as {others[0]!r}.")
    else:
        lesions = [
            contour
            for contour in contours
            if contour.mask.volume_mm3 < _LUNG_MM3 or air_share(contour.mask, ct) < 0.5
        ]
        if len(contours) - len(lesions) > 2:
            raise InputError(f"The marks in {name} are lobes or other organs, not nodules")
    if not lesions:
        warn(f"No nodule is labelled in {name}.")
    marks = []
    for contour in lesions:
        for blob in split_far_islands(contour.mask):
            if np.max(blob.grid.spacing_mm * blob.grid.shape) > LARGEST_LESION_MM:
                raise InputError(f"{contour.title} is too large for a nodule or a mass")
            diameter_mm = float(np.cbrt(6 / np.pi * blob.volume_mm3))
            if diameter_mm < _DOT_MM or blob.voxels.size == 1:
                marks.append(Mark(blob.center_lps_mm, None, 1.0, name))
            else:
                marks.append(Mark(blob.center_lps_mm, diameter_mm, 1.0, name, blob))
    return marks
