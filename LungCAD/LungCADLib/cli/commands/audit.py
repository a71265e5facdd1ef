"""`lungcad audit`: how the detector did on the exams that a site's readers reviewed."""

import argparse
import math
import sys
from contextlib import ExitStack
from pathlib import Path

from LungCADLib.errors import InputError


def register(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "audit",
        help="see how the detector did on your reviewed exams",
        description="Compare the detector's marks with what your readers accepted, rejected and "
        "added, and write one page with its tables. Only exams whose lungs were read in full "
        "count. The audit holds no patient details.",
    )
    parser.add_argument(
        "results", type=Path, metavar="RESULTS", help="a folder with result folders anywhere in it"
    )
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="the folder to write the audit to"
    )
    parser.add_argument(
        "--false-marks",
        type=float,
        default=1.0,
        metavar="N",
        help="find the threshold that leaves at most N false marks per scan (default: 1)",
    )
    parser.add_argument(
        "--export",
        type=Path,
        metavar="DIR",
        help="also write the readers' nodules there, as a cohort table and as a LUNA16 reference; "
        "these do identify the scans",
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="replace an earlier audit even if it was edited"
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from LungCADLib.results.manifest import FINDINGS_FILE, result_folder
    from LungCADLib.studies.audit.export import export_reviews
    from LungCADLib.studies.audit.reviews import UNREADABLE, read_reviews
    from LungCADLib.studies.audit.run import write_audit
    from LungCADLib.studies.report import REPORT_FILE

    def warn(message: str) -> None:
        print(f"lungcad: warning: {message}", file=sys.stderr)

    out, export = arguments.out, arguments.export
    if not 0 <= arguments.false_marks < math.inf:
        raise InputError("--false-marks must be a number of 0 or more")
    if export and (
        out.resolve().is_relative_to(export.resolve())
        or export.resolve().is_relative_to(out.resolve())
    ):
        raise InputError("--export and --out must be two folders, neither inside the other")
    for folder in filter(None, (out, export)):
        if (folder / FINDINGS_FILE).exists():
            raise InputError(f"{folder} holds the result of a scan; choose a new folder")
    reviews, left_out = read_reviews(arguments.results, warn)
    with ExitStack() as stack:
        folder = stack.enter_context(result_folder(out, arguments.overwrite))
        ending = write_audit(folder, reviews, left_out, arguments.false_marks, warn)
        if export:
            folder = stack.enter_context(result_folder(export, arguments.overwrite))
            export_reviews(folder, reviews, warn)
    print(ending.summary, *ending.notes, f"Wrote {out / REPORT_FILE}", sep="\n")
    if export:
        print(f"Wrote the cohort table and the LUNA16 reference into {export}")
    return 1 if left_out[UNREADABLE] else 0
