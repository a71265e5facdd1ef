"""The ratings that LIDC's readers would give a nodule, as the trait model estimates them."""

from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from LungCADLib.models.loader import Model
from LungCADLib.nodules.appearance import appearance
from LungCADLib.nodules.closeup import Closeup


class Ratings(NamedTuple):
    """`texture` runs from 1 (non-solid) to 5 (solid), and `spiculation` from 1 to 5 (marked).

    `calcium` is the share of readers who would see a benign pattern of it.
    """

    texture: float
    spiculation: float
    calcium: float


@cache
def trait_model() -> Model:
    return Model("traits")


@lru_cache(maxsize=4)  # The type and the proposals ask in turn, for a few nodules at once.
def estimate_ratings(closeup: Closeup) -> tuple[Ratings, dict[str, float]]:
    """The ratings, and the appearance that they rest on."""
    model, numbers = trait_model(), appearance(closeup)
    batch = np.array([[numbers[name] for name in model.card.feature_names]])
    return Ratings(*model.run("ratings", batch)[0][0].tolist()), numbers
