"""The report: one page that holds all that it shows."""

import base64
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from LungCADLib.findings.interpretation import by_importance
from LungCADLib.findings.types import Analysis, Nodule, Place, PriorImages, PriorNodule
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.scan import Scan
from LungCADLib.reports import pictures, wording
from LungCADLib.reports.chart import volume_chart
from LungCADLib.reports.identity import identity
from LungCADLib.reports.pictures import Picture

# Nobody reads more, and a miliary pattern has a thousand. The rest are only listed.
MOST_PICTURED = 30


@dataclass(frozen=True)
class Card:
    """A nodule, its prior, or both. The one that is missing is shown by its place."""

    nodule: Nodule | None
    before: PriorNodule | None
    pictures: list[Picture]
    prior_pictures: list[Picture]
    chart_uri: str = ""


def render_page(scan: Scan, analysis: Analysis) -> str:
    """The page, in HTML so plain that Qt can print it as a browser does."""
    findings, prior = analysis.findings, analysis.findings.prior
    nodules = by_importance(findings)
    lost = [prior.nodule(id) for id in prior.not_found] if prior else []
    opacities = [
        (
            opacity,
            pictures.opacity_pictures(scan.volume, opacity, analysis.opacity_masks.get(opacity.id)),
        )
        for opacity in findings.opacities
    ]
    return _template().render(
        findings=findings,
        identity=identity(scan, findings),
        locator=pictures.locator(scan.volume, analysis, nodules[:MOST_PICTURED]),
        nodules=nodules,
        cards=[_card(scan, analysis, nodule) for nodule in nodules[:MOST_PICTURED]],
        lost=[_lost_card(scan, analysis, before) for before in lost[:MOST_PICTURED]],
        opacities=opacities,
        wording=wording,
    )


@cache
def _template() -> Template:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html")


def _card(scan: Scan, analysis: Analysis, nodule: Nodule) -> Card:
    prior, images = analysis.findings.prior, analysis.prior
    before = prior.nodule(nodule.prior_id) if prior and nodule.prior_id else None
    field = pictures.field_mm(nodule, before or nodule)
    now = pictures.nodule_pictures(scan.volume, nodule, analysis.masks[nodule.id], field)
    if not before:
        return Card(nodule, None, now, _at(images.volume, nodule.in_prior, field) if images else [])
    chart = base64.b64encode(volume_chart(nodule).encode()).decode()
    chart_uri = chart and f"data:image/svg+xml;base64,{chart}"
    return Card(nodule, before, now, _in_prior(images, before, field), chart_uri)


def _lost_card(scan: Scan, analysis: Analysis, before: PriorNodule) -> Card:
    field = pictures.field_mm(before)
    now = _at(scan.volume, before.in_current, field)
    return Card(None, before, now, _in_prior(analysis.prior, before, field))


def _in_prior(images: PriorImages | None, before: PriorNodule, field: float) -> list[Picture]:
    if images is None:  # In a scene, the user may have deleted them.
        return []
    if not before.measured:
        return pictures.place_pictures(images.volume, np.array(before.center_lps_mm), field)
    return pictures.nodule_pictures(images.volume, before, images.masks.get(before.id), field)


def _at(volume: Volume, place: Place | None, field: float) -> list[Picture]:
    if place is None or not place.covered:
        return []
    return pictures.place_pictures(volume, np.array(place.center_lps_mm), field)
