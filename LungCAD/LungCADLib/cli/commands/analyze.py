"""`lungcad analyze`: the main job."""

import argparse
import math
from dataclasses import replace
from pathlib import Path

from LungCADLib.cli.analysis import (
    add_analysis_options,
    print_summary,
    settings_from,
    show_progress,
)


def register(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser("analyze", help="find, outline and measure the nodules of a CT")
    parser.add_argument(
        "scan", type=Path, metavar="SCAN", help="DICOM folder or zip; NRRD, NIfTI or MetaImage file"
    )
    add_analysis_options(parser)
    parser.add_argument("--series", help="number or UID, where there are several DICOM series")
    parser.add_argument(
        "--at",
        type=_point,
        action="append",
        default=[],
        metavar="X,Y,Z",
        help="outline this point (LPS mm) instead of searching; write --at=X,Y,Z; repeatable",
    )
    parser.add_argument("--lobes", type=Path, metavar="FILE", help="a segmentation of the lobes")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from LungCADLib.imaging.reading import read_scan
    from LungCADLib.workflows.analysis import analyze, read_lobes
    from LungCADLib.workflows.manifest import result_folder
    from LungCADLib.workflows.progress import Stages
    from LungCADLib.workflows.results import write_files

    settings, stages = settings_from(arguments), Stages(show_progress)
    with result_folder(arguments.out, arguments.overwrite) as folder:
        with stages("reading"):
            scan = read_scan(arguments.scan, arguments.series)
            lobes = arguments.lobes and read_lobes(arguments.lobes, scan)
        analysis = analyze(scan, replace(settings, points_lps_mm=arguments.at, lobes=lobes), stages)
        with stages("writing"):
            write_files(folder, scan, analysis)
    print_summary(analysis.findings, arguments.out)
    return 0


def _point(text: str) -> list[float]:
    try:
        point = [float(part) for part in text.strip("()[] ").replace("−", "-").split(",")]
    except ValueError:
        point = []
    if len(point) != 3 or not all(map(math.isfinite, point)):
        raise argparse.ArgumentTypeError(f"{text!r} is not three numbers such as -47.4,30.2,-169.6")
    return point
