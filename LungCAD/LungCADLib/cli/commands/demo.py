"""`lungcad demo`: the main job, on a generated chest."""

import argparse

from LungCADLib.cli.analysis import (
    add_analysis_options,
    add_patient_options,
    print_summary,
    request_from,
    show_progress,
)
from LungCADLib.jobs.startup import start_quickly

PHANTOM_FILE = "phantom.nrrd"


def register(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "demo",
        help="try LungCAD on an artificial chest CT",
        description="Draw an artificial chest CT with five nodules, and analyse it as `lungcad "
        "analyze` would. Then open report.html in the result folder.",
    )
    add_analysis_options(parser)
    add_patient_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    start_quickly()
    from LungCADLib.analysis.progress import Stages
    from LungCADLib.imaging.image_files import write_volume
    from LungCADLib.imaging.phantom import chest_phantom
    from LungCADLib.imaging.scan import Scan
    from LungCADLib.workflows.job import run_request

    request = request_from(arguments, scan=arguments.out / PHANTOM_FILE)
    stages = Stages(show_progress)
    with stages("reading"):
        volume = chest_phantom().volume
    findings = run_request(
        request,
        stages=stages,
        scan=Scan(volume, "phantom", float(volume.grid.spacing_mm[0])),
        add_files=lambda folder, _: write_volume(volume, folder / PHANTOM_FILE),
    )
    print_summary(findings, arguments.out)
    return 0
