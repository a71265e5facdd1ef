"""An analysis as a folder of files."""

import json
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import get_args

import numpy as np
from PIL import Image
from pydantic import ValidationError

from LungCADLib.errors import InputError, faults
from LungCADLib.file_kinds import check_exists, wrong_kind
from LungCADLib.findings.analysis import Analysis
from LungCADLib.findings.exam import ScanFacts
from LungCADLib.findings.measures import Lobe, Side
from LungCADLib.findings.priors import PriorImages
from LungCADLib.findings.stored_ct import read_ct, write_ct
from LungCADLib.findings.terminology import (
    lobe_segments,
    lung_segments,
    nodule_segments,
    organ_segments,
    other_segments,
)
from LungCADLib.findings.types import OTHER_KINDS, Findings
from LungCADLib.followup.comparison import Earlier, as_earlier
from LungCADLib.geometry.overlay import covering
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.imaging.contours import read_contours
from LungCADLib.imaging.contours.seg_nrrd import Segment, write_seg_nrrd
from LungCADLib.imaging.scan import Scan
from LungCADLib.reports.dicom_files import SEG_FILE, SR_FILE
from LungCADLib.reports.nodule_table import COLUMNS, nodule_rows
from LungCADLib.reports.page import render_page
from LungCADLib.reports.template import Wording
from LungCADLib.reports.text import report_text
from LungCADLib.results.manifest import FINDINGS_FILE
from LungCADLib.results.marks import MARK_COLUMNS, detector_marks, mark_rows
from LungCADLib.tables import write_table

REPORT_FILE, TEXT_FILE, PDF_FILE = "report.html", "report.txt", "report.pdf"
TABLE_FILE, MARKS_FILE, SOURCE_FILE = "nodules.csv", "marks.csv", "source.json"
NODULES_FILE, REJECTED_FILE, LUNGS_FILE = "nodules.seg.nrrd", "rejected.seg.nrrd", "lungs.seg.nrrd"
CT_FILE, PRIOR_CT_FILE, PRIOR_NODULES_FILE = "chest.zip", "prior-chest.zip", "prior.seg.nrrd"
LOBES_FILE, ORGANS_FILE = "lobes.seg.nrrd", "organs.seg.nrrd"
OTHER_FILES = {kind: f"{kind.kind}.seg.nrrd" for kind in OTHER_KINDS}
# The SR of a result that was compared again after its scan had gone.
OUTDATED_SR_FILE = "sr-outdated.dcm"
OWN_FILES = {
    *(FINDINGS_FILE, REPORT_FILE, TEXT_FILE, TABLE_FILE, MARKS_FILE, SEG_FILE, SR_FILE),
    *(NODULES_FILE, REJECTED_FILE, LUNGS_FILE, CT_FILE, PRIOR_CT_FILE, PRIOR_NODULES_FILE),
    *(LOBES_FILE, ORGANS_FILE, OUTDATED_SR_FILE, *OTHER_FILES.values()),
}
# Enough for the outliner to see the wall beside a nodule, and for the report's pictures.
_CT_MARGIN_MM = 20


def write_files(
    folder: Path, scan: Scan, analysis: Analysis, replaced: Path | None = None
) -> Findings:
    """Fill a result folder, and give the findings as written.

    A signed result gets a PDF too. `replaced` is the folder that this one will replace. The
    findings gain a warning if the DICOM objects could not be made.
    """
    with ThreadPoolExecutor(2) as pool:
        # Compression leaves the interpreter free for the rest.
        images = [pool.submit(part, folder, scan, analysis) for part in (_write_cts, _write_masks)]
        pdf = None
        if analysis.findings.signed:
            from LungCADLib.reports.pdf import render_pdf

            (folder / PDF_FILE).write_bytes(pdf := render_pdf(scan, analysis))
        if scan.series:
            from LungCADLib.reports.dicom_objects import write_objects

            try:
                write_objects(folder, scan, analysis, replaced, pdf)
            except InputError as error:
                warning = f"{error}, so {SEG_FILE} and {SR_FILE} were not written."
                analysis = analysis.updated(warnings=(*analysis.findings.warnings, warning))
        findings = analysis.findings
        for name, text in (
            (FINDINGS_FILE, findings.model_dump_json(indent=2)),
            (REPORT_FILE, render_page(scan, analysis)),
            (TEXT_FILE, report_text(findings, scan)),
        ):
            (folder / name).write_text(text + "\n", encoding="utf-8")
        write_table(folder / TABLE_FILE, nodule_rows(findings), COLUMNS)
        write_table(folder / MARKS_FILE, mark_rows(findings), MARK_COLUMNS)
        for written in images:
            written.result()
    return findings


def prepare_writing(scan: Scan) -> None:
    """Compile and import ahead of time what `write_files` will need for this scan."""
    Wording({}, None)
    Image.preinit()
    if scan.series:
        import_module("LungCADLib.reports.dicom_objects")


def report_object(folder: Path) -> Path | None:
    """A result's SR, which names its patient and its study."""
    return next(filter(Path.exists, (folder / SR_FILE, folder / OUTDATED_SR_FILE)), None)


def write_source(folder: Path, path: Path, series: str | None) -> None:
    """Note where the scan is, so that the folder can be opened for review by itself."""
    source = {"format": 1, "path": str(path.resolve()), "series": series}
    (folder / SOURCE_FILE).write_text(json.dumps(source, indent=2) + "\n", encoding="utf-8")


def read_source(folder: Path) -> tuple[Path, str | None]:
    """The path of a result's scan, and its series."""
    note = folder / SOURCE_FILE
    return find_source(folder, note.read_bytes() if note.is_file() else None)


def find_source(folder: Path, note: bytes | None) -> tuple[Path, str | None]:
    try:
        source = json.loads(note or b"")
        path, series = Path(source["path"]), source["series"]
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"{folder} does not say where its CT is; load the CT first") from error
    for candidate in (path, folder / path.name):  # The demo's CT moves with its folder.
        if candidate.exists():
            return candidate, series
    raise InputError(f"The CT of {folder} is no longer at {path}; load the CT first")


def read_findings(folder: Path) -> Findings:
    check_exists(folder)
    if not folder.is_dir():
        raise wrong_kind(folder, "a result folder")
    try:
        return Findings.model_validate_json((folder / FINDINGS_FILE).read_bytes())
    except FileNotFoundError as error:
        raise InputError(
            f"{folder} is not a result folder of lungcad analyze: it has no {FINDINGS_FILE}"
        ) from error
    except ValidationError as error:
        raise InputError(
            f"The {FINDINGS_FILE} in {folder} is damaged, or from another version of LungCAD "
            f"({faults(error)[0]})"
        ) from error


def read_analysis(folder: Path) -> Analysis:
    findings = read_findings(folder)
    if not findings.detector_marks:  # An old result's are set apart before a review moves any.
        findings = findings.model_copy(update={"detector_marks": tuple(detector_marks(findings))})
    masks = _read_masks(folder / REJECTED_FILE) | _nodule_masks(folder, findings)
    parts = _read_masks(folder / LUNGS_FILE) | _read_masks(folder / LOBES_FILE)
    lungs = {side: parts[key] for side in get_args(Side) if (key := f"{side}-lung") in parts}
    lobes = {
        (side, lobe): parts[key]
        for side in get_args(Side)
        for lobe in get_args(Lobe)
        if (key := f"{side}-{lobe}-lobe") in parts
    }
    prior = None
    if (folder / PRIOR_CT_FILE).exists():
        prior = PriorImages(
            read_ct(folder / PRIOR_CT_FILE), _read_masks(folder / PRIOR_NODULES_FILE)
        )
    others = {
        id: mask for name in OTHER_FILES.values() for id, mask in _read_masks(folder / name).items()
    }
    organs = _read_masks(folder / ORGANS_FILE)
    return Analysis(findings, masks, lungs, prior, others, lobes, organs)


def read_earlier(
    folder: Path,
    now: ScanFacts,
    interval_days: int | None = None,
    trust: bool = False,
) -> Earlier:
    """A result folder as the prior of the scan `now`. The options are those of `as_earlier`."""
    findings = read_findings(folder)
    images = read_prior_images(folder, findings)
    return as_earlier(findings, images, now, interval_days, trust)


def read_prior_images(folder: Path, findings: Findings) -> PriorImages:
    """Read a result's own CT and outlines, for a later scan to be compared with."""
    check_has_lungs(folder, {path.name for path in folder.iterdir()})
    return PriorImages(read_ct(folder / CT_FILE), _nodule_masks(folder, findings))


def check_has_lungs(folder: Path, names: Collection[str]) -> None:
    """Refuse as a prior a result whose files, by their `names`, show that it found no lungs."""
    if LUNGS_FILE not in names and CT_FILE not in names:
        raise InputError(
            f"{folder} can't be a prior: no lungs were found in its scan, as in a crop around a "
            "nodule, so there is nothing to align"
        )


def prior_images(scan: Scan, analysis: Analysis) -> PriorImages:
    """The CT around the lungs and the outlines, for an analysis in memory to serve as a prior."""
    if not analysis.lungs:
        raise InputError("No lungs were found in the earlier CT, so there is nothing to align")
    masks = {nodule.id: analysis.masks[nodule.id] for nodule in analysis.findings.nodules}
    return PriorImages(_chest(scan.volume, analysis), masks)


def _write_cts(folder: Path, scan: Scan, analysis: Analysis) -> None:
    if analysis.lungs:
        write_ct(folder / CT_FILE, _chest(scan.volume, analysis))
    if analysis.findings.prior and analysis.prior:
        write_ct(folder / PRIOR_CT_FILE, analysis.prior.volume)


def _write_masks(folder: Path, scan: Scan, analysis: Analysis) -> None:
    findings, grid = analysis.findings, scan.volume.grid
    write_seg_nrrd(folder / NODULES_FILE, nodule_segments(findings.nodules, analysis.masks), grid)
    _write_cropped(folder / REJECTED_FILE, nodule_segments(findings.unlisted, analysis.masks))
    for kind, name in OTHER_FILES.items():
        _write_cropped(folder / name, other_segments(analysis, kind))
    _write_cropped(folder / ORGANS_FILE, organ_segments(analysis))
    _write_cropped(folder / LOBES_FILE, lobe_segments(analysis))
    _write_cropped(folder / LUNGS_FILE, lung_segments(analysis))
    if findings.prior and analysis.prior:
        segments = nodule_segments(findings.prior.nodules, analysis.prior.masks)
        _write_cropped(folder / PRIOR_NODULES_FILE, segments)


def _write_cropped(path: Path, segments: Sequence[Segment]) -> None:
    if grids := [segment.mask.grid for segment in segments]:
        write_seg_nrrd(path, segments, covering(grids[0], grids))


def _chest(volume: Volume, analysis: Analysis) -> Volume:
    masks = [*analysis.lungs.values(), *analysis.masks.values()]
    corners = np.concatenate([mask.trimmed().grid.corners_lps_mm() for mask in masks])
    return volume.cropped(volume.grid.box_around(corners, _CT_MARGIN_MM)).reoriented()


def _nodule_masks(folder: Path, findings: Findings) -> dict[str, Mask]:
    path = folder / NODULES_FILE
    masks = _read_masks(path) if findings.nodules else {}
    for nodule in findings.nodules:
        if nodule.id not in masks:
            raise InputError(f"{path} is missing, or has no outline for {nodule.id}")
    return {nodule.id: masks[nodule.id] for nodule in findings.nodules}


def _read_masks(path: Path) -> dict[str, Mask]:
    contours = read_contours(path) if path.exists() else []
    return {contour.key: contour.mask for contour in contours}
