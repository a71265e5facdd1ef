import io
import json
import shutil
import signal
import sys

import pytest

from drawn_results import BALLS, drawn_scan
from links import link
from LungCADLib.cli.main import main
from LungCADLib.errors import InputError
from LungCADLib.imaging.image_files import write_volume
from LungCADLib.models.loader import SHIPPED
from LungCADLib.workflows import job
from LungCADLib.workflows.job import Request, model_versions, run_request

POINTS = [center for center, _ in BALLS]


@pytest.fixture
def analyze(tmp_path):
    """Runs the command on a crop with two nodules, and gives its exit code and findings."""
    write_volume(drawn_scan()[0].volume, tmp_path / "ct.nrrd")

    def run(*options):
        points = ["--at={},{},{}".format(*point) for point in POINTS]
        code = main(
            [
                "analyze",
                str(tmp_path / "ct.nrrd"),
                *points,
                "--out",
                str(tmp_path / "out"),
                *options,
            ]
        )
        return code, None if code else json.loads((tmp_path / "out" / "findings.json").read_bytes())

    return run


def test_a_request_survives_json_and_foretells_its_versions(tmp_path):
    request = Request(
        scan="Félix 肺", out=tmp_path / "out", points_lps_mm=POINTS, patient={"sex": "female"}
    )
    assert Request.model_validate_json(request.model_dump_json()) == request
    assert run_request(request, scan=drawn_scan()[0]).versions == model_versions(request)


def test_the_classifier_is_the_first_that_the_card_offers(tmp_path):
    folder = shutil.copytree(SHIPPED / "detector", tmp_path / "detector")
    card = json.loads((folder / "card.json").read_bytes()) | {"thresholds": {"forest": 0.5}}
    (folder / "card.json").write_text(json.dumps(card))
    request = Request(scan="ct", out="out", detector=folder)
    assert model_versions(request)["classifier"] == "forest"
    with pytest.raises(InputError, match="has no network; it has the forest"):
        model_versions(request.model_copy(update={"classifier": "network"}))


def test_a_plain_run_is_a_provisional_screening_baseline(analyze):
    _, findings = analyze()
    assert [one["lung_rads"] for one in findings["nodules"]] == ["4A", "3"]
    assert all(0 <= one["suspicion"] <= 1 and one["reasons"] for one in findings["nodules"])
    assert {"screening exam.", "a baseline."} <= {
        " ".join(one.split()[-2:]) for one in findings["assumptions"]
    }


def test_a_point_in_empty_lung_is_warned_of(analyze):
    _, findings = analyze("--at=-15,12,15")
    assert [one["clear"] for one in findings["nodules"]] == [True, True, False]
    assert "no clear nodule at the point given for N3" in findings["warnings"][-1]


def test_the_command_takes_the_patients_facts_however_they_are_typed(analyze):
    options = "--exam Incidental --risk LOW --age 67 --sex F --family-history No --emphysema y"
    _, findings = analyze(*options.split(), "--spiculated", "n1")
    first, second = findings["nodules"]
    assert (first["lung_rads"], findings["conclusion"]["guideline"]) == (None, "Fleischner 2017")
    assert "low risk" in first["rule"]
    assert (first["decision"]["spiculated"], second["decision"]["spiculated"]) == (True, False)
    assert first["brock_rule"] == "No score without: lobe."


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--age 670", "--age must"),
        ("--age nan", "--age must"),
        ("--spiculated N7", "no nodule N7"),
        ("--interval-days 90", "--prior"),
    ],
)
def test_facts_that_make_no_sense_are_refused(analyze, options, words, capsys, tmp_path):
    assert analyze(*options.split()) == (2, None)
    assert words in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_prior_of_the_wrong_kind_is_named(analyze, tmp_path, capsys):
    assert analyze("--prior", str(tmp_path / "ct.nrrd")) == (2, None)
    assert "ct.nrrd is an image, not a result folder" in capsys.readouterr().err


def test_a_loop_of_links_is_named(analyze, tmp_path, capsys):
    link(tmp_path / "out", tmp_path / "out")
    assert analyze() == (2, None)
    assert "leads back to itself" in capsys.readouterr().err


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("Failed to allocate memory")])
def test_a_lack_of_memory_is_named(analyze, error, monkeypatch, capsys, tmp_path):
    def fail(*_):
        raise error

    monkeypatch.setattr(job, "analyze_scan", fail)
    assert analyze() == (2, None)
    assert "not enough memory" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["ct.nrrd"]


def test_sigterm_while_writing_leaves_no_file(analyze, monkeypatch, tmp_path):
    monkeypatch.setattr(job, "write_source", lambda *_: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(SystemExit, match="143"):
        analyze()
    assert [path.name for path in tmp_path.iterdir()] == ["ct.nrrd"]


def test_a_path_outside_the_code_page_can_be_piped(analyze, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "stdout", pipe := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    command = ["analyze", str(tmp_path / "ct.nrrd"), "--at={},{},{}".format(*POINTS[0])]
    assert main([*command, "--out", str(tmp_path / "肺")]) == 0
    pipe.seek(0)
    assert r"\u80ba" in pipe.read()
