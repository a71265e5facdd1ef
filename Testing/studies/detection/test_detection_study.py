"""`lungcad study` on generated scans, from the study file to a detector that `analyze` loads."""

import json
import re
from contextlib import nullcontext

import numpy as np
import pytest
import SimpleITK as sitk

from LungCADLib.cli.main import main
from LungCADLib.detection.chain import Chain
from LungCADLib.detection.paper.forest import ForestDetector
from LungCADLib.detection.paper.screening import ChainSettings
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.phantom import chest_phantom
from LungCADLib.models.loader import Model
from LungCADLib.tables import read_table, write_table

STUDY = """
kind = "detection"
name = "Phantoms <b>"
folds = 2
gallery = 2
save = "firefly"
without = ["screening"]
[candidates]
min_diameter_mm = 2.001
[data]
scans = "scans"
reference = "nodules.csv"
patients = "patients.csv"
[implants]
donors = "donors.csv"
nodules = 20
masses = 0
[hyperparameters]
trees = 20
[search]
iterations = 2
[curves]
trees = [5]
features = [1, 15]
depth = [2]
min_split = [2]
min_leaf = [1]
"""


def annotation(scan, center, diameter_mm):
    position = dict(zip(("coordX", "coordY", "coordZ"), map(float, center), strict=True))
    return {"seriesuid": scan, **position, "diameter_mm": diameter_mm}


def study(folder, out="out", file="study.toml", workers=1):
    arguments = [folder / file, "--out", folder / out, "--cache", folder / "cache"]
    return main(["study", *map(str, arguments), "--workers", str(workers)])


def column(path, name):
    return [row.get(name) for row in read_table(path, [name])]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, phantom):
    """Two phantoms, a scan without lungs and a damaged one, with the study run on them."""
    folder = tmp_path_factory.mktemp("forests")
    (folder / "scans").mkdir()
    nodules, donors = [], []
    for seed, name in enumerate("ab", 1):
        chest = chest_phantom(seed, spacing_mm=(2.5, 1.5, 1.5))
        sitk.WriteImage(chest.volume.to_sitk(), folder / "scans" / f"{name}.nrrd")
        nodules += [annotation(name, one.center_lps_mm, one.diameter_mm) for one in chest.nodules]
    airless = np.where(chest.lungs.voxels, np.int16(40), chest.volume.voxels)
    sitk.WriteImage(Volume(airless, chest.volume.grid).to_sitk(), folder / "scans" / "airless.nrrd")
    (folder / "scans" / "damaged.nrrd").write_bytes(b"NRRD0004\n")
    nodules += [annotation(name, (-75, 10, 10), 20.0) for name in ("airless", "damaged")]
    for n, nodule in enumerate(phantom.nodules):
        box = phantom.volume.grid.box_around(nodule.mask.grid.corners_lps_mm(), 6)
        sitk.WriteImage(phantom.volume.cropped(box).to_sitk(), folder / f"{n}.nrrd")
        sitk.WriteImage(nodule.mask.to_sitk(), folder / f"{n}-mask.nrrd")
        donors.append({"id": n, "patient": n, "image": f"{n}.nrrd", "mask": f"{n}-mask.nrrd"})
    patients = [{"seriesuid": name, "patient": name} for name in ("a", "b", "airless", "damaged")]
    for name, rows in (("nodules", nodules), ("donors", donors), ("patients", patients)):
        write_table(folder / f"{name}.csv", rows)
    (folder / "study.toml").write_text(STUDY)
    assert study(folder) == 1  # For the damaged scan.
    return folder


def test_the_report_has_five_forests_beside_the_paper(folder):
    rows = read_table(folder / "out" / "balanced_real.csv", ["forest"])
    assert [row.get("source") for row in rows] == ["this study", "the paper"] * 5
    assert min(row.number("auc") for row in rows[::2]) > 0.8
    assert (rows[-1].get("forest"), rows[-1].number("accuracy")) == ("Firefly", 0.9311)
    assert len(set(column(folder / "out" / "validation_curves.csv", "hyperparameter"))) == 5
    assert min(map(float, column(folder / "out" / "balanced_implanted.csv", "auc"))) > 0.8
    page = (folder / "out" / "report.html").read_text(encoding="utf-8")
    misses = column(folder / "out" / "misses.csv", "label")[:2]  # How many depends on the outliner.
    assert re.findall(r"<figcaption>([MF]\d):", page) == [*misses, "F1", "F2"]
    assert page.count("<figure>") == 4 + len(misses) + 2  # The plots, misses and false marks.
    assert "Phantoms &lt;b&gt;" in page


def test_a_damaged_scan_is_left_out_but_one_without_lungs_counts_as_missed(folder):
    out = folder / "out"
    assert column(out / "left_out.csv", "scan") == ["damaged.nrrd"]
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "1 scan(s) were left out" in page
    assert "the largest of 20 mm" in page
    lost = list(map(int, column(out / "stages.csv", "firefly")))
    assert (lost[0], sum(lost)) == (1, 11)
    assert column(out / "misses.csv", "scan")[0] == "airless.nrrd"


def test_a_stage_left_out_shows_what_it_adds_and_the_card_keeps_the_limits(folder):
    whole, unscreened = read_table(folder / "out" / "ablations.csv", ["without"])
    card = Model("detector", folder / "out").card
    assert whole.number("cpm") == card.figures["forest"]["cpm"]
    assert unscreened.number("candidates_per_scan") > whole.number("candidates_per_scan")
    assert card.preprocessing["chain"]["min_diameter_mm"] == 2.001


def test_without_border_repair_a_nodule_on_the_wall_is_outside_the_lungs(phantom, phantom_chain):
    (nodule,) = (nodule for nodule in phantom.nodules if nodule.attachment == "wall")
    unrepaired = Chain(phantom.volume, ChainSettings(border_repair=False)).repaired
    assert phantom_chain.repaired.both.covers(nodule.center_lps_mm)
    assert not unrepaired.both.covers(nodule.center_lps_mm)


def test_lungcad_froc_gives_the_studys_figure_from_its_tables(folder, tmp_path):
    out = folder / "out"
    tables = ["--reference", out / "scored_nodules.csv", "--scans", out / "scans.csv"]
    tables += ["--excluded", out / "ignored_findings.csv"] * (out / "ignored_findings.csv").exists()
    assert main(["froc", *map(str, [out / "marks.csv", *tables, "--out", tmp_path])]) == 0
    cpm = json.loads((tmp_path / "froc.json").read_text())["cpm"]
    assert 0 < cpm == Model("detector", out).card.figures["forest"]["cpm"]


def test_the_saved_detector_finds_an_unseen_phantoms_nodules(folder, phantom):
    detector = Model("detector", folder / "out")
    assert list(detector.card.files) == list(detector.card.thresholds) == ["forest"]
    search = ForestDetector(detector).search(phantom.volume, None, nullcontext)
    marks = np.array([mark.center_lps_mm for mark in search.marks[:10]])
    found = [
        np.linalg.norm(marks - one.center_lps_mm, axis=1).min() < one.diameter_mm / 2
        for one in phantom.nodules
    ]
    assert sum(found) >= 4


def test_analyze_needs_only_the_folder(folder, tmp_path):
    arguments = [folder / "scans" / "a.nrrd", "--detector", folder / "out", "--out", tmp_path / "a"]
    assert main(["analyze", *map(str, arguments)]) == 0
    findings = json.loads((tmp_path / "a" / "findings.json").read_text(encoding="utf-8"))
    assert (
        findings["operating_point"] == Model("detector", folder / "out").card.thresholds["forest"]
    )
    assert findings["nodules"]


def test_a_rerun_does_only_what_is_missing_and_gives_the_same_result(folder):
    def stored():
        return {path: path.stat().st_mtime_ns for path in (folder / "cache").rglob("*.npz")}

    fits = [path for path in stored() if {"scores", "onnx"} & set(np.load(path))]
    for path in fits[::2]:
        path.write_bytes(path.read_bytes()[:40])
    before = stored()
    assert study(folder, "again", workers=2) == 1  # For the damaged scan.
    assert {path for path, time in stored().items() if before.get(path) != time} == set(fits[::2])
    for name in ("report.html", "card.json", "forest.onnx.gz", "marks.csv"):
        assert (folder / "again" / name).read_bytes() == (folder / "out" / name).read_bytes()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("folds = 2", "folds = 5", "5 folds need 5 patients with a nodule, not 4"),
        ("trees = 20", "tress = 20", "hyperparameters.tress is not a known name"),
        ("[1, 15]", "[26]", "curves.features.0"),
        ('"nodules.csv"', '"others.csv"', "has no nodule on the scans found"),
        ('reference = "nodules.csv"', "", "give either reference"),
        ('reference = "nodules.csv"', 'lidc_xml = "scans"', "not a folder with LIDC's XML"),
        ('"scans"', '"absent"', "is not a folder"),
        ('patients = "patients.csv"', "", "do not say whose they are"),
        ("gallery = 2", 'forests = ["plain"]', "not among the forests"),
    ],
)
def test_a_bad_study_is_refused_before_any_scan_is_searched(folder, capsys, old, new, message):
    write_table(folder / "others.csv", [annotation("elsewhere", (0, 0, 0), 5.0)])
    (folder / "bad.toml").write_text(STUDY.replace(old, new))
    assert study(folder, "refused", "bad.toml") == 2
    printed = capsys.readouterr()
    assert message in printed.err
    assert "Searching" not in printed.out
    assert not (folder / "refused").exists()
