"""The entry point, and its exit codes."""

import argparse
import atexit
import gc
import importlib
import pkgutil
import sys
from collections.abc import Sequence

from LungCADLib import __version__
from LungCADLib.cli import commands
from LungCADLib.errors import InputError

BAD_INPUT = 2
INTERRUPTED = 130


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="lungcad", description="Lung nodules on chest CT.")
    parser.add_argument("--version", action="version", version=f"LungCAD {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}").register(subparsers)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand. Its `run` returns the exit code: 0, or 1 if some items failed."""
    gc.set_threshold(100_000)  # Imports and DICOM headers make many objects, and no garbage.
    atexit.register(gc.freeze)  # Or the interpreter spends half a second on them as it ends.
    arguments = build_parser().parse_args(argv)
    try:
        return arguments.run(arguments)
    except (InputError, OSError) as error:
        print(f"lungcad: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print("lungcad: interrupted", file=sys.stderr)
        return INTERRUPTED
