"""`lungcad train detector --reviews`: what it learns, whom it holds out, and when it recommends."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from LungCADLib.cli.main import main
from LungCADLib.detection.dense import DenseDetector
from LungCADLib.errors import InputError
from LungCADLib.findings.decisions import Decision
from LungCADLib.imaging.image_files import write_volume
from LungCADLib.imaging.patients import patient_keys
from LungCADLib.models.loader import Model

torch = pytest.importorskip("torch")

from LungCADLib.training.adapting import build  # noqa: E402
from LungCADLib.training.adapting.comparison import Comparison  # noqa: E402
from LungCADLib.training.adapting.lessons import Kind, Lessons  # noqa: E402
from LungCADLib.training.adapting.tuning import tune_judge  # noqa: E402


def verdict(nodules, rejected):
    """Each is a list of the shipped and the adapted detector's confidence."""
    false = (np.array(rejected) >= 0.1).sum(axis=0).tolist()
    return Comparison(0.1, nodules, rejected, [false]).figures()


@pytest.mark.parametrize(
    ("nodules", "rejected", "objection"),
    [
        ([[0.9, 0.9]] * 4, [[0.8, 0.01]] * 12 + [[0.8, 0.5]] * 4, ""),
        ([[0.9, 0.9]] * 4 + [[0.2, 0.05]], [[0.8, 0.01]] * 30, "misses 1 nodule"),
        ([[0.9, 0.9]] * 4, [[0.8, 0.7]] * 12, "no fewer mistakes"),
        ([[0.9, 0.9]] * 4, [[0.8, 0.01]] * 3 + [[0.8, 0.5]] * 9, "could be chance"),
        ([[0.99, 0.4]] * 4, [[0.5, 0.01]] * 12, "nothing shows"),
    ],
)
def test_only_a_better_detector_is_recommended(nodules, rejected, objection):
    figures = verdict(nodules, rejected)
    assert objection in figures["objection"]
    assert figures["recommended"] == (not objection)


def test_reviews_at_random_are_hardly_ever_recommended_though_few_marks_are_accepted():
    rng, recommended = np.random.default_rng(0), 0
    for _ in range(300):
        before = rng.uniform(0.1, 1, 40)
        pairs = np.c_[before, before * rng.uniform(0, 0.6, 40)].tolist()
        recommended += verdict(pairs[:3], pairs[3:])["recommended"]
    assert recommended <= 6


def test_a_patient_is_held_out_whole_and_both_sides_have_nodules():
    exams = [SimpleNamespace(patient=f"p{n % 7}", nodules=[0] * (n < 2)) for n in range(12)]
    for seed in range(5):
        sides = build.split_by_patient(exams, seed)
        taught, held_out = ({exam.patient for exam in side} for side in sides)
        assert (len(taught), len(held_out), len(taught | held_out)) == (4, 3, 7)
        assert all(any(exam.nodules for exam in side) for side in sides)
    with pytest.raises(InputError, match="at least 6 patients"):
        build.split_by_patient(exams[:5], 0)


def test_tuning_lowers_rejected_marks_and_keeps_the_rest():
    torch.manual_seed(0)
    judge = Pooled()
    patches = torch.stack([torch.full((4, 4, 4), -1.0), torch.full((4, 4, 4), 1.0)])
    kinds, steps = torch.tensor([Kind.FALSE_MARK, Kind.PAINTED]), torch.zeros(2, 1)
    before = judge(patches[:, None], steps)[:, 0].detach()
    low, high = before - torch.tensor([np.inf, 0]), before + torch.tensor([-1, 0.1])
    tune_judge(judge, Lessons(patches, steps, kinds, low, high), 150, np.random.default_rng(0))
    change = judge(patches[:, None], steps)[:, 0].detach() - before
    assert change[0] < -0.5
    assert abs(change[1]) < 0.15


class Pooled(torch.nn.Module):
    """A judge small enough to train in a test."""

    def __init__(self):
        super().__init__()
        first, second, last = (torch.nn.Conv3d(*sizes, 1) for sizes in ((1, 32), (32, 32), (32, 1)))
        self.layers = torch.nn.Sequential(first, torch.nn.ReLU(), second, torch.nn.ReLU(), last)

    def forward(self, patches, _):
        return 5 * self.layers(patches).mean((2, 3, 4))


def test_the_command_saves_a_detector_that_loads_and_is_not_recommended_for_nothing(
    phantom_scan, phantom_analysis, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(build, "_PAINTED", 12)
    monkeypatch.setattr(build, "FEWEST_PATIENTS", 2)
    write_volume(phantom_scan.volume, ct := tmp_path / "ct.mha")
    findings, accepted = phantom_analysis.findings, {"decision": Decision(state="accepted")}
    found = [nodule.model_copy(update=accepted) for nodule in findings.nodules]
    unseen = {"id": "N99", "origin": "drawn", "center_lps_mm": (80.0, -20.0, 20.0)}
    findings = findings.with_nodules([*found, found[0].model_copy(update=unseen)])
    for name in "ab":
        scan = findings.scan.model_copy(update={"name": name, "patient_keys": patient_keys(name)})
        exam = findings.exam.model_copy(update={"lungs_read": True})
        review = findings.model_copy(update={"scan": scan, "exam": exam, "reviewed": True})
        (folder := tmp_path / "results" / name).mkdir(parents=True)
        (folder / "findings.json").write_text(review.model_dump_json(), encoding="utf-8")
        (folder / "source.json").write_text(json.dumps({"path": str(ct), "series": None}))
    options = [f"--reviews={tmp_path / 'results'}", f"--out={tmp_path / 'out'}", "--steps=2"]
    assert main(["train", "detector", *options]) == 0
    assert "Keep the shipped detector" in capsys.readouterr().out
    model = Model("detector", tmp_path / "out")
    DenseDetector(model)
    held_out = model.card.figures["held_out"]
    assert (held_out["scans"], held_out["recommended"]) == (1, False)
    assert held_out["adapted"]["found"] >= len(found) - 1 > 0
    assert str(tmp_path) not in Path(model.folder, "card.json").read_text()


def test_reviews_go_with_no_other_data(tmp_path, capsys):
    command = ["train", "detector", f"--out={tmp_path / 'out'}"]
    assert main([*command, f"--reviews={tmp_path}", f"--scans={tmp_path}"]) == 2
    assert "leave out --scans" in capsys.readouterr().err
    assert main([*command, f"--scans={tmp_path}"]) == 2
    assert "Give --reference, --nodules, --work" in capsys.readouterr().err
