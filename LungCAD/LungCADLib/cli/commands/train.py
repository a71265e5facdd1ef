"""`lungcad train`: the chest network, the detector or the outliner, on your own scans."""

import argparse
import json
from dataclasses import fields
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from LungCADLib.errors import InputError

if TYPE_CHECKING:
    from LungCADLib.models.card import ModelCard


def register(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser("train", help="train a detector, an outliner or a chest network")
    models = parser.add_subparsers(dest="model", required=True)
    detector = _add_model(models, "detector", "finds nodules")
    detector.add_argument(
        "--implants-only", action="store_true", help="keep the scans' own nodules for scoring"
    )
    detector.add_argument(
        "--no-forest", dest="forest", action="store_false", help="leave out the paper's forest"
    )
    detector.add_argument(
        "--variants", type=_count, help="simulated copies of a scan, for the forest (default 4)"
    )
    detector.add_argument(
        "--chest-work",
        type=Path,
        metavar="DIR",
        help="the --work of a chest network on the same scans, to score with its folds",
    )
    outliner = _add_model(models, "outliner", "outlines a nodule from a point")
    for learner in (detector, outliner):
        learner.add_argument(
            "--nodules",
            type=Path,
            required=True,
            metavar="COHORT.csv",
            help="outlined nodules, with a patient column",
        )
    chest = _add_model(models, "chest", "labels the lungs, their dense parts and masses")
    for folded in (detector, chest):
        folded.add_argument(
            "--unmarked",
            type=Path,
            metavar="DIR",
            help="more scans, never scored; list their lesions in --excluded",
        )
        folded.add_argument("--folds", type=_count, help="default 3")
        folded.add_argument(
            "--first-fold-only", action="store_true", help="train, score and save only that fold"
        )
    parser.set_defaults(run=run)


def _add_model(models: argparse._SubParsersAction, name: str, job: str) -> argparse.ArgumentParser:
    parser = models.add_parser(name, help=job)
    for option, metavar, text in (
        ("--scans", "DIR", "DICOM series or image files, at any depth"),
        ("--reference", "FILE", "their nodules, in LUNA16's columns"),
        ("--work", "DIR", "for finished steps; a rerun resumes from it"),
        ("--out", "DIR", "the model folder"),
    ):
        parser.add_argument(option, type=Path, required=True, metavar=metavar, help=text)
    parser.add_argument(
        "--excluded", type=Path, metavar="FILE", help="findings that count neither way"
    )
    parser.add_argument("--steps", type=_count, help="training steps of each network")
    parser.add_argument("--batch", type=_count, help="simulated samples in a step")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--credit", default="", help="whose data it is, for the model's card")
    return parser


def run(arguments: argparse.Namespace) -> int:
    if missing := [name for name in ("torch", "sklearn", "skl2onnx") if not find_spec(name)]:
        raise InputError(f"Training needs {', '.join(missing)}: pip install '.[train]'")
    if arguments.work.resolve().is_relative_to(arguments.out.resolve()):
        raise InputError("--work must lie outside --out, which is replaced whole")
    from LungCADLib.results.manifest import result_folder

    with result_folder(arguments.out) as folder:
        card = _build(arguments, folder)
    print(json.dumps(card.figures, indent=2))
    return 0


def _build(arguments: argparse.Namespace, folder: Path) -> "ModelCard":
    from LungCADLib.training import recipes
    from LungCADLib.training.chest.build import build_chest
    from LungCADLib.training.detector.build import build_detector
    from LungCADLib.training.outliner.build import build_outliner
    from LungCADLib.training.training_data import annotated_scans

    def told(recipe: Any) -> tuple[Any, str, Path, Path]:
        given = {field.name: getattr(arguments, field.name) for field in fields(recipe)}
        given = {name: value for name, value in given.items() if value is not None}
        return recipe(**given), arguments.credit, arguments.work, folder

    scans = annotated_scans(arguments.scans, arguments.reference, arguments.excluded)
    more = getattr(arguments, "unmarked", None)
    unmarked = annotated_scans(more, None, arguments.excluded) if more else []
    if arguments.model == "chest":
        return build_chest(scans, unmarked, *told(recipes.ChestRecipe))
    if arguments.model == "outliner":
        return build_outliner(scans, arguments.nodules, *told(recipes.OutlinerRecipe))
    return build_detector(
        scans, unmarked, arguments.nodules, *told(recipes.DetectorRecipe), arguments.chest_work
    )


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)
