"""Choosing the detector that a model's card describes."""

from typing import Literal, cast, get_args

from LungCADLib.detection.marks import Detector
from LungCADLib.errors import InputError
from LungCADLib.models.loader import Model

Classifier = Literal["network", "forest"]


def choose_classifier(model: Model, wanted: Classifier | None) -> Classifier:
    """The wanted one or, without a wish, the first that the card has a threshold for."""
    offered = [name for name in model.card.thresholds if name in get_args(Classifier)]
    if not offered or wanted not in (None, *offered):
        raise InputError(
            f"The detector in {model.folder} has no {wanted or 'classifier'}"
            + (f"; it has the {' and the '.join(offered)}" if offered else "")
        )
    return cast(Classifier, wanted or offered[0])


def load_detector(model: Model, classifier: Classifier = "network") -> Detector:
    """Only the chosen kind is imported, since the paper's chain brings much with it."""
    if classifier == "forest":
        from LungCADLib.detection.paper.forest import ForestDetector

        return ForestDetector(model)
    if "screener" in model.card.files:
        from LungCADLib.detection.paper.cascade import CascadeDetector

        return CascadeDetector(model)
    from LungCADLib.detection.dense import DenseDetector

    return DenseDetector(model)
