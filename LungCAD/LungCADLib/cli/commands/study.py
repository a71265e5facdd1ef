"""`lungcad study`: cross-validate, compare, and write a report and a model."""

import argparse
from functools import partial
from importlib import import_module
from pathlib import Path

from LungCADLib.errors import InputError

_KINDS = ("classification", "detection")


def register(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "study",
        help="train and test models on your own cohort",
        description="Train the models that a study file describes, and test them by "
        "cross-validation. It writes a report, its tables, and the best model, which --model or "
        "--detector of other commands can load. Run it again to resume after an interruption.",
    )
    parser.add_argument("study", type=Path, metavar="STUDY.toml", help="the study file")
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="the folder to write the report and the model to",
    )
    parser.add_argument(
        "--cohort",
        type=Path,
        metavar="COHORT.csv",
        help="a cohort table, in place of the study file's",
    )
    parser.add_argument(
        "--cache",
        type=Path,
        metavar="DIR",
        help="where finished steps are kept; studies may share it (default: OUT.cache)",
    )
    parser.add_argument(
        "--workers", type=int, metavar="N", help="processes that read images (default: all cores)"
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="replace an earlier result even if it was edited"
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from LungCADLib.results.manifest import result_folder
    from LungCADLib.studies.cache import Cache
    from LungCADLib.studies.study_file import read_study_file, validated

    given = read_study_file(arguments.study)
    if (kind := given.get("kind")) not in _KINDS:
        kinds = " or ".join(f'kind = "{name}"' for name in _KINDS)
        raise InputError(f"{arguments.study.name} must start with {kinds}")
    if arguments.cohort and kind != "classification":
        raise InputError("--cohort is for classification; name the scans under [data] instead")
    if arguments.cohort and isinstance(given.setdefault("cohort", {}), dict):
        given["cohort"]["table"] = arguments.cohort.absolute()
    cache = (arguments.cache or Path(f"{arguments.out.resolve()}.cache")).resolve()
    if cache.is_relative_to(arguments.out.resolve()):
        raise InputError("The output folder is replaced whole, so the cache can't lie in it")
    package, say = f"LungCADLib.studies.{kind}", partial(print, flush=True)
    try:
        study = validated(import_module(f"{package}.settings").Study, given, arguments.study)
        run_study = import_module(f"{package}.run").run_study
        with result_folder(arguments.out, arguments.overwrite) as folder:
            ending = run_study(study, folder, Cache(cache, arguments.workers), say)
    except ModuleNotFoundError as error:
        raise InputError(f"A study needs {error.name}: pip install '.[train]'") from error
    print(*ending.notes, ending.summary, f"Wrote {arguments.out / 'report.html'}", sep="\n")
    return 0 if ending.whole else 1
