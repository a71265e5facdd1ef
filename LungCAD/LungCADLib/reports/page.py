"""The report: one page that holds all that it shows."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from LungCADLib.findings.interpretation import by_importance
from LungCADLib.findings.types import Analysis, Nodule, Place, PriorImages, PriorNodule
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.scan import Scan
from LungCADLib.reports import wording
from LungCADLib.reports.pictures import SIDE, View, field_mm, nodule_views, place_views


@dataclass(frozen=True)
class Card:
    """A nodule, its prior, or both. The one that is missing is shown by its place."""

    nodule: Nodule | None
    before: PriorNodule | None
    views: list[View]
    prior_views: list[View]


def render_page(scan: Scan, analysis: Analysis) -> str:
    findings = analysis.findings
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    worst_first = by_importance(findings)
    prior = findings.prior
    lost = [prior.nodule(id) for id in prior.not_found] if prior else []
    return environment.get_template("report.html").render(
        findings=findings,
        header=_header(scan, findings.scan.name),
        cards=[_card(scan, analysis, nodule) for nodule in worst_first],
        lost=[_lost_card(scan, analysis, before) for before in lost],
        wording=wording,
        side=SIDE,
    )


def _card(scan: Scan, analysis: Analysis, nodule: Nodule) -> Card:
    prior, images = analysis.findings.prior, analysis.prior
    before = prior.nodule(nodule.prior_id) if prior and nodule.prior_id else None
    field = field_mm(nodule, before or nodule)
    views = nodule_views(scan.volume, nodule, analysis.masks[nodule.id], field)
    if before:
        return Card(nodule, before, views, _prior_views(images, before, field))
    return Card(nodule, None, views, _at(images.volume, nodule.in_prior, field) if images else [])


def _lost_card(scan: Scan, analysis: Analysis, before: PriorNodule) -> Card:
    field = field_mm(before)
    views = _at(scan.volume, before.in_current, field)
    return Card(None, before, views, _prior_views(analysis.prior, before, field))


def _prior_views(images: PriorImages | None, before: PriorNodule, field: float) -> list[View]:
    """In a scene, the user may have deleted the prior's images."""
    return nodule_views(images.volume, before, images.masks.get(before.id), field) if images else []


def _at(volume: Volume, place: Place | None, field: float) -> list[View]:
    if place is None or not place.covered:
        return []
    return place_views(volume, np.array(place.center_lps_mm), field)


def _header(scan: Scan, name: str) -> dict[str, str]:
    """Whose scan it is. Only this page and the DICOM objects say so."""
    series, slices = scan.series, f"{scan.slice_thickness_mm:g} mm"
    if series is None:
        return {"Scan": name, "Slices": slices}
    from LungCADLib.imaging.dicom.headers import quiet_pydicom, read_source_datasets

    try:
        source = read_source_datasets(series.files[:1])[0]
    except OSError:  # A scene can outlive its DICOM files.
        return {"Series": series.uid, "Slices": slices}
    with quiet_pydicom():
        lines = {
            "Patient": ", ".join(filter(None, str(source.get("PatientName") or "").split("^"))),
            "ID": source.get("PatientID"),
            "Accession": source.get("AccessionNumber"),
            "Date": series.study_date,
            "Series": f"{series.number or ''} {series.description}".strip(),
            "Slices": slices,
        }
    return {label: str(value) for label, value in lines.items() if value}
