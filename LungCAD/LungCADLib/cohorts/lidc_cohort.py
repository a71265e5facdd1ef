"""A cohort table with crops, outlines and ratings, from LIDC-IDRI's scans and XML files."""

import statistics
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from urllib.parse import quote

from tqdm import tqdm

from LungCADLib.cohorts.lidc_readings import RATINGS, find_readings, read_ratings, sole_reading
from LungCADLib.cohorts.scan_sets import LeftOut, distinct_scans
from LungCADLib.errors import InputError, explain
from LungCADLib.fusion import DrawnNodule, group_contours
from LungCADLib.geometry.axes import axes_in_plane
from LungCADLib.geometry.overlay import place, unite
from LungCADLib.imaging.catalogue import FoundScan
from LungCADLib.imaging.contours.lidc_xml import lidc_contours
from LungCADLib.imaging.dicom.headers import read_source_datasets
from LungCADLib.imaging.image_files import write_volume
from LungCADLib.imaging.scan import Scan
from LungCADLib.jobs.dispatch import map_in_workers
from LungCADLib.malignancy.cropping import WIDE_CROP
from LungCADLib.tables import write_table

COHORT_FILE, LEFT_OUT_FILE = "cohort.csv", "left_out.csv"
_FEWEST_RATINGS, _UNDECIDED = 3, 3

_Row = dict[str, object]


def write_lidc_cohort(
    scans: Path, xml: Path, folder: Path, workers: int | None = None
) -> tuple[list[_Row], list[LeftOut]]:
    """Write the table and its files into `folder`. Returns its rows, and the scans left out."""
    readings = find_readings(xml)
    found, left_out = distinct_scans([scans], workers)
    names: dict[str, list[FoundScan]] = {}
    for scan in found:
        names.setdefault(scan.patient or scan.uid, []).append(scan)
    jobs = [
        (scan, readings.get(scan.uid, []), number)
        for own in names.values()
        for number, scan in enumerate(own, 1)
    ]
    rows: list[_Row] = []
    outcomes = map_in_workers(partial(_attempt, folder), jobs, workers, lambda _: "its worker died")
    shown = tqdm(outcomes, total=len(jobs), unit="scan", disable=None)
    for outcome, (scan, *_) in zip(shown, jobs, strict=True):
        if isinstance(outcome, str):
            left_out.append(LeftOut(scan.name, scan.uid, outcome))
        else:
            rows += outcome
    if not rows:
        cause = f" ({left_out[-1].scan}: {left_out[-1].cause})" if left_out else ""
        raise InputError(f"No scan of {scans} has an outlined nodule in the XML files{cause}")
    rows.sort(key=lambda row: str(row["patient"]))
    masks = sorted({column for row in rows for column in row if column.startswith("mask_")})
    first = ["id", "patient", "image", *masks]
    write_table(folder / COHORT_FILE, rows, [*first, *(c for c in rows[0] if c not in first)])
    if left_out:
        write_table(folder / LEFT_OUT_FILE, map(vars, left_out))
    return rows, left_out


def _attempt(folder: Path, job: tuple[FoundScan, list[Path], int]) -> list[_Row] | str:
    """A scan's rows, or why it has none. A full disk stops the whole cohort."""
    try:
        return _scan_rows(folder, *job)
    except Exception as error:
        if (explained := explain(error))[0] == "disk full":
            raise
        return explained[1]


def _scan_rows(folder: Path, found: FoundScan, readings: Sequence[Path], number: int) -> list[_Row]:
    """Write one scan's nodules, and give their rows. `number` counts the patient's scans."""
    if not readings:
        raise InputError("none of the XML files is of this scan")
    scan = found.read()
    path = sole_reading(readings, scan.volume)
    ratings, patient = read_ratings(path), _patient_id(found)
    rows = []
    nodules = group_contours(lidc_contours(path, scan.volume, found.uid))
    for place_in_scan, nodule in enumerate(nodules, 1):
        # A reader who drew it in pieces rated each; the largest speaks for them.
        pieces = sorted(nodule.parts, key=lambda part: part.mask.volume_mm3)
        said = {part.layer: ratings[part.layer, part.key] for part in pieces}
        cells = {name: [said[n][name] for n in sorted(said) if said[n][name]] for name in RATINGS}
        name = f"{patient}_{number}_{place_in_scan}"
        longest_mm = statistics.mean(axes_in_plane(mask).long_mm for mask in nodule.masks)
        rows.append(
            {"id": name, "patient": patient}
            | _write_files(folder, quote(name, safe=""), scan, nodule)
            | {"label": _label(cells["malignancy"]), "readers": len(nodule.readers)}
            | {"longest_mm": round(longest_mm, 1)}
            | {"slice_mm": round(float(scan.volume.grid.spacing_mm[0]), 2)}
            | {column: " ".join(values) for column, values in cells.items()}
            | {"seriesuid": found.uid}
        )
    return rows


def _write_files(folder: Path, name: str, scan: Scan, nodule: DrawnNodule) -> _Row:
    """Write the crop, and each reader's mask on its voxels, as pyradiomics needs them."""
    crop, _ = WIDE_CROP.apply(scan.volume, unite(nodule.masks))
    images = {"image": crop}
    images |= {f"mask_{own.layer + 1}": place(own.mask, crop.grid) for own in nodule.readers}
    cells: _Row = {}
    for column, image in images.items():
        cells[column] = path = f"{name}-{column}.nrrd"
        write_volume(image, folder / path)
    return cells


def _label(ratings: Sequence[str]) -> str:
    """Benign or malignant; empty with too few ratings or an undecided median. 0 is no rating."""
    numbers = [int(rating) for rating in ratings if int(rating)]
    if len(numbers) < _FEWEST_RATINGS or (median := statistics.median(numbers)) == _UNDECIDED:
        return ""
    return "malignant" if median > _UNDECIDED else "benign"


def _patient_id(found: FoundScan) -> str:
    """The patient's ID as the archive spells it, so that its other tables can be joined."""
    headers = read_source_datasets(found.files[:1]) if found.patient else []
    return str(headers[0].get("PatientID") or found.patient) if headers else found.uid
