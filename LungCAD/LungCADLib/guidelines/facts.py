"""Facts about a patient or a nodule that a clinician gives. None means unknown, and not "no"."""

from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

Side = Literal["right", "left"]
Lobe = Literal["upper", "middle", "lower"]
Point = Annotated[
    tuple[float, float, float], BeforeValidator(lambda lps_mm: tuple(np.round(lps_mm, 2).tolist()))
]
# Where a finding stands with the reader.
State = Literal["proposed", "accepted", "rejected"]
Density = Literal["solid", "part-solid", "non-solid"]
Category = Literal["0", "1", "2", "3", "4A", "4B", "4X"]
Trait = Literal["calcified", "fat", "perifissural", "spiculated", "cavity"]


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Patient(Frozen):
    """Facts about the patient. `family_history` is of lung cancer; `risk` is Fleischner's."""

    age_years: float | None = Field(default=None, ge=0, le=120)
    sex: Literal["female", "male"] | None = None
    family_history: bool | None = None
    emphysema: bool | None = None
    risk: Literal["low", "high"] | None = None
    known_cancer: bool | None = None
    immunosuppressed: bool | None = None


class NoduleFacts(Frozen):
    """What a clinician saw in one nodule, or knows of it.

    `juxtapleural` means the benign kind: smooth, and oval, lentiform or triangular.
    `suspicious` means further signs of cancer, as for Lung-RADS 4X. `history` overrules a
    comparison, or stands in for one. `cyst_category` is that of an atypical cyst.
    """

    spiculated: bool | None = None
    benign: Literal["calcium", "fat", "work-up"] | None = None
    juxtapleural: bool = False
    airway: Literal["subsegmental", "segmental"] | None = None
    cyst_category: Literal["3", "4A", "4B"] | None = None
    cavity: bool = False
    suspicious: bool = False
    slow_growth: bool = False
    history: Literal["new", "stable", "growing"] | None = None
    prior_category: Category | None = None
