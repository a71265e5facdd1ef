"""Comparing a result again after its scan has gone, on the CT that the result keeps.

An earlier exam often arrives only after the later one has been analysed and has left the inbox.
"""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import cast

import numpy as np

from LungCADLib.analysis.settings import Models
from LungCADLib.findings.stored_ct import LOWEST_HU, read_ct
from LungCADLib.findings.types import Findings
from LungCADLib.geometry.resampling import resample
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.contours import read_contours
from LungCADLib.imaging.dicom.sources import SourceFile
from LungCADLib.imaging.scan import DicomSeries, Scan
from LungCADLib.results import folder as stored
from LungCADLib.results.manifest import result_folder
from LungCADLib.workflows.job import Known, Request, with_history


def compare_again(
    request: Request, known: Known, add_files: Callable[[Path, Findings], None]
) -> None:
    """Replace the result `request.out` by one that is compared with the best of `known.exams`.

    New DICOM objects can't be made without the scan's images. The old SR is kept under another
    name, since nothing else says who the patient is.
    """
    old = request.out
    with result_folder(old, request.overwrite) as folder:
        analysis = stored.read_analysis(old)
        scan = _stored_scan(old, analysis.findings)
        analysis = with_history(scan, analysis, known, Models(request, search=False))
        findings = stored.write_files(folder, scan, analysis)
        for name in (stored.CT_FILE, stored.SOURCE_FILE):
            shutil.copyfile(old / name, folder / name)
        if scan.series:
            shutil.copyfile(scan.series.files[0].path, folder / stored.OUTDATED_SR_FILE)
        add_files(folder, findings)


def _stored_scan(folder: Path, findings: Findings) -> Scan:
    """The stored CT on the scan's own grid. Its SR stands in for the headers of its images."""
    volume, facts = read_ct(folder / stored.CT_FILE), findings.scan
    contours = read_contours(folder / stored.NODULES_FILE) if findings.nodules else []
    if grid := next((contour.source_grid for contour in contours), None):
        hu = resample(volume, grid, "linear", LOWEST_HU).voxels
        volume = Volume(np.rint(hu, out=hu).astype(np.int16), grid)
    series, count = None, volume.grid.shape[0]
    if facts.series_uid and (report := stored.report_object(folder)):
        number = next((nodule.series_number for nodule in findings.nodules), None)
        unknown = cast(tuple[int, ...], (None,) * count)
        files = (SourceFile(report),) * count
        series = DicomSeries(facts.series_uid, number, "", facts.study_date, files, unknown)
    return Scan(volume, facts.name, facts.slice_thickness_mm, series)
