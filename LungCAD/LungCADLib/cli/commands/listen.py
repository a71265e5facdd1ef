"""`lungcad listen`: work unattended as a node beside a PACS."""

import argparse
import gc
import logging
import warnings
from pathlib import Path

from LungCADLib.cli.commands.send import add_node_options
from LungCADLib.errors import InputError
from LungCADLib.jobs.startup import start_quickly


def register(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "listen",
        help="receive CTs over DICOM, analyse them, and send the results",
        description="Receive CT studies as a DICOM node, analyse each with the patient's earlier "
        "exams, and send the results to a PACS. It runs until it is stopped, and goes on where it "
        "left off. Only this computer can reach it, unless the settings file names an address "
        "and the callers.",
    )
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="the folder for results and received images"
    )
    parser.add_argument("--port", type=int, metavar="N", help="the port to listen on")
    parser.add_argument(
        "--quiet-seconds",
        type=float,
        metavar="S",
        help="analyse a study once no image of it has come for this long (default: 60)",
    )
    add_node_options(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    start_quickly()
    from LungCADLib.pacs.listener import listen
    from LungCADLib.pacs.settings import NodeSettings

    names = ("out", "port", "quiet_seconds", "to", "title")
    settings = NodeSettings.read(
        arguments.settings, **{name: getattr(arguments, name) for name in names}
    )
    for name in ("out", "port"):
        if getattr(settings, name) is None:
            raise InputError(f"Give --{name}, or set {name} in the settings file")
    # The libraries' warnings and logs quote patients' details, so only ours is shown.
    warnings.simplefilter("ignore")
    handler, log = logging.StreamHandler(), logging.getLogger("LungCADLib.pacs")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    gc.freeze()
    gc.set_threshold(10_000)  # A quick start puts off collecting garbage, but this runs for months.
    listen(settings)
    return 0
