"""`lungcad train outliner`: from outlined nodules to a model folder."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from LungCADLib.models.card import ModelCard
from LungCADLib.models.loader import Model
from LungCADLib.studies.learning.export import write_model
from LungCADLib.training.onnx_networks import to_onnx
from LungCADLib.training.outliner.scoring import score_on_crops, score_on_scans
from LungCADLib.training.outliner.training import SETTINGS, train_outliner
from LungCADLib.training.preparation import crop_simulator, seeded_device
from LungCADLib.training.recipes import OutlinerRecipe
from LungCADLib.training.training_data import AnnotatedScan, describe, outlined_nodules
from LungCADLib.training.work import Work

MAX_HOSTS, MAX_SCORED = 60, 60


def build_outliner(
    scans: Sequence[AnnotatedScan],
    cohort: Path,
    recipe: OutlinerRecipe,
    credit: str,
    work_folder: Path,
    out: Path,
) -> ModelCard:
    """Lesions are painted into the scans without a reference nodule, if there are any.

    The nodules of some other scans are kept for scoring.
    """
    hosts = ([scan for scan in scans if not scan.nodules] or scans[:1])[:MAX_HOSTS]
    unseen = [scan for scan in scans if scan.nodules and scan not in hosts][:MAX_SCORED]
    learnt, held_out = outlined_nodules(cohort, unseen)
    training = asdict(recipe) | describe(hosts, learnt)
    work = Work(work_folder, training)

    def train() -> bytes:
        with seeded_device(recipe.seed, "outliner") as rng:
            simulator = crop_simulator(hosts, learnt, work, "outliner", rng)
            network = train_outliner(simulator, recipe.steps, recipe.batch)
        return to_onnx(network, SETTINGS.patch_voxels)

    parts = {"network": work.step("network.onnx", train)}
    card = ModelCard(
        task="outliner",
        name="outliner",
        files={"network": "network.onnx"},
        preprocessing=asdict(SETTINGS),
        training=training | {"credit": credit},
    )
    write_model(out, card, parts)
    model = Model("outliner", out)
    figures = {"held_out_patients": score_on_crops(model, held_out)}
    if unseen:
        figures["whole_scans"] = score_on_scans(model, unseen)
    card = card.model_copy(update={"figures": figures})
    write_model(out, card, parts)
    return card
