"""`lungcad train`: the chest network, the detector, the outliner or the traits, on your data."""

import argparse
import sys
from dataclasses import fields
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from LungCADLib.errors import InputError

if TYPE_CHECKING:
    from LungCADLib.models.card import ModelCard

UNFIT = 1
_DATA = ("scans", "reference", "nodules", "excluded", "unmarked")
_NEEDED = ("scans", "reference", "nodules", "work")


def register(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "train",
        help="train one of LungCAD's models on your own data",
        description="Train one of LungCAD's models on your own data. Each has its own --help.",
    )
    models = parser.add_subparsers(dest="model", required=True)
    detector = _add_network(models, "detector", "the networks that find nodules", adapts=True)
    detector.add_argument(
        "--reviews",
        type=Path,
        metavar="RESULTS",
        help="adapt the shipped detector to the reviewed results under this folder, instead of "
        "training a new one. Besides --out, it takes only --steps, --seed and --credit",
    )
    detector.add_argument(
        "--implants-only",
        action="store_true",
        help="don't learn from the scans' own nodules, and keep them all for scoring",
    )
    detector.add_argument(
        "--no-forest",
        dest="forest",
        action="store_false",
        help="don't also train the random forest that --classifier forest uses",
    )
    detector.add_argument(
        "--variants", type=_count, help="simulated copies of each scan for the forest (default 4)"
    )
    detector.add_argument(
        "--chest-work",
        type=Path,
        metavar="DIR",
        help="the --work folder of `train chest` on the same scans. Each fold is then scored with "
        "a chest network that did not learn from that fold",
    )
    detector.add_argument(
        "--folds-from",
        type=Path,
        metavar="DIR",
        help="a detector that 0.2.0 trained on the same scans and folds; its forest is kept, "
        "and its proposer and judges are trained further",
    )
    outliner = _add_network(models, "outliner", "the network that outlines a nodule from a point")
    chest = _add_network(models, "chest", "the network that labels lungs, masses and organs")
    chest.add_argument(
        "--organs",
        type=Path,
        metavar="DIR",
        help="organ label maps with a labels.csv (default: the shipped network labels the organs)",
    )
    traits = _add_model(models, "traits", "the model that rates density, calcium and spiculation")
    traits.add_argument(
        "--scans",
        type=Path,
        metavar="DIR",
        help="don't learn from the patients whose names are those of files or folders in DIR",
    )
    traits.add_argument(
        "--outliner",
        type=Path,
        metavar="DIR",
        help="the outliner whose outlines it learns from (default: the shipped one)",
    )
    for learner in (detector, outliner, traits):
        learner.add_argument(
            "--nodules",
            type=Path,
            required=learner is not detector,
            metavar="COHORT.csv",
            help="a cohort table of outlined nodules, with a patient column",
        )
    for folded in (detector, chest):
        folded.add_argument(
            "--folds", type=_count, help="the number of folds of the cross-validation (default 3)"
        )
        folded.add_argument(
            "--first-fold-only", action="store_true", help="train and score only the first fold"
        )
    parser.set_defaults(run=run)


def _add_model(
    models: argparse._SubParsersAction, name: str, job: str, adapts: bool = False
) -> argparse.ArgumentParser:
    """A model that `adapts` needs few of its options for that, so `run` asks for the others."""
    parser = models.add_parser(name, help=job, description=f"Train {job}.")
    for option, is_required, text in (
        ("--work", not adapts, "a folder for checkpoints, from which a rerun goes on"),
        ("--out", True, "the model folder to write"),
    ):
        parser.add_argument(option, type=Path, required=is_required, metavar="DIR", help=text)
    parser.add_argument("--seed", type=int, default=0, help="the seed of every random draw")
    parser.add_argument("--credit", default="", help="whose data it is, for the model's card")
    return parser


def _add_network(
    models: argparse._SubParsersAction, name: str, job: str, adapts: bool = False
) -> argparse.ArgumentParser:
    parser = _add_model(models, name, job, adapts)
    for option, metavar, is_required, text in (
        ("--scans", "DIR", not adapts, "DICOM series or image files, at any depth"),
        ("--reference", "FILE", not adapts, "every nodule of those scans, in LUNA16's columns"),
        ("--excluded", "FILE", False, "findings that count neither as nodules nor as false marks"),
        ("--unmarked", "DIR", False, "more scans, never scored; list their lesions in --excluded"),
    ):
        parser.add_argument(option, type=Path, required=is_required, metavar=metavar, help=text)
    parser.add_argument("--steps", type=_count, help="training steps of each network")
    parser.add_argument("--batch", type=_count, help="simulated samples in a step")
    return parser


def run(arguments: argparse.Namespace) -> int:
    if missing := [name for name in ("torch", "sklearn", "skl2onnx") if not find_spec(name)]:
        raise InputError(f"Training needs {', '.join(missing)}: pip install '.[train]'")
    if arguments.model == "detector":
        given = [f"--{name}" for name in _DATA if getattr(arguments, name)]
        if arguments.reviews and given:
            raise InputError(f"--reviews brings its own scans and nodules, so leave out {given[0]}")
        if arguments.reviews:
            return _adapt(arguments)
        if lacking := [f"--{name}" for name in _NEEDED if not getattr(arguments, name)]:
            raise InputError(
                f"Give {', '.join(lacking)} to train a detector, or --reviews to adapt one"
            )
    if arguments.work.resolve().is_relative_to(arguments.out.resolve()):
        raise InputError("--work must lie outside --out, which is replaced whole")
    from LungCADLib.results.manifest import result_folder
    from LungCADLib.studies.learning.export import write_model
    from LungCADLib.training.summary import summarise

    with result_folder(arguments.out) as folder:
        card, parts = _build(arguments)
        training = card.training | {"credit": arguments.credit}
        write_model(folder, card.model_copy(update={"training": training}), parts)
    lines, is_fit = summarise(card)
    print(*lines, f"All figures are in {arguments.out / 'card.json'}.", sep="\n")
    if not is_fit:
        print(
            "lungcad: this model has not learnt its job, so don't read scans with it. Run the "
            "command again with more --steps to train it further.",
            file=sys.stderr,
        )
    return 0 if is_fit else UNFIT


def _adapt(arguments: argparse.Namespace) -> int:
    from LungCADLib.results.manifest import FINDINGS_FILE, result_folder
    from LungCADLib.training.adapting.build import STEPS, adapt_detector

    def warn(message: str) -> None:
        print(f"lungcad: warning: {message}", file=sys.stderr)

    if (arguments.out / FINDINGS_FILE).exists():
        raise InputError(f"{arguments.out} holds the result of a scan; choose a new folder")
    with result_folder(arguments.out) as folder:
        steps, seed, credit = arguments.steps or STEPS, arguments.seed, arguments.credit
        card = adapt_detector(arguments.reviews, folder, warn, steps, seed, credit)
    held = card.figures["held_out"]
    print(f"It learnt from {card.training['scans']} scans. On {held['scans']} of other patients:")
    for name in ("shipped", "adapted"):
        found, false = held[name]["found"], held[name]["false_marks"]
        counts = f"{found} of {held['nodules']} nodules, with {false} false marks"
        print(f"  the {name} detector finds {counts}")
    if held["recommended"]:
        print(f"The adapted detector is recommended. Use it with --detector {arguments.out}")
    else:
        print(f"Keep the shipped detector. The adapted one is not better: {held['objection']}.")
    return 0


def _build(arguments: argparse.Namespace) -> tuple["ModelCard", dict[str, bytes]]:
    from LungCADLib.models.loader import Model
    from LungCADLib.training import recipes
    from LungCADLib.training.chest.build import build_chest
    from LungCADLib.training.detector.build import build_detector
    from LungCADLib.training.outliner.build import build_outliner
    from LungCADLib.training.training_data import annotated_scans
    from LungCADLib.training.traits.build import build_traits
    from LungCADLib.training.work import WorkFolder

    def told(recipe: Any) -> Any:
        given = {field.name: getattr(arguments, field.name) for field in fields(recipe)}
        return recipe(**{name: value for name, value in given.items() if value is not None})

    work = WorkFolder(arguments.work)
    if arguments.model == "traits":
        left_out = {path.name for path in arguments.scans.iterdir()} if arguments.scans else set()
        outliner = Model("outliner", arguments.outliner)
        return build_traits(arguments.nodules, outliner, left_out, arguments.seed, work)
    scans = annotated_scans(arguments.scans, arguments.reference, arguments.excluded)
    more = arguments.unmarked
    unmarked = annotated_scans(more, None, arguments.excluded) if more else []
    if arguments.model == "chest":
        return build_chest(scans, unmarked, arguments.organs, told(recipes.ChestRecipe), work)
    if arguments.model == "outliner":
        return build_outliner(
            scans, unmarked, arguments.nodules, told(recipes.OutlinerRecipe), work
        )
    return build_detector(
        scans,
        unmarked,
        arguments.nodules,
        told(recipes.DetectorRecipe),
        work,
        arguments.chest_work,
        arguments.folds_from and Model("detector", arguments.folds_from),
    )


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)
