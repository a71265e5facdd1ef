"""One scan to its findings: the job that the command, a batch, the library and Slicer all run."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from LungCADLib.analysis.pipeline import analyze, scan_facts
from LungCADLib.analysis.progress import Progress, Stages
from LungCADLib.analysis.settings import Models, Settings
from LungCADLib.anatomy.chest import Chest
from LungCADLib.errors import InputError, Setting
from LungCADLib.findings.analysis import Analysis
from LungCADLib.findings.decisions import changed
from LungCADLib.findings.interpretation import interpret
from LungCADLib.findings.types import Findings
from LungCADLib.followup.comparison import Earlier, earlier_of
from LungCADLib.imaging.reading import read_scan
from LungCADLib.imaging.scan import Scan
from LungCADLib.results.folder import (
    read_analysis,
    read_earlier,
    write_files,
    write_source,
)
from LungCADLib.results.history import StoredExam, choose_prior, stored_exam
from LungCADLib.results.manifest import result_folder
from LungCADLib.review.reassessing import Reassessor

NEEDS_PRIOR = (
    Setting("interval_days"),
    " counts from a prior; give that as ",
    Setting("prior"),
)


class Request(Settings):
    """The settings, with the scan to read and the folder to write.

    `prior` is an earlier result folder. `trust_prior` accepts one that seems to be of another
    patient or a later date.
    """

    format: Literal[1] = 1
    scan: Path
    out: Path
    series: str | None = None
    overwrite: bool = False
    prior: Path | None = None
    interval_days: int | None = None
    trust_prior: bool = False


@dataclass(frozen=True)
class Known:
    """What is known of a scan besides its files.

    `exams` are its patient's earlier ones, the best prior first. `facts` replace those fields of
    its `ScanFacts`, as a list's patient and date do.
    """

    exams: Sequence[StoredExam] = ()
    facts: Mapping[str, object] = field(default_factory=dict)


def analyze_scan(
    scan: Scan,
    settings: Settings,
    stages: Stages | None = None,
    models: Models | None = None,
    earlier: Earlier | None = None,
    known: Known | None = None,
    chest: Chest | None = None,
) -> Analysis:
    """Analyse a scan that has been read. Nothing is saved.

    It is compared with `earlier` or, without that, with the best of the `known` exams.
    """
    stages, models = stages or Stages(), models or Models(settings)
    analysis = analyze(scan, settings, stages, models=models, chest=chest)
    if earlier:
        with stages("comparing"):
            analysis = Reassessor(scan, models).compare(analysis, earlier)
    elif known:
        with stages("comparing") if known.exams else nullcontext():
            analysis = with_history(scan, analysis, known, models)
    if settings.spiculated is not None:
        analysis = _with_spiculation(analysis, settings.spiculated)
    return analysis.updated(seconds=dict(stages.seconds))


def with_history(scan: Scan, analysis: Analysis, known: Known, models: Models) -> Analysis:
    """The analysis with the known facts, compared with the best earlier exam that can be used."""
    analysis = analysis.updated(scan=analysis.findings.scan.model_copy(update=known.facts))
    choice, steps = choose_prior(scan, analysis, known.exams), Reassessor(scan, models)
    analysis = analysis.updated(unused_prior=choice.unused)
    return steps.compare(analysis, choice.earlier) if choice.earlier else steps.finish(analysis)


def run_request(
    request: Request,
    progress: Progress | None = None,
    *,
    scan: Scan | None = None,
    chest: Chest | None = None,
    stages: Stages | None = None,
    known: Known | None = None,
    add_files: Callable[[Path, Findings], None] | None = None,
) -> Findings:
    """Analyse the scan and write `request.out`, whole or not at all.

    `scan` stands in for reading `request.scan`, and `chest` for finding its lungs; `stages` may
    have timed those already. Without a prior or anything `known`, a result of the same scan that
    is replaced hands on its comparison, unless the request says `overwrite`. `add_files` may write
    more into the folder before it is renamed into place.
    """
    _check_prior_options(request)
    if scan is None:
        check_scan_is_outside(request)
    models, stages = Models(request), stages or Stages(progress)
    with result_folder(request.out, request.overwrite) as folder:
        if scan is None:
            with stages("reading"):
                scan = read_scan(request.scan, request.series)
        earlier = None if known else _earlier(request, scan)
        analysis = analyze_scan(scan, request, stages, models, earlier, known, chest)
        with stages("writing"):
            findings = write_files(folder, scan, analysis, request.out)
            write_source(folder, request.scan, request.series)
            if add_files:
                add_files(folder, findings)
    return findings


def model_versions(settings: Settings) -> dict[str, str]:
    """The `versions` that findings made with these settings would have. It reads no scan."""
    return Models(settings).versions


def check_scan_is_outside(request: Request) -> None:
    """Refuse an input in the output folder, which is replaced whole."""
    if request.scan.resolve().is_relative_to(request.out.resolve()):
        raise InputError(
            f"The scan lies in the output folder {request.out}. A result replaces all that is in "
            "its folder, so choose a new folder"
        )


def _check_prior_options(request: Request) -> None:
    if request.interval_days is not None and not request.prior:
        raise InputError(*NEEDS_PRIOR)
    if request.prior and request.prior.resolve() == request.out.resolve():
        raise InputError("The result would replace its own prior; choose another folder")


def _earlier(request: Request, scan: Scan) -> Earlier | None:
    """The request's prior, or else the one that the result it replaces was compared with."""
    if request.prior:
        return read_earlier(
            request.prior,
            scan_facts(scan),
            interval_days=request.interval_days,
            trust=request.trust_prior,
        )
    replaced = None if request.overwrite else stored_exam(request.out)
    if replaced and replaced.prior and replaced.scan.signature == scan_facts(scan).signature:
        return earlier_of(read_analysis(request.out))
    return None


def _with_spiculation(analysis: Analysis, ids: tuple[str, ...]) -> Analysis:
    spiculated = {analysis.findings.nodule(id).id for id in ids}
    for nodule in analysis.findings.nodules:
        decision = changed(nodule.decision, {"spiculated": nodule.id in spiculated})
        analysis = analysis.with_fields(nodule.id, decision=decision)
    return replace(analysis, findings=interpret(analysis.findings))
