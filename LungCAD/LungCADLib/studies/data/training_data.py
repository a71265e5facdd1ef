"""What the detector and the outliner learn from: annotated scans, and outlined nodules."""

import sys
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from LungCADLib.errors import InputError
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.image_files import image_suffix
from LungCADLib.imaging.reading import read_scan
from LungCADLib.studies.data.luna16 import read_annotations
from LungCADLib.studies.data.outlined import OutlinedNodule
from LungCADLib.studies.froc import Annotation
from LungCADLib.workflows.cohort import CohortNodule, Loading, read_cohort
from LungCADLib.workflows.cohort_map import map_cohort

HELD_OUT_ONE_IN = 5
# A large cohort has a few odd rows. More than this is a fault in the table.
MOST_REFUSED_SHARE = 0.01


@dataclass(frozen=True)
class AnnotatedScan:
    """`name` is that of its folder or file, and `uid` what the annotations call it."""

    path: Path
    name: str
    uid: str
    patient: str
    nodules: Sequence[Annotation]
    excluded: Sequence[Annotation]

    def read(self) -> Volume:
        return read_scan(self.path).volume


def annotated_scans(folder: Path, reference: Path, excluded: Path | None) -> list[AnnotatedScan]:
    """Each subfolder or image file of `folder` is one scan. All are read now, to fail early."""
    nodules, others = read_annotations(reference), read_annotations(excluded) if excluded else []
    paths = [path for path in sorted(folder.iterdir()) if path.is_dir() or image_suffix(path)]
    scans = []
    for path in tqdm(paths, desc="Checking scans", disable=None):
        scan = read_scan(path)
        name = path.name if path.is_dir() else scan.name
        own, ignored = (
            [one for one in table if one.scan == scan.name] for table in (nodules, others)
        )
        for nodule in own:
            if not scan.volume.grid.contains(nodule.center_lps_mm):
                raise InputError(f"A nodule of {name} in {reference} lies outside that scan")
        patient = (scan.series and scan.series.patient_key) or name
        scans.append(AnnotatedScan(path, name, scan.name, patient, own, ignored))
    if len({scan.uid for scan in scans}) < len(scans):
        raise InputError(f"{folder} holds the same scan twice")
    if not any(scan.nodules for scan in scans):
        raise InputError(
            f"No scan in {folder} has a nodule in {reference}. "
            "Its seriesuid must be a series UID, or a file's name without the ending"
        )
    return scans


def outlined_nodules(
    table: Path, scans: Sequence[AnnotatedScan]
) -> tuple[list[OutlinedNodule], list[OutlinedNodule]]:
    """The nodules to learn from, and those of the patients held out for scoring.

    A patient who has a scan's name, or a row on that scan, is in neither, so it can be scored.
    """
    rows = read_cohort(table, ["patient"])
    paths = {scan.path.resolve() for scan in scans}
    scanned = {scan.name.casefold() for scan in scans}
    for row in rows:
        image = row.path("image").resolve()
        if not paths.isdisjoint([image, *image.parents]):
            scanned.add(row.text("patient").casefold())
    rows = [row for row in rows if row.text("patient").casefold() not in scanned]
    learnt: list[OutlinedNodule] = []
    held_out: list[OutlinedNodule] = []
    refused = 0
    for outcome in map_cohort(_outlined, rows, Loading(method="majority")):
        if outcome.value is None:
            refused += 1
            problem = f"{outcome.row.get('id')}: {outcome.error}"
            if refused > MOST_REFUSED_SHARE * len(rows):
                raise InputError(problem)
            tqdm.write(f"Left out: {problem}", file=sys.stderr)
            continue
        is_held_out = zlib.crc32(outcome.value.patient.encode()) % HELD_OUT_ONE_IN == 0
        (held_out if is_held_out else learnt).append(outcome.value)
    if not learnt or not held_out:
        raise InputError(
            f"{table} has too few patients, apart from the scans', to hold a fifth out"
        )
    return learnt, held_out


def _outlined(nodule: CohortNodule) -> OutlinedNodule:
    row = nodule.row
    try:
        ratings = [float(rating.replace(",", ".")) for rating in row.get("texture").split()]
    except ValueError as error:
        raise row.error("texture", "give a rating from 1 to 5 per reader") from error
    texture = float(np.mean(ratings)) if ratings else None
    return OutlinedNodule.from_masks(
        row.text("id"), row.text("patient"), nodule.volume, nodule.readers, texture
    )


def describe(
    scans: Sequence[AnnotatedScan], nodules: Sequence[OutlinedNodule]
) -> dict[str, object]:
    """Counts for a model's card, and a checksum that changes with the data. It names nobody."""
    facts = [(scan.uid, scan.nodules, scan.excluded) for scan in scans]
    sizes = [(nodule.id, round(nodule.diameter_mm, 2)) for nodule in nodules]
    return {
        "scans": len(scans),
        "outlined_nodules": len(nodules),
        "outlined_patients": len({nodule.patient for nodule in nodules}),
        "data_checksum": f"{zlib.crc32(repr((facts, sizes)).encode()):08x}",
    }
