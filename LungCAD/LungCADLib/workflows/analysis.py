"""The main job: from one scan to its findings."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast, get_args

from LungCADLib import __version__
from LungCADLib.detection.chain import Chain
from LungCADLib.detection.classifiers import Classifier, Mark, classify
from LungCADLib.detection.lungs import NoLungsError
from LungCADLib.detection.outlines import outline_marks, same_nodule
from LungCADLib.detection.quality import lung_warnings
from LungCADLib.errors import InputError
from LungCADLib.findings.types import Analysis, Findings, ScanFacts, WeakMark
from LungCADLib.imaging.contours import read_contours
from LungCADLib.imaging.scan import Scan
from LungCADLib.imaging.volume import Mask, Volume
from LungCADLib.models.loader import Model
from LungCADLib.nodules.lobes import Anatomy, Lobes, identify_lobes
from LungCADLib.nodules.outlining import outline_nodule
from LungCADLib.workflows.assessment import assess_nodule
from LungCADLib.workflows.progress import Stages

MAX_MARKS = 100
MIN_CERTAINTY = 0.4
NOT_SEARCHED = "Only the given points were measured; the scan was not searched for nodules."
NO_MARKS = "Nothing was marked. That does not rule out a nodule: the scan still needs a read."


@dataclass(frozen=True)
class Settings:
    """Models left out are the shipped ones, and `threshold` is the detector's own unless set.

    `classifier` is, unless set, the first that the detector's card has a threshold for. With
    `points_lps_mm`, those are outlined and nothing is searched for.
    """

    classifier: Classifier | None = None
    threshold: float | None = None
    points_lps_mm: Sequence[Sequence[float]] = ()
    lobes: Lobes | None = None
    detector: Path | None = None
    outliner: Path | None = None

    def __post_init__(self) -> None:
        if self.threshold is not None and not 0 < self.threshold <= 1:
            raise InputError(f"The threshold must be above 0 and at most 1, not {self.threshold}")


class Models:
    """The models that some settings call for. There is no detector where points are given."""

    def __init__(self, settings: Settings) -> None:
        self.outliner = Model("outliner", settings.outliner)
        self.versions = {"lungcad": __version__, "outliner": self.outliner.version}
        self.detector = None
        if len(settings.points_lps_mm) == 0:
            self.detector = Model("detector", settings.detector)
            self.classifier = _choose_classifier(self.detector, settings.classifier)
            self.versions |= {"detector": self.detector.version, "classifier": self.classifier}


def _choose_classifier(detector: Model, wanted: Classifier | None) -> Classifier:
    offered = [name for name in detector.card.thresholds if name in get_args(Classifier)]
    if not offered or wanted not in (None, *offered):
        raise InputError(
            f"The detector in {detector.folder} has no {wanted or 'classifier'}"
            + (f"; it has the {' and the '.join(offered)}" if offered else "")
        )
    return cast(Classifier, wanted or offered[0])


def analyze(
    scan: Scan,
    settings: Settings | None = None,
    stages: Stages | None = None,
    chain: Chain | None = None,
) -> Analysis:
    """Find, outline and measure. Pass the scan's `chain` to look at its stages afterwards."""
    settings, stages, chain = (
        settings or Settings(),
        stages or Stages(),
        chain or Chain(scan.volume),
    )
    given = len(settings.points_lps_mm) > 0
    models = Models(settings)
    outliner, detector = models.outliner, models.detector
    _require_inside(settings.points_lps_mm, scan.volume)
    anatomy, warnings = _find_anatomy(chain, settings, stages)

    weak: list[Mark] = []
    if detector is None:
        threshold = None
        with stages("outlining"):
            outlined = _outline_points(scan.volume, settings.points_lps_mm, outliner, warnings)
    else:
        threshold = settings.threshold or detector.card.thresholds[models.classifier]
        with stages("candidates"):
            chain.find_candidates()
        with stages("classifying"):
            marks = classify(chain, detector, models.classifier)
        with stages("outlining"):
            outlined, weak = outline_marks(scan.volume, marks, threshold, outliner)
        if not outlined:
            warnings.append(NO_MARKS)

    masks = {f"N{number}": mask for number, (mask, _) in enumerate(outlined, 1)}
    nodules = [
        assess_nodule(scan, anatomy, mask, id, "given" if given else "detected", confidence)
        for id, (mask, confidence) in zip(masks, outlined, strict=True)
    ]
    findings = Findings(
        scan=_scan_facts(scan),
        versions=models.versions,
        operating_point=threshold,
        warnings=(*scan.warnings, *warnings),
        seconds=stages.seconds,
        nodules=tuple(nodules),
        weak_marks=tuple(
            WeakMark(
                center_lps_mm=tuple(mark.center_lps_mm),
                diameter_mm=round(mark.diameter_mm, 1),
                confidence=float(f"{mark.confidence:.4g}"),
            )
            for mark in weak[: max(MAX_MARKS - len(nodules), 0)]
        ),
    )
    return Analysis(findings, masks, dict(anatomy.lungs))


def read_lobes(path: Path, scan: Scan) -> Lobes:
    return identify_lobes(read_contours(path, scan))


def _outline_points(
    volume: Volume, points_lps_mm: Sequence[Sequence[float]], outliner: Model, warnings: list[str]
) -> list[tuple[Mask, float]]:
    outlines = [outline_nodule(volume, point, outliner) for point in points_lps_mm]
    warnings.append(NOT_SEARCHED)
    for number, outline in enumerate(outlines, 1):
        if outline.certainty < MIN_CERTAINTY:
            warnings.append(
                f"There is no clear nodule at point {number}; check N{number}'s outline."
            )
        warnings += [
            f"N{earlier} and N{number} are the same nodule."
            for earlier, other in enumerate(outlines[: number - 1], 1)
            if same_nodule(outline.mask, other.mask)
        ]
    return [(outline.mask, 1.0) for outline in outlines]


def _find_anatomy(chain: Chain, settings: Settings, stages: Stages) -> tuple[Anatomy, list[str]]:
    try:
        with stages("lungs"):
            lungs = chain.lungs
    except NoLungsError:
        if len(settings.points_lps_mm) == 0:
            raise
        # A crop around a nodule can still be measured.
        return Anatomy({}, lobes=settings.lobes), ["No lungs were found, so the side is unknown."]
    with stages("border"):
        sides = {side: mask for side, mask in chain.repaired.by_side.items() if not mask.is_empty}
    return Anatomy(sides, lungs.are_whole, settings.lobes), lung_warnings(lungs)


def _require_inside(points_lps_mm: Sequence[Sequence[float]], volume: Volume) -> None:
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


def _scan_facts(scan: Scan) -> ScanFacts:
    series = scan.series
    return ScanFacts(
        name=scan.name,
        slice_thickness_mm=round(scan.slice_thickness_mm, 3),
        series_uid=series.uid if series else None,
        study_date=series.study_date if series else None,
        patient_key=(series.patient_key or None) if series else None,
    )
