"""All scans' candidates as one table, in folds by patient."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from LungCADLib.cohorts.scan_sets import LeftOut
from LungCADLib.detection.paper.features import FEATURE_NAMES
from LungCADLib.errors import InputError
from LungCADLib.imaging.catalogue import FoundScan, patient_code
from LungCADLib.studies.cache import Arrays, Cache, Step, digest, row_stamp, step_rng
from LungCADLib.studies.classification.cases import assign_folds
from LungCADLib.studies.detection.reference import Reference, XmlReading, from_rows, read_references
from LungCADLib.studies.detection.scans import study_scans
from LungCADLib.studies.detection.settings import Study
from LungCADLib.studies.detection.survey import STAGES, survey_implants, survey_scan
from LungCADLib.studies.froc import Annotation
from LungCADLib.studies.learning.examples import NEGATIVE
from LungCADLib.tables import Row
from LungCADLib.workflows.cohort import read_cohort

# Donors are drawn by their readers' agreement, so a scan needs more to choose from than it takes.
DONORS_PER_IMPLANT = 1.5


@dataclass(frozen=True)
class Surveyed:
    """A scan and its table, from `survey_scan`."""

    source: FoundScan
    table: Arrays

    @property
    def nodules(self) -> list[Annotation]:
        return from_rows(self.source.uid, self.table["nodules"])

    @property
    def excluded(self) -> list[Annotation]:
        return from_rows(self.source.uid, self.table["excluded"])


@dataclass(frozen=True)
class Rows:
    """A row for each candidate of all scans: its features, what it lies on, and its fold.

    All three flags are false for one on an excluded finding, and for a second one on a nodule.
    """

    features: np.ndarray
    is_nodule: np.ndarray
    is_negative: np.ndarray
    is_implant: np.ndarray
    fold: np.ndarray


@dataclass(frozen=True)
class Cohort:
    """The searched scans. `folds` and `implants` have an entry per scan; the latter holds features.

    `pools` has each fold's donors of implants.
    """

    scans: list[Surveyed]
    folds: np.ndarray
    implants: list[np.ndarray]
    implanted: int
    left_out: list[LeftOut]
    notes: list[str]
    pools: Sequence[Sequence[Row]] = ()

    @cached_property
    def rows(self) -> Rows:
        """All candidates: each scan's own in turn, then those on implants."""
        parts = [*(scan.table["features"] for scan in self.scans), *self.implants]
        labels = np.concatenate([scan.table["labels"] for scan in self.scans])
        padding = (0, sum(map(len, self.implants)))
        return Rows(
            np.concatenate(parts),
            np.pad(labels >= 0, padding),
            np.pad(labels == NEGATIVE, padding),
            np.repeat([False, True], [len(labels), padding[1]]),
            np.repeat(np.tile(self.folds, 2), list(map(len, parts))),
        )

    def by_scan(self, values: np.ndarray) -> list[np.ndarray]:
        """Split values, one for each of `rows`, by scan. Those of the implants are dropped."""
        return np.split(values, np.cumsum([len(scan.table["labels"]) for scan in self.scans]))[:-1]


def build_cohort(study: Study, cache: Cache, say: Callable[[str], None]) -> Cohort:
    """Search every scan for candidates, after checking the tables and the headers."""
    references = read_references(study.data)
    donors = read_cohort(study.implants.donors, ["patient"]) if study.implants else []
    sources, left_out = study_scans(study.data, cache.workers)
    notes = _check_annotated(study, sources, references)
    if study.data.lidc_xml:
        unread = [source for source in sources if source.uid not in references]
        reason = "none of the XML files is of this scan"
        left_out += [LeftOut(source.name, source.uid, reason) for source in unread]
        sources = [source for source in sources if source.uid in references]
    pools = donor_pools(study, donors, sources) if donors else []

    say(f"Searching {len(sources)} scans; finished steps are kept in {cache.folder}")
    steps = [_survey_step(study, s, references.get(s.uid, Reference())) for s in sources]
    scans = []
    for source, table in zip(sources, cache.attempt(steps, "Searching scans"), strict=True):
        if isinstance(table, str):
            left_out.append(LeftOut(source.name, source.uid, table))
        else:
            scans.append(Surveyed(source, table))
    cohort = Cohort(scans, scan_folds(study, scans, left_out), [], 0, left_out, notes, pools)
    return _with_implants(study, cohort, cache)


def searched_again(study: Study, cohort: Cohort, cache: Cache) -> Cohort:
    """Search the cohort again with other settings, keeping its folds and its implants."""
    sources = [scan.source for scan in cohort.scans]
    steps = [_survey_step(study, s.source, Reference(s.nodules, s.excluded)) for s in cohort.scans]
    scans = list(map(Surveyed, sources, cache.require(steps, "Searching scans")))
    return _with_implants(study, replace(cohort, scans=scans, notes=[]), cache)


def _with_implants(study: Study, cohort: Cohort, cache: Cache) -> Cohort:
    scans, folds = cohort.scans, cohort.folds
    implants, implanted = [np.zeros((0, len(FEATURE_NAMES)), np.float32)] * len(scans), 0
    if cohort.pools:
        pools = [cohort.pools[fold] for fold in folds]
        steps = list(map(partial(_implant_step, study), scans, pools))
        failures = []
        for number, table in enumerate(cache.attempt(steps, "Implanting")):
            if isinstance(table, str):
                failures.append(table)
            else:
                implants[number], implanted = table["features"], implanted + int(table["implanted"])
        if len(set(folds[[len(features) > 0 for features in implants]])) < study.folds:
            cause = failures[0] if failures else "none became a candidate; implant more"
            raise InputError(f"A fold has no implants: {cause}")
        if failures:
            cohort.notes.append(
                f"{len(failures)} scan(s) took no implants, and count without them."
            )
    return replace(cohort, implants=implants, implanted=implanted)


def _check_annotated(
    study: Study, sources: Sequence[FoundScan], references: Mapping[str, Reference | XmlReading]
) -> list[str]:
    """Check that enough patients have a nodule. Returns notes on unmatched scans or annotations."""
    marked = {
        uid
        for uid, reference in references.items()
        if isinstance(reference, XmlReading) or reference.nodules
    }
    patients = {_patient(source) for source in sources if source.uid in marked}
    if not patients:
        raise InputError(
            f"{study.data.reference or study.data.lidc_xml} has no nodule on the scans found, "
            f"such as {sources[0].uid!r}. It must name a scan by its series UID, or by its "
            "file's name without the ending"
        )
    _require_patients(len(patients), study.folds, "a nodule")
    if study.data.listed:
        return []
    notes = []
    if absent := marked - {source.uid for source in sources}:
        notes.append(f"{len(absent)} annotated scan(s) were not found, and do not count.")
    if study.data.reference and (
        unnamed := sum(source.uid not in references for source in sources)
    ):
        notes.append(
            f"The annotations do not name {unnamed} scan(s), which count as having no nodule. "
            "If nobody read them, name the scans that were read in data.listed."
        )
    return notes


def _survey_step(study: Study, source: FoundScan, annotations: Reference | XmlReading) -> Step:
    method = study.candidates, STAGES, FEATURE_NAMES
    key = digest("survey", source.uid, source.stamp, annotations, method)
    return (key, partial(survey_scan, source, annotations, study.candidates))


def scan_folds(study: Study, scans: Sequence[Surveyed], left_out: Sequence[LeftOut]) -> np.ndarray:
    """Each scan's fold. Every fold gets a patient with a nodule among the candidates."""
    patients = [_patient(scan.source) for scan in scans]
    owners = [
        patient
        for patient, scan in zip(patients, scans, strict=True)
        for _ in np.flatnonzero(scan.table["labels"] >= 0)
    ]
    hint = ". Check that the annotations' positions are LPS mm"
    if left_out:
        name, cause = left_out[-1].scan or left_out[-1].seriesuid, left_out[-1].cause
        hint = f". {len(left_out)} scan(s) were left out, such as {name}: {cause}"
    _require_patients(len(set(owners)), study.folds, "a nodule among the candidates", hint)
    labels = np.repeat([0, 1], [len(patients), len(owners)])
    return assign_folds(labels, np.array(patients + owners), study.folds, study.seed)[: len(scans)]


def _require_patients(count: int, folds: int, what: str, hint: str = "") -> None:
    if count < folds:
        raise InputError(f"{folds} folds need {folds} patients with {what}, not {count}{hint}")


def _patient(source: FoundScan) -> str:
    return source.patient or source.uid


def donor_pools(study: Study, rows: Sequence[Row], sources: Sequence[FoundScan]) -> list[list[Row]]:
    """Each fold's donors. None is a scanned patient, and no donor serves two folds."""
    if unknown := sum(not source.patient for source in sources):
        raise InputError(
            f"{unknown} scan(s) do not say whose they are, so their own nodules could be among the "
            "donors. Give data.patients, a table of seriesuid and patient, spelled like theirs"
        )
    scanned = {code for source in sources for code in source.possible_patients}
    codes = [patient_code(row.text("patient")) for row in rows]
    others = Counter(code for code in codes if code not in scanned)
    if len(others) < study.folds:
        raise InputError(
            f"{rows[0].source} has {len(others)} patient(s) besides the scanned ones, and each of "
            f"the {study.folds} folds needs its own"
        )
    fold = {code: rank % study.folds for rank, (code, _) in enumerate(others.most_common())}
    return [
        [row for row, code in zip(rows, codes, strict=True) if fold.get(code) == number]
        for number in range(study.folds)
    ]


def _implant_step(study: Study, scan: Surveyed, pool: Sequence[Row]) -> Step:
    settings = study.implants
    assert settings
    source, findings = scan.source, [*scan.nodules, *scan.excluded]
    order = step_rng(study.seed, f"{source.uid}/donors").permutation(len(pool))
    rows = [pool[n] for n in order[: round(DONORS_PER_IMPLANT * settings.nodules)]]
    recipe = settings.nodules, settings.masses, study.seed, list(map(row_stamp, rows))
    method = study.candidates, STAGES, FEATURE_NAMES
    key = digest("implants", source.uid, source.stamp, findings, recipe, method)
    return (
        key,
        partial(survey_implants, source, findings, rows, settings, study.candidates, study.seed),
    )
