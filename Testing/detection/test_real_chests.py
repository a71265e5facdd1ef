"""The first answer on real scans that no shipped model learnt from."""

import csv

import numpy as np
import pytest

from LungCADLib.analysis.pipeline import analyze
from LungCADLib.geometry.ball import ball_diameter_mm
from LungCADLib.imaging.reading import read_scan
from LungCADLib.models.loader import Model
from LungCADLib.nodules.outlining import outline_nodule

MASSES = (
    *("Lung_Dx-A0001", "Lung_Dx-A0006", "Lung_Dx-B0021"),
    *("QIN-LSC-0014", "QIN-LSC-0049", "QIN-LSC-0064", "QIN-LSC-0088"),
)


def confidence_at(scan, center_lps_mm, reach_mm):
    """Of the surest shown mark near a place, or 0."""
    nodules = analyze(read_scan(scan)).findings.nodules
    near = (
        n for n in nodules if np.linalg.norm(np.subtract(n.center_lps_mm, center_lps_mm)) < reach_mm
    )
    return max((nodule.confidence for nodule in near), default=0)


@pytest.mark.parametrize("name", MASSES)
def test_a_cancer_is_marked_without_doubt(assembled_data, shared_data, name):
    rows = csv.DictReader((shared_data / "masses.csv").read_text().splitlines())
    row = next(row for row in rows if row["id"] == name)
    center = [float(row[f"{axis}_lps"]) for axis in "xyz"]
    scan = assembled_data / "masses" / name
    assert confidence_at(scan, center, float(row["diameter_mm"]) / 2) >= 0.5


@pytest.mark.parametrize(
    ("name", "center_lps_mm"),
    [("masses/QIN-LSC-0064", (20, -135, 160)), ("check/calcium/ungated-1", (12, -134, -233))],
)
def test_a_hiatus_hernia_is_not_taken_for_a_mass(assembled_data, name, center_lps_mm):
    assert confidence_at(assembled_data / name, center_lps_mm, 30) < 0.5


ROUND_CONSOLIDATION = pytest.mark.xfail(
    strict=True, reason="a round, solid consolidation of 34 mm is kept as a possible cancer"
)


@pytest.mark.parametrize(
    "name",
    ["RICORD-1A-000082", "covid-P001", pytest.param("pneumonia-cap001", marks=ROUND_CONSOLIDATION)],
)
def test_a_pneumonia_is_likely_category_0_with_few_marks(assembled_data, name):
    findings = analyze(read_scan(assembled_data / "check" / name)).findings
    assert findings.conclusion.likely_lung_rads == "0"
    assert len(findings.nodules) <= 5


def test_a_mass_that_merges_with_collapsed_lung_keeps_its_size(assembled_data):
    volume = read_scan(assembled_data / "unmarked" / "LIDC-IDRI-0314").volume
    for guess_mm in (None, 40):
        mask = outline_nodule(volume, (-81, 175, -480), Model("outliner"), guess_mm).mask
        assert ball_diameter_mm(mask.volume_mm3) > 30
