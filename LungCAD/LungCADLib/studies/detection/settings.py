"""The settings of a detection study's file."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, field_validator, model_validator

from LungCADLib.detection.paper.features import FEATURE_NAMES
from LungCADLib.detection.paper.screening import DEFAULT_CHAIN, ChainSettings
from LungCADLib.studies.study_file import Section, StudyPath

Method = Literal["plain", "relieff", "genetic", "swarm", "firefly"]
Stage = Literal["border_repair", "screening"]

Trees = Annotated[int, Field(ge=1, le=2000)]
Features = Annotated[int, Field(ge=1, le=len(FEATURE_NAMES))]
Count = Annotated[int, Field(ge=1)]
Split = Annotated[int, Field(ge=2)]


class DataSettings(Section):
    """The scans and their annotations. `listed` picks scans, and `patients` says whose they are."""

    scans: tuple[StudyPath, ...] = Field(min_length=1)
    reference: StudyPath | None = None
    excluded: StudyPath | None = None
    lidc_xml: StudyPath | None = None
    readers: Count = 3
    listed: StudyPath | None = None
    patients: StudyPath | None = None

    @field_validator("scans", mode="before")
    @classmethod
    def _one_or_several(cls, given: Any) -> Any:
        return [given] if isinstance(given, str) else given

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.reference) == bool(self.lidc_xml):
            raise ValueError("give either reference (LUNA16's table) or lidc_xml (a folder)")
        if self.lidc_xml and self.excluded:
            raise ValueError("excluded goes with reference; LIDC's XML has its own")
        if self.reference and "readers" in self.model_fields_set:
            raise ValueError("readers goes with lidc_xml")
        return self


class ImplantSettings(Section):
    """How many nodules and masses of the cohort `donors` go into each scan."""

    donors: StudyPath
    nodules: int = Field(40, ge=1, le=200)
    masses: int = Field(2, ge=0, le=10)


class Hyperparameters(Section):
    """A forest's size. The defaults are the paper's Table 2."""

    trees: Trees = 230
    features: Features = 15
    depth: Count = 18
    min_split: Split = 5
    min_leaf: Count = 2


class SearchSettings(Section):
    """The size of each tree's search, which judges features on `examples` of its candidates."""

    population: int = Field(default=16, ge=2, le=200)
    iterations: Count = 15
    examples: int = Field(default=128, ge=4, le=1000)


class CurveSettings(Section):
    """The values along each validation curve. An empty list leaves that curve out."""

    trees: tuple[Trees, ...] = (100, 230, 350, 500)
    features: tuple[Features, ...] = (1, 3, 5, 10, 15, 20, 25)
    depth: tuple[Count, ...] = (2, 4, 6, 10, 18, 20)
    min_split: tuple[Split, ...] = (2, 5, 10, 20)
    min_leaf: tuple[Count, ...] = (1, 2, 3, 4, 5)


class Study(Section):
    kind: Literal["detection"]
    format: Literal[1] = 1
    name: str = "Detection study"
    credit: str = ""
    seed: int = Field(0, ge=0, lt=2**31)
    folds: int = Field(5, ge=2)
    forests: tuple[Method, ...] = Field(get_args(Method), min_length=1)
    save: Method | None = None
    gallery: int = Field(12, ge=0, le=60)
    without: tuple[Stage, ...] = ()
    data: DataSettings
    candidates: ChainSettings = DEFAULT_CHAIN
    implants: ImplantSettings | None = None
    hyperparameters: Hyperparameters = Hyperparameters()
    search: SearchSettings = SearchSettings()
    curves: CurveSettings = CurveSettings()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(set(self.forests)) < len(self.forests):
            raise ValueError("a forest is listed twice")
        if off := [stage for stage in self.without if not getattr(self.candidates, stage)]:
            raise ValueError(f"without names {off[0]!r}, which [candidates] switches off already")
        if self.save and self.save not in self.forests:
            raise ValueError(f"save names {self.save!r}, which is not among the forests")
        return self
