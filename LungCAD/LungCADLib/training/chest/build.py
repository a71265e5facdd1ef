"""`lungcad train chest`: from scans of mostly healthy lungs to a model folder.

Each fold trains a network without some of the scans, and is scored on those. The saved network
learns from every scan.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from tqdm import tqdm

from LungCADLib.anatomy.chest_labels import ChestSettings
from LungCADLib.models.card import ModelCard
from LungCADLib.models.loader import Model
from LungCADLib.studies.cache import step_rng
from LungCADLib.studies.learning.export import write_model
from LungCADLib.training.chest.scoring import chest_figures, score_chest
from LungCADLib.training.chest.training import train_chest
from LungCADLib.training.onnx_networks import to_onnx
from LungCADLib.training.preparation import assign_folds, packed_scans, seeded_device
from LungCADLib.training.recipes import ChestRecipe
from LungCADLib.training.simulation.chests import STEP_MM
from LungCADLib.training.training_data import AnnotatedScan, describe
from LungCADLib.training.work import Work

_SETTINGS = ChestSettings(STEP_MM)
_CARD = ModelCard(
    task="chest", name="chest", files={"network": "network.onnx"}, preprocessing=asdict(_SETTINGS)
)


def build_chest(
    scans: Sequence[AnnotatedScan],
    unmarked: Sequence[AnnotatedScan],
    recipe: ChestRecipe,
    credit: str,
    work_folder: Path,
    out: Path,
) -> ModelCard:
    """The `unmarked` scans are further bodies for every fold to learn from, and are not scored."""
    folds = assign_folds(scans, recipe.folds)[: 1 if recipe.first_fold_only else None]
    training = asdict(recipe) | describe([*scans, *unmarked], [])
    work = Work(work_folder, training)

    def trained(name: str, left_out: Sequence[AnnotatedScan]) -> dict[str, bytes]:
        def train() -> bytes:
            patients = {scan.patient for scan in left_out}
            seen = [scan for scan in (*scans, *unmarked) if scan.patient not in patients]
            with seeded_device(recipe.seed, name) as rng:
                bodies = packed_scans(seen, work, rng, whole_body=True)
                network = train_chest(bodies, rng, recipe.steps, recipe.batch)
            return to_onnx(network, 2 * _SETTINGS.multiple, any_size=True)

        return {"network": work.step(f"{name}/network.onnx", train)}

    def scored(scan: AnnotatedScan, model: Model) -> dict:
        def score() -> bytes:
            return json.dumps(score_chest(scan, model, step_rng(recipe.seed, scan.key))).encode()

        return json.loads(work.step(f"trials/{scan.key}.json", score))

    trials = []
    for number, tested in enumerate(folds, 1):
        folder = work.folder / f"fold-{number}" / "model"
        write_model(folder, _CARD, trained(f"fold-{number}", tested))
        model = Model("chest", folder)
        trials += [scored(scan, model) for scan in tqdm(tested, desc=f"Scoring fold {number}")]
    card = _CARD.model_copy(
        update={"training": training | {"credit": credit}, "figures": chest_figures(trials)}
    )
    write_model(
        out, card, trained("fold-1", folds[0]) if recipe.first_fold_only else trained("all", [])
    )
    return card
