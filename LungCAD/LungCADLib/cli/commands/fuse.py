"""`lungcad fuse`: readers' contours into one label per nodule."""

import argparse
import sys
from pathlib import Path
from typing import Any

from LungCADLib.errors import InputError
from LungCADLib.file_kinds import TABLE_ENDINGS
from LungCADLib.fusion_methods import DEFAULT_METHOD
from LungCADLib.jobs.startup import start_quickly


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "fuse",
        help="fuse readers' contours into one label per nodule",
        description="Group readers' contours into nodules by position, fuse each nodule, and "
        "write a table of how well the readers agree.",
    )
    parser.add_argument(
        "contours",
        nargs="+",
        type=Path,
        metavar="CONTOURS",
        help=".seg.nrrd, label map, DICOM SEG, RTSTRUCT or LIDC XML files, "
        "a folder of DICOM, or one cohort table (CSV or XLSX)",
    )
    parser.add_argument(
        "--out",
        required=True,
        type=Path,
        metavar="FILE",
        help="a .seg.nrrd for Slicer, or a label map: .nrrd, .nii, .nii.gz or .mha; "
        "for a cohort, a new folder",
    )
    parser.add_argument(
        "--image",
        type=Path,
        metavar="CT",
        help="the scan on whose voxels the result is written; RTSTRUCT and XML files need it",
    )
    parser.add_argument("--series", help="the CT's series number or UID, if there are several")
    parser.add_argument(
        "--method",
        default=DEFAULT_METHOD,
        metavar="M",
        help="mean (the default; keeps the readers' mean volume), spectrum, contour, majority "
        "or staple",
    )
    parser.add_argument(
        "--threshold",
        type=float,
        metavar="T",
        help="where the method cuts, above 0 and up to 1; the default is 0.7 for spectrum, and 0.5 "
        "for majority and staple",
    )
    parser.add_argument(
        "--segment",
        action="append",
        default=[],
        metavar="NAME",
        help="fuse only the segments with this name, id or label value (repeatable)",
    )
    parser.add_argument(
        "--table",
        type=Path,
        metavar="FILE.csv",
        help="the agreement table (default: beside the result, ending in .agreement.csv)",
    )
    parser.add_argument(
        "--workers",
        type=int,
        metavar="N",
        help="the number of processes for a cohort (default: all cores)",
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    start_quickly()
    if any(path.suffix.lower() in TABLE_ENDINGS for path in arguments.contours):
        return _run_cohort(arguments)
    from LungCADLib.cohorts.fuse import fuse_files, table_beside

    table = arguments.table or table_beside(arguments.out)
    nodules = fuse_files(
        arguments.contours,
        arguments.out,
        warn=lambda message: print(f"lungcad: {message}", file=sys.stderr),
        image=arguments.image,
        series=arguments.series,
        method=arguments.method,
        threshold=arguments.threshold,
        segments=arguments.segment,
        table=table,
    )
    for nodule in nodules:
        fused = f"{nodule.mask.volume_mm3:.0f} mm3" if nodule.mask else "empty"
        drawn = ", ".join(f"{reader.mask.volume_mm3:.0f}" for reader in nodule.readers)
        print(f"{nodule.name}: {fused}; the readers drew {drawn} mm3")
    print(f"Wrote {arguments.out} and {table}")
    return 0 if all(nodule.mask for nodule in nodules) else 1


def _run_cohort(arguments: argparse.Namespace) -> int:
    from LungCADLib.cohorts.fuse_cohort import fuse_cohort
    from LungCADLib.workflows.cohort import Loading

    table, *others = arguments.contours
    if others or arguments.image or arguments.series or arguments.segment or arguments.table:
        raise InputError(
            "A cohort table names its own images, masks and segments, so it goes alone: without "
            "other files, --image, --series, --segment or --table"
        )
    loading = Loading(arguments.method, arguments.threshold, hounsfield=False)
    notes = fuse_cohort(table, arguments.out, loading, arguments.workers)
    for note in notes:
        if note["message"]:
            print("lungcad: {id}: {status}: {message}".format(**note), file=sys.stderr)
    done = sum(note["status"] == "ok" for note in notes)
    print(f"Fused {done} of {len(notes)} rows into {arguments.out / 'cohort.csv'}")
    return 0 if done == len(notes) else 1
