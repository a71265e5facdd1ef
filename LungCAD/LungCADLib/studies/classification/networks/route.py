"""One network as a route of a study."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch

from LungCADLib.malignancy.inputs import PatchInput
from LungCADLib.studies.cache import file_stamps
from LungCADLib.studies.classification.networks.model import NoduleNetwork, export_network
from LungCADLib.studies.classification.networks.training import infer, train
from LungCADLib.studies.classification.routes import Fit, Training
from LungCADLib.studies.classification.settings import NetworkSettings, TrainingSettings

_CHECKED_EXAMPLES = 8


@dataclass(frozen=True)
class NetworkRoute:
    settings: NetworkSettings
    recipe: TrainingSettings
    weights_stamp: object = None  # So that the cache notices a changed file.

    @classmethod
    def checked(cls, settings: NetworkSettings, recipe: TrainingSettings) -> Self:
        """Builds the network once, so that a wrong name or missing weights stop the study now."""
        NoduleNetwork(settings)
        weights = settings.weights
        return cls(settings, recipe, file_stamps(weights) if isinstance(weights, Path) else None)

    @property
    def title(self) -> str:
        return self.settings.name

    @property
    def models(self) -> tuple[str, ...]:
        return (self.settings.name,)

    def input(self, spacing_mm: float) -> PatchInput:
        return PatchInput(spacing_mm=spacing_mm)

    def only(self, models: Sequence[str]) -> Self:
        return self

    def fit(self, training: Training, test: np.ndarray, export: str | None = None) -> Fit:
        torch.manual_seed(training.seed)
        network = NoduleNetwork(self.settings)
        facts = train(network, training, self.recipe)
        scores, activations = infer(network, test, self.recipe.batch_size)
        examples = training.values[:_CHECKED_EXAMPLES]
        return Fit(scores[None], facts, activations, lambda _: export_network(network, examples))
