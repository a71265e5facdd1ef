"""`lungcad benchmark`: where the time of an analysis goes."""

import argparse
from pathlib import Path

from LungCADLib.errors import InputError


def register(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "benchmark",
        help="time an analysis against a plain read of the scan",
        description="Time `lungcad analyze` and a plain SimpleITK read in turn, each as a whole "
        "process. Run it on an idle machine.",
    )
    parser.add_argument(
        "scan", type=Path, metavar="SCAN", help="a folder with one DICOM series, or an image file"
    )
    parser.add_argument(
        "--repeats", type=int, default=3, metavar="N", help="how often to time each (default 3)"
    )
    parser.add_argument(
        "--classifier", choices=("network", "forest"), default="network", help="as for analyze"
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from LungCADLib.cli.benchmark import benchmark

    if arguments.repeats < 1:
        raise InputError("--repeats must be at least 1")
    print(benchmark(arguments.scan, arguments.repeats, arguments.classifier).table())
    return 0
