"""`lungcad predict`: a suspicion score for each nodule of a cohort."""

import argparse
import sys
from collections import Counter
from pathlib import Path

from LungCADLib.jobs.startup import start_quickly

_MOST_SHOWN = 20


def register(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "predict",
        help="score how suspicious each nodule of a cohort is",
        description="Write a suspicion score from 0 to 1 for each nodule. FILE.notes.csv gives "
        "the reasons, flags nodules unlike the training data, and says why a row failed.",
    )
    parser.add_argument(
        "cohort",
        type=Path,
        metavar="COHORT.csv",
        help="a CSV or XLSX table with the columns id, image and mask (or mask_<reader> for each "
        "reader)",
    )
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FILE.csv", help="the table of scores to write"
    )
    parser.add_argument(
        "--model",
        type=Path,
        metavar="DIR",
        help="a model that `lungcad study` saved (default: the shipped one)",
    )
    parser.add_argument(
        "--clinical",
        type=Path,
        metavar="FILE",
        help="a CSV or XLSX table with a row for each patient, for a model that takes clinical "
        "columns",
    )
    parser.add_argument(
        "--heat-maps", type=Path, metavar="DIR", help="write a network's heat maps here, as NRRD"
    )
    parser.add_argument(
        "--workers", type=int, metavar="N", help="the number of processes (default: all cores)"
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    start_quickly()
    from LungCADLib.cohorts.predict import write_predictions
    from LungCADLib.cohorts.row_notes import notes_path

    notes = write_predictions(
        arguments.cohort,
        arguments.out,
        arguments.model,
        arguments.heat_maps,
        arguments.workers,
        lambda caution: print(f"lungcad: warning: {caution}", file=sys.stderr),
        arguments.clinical,
    )
    for note in [note for note in notes if note.status == "failed"][:_MOST_SHOWN]:
        print(f"lungcad: {note.id}: failed: {note.message}", file=sys.stderr)
    counts = Counter(note.status for note in notes)
    print(
        f"Wrote {arguments.out}: {counts['ok'] + counts['flagged']} scored, of which "
        f"{counts['flagged']} flagged; {counts['failed']} failed. See {notes_path(arguments.out)}"
    )
    return 1 if counts["failed"] else 0
