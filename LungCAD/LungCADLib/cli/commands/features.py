"""`lungcad features`: radiomic features for each nodule of a cohort, or for one."""

import argparse
import sys
from collections import Counter
from pathlib import Path

from LungCADLib.errors import InputError
from LungCADLib.jobs.startup import start_quickly
from LungCADLib.radiomics.settings import ENGINES, Parameters, RadiomicsSettings

_MOST_SHOWN = 20


def register(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "features",
        help="extract radiomic features for a cohort, or for one image and mask",
        description="Write a row of radiomic features, under pyradiomics' names, for each nodule. "
        "FILE.notes.csv says why a cell is empty or a row failed.",
    )
    default = RadiomicsSettings()
    parser.add_argument(
        "source",
        type=Path,
        metavar="COHORT.csv",
        help="a CSV or XLSX table with the columns id, image and mask (or mask_<reader> for each "
        "reader); for one nodule, its image",
    )
    parser.add_argument(
        "mask", type=Path, nargs="?", metavar="MASK", help="for one nodule, its mask"
    )
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FILE.csv", help="the table of features to write"
    )
    parser.add_argument(
        "--segment", default="", help="the name or label of the nodule, if MASK holds several"
    )
    parser.add_argument(
        "--params",
        type=Path,
        metavar="FILE.yaml",
        help="a pyradiomics parameter file, to get the same values as pyradiomics; it replaces "
        "--spacing, --bin-width and --log-sigma",
    )
    parser.add_argument(
        "--spacing",
        type=float,
        metavar="MM",
        help="resample to voxels of this size, from 0.1 to 10 mm; 0 keeps the scan's own "
        f"(default {default.spacing_mm})",
    )
    parser.add_argument(
        "--bin-width",
        type=float,
        metavar="HU",
        help=f"the width of a grey level (default {default.bin_width:g})",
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
        help="compute with LungCAD's own engine, or with pyradiomics itself (default %(default)s)",
    )
    parser.add_argument(
        "--method", metavar="M", help="how readers' outlines are fused, as in `lungcad fuse`"
    )
    parser.add_argument(
        "--threshold", type=float, metavar="T", help="the threshold of that fusion method"
    )
    parser.add_argument(
        "--workers", type=int, metavar="N", help="the number of processes (default: all cores)"
    )
    parser.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        help="run on a Dask cluster: its address or its scheduler file",
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    start_quickly()
    from LungCADLib.cohorts.features import row_of_files, write_features
    from LungCADLib.cohorts.row_notes import notes_path
    from LungCADLib.imaging.image_files import image_suffix
    from LungCADLib.workflows.cohort import Loading

    options = {"spacing_mm": arguments.spacing, "bin_width": arguments.bin_width}
    options["log_sigmas_mm"] = arguments.log_sigma
    given = {name: value for name, value in options.items() if value is not None}
    if arguments.params and given:
        raise InputError("With --params, set the spacing, bin width and LoG scales in that file")
    settings: RadiomicsSettings | Parameters = RadiomicsSettings(**given, engine=arguments.engine)
    if arguments.params:
        from LungCADLib.radiomics.parameter_file import read_parameters

        settings = read_parameters(arguments.params, arguments.engine)
    source = arguments.source
    if arguments.mask:
        source = row_of_files(source, arguments.mask, arguments.segment)
    elif source.is_dir() or image_suffix(source):
        raise InputError(f"{source} is no cohort table. If it is an image, name its mask after it")
    elif arguments.segment:
        raise InputError("--segment is for a single mask; in a cohort, use the column segment")
    loading = Loading(arguments.method or Loading.method, arguments.threshold, hounsfield=False)
    statuses = write_features(
        source, arguments.out, settings, loading, arguments.workers, arguments.scheduler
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
