"""`lungcad study`: cross-validate, compare, and write a report and a model."""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

from LungCADLib.errors import InputError


def register(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "study",
        help="run a study file on a cohort",
        description="Cross-validate by patient, and write a report, its tables and a model that "
        "`lungcad predict --model DIR` loads. Run it again to resume after an interruption.",
    )
    parser.add_argument("study", type=Path, metavar="STUDY.toml")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument(
        "--cohort", type=Path, metavar="COHORT.csv", help="use this table instead of the file's"
    )
    parser.add_argument(
        "--cache",
        type=Path,
        metavar="DIR",
        help="for finished steps, which studies may share (default: the output's name + .cache)",
    )
    parser.add_argument(
        "--workers", type=int, metavar="N", help="processes that read images (default: all cores)"
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="replace an earlier result even if it was edited"
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from LungCADLib.studies.study_file import read_study_file

    given = read_study_file(arguments.study)
    if not isinstance(kind := given.get("kind"), str) or kind not in _KINDS:
        kinds = " or ".join(f'kind = "{name}"' for name in _KINDS)
        raise InputError(f"{arguments.study.name} must start with {kinds}")
    try:
        code = _KINDS[kind](given, arguments)
    except ModuleNotFoundError as error:
        raise InputError(f"A study needs {error.name}: pip install '.[train]'") from error
    print(f"Wrote {arguments.out / 'report.html'}")
    return code


def _classification(given: dict[str, Any], arguments: argparse.Namespace) -> int:
    from LungCADLib.studies.classification.settings import Study
    from LungCADLib.studies.study_file import validated

    if arguments.cohort and isinstance(given.setdefault("cohort", {}), dict):
        given["cohort"]["table"] = arguments.cohort.absolute()
    study = validated(Study, given, arguments.study)

    from LungCADLib.studies.classification.run import run_study

    say = partial(print, flush=True)
    run_study(study, arguments.out, arguments.cache, arguments.workers, arguments.overwrite, say)
    return 0


def _detection(given: dict[str, Any], arguments: argparse.Namespace) -> int:
    from LungCADLib.studies.detection.settings import Study
    from LungCADLib.studies.study_file import validated

    if arguments.cohort:
        raise InputError("--cohort is for classification; name the scans under [data] instead")
    study = validated(Study, given, arguments.study)

    from LungCADLib.studies.detection.run import run_study

    say = partial(print, flush=True)
    left_out = run_study(
        study, arguments.out, arguments.cache, arguments.workers, arguments.overwrite, say
    )
    return 1 if left_out else 0


_KINDS = {"classification": _classification, "detection": _detection}
