"""Scoring one nodule with a saved model. It needs no training library."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import ValidationError

from LungCADLib.errors import InputError, faults
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.guidelines.facts import Patient
from LungCADLib.malignancy.columns import input_names, patient_row, row_values
from LungCADLib.malignancy.cropping import room_around, room_from_center
from LungCADLib.malignancy.descriptors import DESCRIPTORS, SIZE
from LungCADLib.malignancy.explanations import heat_on_scan, shapley_values
from LungCADLib.malignancy.inputs import (
    SCORER,
    TASK,
    DescriptorInput,
    PatchInput,
    Preprocessing,
    TableInput,
)
from LungCADLib.malignancy.merit import caution
from LungCADLib.malignancy.ranges import (
    enclosure_flags,
    fact_flags,
    feature_flags,
    plain_facts,
    room_flags,
)
from LungCADLib.models.card import CARD_FILE
from LungCADLib.models.loader import Model
from LungCADLib.tables import Row

_MOST_REASONS = 5
_LEAST_SHIFT = 0.005


@dataclass(frozen=True)
class Reason:
    """How far a feature moved the score (`shift`), by being `value` and not the median `typical`.

    A descriptor stands for its group, and carries its whole shift; `feature` is then in words.
    """

    feature: str
    value: float
    typical: float
    shift: float
    unit: str = ""

    def __str__(self) -> str:
        value, typical = (
            f"{number:.4g} {self.unit}".strip() for number in (self.value, self.typical)
        )
        return f"{self.feature} {value} (typical {typical}): {self.shift:+.2f}"


@dataclass(frozen=True)
class Score:
    """A nodule's suspicion, and what explains it.

    A feature model gives `reasons`, the strongest first; a network gives `heat_map`, on the scan's
    voxels. `flags` say how the nodule lies outside what the model was trained on, and first of all
    if the model does not beat size alone.
    """

    suspicion: float
    flags: tuple[str, ...]
    reasons: tuple[Reason, ...] = ()
    heat_map: Volume | None = None


class Scorer:
    def __init__(self, folder: Path | None = None, has_table: bool = False) -> None:
        """The model that a study saved in `folder`, or else the shipped one.

        A model may take the patient's age and sex. One that takes any other column of a table is
        refused unless the caller `has_table`.
        """
        self.model = Model(TASK, folder)
        card = self.model.card
        where = f"The {CARD_FILE} in {self.model.folder}"
        try:
            self.preprocessing = Preprocessing.model_validate(card.preprocessing)
        except ValidationError as error:
            raise InputError(f"{where} is not valid: {faults(error)[0]}") from error
        if SCORER not in card.files:
            raise InputError(f"{where} names no file for '{SCORER}'")
        scaling = self.preprocessing.scaling
        if not self.is_network and not (scaling and len(scaling.median) == len(card.feature_names)):
            raise InputError(f"{where} lacks a scaling for each of its features")
        columns = self.preprocessing.columns
        others = [column for column in columns if not (column.patient_fact and self.sees_images)]
        if others and not has_table:
            raise InputError(
                f"The model in {self.model.folder} takes columns of a table, such as "
                f"{others[0].name}, so only `lungcad predict` can use it. An analysis can give a "
                "model only the age, and the sex where the study spelled it female and male"
            )
        self.caution = caution(card.figures)

    @property
    def is_network(self) -> bool:
        return isinstance(self.preprocessing.input, PatchInput)

    @property
    def sees_images(self) -> bool:
        return not isinstance(self.preprocessing.input, TableInput)

    @property
    def takes_patient(self) -> bool:
        """Whether its scores depend on the patient's age or sex."""
        return any(column.patient_fact for column in self.preprocessing.columns)

    def score(
        self, volume: Volume, mask: Mask, row: Row | None = None, patient: Patient | None = None
    ) -> Score:
        """Score a nodule. `volume` is a whole scan or a crop, in HU; `mask` may have any grid.

        A model with clinical columns takes them from `row`, or else from `patient`. What neither
        gives counts as typical, and the score's flags say so.
        """
        steps = self.preprocessing
        assert not isinstance(steps.input, TableInput)
        crop, inside = steps.crop.apply(volume, mask)
        flags = [self.caution] if self.caution else []
        flags += fact_flags(plain_facts(crop, inside), steps.ranges)
        is_framed = isinstance(steps.input, PatchInput) and steps.input.field_mm
        room = room_from_center(volume, mask) if is_framed else room_around(volume, mask)
        flags += room_flags(room, steps.crop)
        if isinstance(steps.input, PatchInput):
            patch = steps.input.patch(crop, inside)
            scores, activations = self.model.run(SCORER, patch.voxels[None])
            heat_map = heat_on_scan(activations[0], patch.grid, volume.grid)
            return Score(self._checked(scores[0]), tuple(flags), heat_map=heat_map)
        row = row or patient_row(steps.columns, patient or Patient())
        return self._score_features(steps.input.features(crop, inside) | self._cells(row), flags)

    def score_row(self, row: Row) -> Score:
        """Score a table's row, with a model that sees no image."""
        return self._score_features(self._cells(row), [self.caution] if self.caution else [])

    def _cells(self, row: Row) -> dict[str, float]:
        columns = self.preprocessing.columns
        return dict(zip(input_names(columns), row_values(columns, row), strict=True))

    def _score_features(self, features: dict[str, float], flags: list[str]) -> Score:
        names, scaling = self.model.card.feature_names, self.preprocessing.scaling
        assert scaling is not None
        if unknown := [name for name in names if name not in features]:
            raise InputError(f"The model needs {unknown[0]}, which its settings do not compute")
        values = np.array([features[name] for name in names])
        if not np.isfinite(values).any():
            raise InputError("None of the model's features has a value")
        scaled = scaling.apply(values)
        shifts = shapley_values(self._run, scaled)
        reasons = list(map(Reason, names, values.tolist(), scaling.median, shifts.tolist()))
        if isinstance(self.preprocessing.input, DescriptorInput):
            reasons, names = _by_group(reasons), tuple(map(_in_words, names))
            flags = enclosure_flags(features) + flags
        reasons = [reason for reason in reasons if abs(reason.shift) >= _LEAST_SHIFT]
        reasons.sort(key=lambda reason: -abs(reason.shift))
        flags = flags + feature_flags(names, values, scaling)
        suspicion = self._checked(self._run(scaled[None])[0])
        return Score(suspicion, tuple(flags), tuple(reasons[:_MOST_REASONS]))

    def _run(self, scaled: np.ndarray) -> np.ndarray:
        return self.model.run(SCORER, scaled)[0].reshape(len(scaled))

    def _checked(self, score: float) -> float:
        if not -1e-4 <= score <= 1 + 1e-4:  # A sum of float32 votes may overshoot a little.
            raise InputError(f"The model in {self.model.folder} gave {score}, which is no score")
        return float(np.clip(score, 0, 1))


def _in_words(name: str) -> str:
    return f"{DESCRIPTORS[name].group} ({DESCRIPTORS[name].words})"


def _by_group(reasons: list[Reason]) -> list[Reason]:
    """A reason for each group of descriptors, named for the one that pushed hardest its way."""
    groups: dict[str, list[Reason]] = {}
    for reason in reasons:
        groups.setdefault(DESCRIPTORS[reason.feature].group, []).append(reason)
    grouped = []
    for group, members in groups.items():
        shift = sum(member.shift for member in members)
        lead = (
            members[0] if group == SIZE else max(members, key=lambda reason: reason.shift * shift)
        )
        unit = DESCRIPTORS[lead.feature].unit
        decimals = 2 if not unit else 1 if unit in ("mm", "%") else 0
        value, typical = (round(number, decimals) + 0.0 for number in (lead.value, lead.typical))
        grouped.append(Reason(_in_words(lead.feature), value, typical, shift, unit))
    return grouped
