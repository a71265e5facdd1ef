"""One scan to one result folder: the job that the command, a batch and Slicer all run."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Literal

from LungCADLib.analysis.pipeline import analyze, read_lobes, scan_facts
from LungCADLib.analysis.progress import Progress, Stages
from LungCADLib.analysis.settings import Models, Settings
from LungCADLib.detection.classifiers import Classifier
from LungCADLib.errors import InputError
from LungCADLib.findings.decisions import changed
from LungCADLib.findings.interpretation import interpret
from LungCADLib.findings.types import Analysis, Findings
from LungCADLib.guidelines.facts import Exam, Frozen, Patient
from LungCADLib.imaging.reading import read_scan
from LungCADLib.imaging.scan import Scan
from LungCADLib.results.folder import (
    import_dicom_writer_meanwhile,
    is_reviewed,
    read_earlier,
    write_files,
    write_source,
)
from LungCADLib.results.manifest import result_folder
from LungCADLib.review.steps import Review


class Request(Frozen):
    """All that a run depends on. Model folders left out are the shipped ones.

    `prior` is an earlier result folder. `trust_prior` accepts one that seems to be of another
    patient or a later date. `spiculated` names every nodule that is, if that is known.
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
    spiculated: tuple[str, ...] | None = None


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
    if request.interval_days is not None and not request.prior:
        raise InputError("--interval-days is the time since a prior; give that with --prior")
    _check_out(request, reads_scan=scan is None)
    models = Models(settings)
    with result_folder(request.out, request.overwrite) as folder:
        with stages("reading"):
            scan = scan or read_scan(request.scan, request.series)
            lobes = read_lobes(request.lobes, scan) if request.lobes else None
            earlier = request.prior and read_earlier(
                request.prior,
                scan_facts(scan),
                models.outliner.version,
                request.interval_days,
                request.trust_prior,
            )
        if scan.series:
            import_dicom_writer_meanwhile()
        analysis = analyze(scan, replace(settings, lobes=lobes), stages, models=models)
        review = Review(scan, models, lobes)
        if earlier:
            with stages("comparing"):
                analysis = review.compare(analysis, earlier)
        if request.spiculated is not None:
            analysis = _with_spiculation(analysis, request.spiculated)
        with stages("writing"):
            findings = write_files(folder, scan, analysis.updated(seconds=dict(stages.seconds)))
            write_source(folder, request.scan, request.series)
            if add_files:
                add_files(folder, scan, analysis)
    return findings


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
        suspicion_model=request.suspicion_model,
        patient=request.patient,
        exam=request.exam,
    )


def _check_out(request: Request, reads_scan: bool) -> None:
    """The folder is replaced whole, so it must hold no input and nobody's review."""
    out = request.out.resolve()
    if request.prior and request.prior.resolve() == out:
        raise InputError("The result would replace its own prior; choose another folder")
    if reads_scan and request.scan.resolve().is_relative_to(out):
        raise InputError(
            f"The scan is in {request.out}, which is replaced whole; choose a new folder"
        )
    if not request.overwrite and is_reviewed(out):
        raise InputError(
            f"{request.out} holds a clinician's review; choose a new folder, "
            "or give --overwrite to discard it"
        )


def _with_spiculation(analysis: Analysis, ids: tuple[str, ...]) -> Analysis:
    spiculated = {analysis.findings.nodule(id).id for id in ids}
    for nodule in analysis.findings.nodules:
        decision = changed(nodule.decision, {"spiculated": nodule.id in spiculated})
        analysis = analysis.with_fields(nodule.id, decision=decision)
    return replace(analysis, findings=interpret(analysis.findings))
