"""Another detector's marks: a table in LUNA16's columns, MONAI's JSON, or a label map."""

from __future__ import annotations

import json
import logging
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from pydantic import AliasChoices, BaseModel, Field, FiniteFloat, TypeAdapter, ValidationError

from LungCADLib.anatomy.lobe_labels import read_labels
from LungCADLib.detection.imported_labels import marks_of_labels
from LungCADLib.detection.imported_names import names_of_scan
from LungCADLib.detection.marks import Mark
from LungCADLib.errors import Fault, InputError, faults
from LungCADLib.file_kinds import check_exists
from LungCADLib.findings.doubt import UNSCORED
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.contours.contour import LARGEST_LESION_MM
from LungCADLib.imaging.image_files import image_suffix
from LungCADLib.imaging.lost_geometry import point_text
from LungCADLib.imaging.scan import Scan
from LungCADLib.tables import Row, column_key, read_table

_log = logging.getLogger(__name__)
_Warn = Callable[[str], None]

_POSITION = ("coordX", "coordY", "coordZ")
# LUNA16's own header comes first. Under an unknown one, all scans' marks would pass for this one's.
_SCAN_COLUMNS = (
    *("seriesuid", "series_uid", "SeriesInstanceUID", "series_instance_uid", "uid", "series"),
    *("scan", "scan_id", "image", "image_id", "case", "case_id", "file", "filename"),
)
_SCORE_COLUMNS = ("probability", "prob", "score", "confidence")
_SCORE_WORD = re.compile(
    r"(^|_|\b)(prob(a|s|ability)?|scores?|conf(idence)?|likelihood)(_|\b|$)|^p$"
)
# What else detectors write for a mark. A score of malignancy does not say that a mark is real.
_OTHER_NUMBERS = re.compile(
    r"^(coord.|[xyzwhd]|no|nr|#)$|(^|_)(id|index|idx|number|mm3?)$|unnamed|malig|suspic"
    r"|diam|radius|size|volume|slice|width|height|depth"
)
_MIRROR = np.array([-1, -1, 1])
_TOTALSEGMENTATOR_FILE = "lung_nodules.nii.gz"


class _Detections(BaseModel):
    """One image's entry, as MONAI's detection bundle or its tutorial writes it."""

    image: str = ""
    box: list[tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]]
    score: list[FiniteFloat] | None = Field(
        None, validation_alias=AliasChoices("score", "label_scores")
    )


def read_marks(source: Path | sitk.Image, scan: Scan, warn: _Warn = _log.warning) -> list[Mark]:
    """The marks that a file has for `scan`, from the most confident down.

    Each has the file's name as its source, and the other detector's score as its confidence.
    A mark without a score gets `UNSCORED`, which keeps it in doubt.
    """
    if not isinstance(source, Path):
        return marks_of_labels(read_labels(source, scan, warn), "a label map", scan.volume, warn)
    check_exists(source)
    if (source / _TOTALSEGMENTATOR_FILE).is_file():
        source /= _TOTALSEGMENTATOR_FILE
    # A file's name need not be Unicode.
    name, suffix = source.name.encode(errors="replace").decode(), source.suffix.lower()
    if image_suffix(source) or suffix in (".dcm", ".xml"):
        return marks_of_labels(read_labels(source, scan, warn), name, scan.volume, warn)
    marks = (_from_json if suffix == ".json" else _from_table)(source, name, scan, warn)
    marks.sort(key=lambda mark: -mark.confidence)
    _check_marks(marks, name, scan.volume, warn)
    return marks


def _from_table(path: Path, name: str, scan: Scan, warn: _Warn) -> list[Mark]:
    rows = read_table(path, _POSITION)
    scan_column = next((each for each in _SCAN_COLUMNS if any(r.get(each) for r in rows)), "")
    score_column = _score_column(rows, name) if rows else ""
    if scan_column:
        ours = names_of_scan((row.text(scan_column) for row in rows), name, scan, warn)
        rows = [row for row in rows if row.get(scan_column) in ours]
    return [
        Mark(
            np.array([row.number(column) for column in _POSITION]),
            # LUNA16 writes -1 for a diameter that is not known.
            max(row.number("diameter_mm"), 0) or None if row.get("diameter_mm") else None,
            row.number(score_column) if row.get(score_column) else UNSCORED,
            name,
        )
        for row in rows
    ]


def _score_column(rows: Sequence[Row], name: str) -> str:
    """The column of scores, or nothing if there is none. One that is in doubt is asked about."""
    filled = [column for column in rows[0].cells if any(row.get(column) for row in rows)]
    if usual := [column for column in _SCORE_COLUMNS if column in filled]:
        return usual[0]
    unknown = [
        column
        for column in filled
        if column not in map(column_key, _SCAN_COLUMNS)
        and not _OTHER_NUMBERS.search(column)
        and any(row.has_number(column) for row in rows)
    ]
    scores = list(filter(_SCORE_WORD.search, unknown))
    if len(scores) == 1:
        return scores[0]
    if unknown and "probability" not in rows[0].cells:
        raise InputError(
            f"{name} has no column probability, but has numbers under "
            f"{' and '.join(map(repr, scores or unknown))}. Rename the column of the detector's "
            "scores to probability or, if there are no scores, add an empty column of that name"
        )
    return ""


def _from_json(path: Path, name: str, scan: Scan, warn: _Warn) -> list[Mark]:
    entries = _read_detections(path)
    if len(entries) > 1 or any(entry.image for entry in entries):
        ours = names_of_scan((entry.image for entry in entries), name, scan, warn)
        entries = [entry for entry in entries if entry.image in ours]
    marks = []
    for entry in entries:
        scores = [UNSCORED] * len(entry.box) if entry.score is None else entry.score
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
        place, problem = faults(error)[0]
        raise InputError(
            f"{path.name} is not MONAI's detection JSON, in which each image has a list of boxes "
            f"of six numbers and their scores ({Fault(place[2:], problem)})"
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
