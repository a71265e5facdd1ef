"""The detection paper's classifier: a random forest on the features of its screened candidates."""

from dataclasses import dataclass

import numpy as np

from LungCADLib.anatomy.chest import Chest
from LungCADLib.detection.chain import Chain
from LungCADLib.detection.marks import Search, Timer, one_mark_per_place
from LungCADLib.detection.paper.features import region_features
from LungCADLib.detection.paper.screening import DEFAULT_CHAIN, ChainSettings
from LungCADLib.geometry.volume import Volume
from LungCADLib.models.loader import Model


@dataclass(frozen=True)
class ForestSettings:
    chain: ChainSettings = DEFAULT_CHAIN


class ForestDetector:
    def __init__(self, model: Model) -> None:
        self._model, self._settings = model, model.settings(ForestSettings)

    def search(self, volume: Volume, chest: Chest, stage: Timer) -> Search:
        chain = Chain(volume, self._settings.chain)
        with stage("border"):
            _ = chain.repaired
        with stage("candidates"):
            regions = chain.screened
        if not regions:
            return Search([])
        with stage("classifying"):
            features = np.stack([region_features(region) for region in regions])
            votes = self._model.run("forest", features)[0][:, 1].clip(0, 1)
        return Search(one_mark_per_place([region.candidate for region in regions], votes))
