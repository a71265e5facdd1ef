"""What the commands that analyse a scan share: options, progress and the printed summary."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from LungCADLib.findings.types import Findings
    from LungCADLib.workflows.analysis import Settings


def add_analysis_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="result folder")
    parser.add_argument(
        "--classifier",
        choices=("network", "forest"),
        default="network",
        help="what scores the candidates (default: network)",
    )
    parser.add_argument(
        "--threshold", type=float, metavar="T", help="least confidence (default: the detector's)"
    )
    parser.add_argument("--detector", type=Path, metavar="DIR", help="your own detector")
    parser.add_argument("--outliner", type=Path, metavar="DIR", help="your own outliner")
    parser.add_argument(
        "--overwrite", action="store_true", help="replace an earlier result even if it was edited"
    )


def settings_from(arguments: argparse.Namespace) -> "Settings":
    from LungCADLib.workflows.analysis import Settings

    return Settings(
        classifier=arguments.classifier,
        threshold=arguments.threshold,
        detector=arguments.detector,
        outliner=arguments.outliner,
    )


def show_progress(stage: str, share: float) -> None:
    print(f"[{share:4.0%}] {stage}", file=sys.stderr, flush=True)


def print_summary(findings: "Findings", folder: Path) -> None:
    for nodule in findings.nodules:
        image = f", image {nodule.image_number}" if nodule.image_number is not None else ""
        print(
            f"{nodule.id:<4}{nodule.long_axis_mm:5.1f} x {nodule.short_axis_mm:4.1f} mm  "
            f"{nodule.density:<11} confidence {nodule.confidence:.2f}  {nodule.place}{image}"
        )
    for warning in findings.warnings:
        print(f"Warning: {warning}")
    print(f"{len(findings.nodules)} marked. Results are in {folder}")
