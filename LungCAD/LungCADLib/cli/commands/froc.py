"""`lungcad froc`: score a detector's marks as the LUNA16 challenge does."""

import argparse
import sys
from pathlib import Path

from LungCADLib.errors import InputError

_MAX_RESAMPLES = 100_000


def register(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "froc",
        help="score marks against a reference, as LUNA16 does",
        description="Score a detector's marks by the rules of LUNA16. Positions are LPS mm.",
    )
    place = "seriesuid, coordX, coordY, coordZ"
    parser.add_argument(
        "marks", type=Path, metavar="MARKS.csv", help=f"the marks: {place}, probability"
    )
    parser.add_argument(
        "--reference",
        type=Path,
        required=True,
        metavar="F",
        help=f"the true nodules: {place}, diameter_mm",
    )
    parser.add_argument(
        "--excluded",
        type=Path,
        metavar="F",
        help="findings that count neither as nodules nor as false marks, in the same columns",
    )
    parser.add_argument(
        "--scans", type=Path, required=True, metavar="F", help="the scans that count, one a line"
    )
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="the folder for the scores"
    )
    parser.add_argument(
        "--resamples",
        type=int,
        default=1000,
        metavar="N",
        help="how often the scans are resampled for the intervals (default: 1000)",
    )
    parser.add_argument(
        "--seed", type=int, default=0, help="the seed of that resampling (default: 0)"
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from LungCADLib.studies.froc_report import RESULT_FILES, score_tables, write_froc

    if not 1 <= arguments.resamples <= _MAX_RESAMPLES:
        raise InputError(f"--resamples must be from 1 to {_MAX_RESAMPLES:,}")
    if arguments.seed < 0:
        raise InputError("--seed must not be negative")
    if arguments.out.is_file():
        raise InputError(f"--out must be a folder, and {arguments.out} is a file")
    tables = (arguments.marks, arguments.reference, arguments.excluded, arguments.scans)
    results = {(arguments.out / name).resolve() for name in RESULT_FILES}
    for table in filter(None, tables):
        if table.resolve() in results:
            raise InputError(f"The results would overwrite {table}; choose another --out")

    froc, warnings = score_tables(*tables)
    summary = write_froc(froc, arguments.out, warnings, arguments.resamples, arguments.seed)

    for warning in warnings:
        print(f"lungcad: warning: {warning}", file=sys.stderr)
    cpm = summary["bootstrap"]["cpm"]
    print(f"CPM {summary['cpm']:.4f} (95% interval {cpm['low']:.3f} to {cpm['high']:.3f})")
    print(
        f"{summary['nodules_found']} of {summary['nodules']} nodules found, with "
        f"{summary['false_positives']} false positive(s) in {summary['scans']} scan(s)"
    )
    print("False positives per scan", *(f"{x:6g}" for x in summary["false_positives_per_scan"]))
    print("Sensitivity             ", *(f"{x:6.4f}" for x in summary["sensitivity"]))
    print(f"Results are in {arguments.out}")
    return 0
