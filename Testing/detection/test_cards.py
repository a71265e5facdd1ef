"""A detector is chosen by its card, and does what the card says."""

import json
import shutil

import pytest

from LungCADLib.detection.detectors import load_detector
from LungCADLib.errors import InputError
from LungCADLib.models.loader import SHIPPED, Model


def with_card(folder, change):
    shutil.copytree(SHIPPED / "detector", folder)
    card = json.loads((folder / "card.json").read_bytes())
    change(card)
    (folder / "card.json").write_text(json.dumps(card))
    return Model("detector", folder)


def test_a_card_without_a_confidence_is_refused_by_name(tmp_path):
    layout = {"layout": {}}
    model = with_card(tmp_path / "model", lambda card: card.update(preprocessing=layout))
    with pytest.raises(InputError, match=r"preprocessing\.calibration is missing"):
        load_detector(model)


def test_a_card_of_0_2_0_is_obeyed(tmp_path):
    told = {"layout": {}, "calibration": [0.8, -5], "mass_bonus": 2, "favour": [0, 0, 1, 1, 3]}
    model = with_card(tmp_path / "model", lambda card: card.update(preprocessing=told))
    clues = {"judge": 4, "proposer": 2, "mass": 0.5, "diameter_mm": 45, "slice_mm": 2.5}
    clues |= {"lung": 0.0, "lung_nearby": 0.5}
    bonuses = 0.5 * 2 + 2 * 0.5 + 3 - 1.2 - 3 - 6 / 2
    assert load_detector(model).confidence.logit(clues) == pytest.approx(0.8 * (4 + bonuses) - 5)


def test_a_card_without_its_networks_is_refused_by_name(tmp_path):
    model = with_card(tmp_path / "model", lambda card: card.update(files={}))
    with pytest.raises(InputError, match=r"card\.json"):
        load_detector(model)
