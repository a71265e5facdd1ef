"""`lungcad send`: one result to a PACS."""

import argparse
import sys
from pathlib import Path

from LungCADLib.errors import InputError


def register(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "send",
        help="send a result to a PACS",
        description="Store a result's key images, outlines (SEG), measurements (SR) and, once it "
        "is signed, its PDF in a PACS. Sending again makes no duplicate. The exit code is 1 if "
        "the PACS did not store everything.",
    )
    parser.add_argument("result", type=Path, metavar="RESULT", help="a result folder")
    add_node_options(parser)
    parser.set_defaults(run=run)


def add_node_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that sending and listening share."""
    parser.add_argument(
        "--to",
        metavar="TITLE@HOST:PORT",
        help="the PACS to send to: its AE title, host and port, or the URL of its DICOMweb service",
    )
    parser.add_argument("--title", help="our own AE title (default: LUNGCAD)")
    parser.add_argument(
        "--settings",
        type=Path,
        metavar="FILE",
        help="a TOML file with these and further settings, such as TLS; options override it",
    )


def run(arguments: argparse.Namespace) -> int:
    from LungCADLib.pacs.sending import send_result
    from LungCADLib.pacs.settings import NodeSettings

    settings = NodeSettings.read(arguments.settings, to=arguments.to, title=arguments.title)
    if not settings.to:
        raise InputError("Name the PACS with --to TITLE@HOST:PORT, or in the settings file")
    delivery = send_result(arguments.result, settings.destination(settings.to))
    if delivery.is_complete:
        print(delivery.summary)
        return 0
    print(f"lungcad: {delivery.summary}", file=sys.stderr)
    return 1
