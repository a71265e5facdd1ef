"""`lungcad train outliner`: from outlined nodules to a model, with its held-out figures."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from LungCADLib.models.card import ModelCard
from LungCADLib.models.loader import Model
from LungCADLib.studies.learning.export import write_model
from LungCADLib.training.onnx_networks import to_onnx
from LungCADLib.training.outliner.scoring import score_on_crops, score_on_scans
from LungCADLib.training.outliner.training import train_outliner
from LungCADLib.training.preparation import crop_simulator, seeded_device
from LungCADLib.training.recipes import OutlinerRecipe
from LungCADLib.training.simulation.clicks import SETTINGS
from LungCADLib.training.training_data import AnnotatedScan, describe, outlined_nodules
from LungCADLib.training.work import WorkFolder

MAX_HOSTS, MAX_SCORED = 60, 60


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
    card = ModelCard(
        task="outliner",
        name="outliner",
        files={"network": "network.onnx"},
        preprocessing=asdict(SETTINGS),
        training=asdict(recipe) | data,
    )
    write_model(work.model_folder("outliner"), card, parts)
    model = Model("outliner", work.model_folder("outliner"))
    figures = {"held_out_patients": score_on_crops(model, held_out)}
    if unseen:
        figures["whole_scans"] = score_on_scans(model, unseen)
    return card.model_copy(update={"figures": figures}), parts
