"""`lungcad demo`: the main job, on a generated chest."""

import argparse

from LungCADLib.cli.analysis import (
    add_analysis_options,
    print_summary,
    settings_from,
    show_progress,
)


def register(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser("demo", help="analyse a generated chest phantom")
    add_analysis_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from LungCADLib.imaging.image_files import write_volume
    from LungCADLib.imaging.phantom import chest_phantom
    from LungCADLib.imaging.scan import Scan
    from LungCADLib.workflows.analysis import analyze
    from LungCADLib.workflows.manifest import result_folder
    from LungCADLib.workflows.progress import Stages
    from LungCADLib.workflows.results import write_files

    settings, stages = settings_from(arguments), Stages(show_progress)
    with result_folder(arguments.out, arguments.overwrite) as folder:
        with stages("reading"):
            volume = chest_phantom().volume
        scan = Scan(volume, "phantom", float(volume.grid.spacing_mm[0]))
        analysis = analyze(scan, settings, stages)
        with stages("writing"):
            write_files(folder, scan, analysis)
            write_volume(volume, folder / "phantom.nrrd")
    print_summary(analysis.findings, arguments.out)
    return 0
