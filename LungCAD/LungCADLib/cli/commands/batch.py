"""`lungcad batch`: every scan of a folder tree or a list."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from LungCADLib.cli.analysis import add_analysis_options, request_from
from LungCADLib.jobs.startup import start_quickly

if TYPE_CHECKING:
    from LungCADLib.workflows.batch.running import BatchResult


def register(subparsers: argparse._SubParsersAction) -> None:
    parser = subparsers.add_parser(
        "batch",
        help="analyse every scan of a folder tree or a CSV list",
        description="Write a result folder for each chest CT, with summary.csv, nodules.csv and "
        "passed_over.csv. Each scan is compared with its patient's earlier results in the output "
        "folder. Run it again to do only what is missing or outdated; signed results never change.",
    )
    add_batch_options(parser)
    parser.set_defaults(run=run)


def add_batch_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "scan", type=Path, metavar="INPUT", help="a folder tree, or a CSV list with a column `scan`"
    )
    add_analysis_options(parser)
    parser.add_argument(
        "--workers",
        type=int,
        metavar="N",
        help="how many scans to analyse at once (default: one for each core, if memory allows)",
    )
    parser.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        help="run on a Dask cluster, named by its address or its scheduler file",
    )
    parser.add_argument(
        "--timeout",
        type=float,
        default=1800,
        metavar="SECONDS",
        help="give up on a scan after this long (default %(default)g)",
    )
    parser.add_argument(
        "--no-priors", action="store_true", help="do not compare scans with earlier exams"
    )


def run(arguments: argparse.Namespace) -> int:
    start_quickly()
    return 1 if run_and_report(arguments).failed else 0


def run_and_report(arguments: argparse.Namespace, python: str | None = None) -> "BatchResult":
    from LungCADLib.workflows.batch.running import Options, run_batch
    from LungCADLib.workflows.batch.summary import SUMMARY_FILE

    options = Options(
        arguments.workers, arguments.scheduler, arguments.timeout, not arguments.no_priors, python
    )
    result = run_batch(
        request_from(arguments), options, lambda line: print(line, file=sys.stderr, flush=True)
    )
    summary = arguments.out / SUMMARY_FILE
    if result.failed:
        print(f"lungcad: {result.failed} failed; {summary} gives each cause", file=sys.stderr)
    print(
        f"Wrote {summary}: {len(result.folders)} ok ({result.kept} already up to date), "
        f"{result.failed} failed, {result.passed_over} passed over"
    )
    return result
