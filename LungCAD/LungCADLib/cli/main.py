"""The entry point, and its exit codes."""

import argparse
import atexit
import gc
import importlib
import io
import os
import pkgutil
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from LungCADLib import __version__
from LungCADLib.cli import commands
from LungCADLib.errors import explain

BAD_INPUT = 2
INTERRUPTED = 130


def build_parser(command: str = "") -> argparse.ArgumentParser:
    """The parser of all commands or, to start sooner, of the one that `command` names."""
    parser = argparse.ArgumentParser(
        prog="lungcad",
        description="Find, outline, measure and rate lung nodules on chest CT.",
        epilog="To try it, run `lungcad demo --out demo`. Each command has its own --help.",
    )
    parser.add_argument("--version", action="version", version=f"LungCAD {__version__}")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    for name in [command] if command in names else names:
        importlib.import_module(f"{commands.__name__}.{name}").register(subparsers)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a subcommand. Its `run` returns the exit code: 0, or 1 if some items failed."""
    gc.set_threshold(100_000)  # Imports and DICOM headers make many objects, and no garbage.
    atexit.register(gc.freeze)  # Or the interpreter spends half a second on them as it ends.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # On Windows, a pipe has a narrow code page.
            stream.reconfigure(errors="backslashreplace")
    _keep_fonts_out_of_home()
    argv = sys.argv[1:] if argv is None else argv
    arguments = build_parser(*argv[:1]).parse_args(argv)
    try:
        with _cleaning_up_when_stopped():
            return arguments.run(arguments)
    except KeyboardInterrupt:
        print("lungcad: interrupted", file=sys.stderr)
        return INTERRUPTED
    except Exception as error:
        cause, message = explain(error)
        if cause == "crash":
            raise
        print(f"lungcad: {message}", file=sys.stderr)
        return BAD_INPUT


def _keep_fonts_out_of_home() -> None:
    """Send matplotlib's cache of fonts to a temporary folder, which it makes only if used."""
    if "MPLCONFIGDIR" not in os.environ:
        folder = Path(tempfile.gettempdir(), f"lungcad-fonts-{os.urandom(8).hex()}")
        os.environ["MPLCONFIGDIR"] = str(folder)
        atexit.register(shutil.rmtree, folder, ignore_errors=True)


@contextmanager
def _cleaning_up_when_stopped() -> Iterator[None]:
    """Turn the signals that end a process into an exit, which removes unfinished results."""
    with ExitStack() as stack:
        for name in ("SIGTERM", "SIGHUP", "SIGBREAK"):
            number = getattr(signal, name, None)
            # One that is ignored, as under nohup, stays so. Only the main thread may set them.
            if number and signal.getsignal(number) == signal.SIG_DFL:
                with suppress(ValueError):
                    signal.signal(number, lambda number, _: sys.exit(128 + number))
                    stack.callback(signal.signal, number, signal.SIG_DFL)
        yield
