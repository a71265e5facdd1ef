"""`lungcad train chest`: from scans of mostly healthy lungs to a model folder.

The scans need no labels. A threshold outlines their lungs, and a first network, which learns from
a few organ label maps, labels their organs. Each fold then trains without some of the scans, and
is scored on those. The first fold's network then goes on with every scan, and the mean of its
weights before and after that is saved.
"""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import asdict
from functools import partial
from pathlib import Path

from torch import nn
from torch.optim.swa_utils import AveragedModel
from tqdm import tqdm

from LungCADLib.anatomy.chest_labels import ORGANS, ChestSettings
from LungCADLib.models.card import ModelCard
from LungCADLib.models.loader import Model
from LungCADLib.studies.cache import step_rng
from LungCADLib.studies.learning.export import write_model
from LungCADLib.training.chest.label_maps import (
    LabelMap,
    drawn_ct,
    labelled_organs,
    read_label_maps,
)
from LungCADLib.training.chest.scoring import chest_figures, score_chest
from LungCADLib.training.chest.training import train_chest
from LungCADLib.training.networks import ChestNetwork
from LungCADLib.training.onnx_networks import to_onnx
from LungCADLib.training.packing import pack_body, pack_drawn_body
from LungCADLib.training.preparation import assign_folds, seeded_device
from LungCADLib.training.recipes import ChestRecipe
from LungCADLib.training.simulation.chests import STEP_MM
from LungCADLib.training.simulation.sources import PackedScans
from LungCADLib.training.training_data import AnnotatedScan, describe
from LungCADLib.training.work import WorkFolder

_SETTINGS = ChestSettings(STEP_MM, organs=ORGANS)
_CARD = ModelCard(
    task="chest", name="chest", files={"network": "network.onnx"}, preprocessing=asdict(_SETTINGS)
)
# The network that labels the organs needs few steps. The last stretch takes this share of them.
LABELLING_STEPS, FINISHING_SHARE = 800, 0.15
CTS_PER_LABEL_MAP = 4


def build_chest(
    scans: Sequence[AnnotatedScan],
    unmarked: Sequence[AnnotatedScan],
    label_maps: Path | None,
    recipe: ChestRecipe,
    work: WorkFolder,
) -> tuple[ModelCard, dict[str, bytes]]:
    """The chest network's card and weights.

    The `unmarked` scans are further bodies for every fold to learn from, and are not scored.
    Without `label_maps`, the shipped chest network labels the organs.
    """
    every = [*scans, *unmarked]
    folds = assign_folds(scans, recipe.folds)[: 1 if recipe.first_fold_only else None]
    with seeded_device(recipe.seed, "chest"):
        start = ChestNetwork()
    maps = {body.name: body for body in read_label_maps(label_maps)} if label_maps else {}

    def packed(scan: AnnotatedScan, labeller: Model) -> Path:
        own = maps.get(scan.name)
        organs = (lambda _: own.organs) if own else partial(labelled_organs, labeller)
        source = labeller.version if not own else scan.name
        return work.file("bodies", partial(pack_body, scan, organs=organs), scan.facts, source)

    def trained(
        network: nn.Module, name: str, bodies: list[Path], steps: int, **options: float
    ) -> Model:
        batch = recipe.batch
        checkpoint = work.checkpoint(name, [path.name for path in bodies], batch, recipe.seed)
        with seeded_device(recipe.seed, name) as rng:
            scans = PackedScans(bodies, rng)
            train_chest(network, scans, rng, steps, batch, checkpoint, name == "organs", **options)
        exported = to_onnx(network, 2 * _SETTINGS.multiple, any_size=True)
        write_model(work.model_folder(name), _CARD, {"network": exported})
        return Model("chest", work.model_folder(name))

    labeller, drawn = Model("chest"), []
    if maps:
        real = [packed(scan, labeller) for scan in every if scan.name in maps]
        names = {scan.name for scan in every}
        drawn = [
            work.file("bodies", _drawing(body, recipe.seed, copy), name, recipe.seed, copy)
            for copy in range(CTS_PER_LABEL_MAP)
            for name, body in maps.items()
            if name not in names
        ]
        bodies = drawn + real * (len(drawn) // max(len(real), 1) or 1)
        labeller = trained(start, "organs", bodies, min(LABELLING_STEPS, recipe.steps))

    packed_bodies = {
        scan.key: packed(scan, labeller) for scan in tqdm(every, "Labelling organs", disable=None)
    }
    trials, results = [], []
    for number, tested in enumerate(folds, 1):
        patients = {scan.patient for scan in tested}
        bodies = [packed_bodies[scan.key] for scan in every if scan.patient not in patients]
        network = deepcopy(start)
        model = trained(network, f"fold-{number}", bodies + drawn[: len(drawn) // 4], recipe.steps)
        results.append((network, model))
        # Every fold has learnt from a scan with a label map, through the labeller.
        unseen = [scan for scan in tested if scan.name not in maps]
        for scan in tqdm(unseen, f"Scoring fold {number}", disable=None):
            score = partial(score_chest, scan, model, step_rng(recipe.seed, scan.key))
            trials.append(work.value("trials", score, scan.facts, model.version))

    network, model = results[0]
    name = f"all-after-{model.version.split()[-1]}"
    steps = max(round(FINISHING_SHARE * recipe.steps), 1)
    # The mean of the weights before and after that stretch is steadier than either.
    mean = AveragedModel(network, use_buffers=True)
    mean.update_parameters(network)
    trained(network, name, list(packed_bodies.values()), steps, pace=0.35)
    mean.update_parameters(network)
    training = asdict(recipe) | describe(every, []) | {"label_maps": len(maps)}
    card = _CARD.model_copy(update={"training": training, "figures": chest_figures(trials)})
    return card, {"network": to_onnx(mean.module, 2 * _SETTINGS.multiple, any_size=True)}


def _drawing(body: LabelMap, seed: int, copy: int) -> Callable[[Path], None]:
    rng = step_rng(seed, f"{body.name} {copy}")
    return lambda path: pack_drawn_body(drawn_ct(body, rng), body.lungs, body.organs, path)
