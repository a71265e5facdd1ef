"""What an analysis is told, and the models that this calls for."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast, get_args

from LungCADLib import __version__
from LungCADLib.anatomy.lobes import Lobes
from LungCADLib.detection.classifiers import Classifier
from LungCADLib.errors import InputError
from LungCADLib.guidelines.facts import Exam, Patient
from LungCADLib.malignancy.scorer import Scorer
from LungCADLib.models.loader import Model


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
    suspicion_model: Path | None = None
    patient: Patient = field(default_factory=Patient)
    exam: Exam = field(default_factory=Exam)

    def __post_init__(self) -> None:
        if self.threshold is not None:
            check_threshold(self.threshold)


class Models:
    """There is no detector where points are given, or where `search` is off."""

    def __init__(self, settings: Settings, search: bool = True) -> None:
        self.outliner = Model("outliner", settings.outliner)
        self.scorer = Scorer(settings.suspicion_model)
        self.versions = {
            "lungcad": __version__,
            "outliner": self.outliner.version,
            "suspicion": self.scorer.model.version,
        }
        self.detector = None
        if search and len(settings.points_lps_mm) == 0:
            self.detector = Model("detector", settings.detector)
            self.classifier = _choose_classifier(self.detector, settings.classifier)
            self.versions |= {"detector": self.detector.version, "classifier": self.classifier}


def check_threshold(threshold: float) -> None:
    if not 0 < threshold <= 1:
        raise InputError(f"The threshold must be above 0 and at most 1, not {threshold}")


def _choose_classifier(detector: Model, wanted: Classifier | None) -> Classifier:
    offered = [name for name in detector.card.thresholds if name in get_args(Classifier)]
    if not offered or wanted not in (None, *offered):
        raise InputError(
            f"The detector in {detector.folder} has no {wanted or 'classifier'}"
            + (f"; it has the {' and the '.join(offered)}" if offered else "")
        )
    return cast(Classifier, wanted or offered[0])
