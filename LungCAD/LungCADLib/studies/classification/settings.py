"""The settings of a classification study's file."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    Field,
    field_validator,
    model_validator,
)

from LungCADLib.fusion import check_method
from LungCADLib.malignancy.cropping import CropRule
from LungCADLib.malignancy.inputs import Fusion
from LungCADLib.radiomics.settings import RadiomicsSettings
from LungCADLib.studies.study_file import Section, StudyPath
from LungCADLib.tables import column_key

Classifier = Literal["logistic", "mlp", "forest", "lda", "lightgbm", "catboost"]
DescriptorModel = Literal["traits-ensemble", "traits-linear", "traits-trees"]
SVM = "svm"
PAPER_FUSION = Fusion(method="spectrum", threshold=0.7)


def _check_spacing(spacing_mm: float) -> float:
    return RadiomicsSettings(spacing_mm).spacing_mm


Spacing = Annotated[float, AfterValidator(_check_spacing)]
Share = Annotated[float, Field(gt=0, le=1)]


class CohortSettings(Section):
    """The cohort table, how its labels are spelled, and which other columns the study uses."""

    table: StudyPath
    benign: tuple[str, ...] = ("benign", "0")
    malignant: tuple[str, ...] = ("malignant", "1")
    ratings: str | None = None
    fold: str | None = None
    clinical: tuple[str, ...] = ()
    clinical_table: StudyPath | None = None
    credit: str = ""

    @model_validator(mode="after")
    def _labels_differ(self) -> Self:
        if both := set(map(str.casefold, self.benign)) & set(map(str.casefold, self.malignant)):
            raise ValueError(f"{both.pop()!r} is listed as both benign and malignant")
        if "label" in map(column_key, self.clinical):
            raise ValueError("the label can't be a clinical column")
        return self


class ExternalSettings(Section):
    """The external cohort: a second table, or the rows of the first that `column` picks."""

    table: StudyPath | None = None
    column: str | None = None
    values: tuple[str, ...] = ()
    at_least: float | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        rules = bool(self.values) + (self.at_least is not None)
        if bool(self.table) == bool(self.column) or rules != bool(self.column):
            raise ValueError("give either a table, or a column and its values or at_least")
        return self


class FeatureSettings(Section):
    """How radiomic features are computed, or else the `table` that they are read from."""

    table: StudyPath | None = None
    size_column: str | None = None
    shape: bool = True
    bin_width: float = RadiomicsSettings.bin_width
    log_sigmas_mm: tuple[float, ...] = RadiomicsSettings.log_sigmas_mm
    engine: str = RadiomicsSettings.engine

    def at(self, spacing_mm: float) -> RadiomicsSettings:
        return RadiomicsSettings(spacing_mm, self.bin_width, self.log_sigmas_mm, engine=self.engine)


class RouteASettings(Section):
    """Route A's tests. A `p_value` replaces the false discovery rate by a plain cut."""

    false_discovery_rate: Share = 0.05
    p_value: Share | None = None


class RouteBSettings(Section):
    correlation: Share = 0.9
    features: int = Field(default=38, ge=1)
    classifiers: tuple[Classifier, ...] = Field(default=get_args(Classifier), min_length=1)


class DescriptorSettings(Section):
    models: tuple[DescriptorModel, ...] = Field(default=get_args(DescriptorModel), min_length=1)


class Subgroup(Section):
    """The nodules whose number in `column`, or the median of several, is within the limits.

    Without a column it is the long axis in mm.
    """

    name: str
    column: str | None = None
    at_least: float | None = None
    at_most: float | None = None

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if self.at_least is None and self.at_most is None:
            raise ValueError("give at_least, at_most or both")
        return self


class NetworkSettings(Section):
    """A network, and the modules to `freeze` in training. For `compact`, see `NoduleNetwork`."""

    name: str
    weights: Literal["imagenet", "random"] | StudyPath = Field(
        default="imagenet", union_mode="left_to_right"
    )
    freeze: tuple[str, ...] = ()
    compact: bool = False


class TrainingSettings(Section):
    """How networks are trained. The defaults are the paper's, where it gives one."""

    optimizer: Literal["adadelta", "adamw"] = "adadelta"
    lowest_rate: float = Field(default=1e-5, gt=0)
    highest_rate: float = Field(default=0.1, gt=0)
    cycle_epochs: int = Field(default=8, ge=1)
    focal_gamma: float = Field(default=2.0, ge=0)
    early_stopping: bool = True
    patience: int = Field(default=10, ge=0)
    epochs: int = Field(default=100, ge=1)
    batch_size: int = Field(default=16, ge=2)
    augment: bool = True

    @model_validator(mode="before")
    @classmethod
    def _rate_suits_optimizer(cls, given: Any) -> Any:
        is_adamw = isinstance(given, dict) and given.get("optimizer") == "adamw"
        return {"highest_rate": 3e-4} | given if is_adamw else given

    @model_validator(mode="after")
    def _rates_in_order(self) -> Self:
        if self.lowest_rate > self.highest_rate:
            raise ValueError("lowest_rate is above highest_rate")
        return self


class CompareSettings(Section):
    """The comparisons to run, with `models` or else with each route's first."""

    models: tuple[str, ...] = ()
    voxel_sizes_mm: tuple[Spacing, ...] = ()
    overlap_sizes_mm: tuple[Spacing, ...] = ()
    fusion_thresholds: tuple[Share, ...] = ()
    readers: bool = False


_NO_COMPARISON = CompareSettings()


class Study(Section):
    kind: Literal["classification"]
    format: Literal[1] = 1
    name: str = "Classification study"
    preset: Literal["default", "paper"] = "default"
    seed: int = Field(default=0, ge=0, lt=2**31)
    folds: int = Field(default=10, ge=2)
    spacing_mm: Spacing = RadiomicsSettings.spacing_mm
    shuffle_labels: bool = False
    save: str | None = None
    cohort: CohortSettings
    external: ExternalSettings | None = None
    fusion: Fusion = Fusion()
    crop: CropRule | None = None
    radiomics: FeatureSettings = FeatureSettings()
    traits: DescriptorSettings | None = None
    route_a: RouteASettings | None = None
    route_b: RouteBSettings | None = None
    network: tuple[NetworkSettings, ...] = ()
    training: TrainingSettings = TrainingSettings()
    compare: CompareSettings = _NO_COMPARISON
    subgroup: tuple[Subgroup, ...] = ()

    @property
    def models(self) -> list[str]:
        return [
            *(self.traits.models if self.traits else []),
            *([SVM] if self.route_a else []),
            *(self.route_b.classifiers if self.route_b else []),
            *(network.name for network in self.network),
        ]

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, given: dict[str, Any]) -> dict[str, Any]:
        """The preset fills in only what the file leaves out."""
        if given.get("preset") != "paper":
            return given
        filled: dict[str, Any] = {"fusion": {}, "radiomics": {}, "training": {}} | given
        for section, values, unless in (
            ("fusion", {"method": PAPER_FUSION.method}, None),
            ("radiomics", {"shape": False}, None),
            ("training", {"augment": False}, None),
            ("route_a", {"p_value": 1e-20}, "false_discovery_rate"),
        ):
            if isinstance(filled.get(section), dict) and unless not in filled[section]:
                filled[section] = values | filled[section]
        return filled

    @field_validator("fusion")
    @classmethod
    def _known_fusion(cls, fusion: Fusion) -> Fusion:
        check_method(fusion.method, fusion.threshold)
        return fusion

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self.radiomics.at(self.spacing_mm)
        if not (models := self.models):
            raise ValueError(
                "there is nothing to train; add [traits], [route_a], [route_b] or [[network]]"
            )
        if self.cohort.ratings and not self.traits:
            raise ValueError("only [traits] learns from ratings; add it, or remove ratings")
        has_radiomics = self.route_a or self.route_b
        if (self.cohort.clinical or self.compare.overlap_sizes_mm) and not has_radiomics:
            raise ValueError("clinical and overlap_sizes_mm need [route_a] or [route_b]")
        if self.radiomics.table and (self.traits or self.network or self.compare != _NO_COMPARISON):
            raise ValueError("[traits], [[network]] and [compare] need images, not a feature table")
        if self.cohort.fold and "folds" in self.model_fields_set:
            raise ValueError("give either folds, or the column fold under [cohort]")
        if twice := [name for name in models if models.count(name) > 1]:
            raise ValueError(f"the model {twice[0]!r} is listed twice")
        for name in filter(None, (self.save, *self.compare.models)):
            if name not in models:
                raise ValueError(f"{name!r} is none of this study's models: {', '.join(models)}")
        return self
