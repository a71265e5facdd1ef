"""`lungcad train`: the detector or the outliner, on your own scans."""

import argparse
import json
from dataclasses import fields
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from LungCADLib.errors import InputError


def register(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser("train", help="train a detector or an outliner")
    models = parser.add_subparsers(dest="model", required=True)
    detector = _add_model(models, "detector", "finds nodules")
    detector.add_argument("--folds", type=_count, help="default 3")
    detector.add_argument("--variants", type=_count, help="simulated copies of a scan (default 7)")
    detector.add_argument(
        "--implants-only", action="store_true", help="keep the scans' own nodules for scoring"
    )
    outliner = _add_model(models, "outliner", "outlines a nodule from a point")
    outliner.add_argument("--implants", type=_count, help="implanted patches (default 10000)")
    parser.set_defaults(run=run)


def _add_model(models: argparse._SubParsersAction, name: str, job: str) -> argparse.ArgumentParser:
    parser = models.add_parser(name, help=job)
    for option, metavar, text in (
        ("--scans", "DIR", "a subfolder or image file per scan"),
        ("--reference", "FILE", "their nodules, in LUNA16's columns"),
        ("--nodules", "COHORT.csv", "outlined nodules, with a patient column"),
        ("--work", "DIR", "for finished steps; a rerun resumes from it"),
        ("--out", "DIR", "the model folder"),
    ):
        parser.add_argument(option, type=Path, required=True, metavar=metavar, help=text)
    parser.add_argument(
        "--excluded", type=Path, metavar="FILE", help="findings that count neither way"
    )
    parser.add_argument("--steps", type=_count, help="training steps of each network")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--credit", default="", help="whose data it is, for the model's card")
    return parser


def run(arguments: argparse.Namespace) -> int:
    if missing := [name for name in ("torch", "sklearn", "skl2onnx") if not find_spec(name)]:
        raise InputError(f"Training needs {', '.join(missing)}: pip install '.[train]'")
    if arguments.work.resolve().is_relative_to(arguments.out.resolve()):
        raise InputError("--work must lie outside --out, which is replaced whole")
    from LungCADLib.results.manifest import result_folder
    from LungCADLib.studies.data.training_data import annotated_scans, outlined_nodules
    from LungCADLib.studies.training.detector import build as detector
    from LungCADLib.studies.training.outliner import build as outliner

    kinds: dict[str, Any] = {
        "detector": (detector.Recipe, detector.build_detector),
        "outliner": (outliner.Recipe, outliner.build_outliner),
    }
    recipe_type, build = kinds[arguments.model]
    chosen = {field.name: getattr(arguments, field.name) for field in fields(recipe_type)}
    recipe = recipe_type(**{name: value for name, value in chosen.items() if value is not None})
    with result_folder(arguments.out) as folder:
        scans = annotated_scans(arguments.scans, arguments.reference, arguments.excluded)
        learnt, held_out = outlined_nodules(arguments.nodules, scans)
        card = build(scans, learnt, held_out, recipe, arguments.credit, arguments.work, folder)
    print(json.dumps(card.figures, indent=2))
    return 0


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)
