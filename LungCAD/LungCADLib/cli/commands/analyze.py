"""`lungcad analyze`: the main job."""

import argparse
import math
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from LungCADLib.cli.analysis import (
    add_analysis_options,
    add_patient_options,
    print_summary,
    request_from,
    show_progress,
)
from LungCADLib.jobs.startup import import_quietly, meanwhile, start_quickly

if TYPE_CHECKING:
    from LungCADLib.analysis.progress import Stages
    from LungCADLib.anatomy.chest import Chest
    from LungCADLib.imaging.scan import Scan


def register(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "analyze",
        help="find, outline and measure the nodules of a CT",
        description="Find, outline, measure and rate the lung nodules of one chest CT. The report "
        "is printed, and saved in the result folder with the outlines and a table.",
    )
    parser.add_argument(
        "scan", type=Path, metavar="SCAN", help="DICOM folder or zip; NRRD, NIfTI or MetaImage file"
    )
    add_analysis_options(parser)
    parser.add_argument("--series", help="the number or UID of the series, if there are several")
    parser.add_argument(
        "--at",
        dest="points_lps_mm",
        type=_point,
        action="append",
        default=[],
        metavar="X,Y,Z",
        help="measure only the nodule at this point, in DICOM's patient coordinates (mm). Write "
        "--at=X,Y,Z with the equals sign, once for each nodule",
    )
    parser.add_argument(
        "--lobes",
        type=Path,
        metavar="PATH",
        help="a segmentation of the lobes, such as TotalSegmentator's or lungmask's",
    )
    parser.add_argument(
        "--prior", type=Path, metavar="DIR", help="the result of an earlier CT to compare with"
    )
    parser.add_argument(
        "--interval-days",
        type=int,
        metavar="N",
        help="the days between the earlier CT and this one (default: from their DICOM dates)",
    )
    parser.add_argument(
        "--trust-prior",
        action="store_true",
        help="accept a prior that seems to be of another patient or a later date",
    )
    add_patient_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    start_quickly()
    from LungCADLib.analysis.progress import Stages

    stages = Stages(show_progress)
    scan, chest = _begin_while_importing(arguments, stages)
    from LungCADLib.workflows.job import check_scan_is_outside, run_request

    request = request_from(arguments)
    check_scan_is_outside(request)
    print_summary(run_request(request, scan=scan, chest=chest, stages=stages), arguments.out)
    return 0


def _begin_while_importing(
    arguments: argparse.Namespace, stages: "Stages"
) -> tuple["Scan", "Chest | None"]:
    """Read the scan and find its chest, while a second thread imports what comes next.

    Imports are a fifth of the command's time, and would otherwise leave all cores but one idle.
    """
    from LungCADLib.imaging.reading import read_scan

    for_the_chest = partial(import_quietly, "LungCADLib.anatomy.chest", "onnxruntime")
    with stages("reading"), meanwhile(for_the_chest) as start:
        scan = read_scan(arguments.scan, arguments.series, before_pixels=start)

    from LungCADLib.anatomy.chest import find_chest
    from LungCADLib.anatomy.lungs import NoLungsError
    from LungCADLib.models.loader import Model

    def for_the_rest() -> None:
        import_quietly("LungCADLib.workflows.job")
        from LungCADLib.results.folder import prepare_writing

        prepare_writing(scan)

    # Whether a scan without lungs will do is for the job to say.
    with suppress(NoLungsError), stages("lungs"), meanwhile(for_the_rest) as start:
        return scan, find_chest(scan.volume, Model("chest", arguments.chest_model, start))
    return scan, None


def _point(text: str) -> list[float]:
    try:
        point = [float(part) for part in text.strip("()[] ").replace("−", "-").split(",")]
    except ValueError:
        point = []
    if len(point) != 3 or not all(map(math.isfinite, point)):
        raise argparse.ArgumentTypeError(f"{text!r} is not three numbers such as -47.4,30.2,-169.6")
    return point
