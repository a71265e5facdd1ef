"""Subsolid marks in lungs that look infected."""

import pytest

from LungCADLib.findings.types import Opacity
from LungCADLib.reports.wording import nodule_line
from rated_findings import ball, exam


def dense(*sides):
    opacities = (
        Opacity(id=f"O{number}", side=side, volume_ml=80, center_lps_mm=(0, 0, 0))
        for number, side in enumerate(sides, 1)
    )
    return {"opacities": tuple(opacities)}


BOTH = dense("right", "left")
PATCHES = [ball(number, 20, confidence=0.99, solid_mm=10) for number in range(1, 5)]


def test_a_pneumonia_asks_for_a_look_and_not_for_a_biopsy():
    findings = exam(*PATCHES, fields=BOTH)
    conclusion = findings.conclusion
    assert (conclusion.lung_rads, conclusion.likely_lung_rads) == ("4B", "0")
    assert conclusion.headline.startswith("Lung-RADS 0 proposed: dense lung")
    assert "biopsy" not in conclusion.advice
    assert "doubtful mark (may be infection)" in nodule_line(findings.nodules[0])


@pytest.mark.parametrize(
    "findings",
    [
        exam(*PATCHES, fields=dense("right", "right")),
        exam(*PATCHES[:3], ball(4, 20, solid_mm=10, state="rejected"), fields=BOTH),
        exam(*PATCHES, ball(5, 20), fields=BOTH),
        exam(*PATCHES, ball(5, 20, solid_mm=10, state="accepted"), fields=BOTH),
        exam(*PATCHES, before=exam(PATCHES[0]), fields=BOTH),
    ],
    ids=["one lung", "too few", "solid", "accepted", "lasting"],
)
def test_what_is_unlike_an_infection_keeps_its_advice(findings):
    assert findings.conclusion.likely_lung_rads == "4B"
    assert "biopsy" in findings.conclusion.advice
