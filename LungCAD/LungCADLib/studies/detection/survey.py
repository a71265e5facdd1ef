"""Searching one scan: its candidates, their features, and the stage that loses each nodule."""

from collections.abc import Sequence

import numpy as np

from LungCADLib.anatomy.lungs import NoLungsError
from LungCADLib.detection.chain import GROWN_PEAKS, Chain
from LungCADLib.detection.paper.candidates import Candidate
from LungCADLib.detection.paper.features import FEATURE_NAMES, region_features
from LungCADLib.detection.paper.screening import ChainSettings, Region, passes_screening
from LungCADLib.errors import InputError
from LungCADLib.imaging.catalogue import FoundScan
from LungCADLib.studies.cache import Arrays, step_rng
from LungCADLib.studies.detection.reference import Reference, XmlReading, as_rows
from LungCADLib.studies.detection.settings import ImplantSettings
from LungCADLib.studies.froc import Annotation
from LungCADLib.studies.learning.examples import IGNORED, Target, label_candidates
from LungCADLib.studies.learning.implants import Donors
from LungCADLib.studies.learning.outlined import OutlinedNodule
from LungCADLib.studies.learning.simulator import Simulator
from LungCADLib.tables import Row
from LungCADLib.workflows.cohort import CohortNodule, Loading
from LungCADLib.workflows.cohort_map import map_cohort

STAGES = (
    "Lung segmentation",
    "Blob and mass filters",
    f"Best {GROWN_PEAKS} peaks",
    "Screening by shape",
)
# A large cohort has a few odd rows. More than this among one scan's donors is a fault in the table.
MOST_REFUSED_SHARE = 0.25


def survey_scan(
    source: FoundScan, annotations: Reference | XmlReading, stages: ChainSettings
) -> Arrays:
    """A scan's table of candidates. `passed` counts the STAGES that each nodule came through."""
    scan = source.read()
    reference, chain = annotations.on(scan.volume), Chain(scan.volume, stages)
    warnings = list(scan.warnings)
    try:
        regions = chain.screened
        passed = [_stages_passed(chain, nodule) for nodule in reference.nodules]
    except NoLungsError as error:  # The detector's failure, so its nodules count as missed.
        regions, passed = [], [0] * len(reference.nodules)
        warnings.append(str(error))
    candidates = [region.candidate for region in regions]
    return {
        "candidates": np.reshape(
            [[*candidate.center_lps_mm, candidate.diameter_mm] for candidate in candidates], (-1, 4)
        ),
        "features": _features(regions),
        "labels": one_per_nodule(candidates, reference.nodules, reference.excluded),
        "nodules": as_rows(reference.nodules),
        "excluded": as_rows(reference.excluded),
        "passed": np.array(passed, dtype=int),
        "warnings": " ".join(warnings),
    }


def survey_implants(
    source: FoundScan,
    findings: Sequence[Annotation],
    donor_rows: Sequence[Row],
    settings: ImplantSettings,
    stages: ChainSettings,
    seed: int,
) -> Arrays:
    """Implant nodules into the scan, search it, and return the features of those it finds.

    The scan keeps its own voxel size and noise, so a forest can't tell the implants by those.
    """
    outcomes = list(map_cohort(_donor, donor_rows, Loading("majority"), workers=1, progress=False))
    refused = [outcome for outcome in outcomes if outcome.value is None]
    if len(refused) > MOST_REFUSED_SHARE * len(outcomes):
        raise InputError(f"the donor on line {refused[0].row.line}: {refused[0].error}")
    donors = Donors([outcome.value for outcome in outcomes if outcome.value])
    volume = source.read().volume.reoriented()
    simulated = Simulator(volume, findings).with_implants(
        volume, donors, step_rng(seed, source.uid), settings.nodules, settings.masses
    )
    chain = Chain(simulated.volume, stages)
    grown = _grown(chain)
    labels = label_candidates(grown, simulated.implants, findings)
    on_implants = [grown[row] for row in np.flatnonzero(labels >= 0)]
    regions = [region for region in chain.grow(on_implants) if passes_screening(region, stages)]
    labels = one_per_nodule([region.candidate for region in regions], simulated.implants, findings)
    return {"features": _features(regions)[labels >= 0], "implanted": len(simulated.implants)}


def one_per_nodule(
    candidates: Sequence[Candidate], nodules: Sequence[Target], others: Sequence[Target]
) -> np.ndarray:
    """`label_candidates`, with only the candidate that best fits each nodule left positive."""
    if not candidates:
        return np.zeros(0, dtype=int)
    labels = label_candidates(candidates, nodules, others)
    for number, nodule in enumerate(nodules):
        rows = sorted(
            np.flatnonzero(labels == number).tolist(), key=lambda n: _misfit(candidates[n], nodule)
        )
        labels[rows[1:]] = IGNORED
    return labels


def _misfit(candidate: Candidate, nodule: Target) -> float:
    apart_mm = np.linalg.norm(candidate.center_lps_mm - nodule.center_lps_mm)
    return apart_mm / nodule.diameter_mm + abs(np.log(candidate.diameter_mm / nodule.diameter_mm))


def _grown(chain: Chain) -> list[Candidate]:
    return [*chain.blobs[:GROWN_PEAKS], *chain.masses]


def _stages_passed(chain: Chain, nodule: Annotation) -> int:
    center = np.asarray(nodule.center_lps_mm)
    stages = chain.find_candidates(), _grown(chain), [region.candidate for region in chain.screened]
    hits = sum(
        any(
            np.linalg.norm(candidate.center_lps_mm - center) < nodule.diameter_mm / 2
            for candidate in stage
        )
        for stage in stages
    )
    # The mass filter looks beyond the lungs, so their mask is to blame only if nothing was found.
    return 1 + hits if hits else int(chain.repaired.both.covers(center))


def _features(regions: Sequence[Region]) -> np.ndarray:
    rows = [region_features(region) for region in regions]
    return np.array(rows, dtype=np.float32).reshape(-1, len(FEATURE_NAMES))


def _donor(nodule: CohortNodule) -> OutlinedNodule:
    id, patient = nodule.row.text("id"), nodule.row.text("patient")
    return OutlinedNodule.from_masks(id, patient, nodule.volume, nodule.readers, None)
