"""`lungcad cohort`: build a cohort table from LIDC-IDRI, or generate an example."""

import argparse
import sys
from pathlib import Path

from LungCADLib.errors import InputError


def register(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "cohort",
        help="build a cohort table from LIDC-IDRI, or generate an example",
        description="Write cohort.csv, with a crop, each reader's outline and the ratings of every "
        "nodule that LIDC-IDRI's XML files outline.",
    )
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "scans",
        type=Path,
        nargs="?",
        metavar="SCANS",
        help="the folder of LIDC-IDRI's downloaded scans",
    )
    source.add_argument(
        "--example", action="store_true", help="generate nodules and a study file instead"
    )
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="the folder to write"
    )
    parser.add_argument(
        "--xml", type=Path, metavar="DIR", help="where the XML files are (default: among the scans)"
    )
    parser.add_argument(
        "--workers", type=int, metavar="N", help="the number of processes (default: all cores)"
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="replace an earlier result even if it was edited"
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from LungCADLib.cohorts.example_cohort import NODULES, STUDY_FILE, write_example_cohort
    from LungCADLib.cohorts.lidc_cohort import COHORT_FILE, LEFT_OUT_FILE, write_lidc_cohort
    from LungCADLib.results.manifest import result_folder

    out, scans = arguments.out, arguments.scans
    if arguments.example:
        with result_folder(out, arguments.overwrite) as folder:
            write_example_cohort(folder)
        print(f"Wrote {out / COHORT_FILE}: {NODULES} generated nodules")
        print(f"Next: lungcad study {out / STUDY_FILE} --out first-study")
        return 0

    if not scans.is_dir():
        raise InputError(f"{scans} is not a folder")
    with result_folder(out, arguments.overwrite) as folder:
        rows, left_out = write_lidc_cohort(scans, arguments.xml or scans, folder, arguments.workers)
    labels = [row["label"] for row in rows]
    print(
        f"Wrote {out / COHORT_FILE}: {len(rows)} nodules, of which {labels.count('benign')} are "
        f"labelled benign and {labels.count('malignant')} malignant"
    )
    if left_out:
        where = out / LEFT_OUT_FILE
        print(f"lungcad: {len(left_out)} scan(s) were left out; see {where}", file=sys.stderr)
    return 1 if left_out else 0
