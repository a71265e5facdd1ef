"""The Brock (PanCan) full model with spiculation. doi:10.1056/NEJMoa1214726"""

import math
from typing import NamedTuple

from LungCADLib.guidelines.facts import Density, Patient

_DENSITY_TERMS = {"solid": 0.0, "part-solid": 0.377, "non-solid": -0.1276}
_ADULT_YEARS = (18, 100)


class Risk(NamedTuple):
    """The chance of a cancer diagnosis within 2 to 4 years, and what it rests on or lacks."""

    probability: float | None
    rule: str


def brock_risk(
    patient: Patient,
    density: Density,
    axial_long_mm: float,
    upper_lobe: bool | None,
    nodule_count: int,
    spiculated: bool | None,
) -> Risk:
    """The risk of one nodule. A missing input gives no score; it never counts as "no"."""
    inputs = {
        "age": patient.age_years,
        "sex": patient.sex,
        "family history": patient.family_history,
        "emphysema": patient.emphysema,
        "lobe": upper_lobe,
        "spiculation": spiculated,
    }
    if missing := [name for name, value in inputs.items() if value is None]:
        return Risk(None, f"No score without: {', '.join(missing)}.")
    assert patient.age_years is not None
    terms = {
        "family history": 0.2961 * bool(patient.family_history),
        "emphysema": 0.2953 * bool(patient.emphysema),
        "upper lobe": 0.6581 * bool(upper_lobe),
        "spiculation": 0.7729 * bool(spiculated),
    }
    logit = (
        -6.7892
        + 0.0287 * (patient.age_years - 62)
        + 0.6011 * (patient.sex == "female")
        - 5.3854 * ((axial_long_mm / 10) ** -0.5 - 1.58113883)
        + _DENSITY_TERMS[density]
        - 0.0824 * (nodule_count - 4)
        + sum(terms.values())
    )
    present = "".join(f", {name}" for name, term in terms.items() if term)
    return Risk(
        1 / (1 + math.exp(-logit)),
        f"From age {patient.age_years:g}, {patient.sex}, {density}, {axial_long_mm:.1f} mm, "
        f"{nodule_count} nodule{'s' * (nodule_count != 1)}{present}.",
    )


def brock_bounds(
    patient: Patient,
    density: Density,
    axial_long_mm: float,
    upper_lobe: bool | None,
    spiculated: bool | None,
) -> tuple[float, float]:
    """The lowest and the highest risk that the missing inputs allow, for the nodule by itself.

    Other nodules would lower the risk, and must not soften the advice that rests on it.
    """
    bounds = []
    for worst in (False, True):
        unknown = {"age_years": _ADULT_YEARS[worst], "sex": "female" if worst else "male"}
        unknown |= {"family_history": worst, "emphysema": worst}
        filled = Patient.model_validate(unknown | patient.model_dump(exclude_none=True))
        upper, spicules = (worst if fact is None else fact for fact in (upper_lobe, spiculated))
        bounds.append(brock_risk(filled, density, axial_long_mm, upper, 1, spicules)[0] or 0.0)
    return bounds[0], bounds[1]
