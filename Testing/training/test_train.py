"""`lungcad train` from end to end, with far too few steps to learn much."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import torch

from drawing import ball
from LungCADLib.cli.commands.train import UNFIT
from LungCADLib.cli.main import main
from LungCADLib.detection import chain, dense
from LungCADLib.detection.paper import masses
from LungCADLib.detection.paper.candidates import Candidate
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.catalogue import FoundScan
from LungCADLib.imaging.phantom import chest_phantom
from LungCADLib.models.loader import Model
from LungCADLib.studies.froc import Annotation
from LungCADLib.studies.learning.examples import IGNORED, NEGATIVE, label_candidates
from LungCADLib.studies.learning.export import write_model
from LungCADLib.tables import write_table
from LungCADLib.training import muon, preparation
from LungCADLib.training.chest import build as chest_build
from LungCADLib.training.chest import scoring as chest_scoring
from LungCADLib.training.detector import scoring, trials
from LungCADLib.training.muon import fit_with_muon, run
from LungCADLib.training.networks import Judge
from LungCADLib.training.onnx_networks import to_onnx
from LungCADLib.training.outliner import build as outliner_build
from LungCADLib.training.outliner.scoring import score_on_crops
from LungCADLib.training.outliner.training import train_outliner
from LungCADLib.training.packing import pack_nodules
from LungCADLib.training.preparation import assign_folds, crop_simulator, seeded_device
from LungCADLib.training.training_data import AnnotatedScan, annotated_scans, outlined_nodules
from LungCADLib.training.work import WorkFolder

CROP = Grid((24, 32, 32), (1.5, 1, 1), (-16, -16, -18))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training")
    (folder / "scans").mkdir()
    phantom = chest_phantom(spacing_mm=(2.5, 1.5, 1.5))
    reference = []
    for name in ("p0", "p1"):
        sitk.WriteImage(phantom.volume.to_sitk(), folder / "scans" / f"{name}.nrrd")
        reference += [(name, *one.center_lps_mm, one.diameter_mm) for one in phantom.nodules]
    columns = ("seriesuid", "coordX", "coordY", "coordZ", "diameter_mm")
    rows = [dict(zip(columns, row, strict=True)) for row in reference]
    write_table(folder / "reference.csv", rows, columns)

    rows = []
    for number in range(16):
        mask = ball((0, 0, 0), 3 + number / 3, CROP)
        image = Volume(np.where(mask.voxels, 20, -850).astype(np.int16), CROP)
        row = {"id": number, "patient": f"p{number}", "image": f"{number}.nrrd"}
        rows.append(row | {"mask": f"{number}-mask.nrrd"})
        sitk.WriteImage(image.to_sitk(), folder / rows[-1]["image"])
        sitk.WriteImage(mask.to_sitk(), folder / rows[-1]["mask"])
    write_table(folder / "cohort.csv", rows, tuple(rows[0]))
    return folder


def train(data, model, out, *options):
    paths = {"scans": "scans", "reference": "reference.csv"}
    paths |= {} if model == "chest" else {"nodules": "cohort.csv"}
    options = ("--batch=2", *options)
    arguments = [f"--{option}={data / name}" for option, name in paths.items()]
    return main(["train", model, *arguments, f"--work={out}-work", f"--out={out}", *options])


def test_no_patient_is_both_learnt_from_and_scored(data):
    scans = annotated_scans(data / "scans", data / "reference.csv", None)
    learnt, held_out = (
        {one.patient for one in part} for part in outlined_nodules(data / "cohort.csv", scans)
    )
    assert not learnt & held_out
    assert learnt | held_out == {f"p{number}" for number in range(2, 16)}


def test_a_patients_scans_share_a_fold():
    scans = [AnnotatedScan(FoundScan(Path(), str(n), str(n), f"p{n % 4}", "")) for n in range(9)]
    patients = [{scan.patient for scan in fold} for fold in assign_folds(scans, 3)]
    assert sorted(patient for fold in patients for patient in fold) == ["p0", "p1", "p2", "p3"]


def test_an_outliner_that_has_learnt_nothing_is_called_unfit_and_can_be_trained_on(
    data, tmp_path, capsys, monkeypatch
):
    out, steps, fit = tmp_path / "outliner", [], muon.fit
    monkeypatch.setattr(muon, "fit", lambda *given: (steps.append(given[3]), fit(*given)))
    assert train(data, "outliner", out, "--steps=1") == UNFIT
    printed = capsys.readouterr()
    assert "This is too poor" in printed.out
    assert "has not learnt its job" in printed.err
    first = Model("outliner", out)
    assert first.card.figures["whole_scans"]["nodules"] == 5
    weights = (out / "network.onnx").read_bytes()
    monkeypatch.setattr(outliner_build, "score_on_scans", lambda *_: None)
    train(data, "outliner", out, "--steps=3")
    assert steps == [1, 2]
    assert (out / "network.onnx").read_bytes() != weights


def test_an_outliner_learns_to_outline(data, tmp_path):
    scans = annotated_scans(data / "scans", data / "reference.csv")[:1]
    learnt, held_out = outlined_nodules(data / "cohort.csv", scans)
    with seeded_device(0, "test") as rng:
        simulator = crop_simulator(scans, learnt, WorkFolder(tmp_path), rng)
        network = train_outliner(simulator, 70, 2, tmp_path / "checkpoint.pt")
    card = Model("outliner").card
    write_model(tmp_path / "model", card, {role: to_onnx(network, 32) for role in card.files})
    assert score_on_crops(Model("outliner", tmp_path / "model"), held_out)["all"]["mean_dice"] > 0.6


def test_a_trained_detector_loads_in_analyze(data, tmp_path, monkeypatch):
    # To save time, the forest and the judge get few candidates.
    monkeypatch.setattr(trials, "CONDITIONS", {"plain": trials.CONDITIONS["plain"]})
    monkeypatch.setattr(dense, "MOST_JUDGED", 32)
    monkeypatch.setattr(trials, "CHESTS_PER_SCAN", 1)
    monkeypatch.setattr(chain, "PEAKS", 60)
    monkeypatch.setattr(masses, "DIAMETERS_MM", {32.0: 3})
    out, learnt = tmp_path / "detector", []
    monkeypatch.setattr(
        preparation,
        "pack_nodules",
        lambda nodules, path: (
            learnt.append({n.patient for n in nodules}),
            pack_nodules(nodules, path),
        ),
    )
    assert train(data, "detector", out, "--steps=2", "--folds=2", "--variants=1") == UNFIT
    # Each fold learns from the outlines on the other's scan, and never from those on its own.
    # The distilled judge, which comes last, needs neither.
    assert [patients & {"p0", "p1"} for patients in learnt] == [{"p1"}, {"p0"}, set()]
    scan, result = data / "scans" / "p0.nrrd", tmp_path / "result"
    assert main(["analyze", str(scan), f"--out={result}", f"--detector={out}"]) == 0
    model = Model("detector", out)
    findings = json.loads((result / "findings.json").read_bytes())
    assert findings["versions"]["detector"] == model.version
    assert set(model.card.files) == {"proposer", "judge", "forest"}
    found, total = map(int, model.card.figures["implanted"]["plain"]["all"].split("/"))
    assert found < total / 2
    assert model.card.figures["forest"]["found_at_operating_point"] > 0


def test_an_implant_without_a_mark_is_not_found_even_at_a_threshold_of_0():
    scan = AnnotatedScan(FoundScan(Path(), "a", "a", "p", ""))
    result = scoring.score_marks([scan], [[(0, 0, 0, 0.3)]], [[(0, 0, 0, 8), (50, 0, 0, 8)]])
    assert scoring.implanted_figures(result, [("solid", "free")] * 2, 0.0)["all"] == "1/2"


def test_a_trained_chest_network_loads_in_analyze(data, tmp_path, monkeypatch):
    monkeypatch.setattr(chest_scoring, "KINDS", {"fluid": chest_scoring.KINDS["fluid"]})
    monkeypatch.setattr(chest_scoring, "REPEATS", 1)
    monkeypatch.setattr(chest_build, "CTS_PER_LABEL_MAP", 1)
    out, result, organs = tmp_path / "chest", tmp_path / "result", tmp_path / "organs"
    grid = Grid((50, 50, 60), (5, 5, 5), (-150, -125, -125))
    parts = {"lung_upper_lobe_right": -80, "lung_upper_lobe_left": 80, "heart": 0}
    rows = [{"value": value, "structure": name} for value, name in enumerate(parts, 1)]
    organs.mkdir()
    write_table(organs / "labels.csv", rows, ("value", "structure"))
    balls = [ball((x_mm, 0, 0), 38, grid).voxels for x_mm in parts.values()]
    labels = Volume(np.select(balls, [1, 2, 3]).astype(np.uint8), grid)
    sitk.WriteImage(labels.to_sitk(), organs / "trunk.nrrd")
    assert train(data, "chest", out, "--steps=1", "--folds=2", f"--organs={organs}") == UNFIT
    assert Model("chest", out).card.figures["mean_lung_dice"] < 0.5
    command = ["analyze", str(data / "scans" / "p0.nrrd"), f"--out={result}", "--at=-70,0,0"]
    assert main([*command, f"--chest-model={out}"]) == 0
    findings = json.loads((result / "findings.json").read_bytes())
    assert findings["versions"]["chest"] == Model("chest", out).version
    # A network that has learnt nothing still leaves the lung that holds air to be searched.
    assert findings["nodules"][0]["side"] == "right"


def test_luna16s_own_layout_is_found(data, tmp_path):
    for number, name in enumerate(("p0", "p1")):
        (tmp_path / f"subset{number}").mkdir()
        image = sitk.ReadImage(data / "scans" / f"{name}.nrrd")
        sitk.WriteImage(image, tmp_path / f"subset{number}" / f"{name}.mhd")
    scans = annotated_scans(tmp_path, data / "reference.csv")
    assert [(scan.uid, len(scan.nodules)) for scan in scans] == [("p0", 5), ("p1", 5)]


def test_a_patient_in_two_letter_cases_is_one_patient(data):
    table = shutil.copy(data / "cohort.csv", data / "two-cases.csv")
    with table.open("a") as file:
        file.writelines(f"again{n},P{n},{n}.nrrd,{n}-mask.nrrd\n" for n in range(16))
    scans = annotated_scans(data / "scans", data / "reference.csv")
    learnt, held_out = (
        {nodule.patient.lower() for nodule in part} for part in outlined_nodules(table, scans)
    )
    assert not learnt & held_out
    assert not {"p0", "p1"} & (learnt | held_out)


def test_muon_trains_every_weight_of_a_network():
    torch.manual_seed(0)
    network, patches, scales = Judge(), torch.randn(4, 32, 32, 32), torch.rand(4, 1)
    labels = torch.arange(4.0) % 2
    before = [weights.detach().clone() for weights in network.parameters()]

    def loss():
        return (run(network, patches, scales).ravel() - labels).square().mean()

    fit_with_muon(network, loss, 60, "")
    assert not any(map(torch.equal, before, network.parameters()))
    assert (run(network, patches, scales).ravel() > 0.5).tolist() == labels.bool().tolist()


def test_a_mass_that_is_marked_by_a_point_is_not_learnt_as_a_negative():
    candidates = [Candidate(np.array([x, 0.0, 0.0]), 46.0, 1.0, "mass") for x in (8, 40)]
    labels = label_candidates(candidates, [], [Annotation("scan", (0, 0, 0), -1)])
    assert labels.tolist() == [IGNORED, NEGATIVE]


def test_a_patient_outlined_on_a_scan_is_left_out_whatever_their_name(data):
    table = data / "with-scan.csv"
    table.write_bytes((data / "cohort.csv").read_bytes() + b"extra,p5,scans/p0.nrrd,5-mask.nrrd\n")
    scans = annotated_scans(data / "scans", data / "reference.csv", None)
    learnt, held_out = outlined_nodules(table, scans)
    assert {one.patient for one in (*learnt, *held_out)} == {f"p{n}" for n in range(2, 16)} - {"p5"}
