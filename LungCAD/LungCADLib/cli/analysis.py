"""What the commands that analyse a scan share: options, progress and the printed summary."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from LungCADLib.findings.types import Findings
    from LungCADLib.workflows.job import Request

_ANSWERS = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}


def add_analysis_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that make sense for one scan and for many."""
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="the folder to write the result to"
    )
    parser.add_argument(
        "--classifier",
        choices=("network", "forest"),
        help="find nodules with the neural networks, or with a published random forest that is "
        "meant for research (default: the networks, if the detector has them)",
    )
    parser.add_argument(
        "--threshold",
        type=float,
        metavar="T",
        help="list the marks of at least this confidence, from 0 to 1 (default: the detector's)",
    )
    parser.add_argument(
        "--marks",
        type=Path,
        metavar="FILE",
        help="also rate another detector's marks: LUNA16's columns, MONAI's JSON or a label map",
    )
    for option, job in (
        ("--detector", "finds nodules"),
        ("--outliner", "outlines nodules"),
        ("--chest-model", "finds the lungs"),
    ):
        parser.add_argument(
            option, type=Path, metavar="DIR", help=f"the folder of a model of your own that {job}"
        )
    parser.add_argument(
        "--model",
        type=Path,
        dest="suspicion_model",
        metavar="DIR",
        help="a model from `lungcad study` that gives the suspicion score",
    )
    parser.add_argument(
        "--report-template", type=Path, metavar="FILE", help="word the report by your own template"
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="replace an earlier result even if it was edited"
    )
    parser.add_argument(
        "--exam",
        dest="purpose",
        type=str.lower,
        choices=("screening", "incidental"),
        help="why the CT was done: a screening exam is rated by Lung-RADS, and a nodule found by "
        "chance by Fleischner's guideline (default: screening)",
    )
    parser.add_argument(
        "--guideline",
        type=str.lower,
        metavar="NAME",
        help="give bts to follow the British Thoracic Society's guideline (default: Lung-RADS or "
        "Fleischner, as --exam says)",
    )
    parser.add_argument(
        "--round",
        type=str.lower,
        choices=("baseline", "follow-up"),
        help="whether this is the patient's first screening exam, or a later one",
    )


def add_patient_options(parser: argparse.ArgumentParser) -> None:
    """Add the options for facts about one patient and their exam."""
    facts = parser.add_argument_group(
        "facts for the guidelines (unknown if left out, unless a default is named)"
    )
    facts.add_argument(
        "--age",
        dest="age_years",
        type=float,
        metavar="YEARS",
        help="the patient's age (default: the DICOM header's)",
    )
    facts.add_argument(
        "--sex",
        type=_sex,
        choices=("female", "male"),
        help="the patient's sex (default: the DICOM header's)",
    )
    for option, meaning in (
        ("--family-history", "whether a relative had lung cancer, for the Brock risk"),
        ("--emphysema", "whether the patient has emphysema (default: as measured on the scan)"),
        ("--known-cancer", "whether the patient has a cancer; if so, Fleischner gives no advice"),
        (
            "--immunosuppressed",
            "whether the patient is immunosuppressed; if so, Fleischner gives no advice",
        ),
    ):
        facts.add_argument(option, type=yes_or_no, metavar="{yes,no}", help=meaning)
    facts.add_argument(
        "--spiculated",
        type=_ids,
        metavar="N1,N3",
        help="the ids of the spiculated nodules, or the word none, for the Brock risk",
    )
    facts.add_argument(
        "--risk",
        type=str.lower,
        choices=("low", "high"),
        help="the patient's risk of lung cancer, for Fleischner's guideline (default: high)",
    )
    facts.add_argument(
        "--prior-category",
        type=str.upper,
        choices=("0", "1", "2", "3", "4A", "4B", "4X"),
        help="the Lung-RADS category of the patient's last exam",
    )
    facts.add_argument(
        "--incomplete",
        type=str.lower,
        choices=("prior-awaited", "unreadable", "infection"),
        help="call the exam incomplete (Lung-RADS 0) for this reason",
    )
    facts.add_argument(
        "--indication", metavar="TEXT", default="", help="why the exam was done, for the report"
    )
    facts.add_argument(
        "--other-finding",
        action="store_true",
        help="the scan shows another significant finding, which adds S to the Lung-RADS category",
    )


def request_from(arguments: argparse.Namespace, **fields: Any) -> "Request":
    """A request from the options that the command has. `fields`, such as `scan`, come first."""
    from LungCADLib.findings.exam import Exam
    from LungCADLib.guidelines.facts import Patient
    from LungCADLib.reports.template import use_template
    from LungCADLib.workflows.job import Request

    use_template(arguments.report_template)
    known = {*Request.model_fields, *Patient.model_fields, *Exam.model_fields}
    options = {name: value for name, value in vars(arguments).items() if name in known}
    return Request.from_options(**options | fields)


def show_progress(stage: str, share: float) -> None:
    print(f"[{share:4.0%}] {stage}", file=sys.stderr, flush=True)


def print_summary(findings: "Findings", folder: Path) -> None:
    from LungCADLib.reports.text import report_text

    print(report_text(findings))
    for assumption in findings.assumptions:
        print(f"Provisional: {assumption}")
    print(f"{len(findings.nodules)} nodule(s) marked. Results are in {folder}")


def yes_or_no(text: str) -> bool:
    if text.lower() not in _ANSWERS:
        raise argparse.ArgumentTypeError(f"{text!r} is neither yes nor no")
    return _ANSWERS[text.lower()]


def _ids(text: str) -> tuple[str, ...]:
    names = text.upper().replace(",", " ").split()
    return () if names in (["NONE"], ["NO"]) else tuple(names)


def _sex(text: str) -> str:
    return {"f": "female", "m": "male"}.get(text.lower(), text.lower())
