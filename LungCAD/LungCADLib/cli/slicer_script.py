"""Run `lungcad batch` with Slicer's Python, and save a scene in each result.

    Slicer --no-main-window --python-script slicer_script.py INPUT --out DIR

The options and exit codes are those of `lungcad batch`.
"""

import argparse
import shutil
import sys
import tempfile
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any

SCENE_FILE = "scene.mrb"


def main(argv: Sequence[str], scene: Any, python: str) -> int:
    """`python` runs the workers."""
    from LungCADLib.cli.commands.batch import add_batch_options, run_and_report
    from LungCADLib.cli.main import BAD_INPUT
    from LungCADLib.errors import InputError, explain

    parser = argparse.ArgumentParser(prog="slicer_script.py", description=__doc__)
    add_batch_options(parser)
    parser.add_argument("--no-scenes", action="store_true", help=f"do not save {SCENE_FILE}")
    arguments = parser.parse_args(argv)
    try:
        result = run_and_report(arguments, python)
    except (InputError, OSError) as error:
        print(f"lungcad: {explain(error)[1]}", file=sys.stderr)
        return BAD_INPUT

    failed = result.failed
    for folder in result.folders:
        if arguments.no_scenes or (folder / SCENE_FILE).exists():
            continue
        try:
            _save_scene(folder, scene)
        except Exception as error:
            print(f"lungcad: {folder.name} has no scene ({explain(error)[0]})", file=sys.stderr)
            failed += 1
        scene.Clear()
    return min(failed, 1)


def _save_scene(folder: Path, scene: Any) -> None:
    from LungCADLib.results.manifest import add_to_result
    from LungCADLib.scene.review import ReviewLogic
    from LungCADLib.workflows.batch.ledger import scratch_of

    ReviewLogic.open_folder(scene, folder).volume.SetName("CT")
    with tempfile.TemporaryDirectory(dir=scratch_of(folder.parent)) as scratch:
        bundle = Path(scratch, SCENE_FILE)
        if not scene.WriteToMRB(str(bundle)):
            raise OSError("The scene could not be saved")
        add_to_result(folder, bundle)


if __name__ == "__main__":
    import slicer

    # From a source tree that is not among Slicer's module paths, the package is not found yet.
    sys.path.append(str(Path(sys.argv[0]).resolve().parents[2]))
    code: Any = 1
    try:
        code = main(sys.argv[1:], slicer.mrmlScene, shutil.which("PythonSlicer") or sys.executable)
    except SystemExit as stop:
        code = stop.code
    except Exception:
        traceback.print_exc()
    slicer.util.exit(code)  # Without this, Slicer would keep running.
