"""The main job: from one scan to its findings."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from LungCADLib.analysis.assessment import Assessor
from LungCADLib.analysis.progress import Stages
from LungCADLib.analysis.settings import Models, Settings
from LungCADLib.anatomy.lobes import Anatomy, Lobes, identify_lobes
from LungCADLib.anatomy.lungs import NoLungsError
from LungCADLib.anatomy.quality import lung_warnings
from LungCADLib.detection.chain import Chain
from LungCADLib.detection.classifiers import Mark, classify
from LungCADLib.detection.outlines import outline_marks, same_nodule
from LungCADLib.errors import InputError
from LungCADLib.findings.interpretation import interpret
from LungCADLib.findings.types import Analysis, Findings, Origin, ScanFacts, WeakMark
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.imaging.contours import read_contours
from LungCADLib.imaging.scan import Scan
from LungCADLib.nodules.outlining import Outline, outline_nodule
from LungCADLib.nodules.presence import is_clear

MAX_MARKS = 100


def analyze(
    scan: Scan,
    settings: Settings | None = None,
    stages: Stages | None = None,
    chain: Chain | None = None,
    models: Models | None = None,
) -> Analysis:
    """Find, outline, measure and rate. Pass the scan's `chain` to look at its stages afterwards."""
    settings, stages = settings or Settings(), stages or Stages()
    chain, models = chain or Chain(scan.volume), models or Models(settings)
    require_inside(settings.points_lps_mm, scan.volume)
    lobes = read_lobes(settings, scan)
    anatomy, warnings = _find_anatomy(chain, lobes, stages, models.detector is not None)

    weak: list[Mark] = []
    given: list[Outline] = []
    if models.detector is None:
        threshold = None
        with stages("outlining"):
            given = [
                outline_nodule(scan.volume, point, models.outliner)
                for point in settings.points_lps_mm
            ]
        outlined = [(outline.mask, 1.0) for outline in given]
        warnings += _repeats([outline.mask for outline in given])
    else:
        threshold = settings.threshold or models.detector.card.thresholds[models.classifier]
        with stages("candidates"):
            chain.find_candidates()
        with stages("classifying"):
            marks = classify(chain, models.detector, models.classifier)
        with stages("outlining"):
            outlined, weak = outline_marks(scan.volume, marks, threshold, models.outliner)

    analysis = _empty(scan, settings, models, anatomy, warnings).updated(
        operating_point=threshold,
        weak_marks=tuple(map(weak_mark, weak[: max(MAX_MARKS - len(outlined), 0)])),
    )
    assessor = Assessor(scan, anatomy, models)
    origin: Origin = "given" if given else "detected"
    with stages("scoring"):
        for number, (mask, confidence) in enumerate(outlined, 1):
            analysis = assessor.put(analysis, mask, f"N{number}", origin, confidence)
    for number, outline in enumerate(given, 1):
        analysis = analysis.with_fields(f"N{number}", clear=is_clear(outline, scan.volume))
    return replace(analysis, findings=interpret(analysis.findings)).updated(seconds=stages.seconds)


def blank_analysis(scan: Scan, settings: Settings, models: Models) -> Analysis:
    """The lungs and no nodules, for a clinician to add to without a search."""
    found = _find_anatomy(Chain(scan.volume), read_lobes(settings, scan), Stages(), searching=False)
    return _empty(scan, settings, models, *found)


def _empty(
    scan: Scan, settings: Settings, models: Models, anatomy: Anatomy, warnings: list[str]
) -> Analysis:
    findings = Findings(
        scan=scan_facts(scan, anatomy.whole),
        versions=models.versions,
        operating_point=None,
        scan_warnings=(*scan.warnings, *warnings),
        seconds={},
        patient=settings.patient,
        exam=settings.exam,
        nodules=(),
    )
    return Analysis(findings, {}, dict(anatomy.lungs))


def weak_mark(mark: Mark) -> WeakMark:
    return WeakMark(
        center_lps_mm=tuple(mark.center_lps_mm),
        diameter_mm=round(mark.diameter_mm, 1),
        confidence=float(f"{mark.confidence:.4g}"),
    )


def read_lobes(settings: Settings, scan: Scan) -> Lobes | None:
    """The user's own segmentation of the lobes, if the settings have one."""
    return None if settings.lobes is None else identify_lobes(read_contours(settings.lobes, scan))


def _repeats(masks: Sequence[Mask]) -> list[str]:
    return [
        f"N{first} and N{second} are the same nodule."
        for (first, one), (second, other) in combinations(enumerate(masks, 1), 2)
        if same_nodule(one, other)
    ]


def _find_anatomy(
    chain: Chain, lobes: Lobes | None, stages: Stages, searching: bool
) -> tuple[Anatomy, list[str]]:
    try:
        with stages("lungs"):
            lungs = chain.lungs
    except NoLungsError:
        if searching:
            raise
        # A crop around a nodule can still be measured.
        return Anatomy({}, lobes=lobes), ["No lungs were found, so the side is unknown."]
    with stages("border"):
        if searching:
            chain.prepare_search()
        sides = {side: mask for side, mask in chain.repaired.by_side.items() if not mask.is_empty}
    return Anatomy(sides, lungs.are_whole, lobes), lung_warnings(lungs)


def require_inside(points_lps_mm: Sequence[Sequence[float]], volume: Volume) -> None:
    for point in points_lps_mm:
        if not volume.grid.contains(point):
            corners = volume.grid.corners_lps_mm()
            at, low, high = (
                ", ".join(f"{value:.1f}" for value in one)
                for one in (point, corners.min(axis=0), corners.max(axis=0))
            )
            raise InputError(
                f"The point ({at}) is outside the scan, which runs from ({low}) to ({high}). "
                "Points are LPS mm; from Slicer's RAS, negate x and y"
            )


def is_analysis_of(analysis: Analysis, scan: Scan) -> bool:
    """Whether the voxels are the same, and lie in the same place."""
    was, now = analysis.findings.scan, scan_facts(scan)
    # Slicer resamples a tilted or uneven series in its own way.
    if scan.series and scan.series.resampled and was.series_uid == now.series_uid:
        return True
    off_mm = np.linalg.norm(np.subtract(was.center_lps_mm, now.center_lps_mm))
    return was.signature == now.signature and bool(off_mm <= 0.1)


def scan_facts(scan: Scan, whole_lungs: bool = False) -> ScanFacts:
    series, volume = scan.series, scan.volume.reoriented()
    # Readers differ in what they put outside the field of view, and in the voxels' type.
    sample = np.rint(volume.voxels[::3, ::8, ::8].clip(-1000, 1000)).astype("<i2")
    return ScanFacts(
        name=scan.name.encode(errors="replace").decode(),  # A file's name need not be Unicode.
        signature=hashlib.sha256(sample.tobytes()).hexdigest()[:16],
        center_lps_mm=tuple(volume.grid.corners_lps_mm().mean(axis=0)),
        whole_lungs=whole_lungs,
        slice_thickness_mm=round(scan.slice_thickness_mm, 3),
        series_uid=series.uid if series else None,
        study_date=series.study_date if series else None,
        patient_key=(series.patient_key or None) if series else None,
    )
