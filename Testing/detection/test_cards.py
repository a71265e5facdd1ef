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


def test_a_card_without_a_calibration_is_refused_by_name(tmp_path):
    model = with_card(tmp_path / "model", lambda card: card["preprocessing"].pop("calibration"))
    with pytest.raises(InputError, match=r"preprocessing\.calibration is missing"):
        load_detector(model)


def test_a_card_without_its_networks_is_refused_by_name(tmp_path):
    model = with_card(tmp_path / "model", lambda card: card.update(files={}))
    with pytest.raises(InputError, match=r"card\.json"):
        load_detector(model)
