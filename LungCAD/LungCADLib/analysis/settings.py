"""What an analysis is told, and the models that this calls for."""

from pathlib import Path
from typing import Annotated, Any, Self

import SimpleITK as sitk
from pydantic import AfterValidator, Field, FiniteFloat, ValidationError

from LungCADLib import __version__
from LungCADLib.detection.detectors import Classifier, choose_classifier, load_detector
from LungCADLib.detection.marks import Detector
from LungCADLib.errors import InputError, Setting, faults
from LungCADLib.findings.exam import Exam
from LungCADLib.guidelines.facts import Frozen, Patient
from LungCADLib.malignancy.scorer import Scorer
from LungCADLib.models.loader import Model
from LungCADLib.nodules.ratings import trait_model


def _image(value: object) -> "sitk.Image":
    if not isinstance(value, sitk.Image):
        raise ValueError("must be a path or a SimpleITK image")
    return value


# Naming the class here would load SimpleITK, without which a DICOM scan is analysed.
FileOrImage = Path | Annotated[Any, AfterValidator(_image)]
# The command's options that are not named like their fields.
FIELD_OF_OPTION = {
    "at": "points_lps_mm",
    "model": "suspicion_model",
    "age": "age_years",
    "exam": "purpose",
}


class Settings(Frozen):
    """The options of one analysis, for the command, the button and the library alike.

    Models left out are the shipped ones, and `threshold` is the detector's own unless set.
    `classifier` is, unless set, the first that the detector's card has a threshold for. With
    `points_lps_mm`, those are outlined and nothing is searched for. `marks` are another
    detector's, to be rated beside ours. `spiculated` names every nodule that is, if that is known.
    """

    classifier: Classifier | None = None
    threshold: Annotated[float, Field(gt=0, le=1)] | None = None
    points_lps_mm: tuple[tuple[FiniteFloat, FiniteFloat, FiniteFloat], ...] = ()
    marks: FileOrImage | None = None
    lobes: FileOrImage | None = None
    detector: Path | None = None
    outliner: Path | None = None
    chest_model: Path | None = None
    suspicion_model: Path | None = None
    patient: Patient = Patient()
    exam: Exam = Exam()
    spiculated: tuple[str, ...] | None = None

    def __init__(self, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            raise wrong_setting(error) from None

    @classmethod
    def from_options(cls, **options: Any) -> Self:
        """Settings from flat keywords, named like the command's options or like the fields."""
        fields: dict[str, Any] = {"patient": {}, "exam": {}}
        for option, value in options.items():
            if option in ("patient", "exam") and not isinstance(value, str):
                fields[option] |= dict(value or {})
                continue
            name = FIELD_OF_OPTION.get(option, option)
            if name in Patient.model_fields:
                fields["patient"][name] = value
            elif name in Exam.model_fields:
                fields["exam"][name] = value
            else:
                fields[name] = value
        return cls(**fields)


class Models:
    """There is no detector, and no threshold, where points are given or `search` is off."""

    def __init__(self, settings: Settings, search: bool = True) -> None:
        self.chest = Model("chest", settings.chest_model)
        self.outliner = Model("outliner", settings.outliner)
        self.scorer = Scorer(settings.suspicion_model)
        self.versions = {
            "lungcad": __version__,
            "traits": trait_model().version,
            "chest": self.chest.version,
            "outliner": self.outliner.version,
            "suspicion": self.scorer.model.version,
        }
        self.detector: Detector | None = None
        self.threshold: float | None = None
        if search and len(settings.points_lps_mm) == 0:
            model = Model("detector", settings.detector)
            classifier = choose_classifier(model, settings.classifier)
            self.detector = load_detector(model, classifier)
            self.threshold = settings.threshold or model.card.thresholds[classifier]
            self.versions |= {"detector": model.version, "classifier": classifier}


def wrong_setting(error: ValidationError) -> InputError:
    """The error for a value that was refused, which names the setting as users give it."""
    fault = faults(error)[0]
    field = str(fault.place[0])
    if field in ("patient", "exam") and fault.place[1:]:
        field = str(fault.place[1])
    options = {field: option for option, field in FIELD_OF_OPTION.items()}
    return InputError(Setting(options.get(field, field)), f" {fault.problem}")
