"""Analyse scans inside Slicer, and save a scene beside each result.

    Slicer --no-main-window --python-script slicer_script.py SCAN... --out DIR

Exits with 0, with 1 if some scans failed, or with 2 if none could be done.
"""

import argparse
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any

SCENE_FILE = "scene.mrb"


def main(argv: Sequence[str], scene: Any) -> int:
    from LungCADLib.cli.analysis import add_analysis_options

    parser = argparse.ArgumentParser(prog="slicer_script.py", description=__doc__)
    parser.add_argument("scans", type=Path, nargs="+", metavar="SCAN")
    add_analysis_options(parser)
    arguments = parser.parse_args(argv)
    names = [path.resolve().name for path in arguments.scans]
    if len({name.casefold() for name in names}) < len(names):
        parser.error("two scans have the same name, so their results would too")

    failures = 0
    for path, name in zip(arguments.scans, names, strict=True):
        try:
            _analyze_into_scene(path, arguments.out / name, arguments, scene)
        except (ValueError, OSError) as error:
            print(f"lungcad: {path}: {error}", file=sys.stderr)
            failures += 1
        scene.Clear()
    return 2 if failures == len(names) else min(failures, 1)


def _analyze_into_scene(path: Path, out: Path, arguments: argparse.Namespace, scene: Any) -> None:
    from LungCADLib.cli.analysis import print_summary, settings_from, show_progress
    from LungCADLib.imaging.reading import read_scan
    from LungCADLib.scene.detection import DetectionLogic
    from LungCADLib.scene.nodes import node_from_volume
    from LungCADLib.workflows.analysis import analyze
    from LungCADLib.workflows.manifest import result_folder
    from LungCADLib.workflows.progress import Stages
    from LungCADLib.workflows.results import write_files

    stages = Stages(show_progress)
    with result_folder(out, arguments.overwrite) as folder:
        with stages("reading"):
            scan = read_scan(path)
        analysis = analyze(scan, settings_from(arguments), stages)
        with stages("writing"):
            write_files(folder, scan, analysis)
            DetectionLogic(scene).show(node_from_volume(scene, scan.volume, "CT"), analysis)
            if not scene.WriteToMRB(str(folder / SCENE_FILE)):
                raise OSError(f"The scene could not be saved in {out}")
    print_summary(analysis.findings, out)


if __name__ == "__main__":
    import slicer

    # From a source tree that is not among Slicer's module paths, the package is not found yet.
    sys.path.append(str(Path(sys.argv[0]).resolve().parents[2]))
    code: Any = 1
    try:
        code = main(sys.argv[1:], slicer.mrmlScene)
    except SystemExit as stop:
        code = stop.code
    except Exception:
        traceback.print_exc()
    slicer.util.exit(code)  # Without this, Slicer would keep running.
