"""`lungcad train outliner`: from outlined nodules to a model folder."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from LungCADLib.models.card import ModelCard
from LungCADLib.models.loader import Model
from LungCADLib.nodules import outlining
from LungCADLib.studies.data.outlined import OutlinedNodule
from LungCADLib.studies.data.training_data import AnnotatedScan, describe
from LungCADLib.studies.training.export import write_model
from LungCADLib.studies.training.outliner.samples import collect_samples
from LungCADLib.studies.training.outliner.scoring import score_on_crops, score_on_scans
from LungCADLib.studies.training.outliner.training import train_outliner
from LungCADLib.studies.training.work import Work

MAX_HOSTS = 60


@dataclass(frozen=True)
class Recipe:
    steps: int = 6000
    implants: int = 10000
    seed: int = 0


def build_outliner(
    scans: Sequence[AnnotatedScan],
    learnt: Sequence[OutlinedNodule],
    held_out: Sequence[OutlinedNodule],
    recipe: Recipe,
    credit: str,
    work_folder: Path,
    out: Path,
) -> ModelCard:
    """Scans without a reference nodule take implants; the others are kept for scoring."""
    hosts = [scan for scan in scans if not scan.nodules][:MAX_HOSTS]
    training = asdict(recipe) | describe(hosts, learnt)

    def train() -> bytes:
        per_host = recipe.implants // max(len(hosts), 1)
        samples = collect_samples(learnt, (host.read() for host in hosts), per_host, recipe.seed)
        return train_outliner(samples, recipe.steps, recipe.seed)

    parts = {"network": Work(work_folder, training).step("network.onnx", train)}
    card = ModelCard(
        task="outliner",
        name="outliner",
        files={"network": "network.onnx"},
        preprocessing={
            "patch_voxels": outlining.PATCH_SIZE,
            "voxels_across_nodule": outlining.VOXELS_ACROSS,
        },
        training=training | {"credit": credit},
    )
    write_model(out, card, parts)
    model = Model("outliner", out)
    figures = {
        "held_out_patients": score_on_crops(model, held_out),
        "whole_scans": score_on_scans(model, scans),
    }
    card = card.model_copy(update={"figures": figures})
    write_model(out, card, parts)
    return card
