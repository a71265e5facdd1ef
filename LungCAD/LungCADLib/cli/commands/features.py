"""`lungcad features`: radiomic features for each nodule of a cohort."""

import argparse
import sys
from collections import Counter
from pathlib import Path

from LungCADLib.radiomics.settings import ENGINES, RadiomicsSettings

_MOST_SHOWN = 20


def register(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "features",
        help="extract radiomic features for a cohort",
        description="Write a row of radiomic features, under pyradiomics' names, for each nodule. "
        "FILE.notes.csv says why a cell is empty or a row failed.",
    )
    default = RadiomicsSettings()
    parser.add_argument(
        "cohort", type=Path, metavar="COHORT.csv", help="id, image, and mask or mask_<reader>"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.csv")
    parser.add_argument(
        "--spacing",
        type=float,
        default=default.spacing_mm,
        metavar="MM",
        help="resample to cubes of this size; 0 does not resample (default %(default)s)",
    )
    parser.add_argument(
        "--bin-width",
        type=float,
        default=default.bin_width,
        metavar="HU",
        help="of a grey level (default %(default)g)",
    )
    parser.add_argument(
        "--log-sigma",
        type=float,
        action="append",
        metavar="MM",
        help="a Laplacian of Gaussian scale; repeat for more (default 2 and 3)",
    )
    parser.add_argument(
        "--engine",
        choices=ENGINES,
        default=default.engine,
        help="pyradiomics runs that library on the same crop (default %(default)s)",
    )
    parser.add_argument("--method", metavar="M", help="of fusing readers, as in `lungcad fuse`")
    parser.add_argument("--threshold", type=float, metavar="T", help="of that method")
    parser.add_argument("--workers", type=int, metavar="N", help="processes (default: all cores)")
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="run on this Dask cluster; or its scheduler file"
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from LungCADLib.workflows.cohort import Loading
    from LungCADLib.workflows.features import write_features
    from LungCADLib.workflows.row_notes import notes_path

    settings = RadiomicsSettings(
        spacing_mm=arguments.spacing,
        bin_width=arguments.bin_width,
        log_sigmas_mm=arguments.log_sigma or RadiomicsSettings.log_sigmas_mm,
        engine=arguments.engine,
    )
    loading = Loading(arguments.method or Loading.method, arguments.threshold, hounsfield=False)
    statuses = write_features(
        arguments.cohort, arguments.out, settings, loading, arguments.workers, arguments.scheduler
    )

    remarks = [row for row in statuses if row.message]
    remarks.sort(key=lambda row: row.status != "failed")
    for row in remarks[:_MOST_SHOWN]:
        kind = "failed" if row.status == "failed" else "warning"
        print(f"lungcad: {row.id}: {kind}: {row.message}", file=sys.stderr)
    if len(remarks) > _MOST_SHOWN:
        more = len(remarks) - _MOST_SHOWN
        print(f"lungcad: {more} more in {notes_path(arguments.out)}", file=sys.stderr)
    counts = Counter(row.status for row in statuses)
    print(
        f"Wrote {arguments.out}: {counts['ok']} complete, {counts['incomplete']} with empty cells, "
        f"{counts['failed']} failed"
    )
    return 1 if counts["failed"] else 0
