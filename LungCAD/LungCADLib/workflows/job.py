"""One scan to one result folder: the job that the command, a batch and Slicer all run."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Literal

from LungCADLib.detection.classifiers import Classifier
from LungCADLib.findings.types import Analysis, Findings
from LungCADLib.guidelines.facts import Exam, Frozen, Patient
from LungCADLib.imaging.reading import read_scan
from LungCADLib.imaging.scan import Scan
from LungCADLib.workflows.analysis import Models, Settings, analyze, read_lobes
from LungCADLib.workflows.manifest import result_folder
from LungCADLib.workflows.progress import Progress, Stages
from LungCADLib.workflows.results import write_files


class Request(Frozen):
    """All that a run depends on. Model folders left out are the shipped ones.

    `prior` is an earlier result folder. `trust_prior` accepts one that seems to be of another
    patient or a later date.
    """

    format: Literal[1] = 1
    scan: Path
    out: Path
    series: str | None = None
    overwrite: bool = False
    classifier: Classifier | None = None
    threshold: float | None = None
    points_lps_mm: tuple[tuple[float, float, float], ...] = ()
    lobes: Path | None = None
    detector: Path | None = None
    outliner: Path | None = None
    suspicion_model: Path | None = None
    prior: Path | None = None
    interval_days: int | None = None
    trust_prior: bool = False
    patient: Patient = Patient()
    exam: Exam = Exam()


def run_request(
    request: Request,
    progress: Progress | None = None,
    *,
    scan: Scan | None = None,
    add_files: Callable[[Path, Scan, Analysis], None] | None = None,
) -> Findings:
    """Analyse the scan and write `request.out`, whole or not at all.

    `scan` stands in for reading `request.scan`. `add_files` may write more into the folder
    before it is renamed into place.
    """
    settings, stages = _settings(request), Stages(progress)
    with result_folder(request.out, request.overwrite) as folder:
        with stages("reading"):
            scan = scan or read_scan(request.scan, request.series)
            lobes = read_lobes(request.lobes, scan) if request.lobes else None
        analysis = analyze(scan, replace(settings, lobes=lobes), stages)
        with stages("writing"):
            write_files(folder, scan, analysis)
            if add_files:
                add_files(folder, scan, analysis)
    return analysis.findings


def model_versions(request: Request) -> dict[str, str]:
    """The `versions` that this request's findings would have. It reads no scan."""
    return Models(_settings(request)).versions


def _settings(request: Request) -> Settings:
    return Settings(
        classifier=request.classifier,
        threshold=request.threshold,
        points_lps_mm=request.points_lps_mm,
        detector=request.detector,
        outliner=request.outliner,
    )
