"""Findings made of numbers alone, for tests of the rules."""

from datetime import datetime

from LungCADLib.findings.decisions import Decision
from LungCADLib.findings.exam import Exam, ScanFacts
from LungCADLib.findings.interpretation import interpret
from LungCADLib.findings.measures import Calipers
from LungCADLib.findings.nodule import Nodule, Place
from LungCADLib.findings.priors import PriorImages
from LungCADLib.findings.types import Findings
from LungCADLib.followup.comparison import as_earlier
from LungCADLib.geometry.ball import ball_volume_mm3
from LungCADLib.guidelines.facts import Patient
from LungCADLib.other_findings.dense_lung import Opacity

SCAN = ScanFacts(
    name="ct", signature="a", center_lps_mm=(0, 0, 0), slice_thickness_mm=1, whole_lungs=True
)
GUIDELINES = {"Lung-RADS": {}, "Fleischner": {"purpose": "incidental"}, "BTS": {"guideline": "bts"}}


def calipers(mm):
    ends = ((0, 0, 0), (mm, 0, 0))
    return Calipers(
        plane="axial", long_mm=mm, short_mm=mm, long_ends_lps_mm=ends, short_ends_lps_mm=ends
    )


def ball(number, mm, confidence=0.9, solid_mm=None, proposed=(), **decision):
    """A solid ball, or with `solid_mm` a subsolid one. Its number gives its place."""
    center, core_mm = (100 * number, 0, 0), mm if solid_mm is None else solid_mm
    return Nodule(
        id=f"N{number}",
        origin="detected",
        confidence=confidence,
        decision=Decision(**decision),
        proposed=proposed,
        suspicion=0.5,
        side="right",
        lobe="upper",
        center_lps_mm=center,
        in_prior=Place(center_lps_mm=center, covered=True, sure=True),
        long_axis_mm=mm,
        short_axis_mm=mm,
        volume_mm3=ball_volume_mm3(mm),
        equivalent_diameter_mm=mm,
        mean_hu=0,
        density="solid" if solid_mm is None else "part-solid" if solid_mm else "non-solid",
        solid_volume_mm3=ball_volume_mm3(core_mm),
        dense_volume_mm3=ball_volume_mm3(core_mm),
        solid_part=calipers(core_mm) if core_mm else None,
        axial=calipers(mm),
        largest=None,
    )


def exam(*nodules, before=None, days=365, patient=None, fields=None, **facts):
    """The interpreted findings of an exam, compared with those `before`."""
    scan = SCAN.model_copy(update={"signature": before.scan.signature + "a"}) if before else SCAN
    earlier = before and as_earlier(before, PriorImages(None, {}), scan, interval_days=days)
    findings = Findings(
        scan=scan,
        versions={"outliner": "drawn"},
        operating_point=0.05,
        seconds={},
        patient=Patient(**patient or {}),
        exam=Exam(**facts),
        nodules=(),
        prior=earlier and earlier.prior,
    )
    return interpret(findings.with_nodules(nodules).model_copy(update=fields or {}))


def dense_lung(id="O1", side="left"):
    return Opacity(id=id, side=side, volume_ml=120, center_lps_mm=(0, 0, 0))


def decided(findings, id, state):
    """After a reader accepted or rejected a nodule, or any other finding."""
    if not id.startswith("N"):
        return interpret(findings.with_other_decision(id, state=state))
    marks = [
        mark.model_copy(update={"decision": Decision(state=state)}) if mark.id == id else mark
        for mark in findings.every_nodule
    ]
    return interpret(findings.with_nodules(marks))


def signed(findings):
    return interpret(findings.with_signature("A. Reader", "", datetime(2024, 3, 1, 9)))
