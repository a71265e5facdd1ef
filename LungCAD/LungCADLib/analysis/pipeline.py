"""The main job: from one scan to its findings."""

import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

import numpy as np

from LungCADLib.analysis.assessment import Assessor
from LungCADLib.analysis.progress import Stages
from LungCADLib.analysis.settings import Models, Settings
from LungCADLib.anatomy.chest import Chest, find_chest
from LungCADLib.anatomy.lobe_files import check_sides, read_lobe_file
from LungCADLib.anatomy.lobes import Anatomy, LobeSource, find_lobes
from LungCADLib.anatomy.lungs import NoLungsError
from LungCADLib.anatomy.quality import chest_warnings
from LungCADLib.detection.imported import read_marks
from LungCADLib.detection.marks import Mark
from LungCADLib.detection.outlines import outline_marks, same_nodule
from LungCADLib.errors import InputError, Setting
from LungCADLib.findings.analysis import Analysis
from LungCADLib.findings.decisions import Decision
from LungCADLib.findings.exam import ScanFacts
from LungCADLib.findings.interpretation import interpret
from LungCADLib.findings.measures import Side
from LungCADLib.findings.nodule import Nodule, WeakMark
from LungCADLib.findings.terminology import ORGANS
from LungCADLib.findings.types import OTHER_KINDS, Findings, FirstAnswer
from LungCADLib.geometry.islands import nearby_pairs
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.imaging.patients import PatientKeys
from LungCADLib.imaging.scan import Scan, Technique
from LungCADLib.nodules.outlining import Outline, outline_nodule
from LungCADLib.nodules.presence import is_clear
from LungCADLib.other_findings.shape import ChestImages
from LungCADLib.threads import map_in_threads

MAX_MARKS = 100
OVERFLOW = "There are more nodules than can be marked, so not all of them are shown."
# The size that is assumed of another detector's mark that gives none.
_UNSIZED_MM = 10.0


@dataclass(frozen=True)
class _Found:
    """What a search gave: marks with their outlines, and those below the operating point."""

    outlined: Sequence[tuple[Mask, Mark]]
    weak: Sequence[Mark]
    overflowed: bool


def analyze(
    scan: Scan,
    settings: Settings | None = None,
    stages: Stages | None = None,
    models: Models | None = None,
    chest: Chest | None = None,
) -> Analysis:
    """Find the anatomy and then the nodules, and outline, measure and rate each.

    A caller that has already found the scan's `chest`, with the settings' model, may give it.
    """
    settings, stages = settings or Settings(), stages or Stages()
    models = models or Models(settings)
    require_inside(settings.points_lps_mm, scan.volume)
    warnings: list[str] = []
    imported = [] if settings.marks is None else read_marks(settings.marks, scan, warnings.append)
    if imported and models.detector is None:
        raise InputError(
            Setting("marks"), " adds to a search, and nothing is searched for with ", Setting("at")
        )
    analysis, chest = _without_nodules(scan, settings, models, stages, warnings, chest)
    with ThreadPoolExecutor(1) as beside:
        # Only the last steps need the lobes, so they are found during the search.
        divided = beside.submit(_with_lobes, scan, analysis)
        if chest and models.detector:
            found = _search(scan.volume, chest, imported, models, stages)
        else:
            found = None
            with stages("outlining"):
                outline_at = partial(outline_nodule, scan.volume, model=models.outliner)
                outlines = map_in_threads(outline_at, settings.points_lps_mm)
        with stages("lobes"):
            analysis = divided.result()
    assessor = Assessor(scan, Anatomy.of(analysis), models, analysis.findings.known_patient)
    with stages("scoring"):
        if found:
            analysis = _with_marks(analysis, found, assessor)
        else:
            analysis = _with_outlines(analysis, outlines, assessor)
    return _finished(scan, analysis, chest, stages).updated(seconds=stages.seconds)


def blank_analysis(scan: Scan, settings: Settings, models: Models) -> Analysis:
    """The anatomy and no nodules, for a clinician to add to. `models` has no detector."""
    analysis, chest = _without_nodules(scan, settings, models, Stages(), [], None)
    return _finished(scan, _with_lobes(scan, analysis), chest, Stages())


def weak_mark(mark: Mark) -> WeakMark:
    return WeakMark(
        center_lps_mm=tuple(mark.center_lps_mm),
        diameter_mm=round(mark.diameter_mm or _UNSIZED_MM, 1),
        confidence=float(f"{mark.confidence:.4g}"),
        source=mark.source,
    )


def mark_of(nodule: Nodule) -> WeakMark:
    """A detected nodule as a row of the detector's own marks."""
    return WeakMark(
        center_lps_mm=nodule.center_lps_mm,
        diameter_mm=nodule.equivalent_diameter_mm,
        confidence=nodule.confidence,
        source=nodule.source,
    )


def _without_nodules(
    scan: Scan,
    settings: Settings,
    models: Models,
    stages: Stages,
    warnings: list[str],
    chest: Chest | None,
) -> tuple[Analysis, Chest | None]:
    """An analysis with the lungs and any given lobes, and the chest unless the scan is a crop."""
    lobes = (
        {}
        if settings.lobes is None
        else dict(read_lobe_file(settings.lobes, scan, warnings.append))
    )
    sources: dict[Side, LobeSource] = {side: "segmentation" for side, _ in lobes}
    try:
        if chest is None:
            with stages("lungs"):
                chest = find_chest(scan.volume, models.chest)
    except NoLungsError:
        if models.detector:
            raise
        chest, lungs = None, {}
        warnings.append("No lungs were found, so the side is unknown.")
    if chest:
        lungs = {side: lung for side, lung in chest.lungs.by_side.items() if not lung.is_empty}
        check_sides(lobes, lungs)
        warnings += chest_warnings(scan.volume, chest)
    facts = scan_facts(scan, bool(chest and not chest.lungs.cut_at))
    findings = Findings(
        scan=facts,
        versions=models.versions,
        operating_point=None,
        scan_warnings=(*scan.warnings, *warnings),
        seconds={},
        patient=settings.patient,
        exam=settings.exam,
        nodules=(),
        lobe_sources=sources,
    )
    return Analysis(findings, {}, lungs, lobes=lobes), chest


def _with_lobes(scan: Scan, analysis: Analysis) -> Analysis:
    """Divide each lung whose lobes the user did not give."""
    sources = analysis.findings.lobe_sources
    undivided = {side: lung for side, lung in analysis.lungs.items() if side not in sources}
    found = find_lobes(scan.volume, undivided, scan.slice_thickness_mm)
    divided = replace(analysis, lobes={**analysis.lobes, **found.masks})
    return divided.updated(lobe_sources=sources | found.sources)


def _search(
    volume: Volume, chest: Chest, imported: Sequence[Mark], models: Models, stages: Stages
) -> _Found:
    """Search the lungs, and outline what was found there and what another detector marked."""
    assert models.detector
    assert models.threshold
    search = models.detector.search(volume, chest, stages)
    with stages("outlining"):
        marks = [*search.marks, *imported]
        outlined, weak = outline_marks(volume, marks, models.threshold, models.outliner)
    return _Found(outlined, weak, search.overflowed)


def _with_marks(analysis: Analysis, found: _Found, assessor: Assessor) -> Analysis:
    """Add a nodule for each outlined mark, and keep the best of the weak marks."""
    outlined, threshold = found.outlined, assessor.models.threshold
    assert threshold

    def assess(number: int, outlined_mark: tuple[Mask, Mark]) -> Nodule:
        mask, mark = outlined_mark
        return assessor.assess(
            mask, f"N{number}", "detected", mark.confidence, Decision(), mark.source
        )

    nodules = map_in_threads(assess, count(1), outlined)
    weak_marks = tuple(map(weak_mark, found.weak[: max(MAX_MARKS - len(outlined), 0)]))
    masks = {nodule.id: mask for nodule, (mask, _) in zip(nodules, outlined, strict=True)}
    return (
        replace(analysis, masks=masks)
        .with_nodules(nodules)
        .updated(
            operating_point=threshold,
            first_answer=FirstAnswer(operating_point=threshold),
            weak_marks=weak_marks,
            detector_marks=(*map(mark_of, nodules), *weak_marks)[:MAX_MARKS],
            scan_warnings=(*analysis.findings.scan_warnings, *[OVERFLOW] * found.overflowed),
        )
    )


def _with_outlines(analysis: Analysis, outlines: Sequence[Outline], assessor: Assessor) -> Analysis:
    """Add the nodule that was outlined at each of the user's points."""

    def assess(number: int, outline: Outline) -> Nodule:
        nodule = assessor.assess(outline.mask, f"N{number}", "given", 1.0, Decision())
        return nodule.model_copy(update={"clear": is_clear(outline, assessor.scan.volume)})

    nodules = map_in_threads(assess, count(1), outlines)
    masks = [outline.mask for outline in outlines]
    repeats = [
        f"{nodules[first].id} and {nodules[second].id} are the same nodule."
        for first, second in (nearby_pairs(masks, 0) if masks else ())
        if same_nodule(masks[first], masks[second])
    ]
    by_id = {nodule.id: mask for nodule, mask in zip(nodules, masks, strict=True)}
    return (
        replace(analysis, masks=by_id)
        .with_nodules(nodules)
        .updated(scan_warnings=(*analysis.findings.scan_warnings, *repeats))
    )


def _finished(scan: Scan, analysis: Analysis, chest: Chest | None, stages: Stages) -> Analysis:
    """With the findings that are no nodule, and with categories and advice."""
    if chest:
        # A large hazy mark may as well be a patch of pneumonia, and so stays dense lung too.
        nodules = [
            analysis.masks[nodule.id]
            for nodule in analysis.findings.nodules
            if nodule.density == "solid" or nodule.kind != "mass"
        ]
        kept = {name: mask for name, mask in chest.organs.items() if name in ORGANS}
        analysis = replace(analysis, organs=kept)
        images = ChestImages(
            scan, chest.hu, chest.lungs.by_side, analysis.lobes, chest.organs, chest.opaque, nodules
        )
        with stages("other findings"):
            for kind in OTHER_KINDS:
                for other, mask in kind.find(images):
                    analysis = analysis.with_other_finding(other, mask)
    return replace(analysis, findings=interpret(analysis.findings))


def require_inside(points_lps_mm: Sequence[Sequence[float]], volume: Volume) -> None:
    for point in points_lps_mm:
        if not volume.grid.contains(point):
            corners = volume.grid.corners_lps_mm()
            at, low, high = (
                ", ".join(f"{value:.1f}" for value in position)
                for position in (point, corners.min(axis=0), corners.max(axis=0))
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
        patient_keys=series.patient_keys if series else PatientKeys(),
        technique=series.technique if series else Technique(),
        series_uid=series.uid if series else None,
        study_date=series.study_date if series else None,
        age_years=series.age_years if series else None,
        sex=series.sex if series else None,
        patient_key=(series.patient_key or None) if series else None,
    )
