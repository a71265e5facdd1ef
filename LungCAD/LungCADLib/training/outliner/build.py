"""`lungcad train outliner`: from outlined nodules to a model, with its held-out figures."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from LungCADLib.models.card import ModelCard
from LungCADLib.models.loader import Model
from LungCADLib.studies.learning.export import write_model
from LungCADLib.training.onnx_networks import to_onnx
from LungCADLib.training.outliner.scoring import diameter_bias, score_on_crops, score_on_scans
from LungCADLib.training.outliner.training import train_outliner
from LungCADLib.training.preparation import crop_simulator, seeded_device
from LungCADLib.training.recipes import OutlinerRecipe
from LungCADLib.training.simulation.clicks import SETTINGS
from LungCADLib.training.training_data import AnnotatedScan, describe, outlined_nodules
from LungCADLib.training.work import WorkFolder

MAX_HOSTS, MAX_SCORED = 60, 60
# A vote exponent is fitted between these two, of which the second gives the wider outlines.
EXPONENTS, CALIBRATING_NODULES = (1.15, 0.7), 400


def build_outliner(
    scans: Sequence[AnnotatedScan],
    unmarked: Sequence[AnnotatedScan],
    cohort: Path,
    recipe: OutlinerRecipe,
    work: WorkFolder,
) -> tuple[ModelCard, dict[str, bytes]]:
    """The outliner's card and weights.

    Lesions are painted into the `unmarked` scans, and those without a reference nodule. The
    nodules of the other scans are kept for scoring.
    """
    hosts = ([scan for scan in (*scans, *unmarked) if not scan.nodules] or scans[:1])[:MAX_HOSTS]
    unseen = [scan for scan in scans if scan.nodules and scan not in hosts][:MAX_SCORED]
    learnt, held_out = outlined_nodules(cohort, unseen)
    data = describe(hosts, learnt)
    checkpoint = work.checkpoint("outliner", data, recipe.batch, recipe.seed)
    with seeded_device(recipe.seed, "outliner") as rng:
        simulator = crop_simulator(hosts, learnt, work, rng)
        network = train_outliner(simulator, recipe.steps, recipe.batch, checkpoint)

    parts = {"network": to_onnx(network, SETTINGS.patch_voxels)}

    def saved(exponent: float, hazy_exponent: float) -> Model:
        settings = replace(SETTINGS, vote_exponent=exponent, hazy_vote_exponent=hazy_exponent)
        card = ModelCard(
            task="outliner",
            name="outliner",
            files={"network": "network.onnx"},
            preprocessing=asdict(settings),
            training=asdict(recipe) | data,
        )
        write_model(work.model_folder("outliner"), card, parts)
        return Model("outliner", work.model_folder("outliner"))

    def fitted_exponent(density: str) -> float:
        """The one that makes such nodules as wide as their readers drew them."""
        nodules = [nodule for nodule in learnt if nodule.density == density] or learnt
        some = nodules[:: max(len(nodules) // CALIBRATING_NODULES, 1)]
        biases = [diameter_bias(saved(exponent, exponent), some) for exponent in EXPONENTS]
        return round(float(np.interp(0, biases, EXPONENTS)), 2)

    model = saved(fitted_exponent("solid"), fitted_exponent("non-solid"))
    figures = {"held_out_patients": score_on_crops(model, held_out)}
    if unseen:
        figures["whole_scans"] = score_on_scans(model, unseen)
    return model.card.model_copy(update={"figures": figures}), parts
