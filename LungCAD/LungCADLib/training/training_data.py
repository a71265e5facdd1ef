"""What the detector and the outliner learn from: annotated scans, and outlined nodules."""

import hashlib
import sys
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from LungCADLib.errors import InputError
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.catalogue import FoundScan, find_scans, patient_code
from LungCADLib.studies.froc import Annotation
from LungCADLib.studies.learning.luna16 import read_annotations
from LungCADLib.studies.learning.outlined import OutlinedNodule
from LungCADLib.workflows.cohort import CohortNodule, Loading, read_cohort
from LungCADLib.workflows.cohort_map import map_cohort

HELD_OUT_ONE_IN = 5
# A large cohort has a few odd rows. More than this is a fault in the table.
MOST_REFUSED_SHARE = 0.01


@dataclass(frozen=True)
class AnnotatedScan:
    """A scan with every nodule in it, and the findings that count neither way."""

    found: FoundScan
    nodules: Sequence[Annotation] = ()
    excluded: Sequence[Annotation] = ()

    @property
    def name(self) -> str:
        return self.found.name

    @property
    def uid(self) -> str:
        """What the annotations call it."""
        return self.found.uid

    @property
    def key(self) -> str:
        """A name for its files in a work folder, which names nobody."""
        return hashlib.sha256(self.uid.encode(errors="replace")).hexdigest()[:16]

    @property
    def facts(self) -> tuple[object, ...]:
        """All that a result which is made from this scan depends on."""
        return self.uid, self.nodules, self.excluded

    @property
    def patient(self) -> str:
        return self.found.patient or patient_code(self.uid)

    def read(self) -> Volume:
        volume = self.found.read().volume
        if not all(volume.grid.contains(nodule.center_lps_mm) for nodule in self.nodules):
            raise InputError(f"A reference nodule of {self.name} lies outside that scan")
        return volume


def annotated_scans(
    folder: Path, reference: Path | None = None, excluded: Path | None = None
) -> list[AnnotatedScan]:
    """The scans at any depth of `folder`, each with its rows of the two tables."""
    nodules, others = (_by_scan(table) for table in (reference, excluded))
    found, problems = find_scans(folder)
    if problems:
        raise InputError(": ".join(min(problems.items())))
    scans = [AnnotatedScan(scan, nodules[scan.uid], others[scan.uid]) for scan in found]
    if len({scan.uid for scan in scans}) < len(scans):
        raise InputError(f"{folder} holds the same scan twice")
    if reference and not any(scan.nodules for scan in scans):
        raise InputError(
            f"No scan in {folder} has a nodule in {reference}. "
            "Its seriesuid must be a series UID, or a file's name without the ending"
        )
    return scans


def outlined_nodules(
    table: Path, scans: Sequence[AnnotatedScan]
) -> tuple[list[OutlinedNodule], list[OutlinedNodule]]:
    """The nodules to learn from, and those of the patients held out for scoring.

    A patient who has a scan's ID or name, or a row on that scan, is in neither, so that the scan
    can be scored.
    """
    rows = read_cohort(table, ["patient"])
    paths = {scan.found.path.resolve() for scan in scans}
    scanned = {code for scan in scans for code in scan.found.possible_patients}
    spellings: dict[str, str] = {}
    for row in rows:
        image, code = row.path("image").resolve(), patient_code(row.text("patient"))
        spellings.setdefault(code, row.text("patient"))
        if not paths.isdisjoint([image, *image.parents]):
            scanned.add(code)
    rows = [row for row in rows if patient_code(row.text("patient")) not in scanned]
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
        nodule = replace(outcome.value, patient=spellings[patient_code(outcome.value.patient)])
        is_held_out = zlib.crc32(nodule.patient.encode()) % HELD_OUT_ONE_IN == 0
        (held_out if is_held_out else learnt).append(nodule)
    if not learnt or not held_out:
        raise InputError(
            f"{table} has too few patients, apart from the scans', to hold a fifth out"
        )
    return learnt, held_out


def _by_scan(table: Path | None) -> dict[str, list[Annotation]]:
    rows = defaultdict(list)
    for annotation in read_annotations(table) if table else []:
        rows[annotation.scan].append(annotation)
    return rows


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
    facts = [scan.facts for scan in scans]
    sizes = [(nodule.id, round(nodule.diameter_mm, 2)) for nodule in nodules]
    return {
        "scans": len(scans),
        "outlined_nodules": len(nodules),
        "outlined_patients": len({nodule.patient for nodule in nodules}),
        "data_checksum": f"{zlib.crc32(repr((facts, sizes)).encode()):08x}",
    }
