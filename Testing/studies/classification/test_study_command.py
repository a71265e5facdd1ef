from pathlib import Path

import numpy as np
import pytest

from generated_cohort import write_cohort, write_study
from LungCADLib.cli.main import main
from LungCADLib.studies.classification.settings import Study
from LungCADLib.studies.study_file import read_study_file, validated
from LungCADLib.tables import read_table

EXAMPLES = Path(__file__).parents[3] / "Resources" / "studies"
EXTERNAL = "[external]\ncolumn = 'Centre'\nvalues = ['b']\n"
FAST = "[route_b]\nclassifiers = ['lda']\n"


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return write_cohort(tmp_path_factory.mktemp("cohort"))


@pytest.fixture
def run(cohort, tmp_path):
    def run(text, top="folds = 3", table=cohort, cache=cohort.parent / "cache"):
        study = write_study(tmp_path / "study.toml", table, text, top)
        options = ["--out", str(tmp_path / "out"), "--cache", str(cache), "--workers", "1"]
        return main(["study", study, *options])

    return run


def rows(tmp_path, name):
    return read_table(tmp_path / "out" / f"{name}.csv", [])


def assert_scores_as_before_saving(cohort, tmp_path, model):
    lines = cohort.read_text().splitlines()
    (held_out := cohort.with_name("b.csv")).write_text("\n".join([lines[0], *lines[25:37]]))
    options = ["--out", str(tmp_path / "s.csv"), "--model", str(tmp_path / "out"), "--workers", "1"]
    assert main(["predict", str(held_out), *options]) == 0
    loaded = [row.number("suspicion") for row in read_table(tmp_path / "s.csv", ["id"])]
    before = [row.number(model) for row in rows(tmp_path, "external_predictions")]
    assert loaded == pytest.approx(before, abs=1e-5)
    assert np.ptp(loaded) > 1e-3


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.toml")), ids=lambda path: path.stem)
def test_each_example_is_valid(path):
    given = read_study_file(path)
    if given["kind"] == "classification":
        assert validated(Study, given, path).models
    else:
        assert given["kind"] == "detection"


def test_both_routes_give_a_report_tables_and_a_model_that_loads(run, cohort, tmp_path):
    top = "folds = 2\nname = '<b>$x$</b>'\nsave = 'svm'"
    assert run(f"{EXTERNAL}[route_a]\n{FAST}", top) == 0
    metrics = {row.get("model"): row for row in rows(tmp_path, "metrics")}
    assert list(metrics) == ["svm", "lda", "size alone"]
    assert all(row.number("auc_low") <= row.number("auc") > 0.75 for row in metrics.values())
    assert len(rows(tmp_path, "predictions")) == 24
    assert len(rows(tmp_path, "overlap")) == 6  # Two routes in two cohorts, each against each.
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;$x$" in page
    assert str(cohort.parent) not in page + (tmp_path / "out" / "card.json").read_text()
    assert_scores_as_before_saving(cohort, tmp_path, "svm")


def test_traits_learn_from_ratings_and_report_subgroups(run, cohort, tmp_path, capsys):
    groups = "[[subgroup]]\nname = 'small'\nat_most = 10.5\n"
    groups += "[[subgroup]]\nname = 'low'\ncolumn = 'ratings'\nat_most = 3\n"
    assert run(f"ratings = 'ratings'\n{EXTERNAL}[traits]\n{groups}", "folds = 2") == 0
    said = capsys.readouterr().out
    assert "ratings of 4 unlabelled" in said
    assert "external cohort has only 6 of one class" in said
    assert "low lacks a class" in said
    assert 12 < rows(tmp_path, "subgroups")[0].number("nodules") < 24
    best = max(rows(tmp_path, "metrics")[:-1], key=lambda row: row.number("auc"))
    assert_scores_as_before_saving(cohort, tmp_path, best.get("model"))


def test_a_network_trains_and_loads(run, cohort, tmp_path):
    pytest.importorskip("timm")
    network = "[[network]]\nname = 'test_resnet'\nweights = 'random'\n[training]\nepochs = 3\n"
    assert run(f"{EXTERNAL}{network}batch_size = 4", "folds = 2") == 0
    assert "test_resnet: Grad-CAM" in (tmp_path / "out" / "report.html").read_text("utf-8")
    assert_scores_as_before_saving(cohort, tmp_path, "test_resnet")


def test_the_comparisons(run, tmp_path):
    compare = "voxel_sizes_mm = [1.5]\nfusion_thresholds = [0.4, 0.5, 0.7]\nreaders = true"
    assert run(f"{FAST}[compare]\n{compare}", "folds = 2") == 0
    none, resampled, size = rows(tmp_path, "voxel_sizes")
    assert (none.get("voxel_size"), size.get("model")) == ("none", "size alone")
    assert 0 < resampled.number("auc_p") <= 1
    union, intersection, _ = rows(tmp_path, "fusion_thresholds")
    assert union.get("threshold") == "0.4, 0.5"
    assert union.number("median_volume_mm3") > intersection.number("median_volume_mm3")
    assert len(rows(tmp_path, "readers")) == 5
    icc = {row.get("feature"): row.get("icc") for row in rows(tmp_path, "icc")}
    assert len(icc) == 1874
    assert 0.5 < float(icc["original_shape_VoxelVolume"]) < 0.9  # One reader always draws more.


def test_an_interrupted_study_goes_on_from_its_last_fold(run, tmp_path, monkeypatch):
    from LungCADLib.studies.classification.routes import RadiomicsRoute

    real, calls = RadiomicsRoute.fit, []

    def fit(*arguments):
        calls.append(1)
        if len(calls) == 3:
            raise SystemExit
        return real(*arguments)

    monkeypatch.setattr(RadiomicsRoute, "fit", fit)
    with pytest.raises(SystemExit):
        run(FAST, "folds = 3\nseed = 5")
    assert not (tmp_path / "out").exists()
    assert run(FAST, "folds = 3\nseed = 5") == 0
    assert len(calls) == 5  # The two that were finished, the broken one, its repeat and the refit.


def test_shuffled_labels_teach_nothing_and_save_no_model(run, tmp_path):
    assert run(FAST, "folds = 3\nshuffle_labels = true") == 0
    assert all(0.2 < row.number("auc") < 0.75 for row in rows(tmp_path, "metrics"))
    assert not (tmp_path / "out" / "card.json").exists()


def test_it_says_so_when_no_feature_passes_the_papers_cut(run, tmp_path, capsys):
    assert run("[route_a]\np_value = 1e-200", "folds = 2") == 0
    assert "no feature passed the tests at p < 1e-200" in capsys.readouterr().out
    assert not (tmp_path / "out" / "card.json").exists()


@pytest.mark.parametrize(
    ("change", "text", "top", "cause"),
    [
        (("Benign", "unsure"), FAST, "", "'unsure' is neither"),
        (("Benign", "1"), FAST, "", "no benign nodule"),
        (("", ""), FAST, "folds = 19", "too few patients"),
        (("p25,", "p1,"), EXTERNAL + FAST, "", "in both the training and the external"),
        (("5 4", "54"), "ratings = 'ratings'\n[traits]", "", "not ratings of 1 to 5"),
        (("", ""), "[route_b]\nfeature = 3", "", "route_b.feature: there is no such setting"),
        (("", ""), "", "", "nothing to train"),
        (("", ""), FAST, "save = 'svm'", "none of this study's models"),
        (("", ""), "[[network]]\nname = 'dinat'", "", "weights for dinat can't be had"),
    ],
)
def test_a_bad_study_is_refused_before_any_image_is_read(
    run, cohort, tmp_path, capsys, change, text, top, cause
):
    table = tmp_path / "cohort.csv"
    table.write_text(cohort.read_text().replace(*change))
    for image in cohort.parent.glob("*.nrrd"):
        (tmp_path / image.name).touch()
    assert run(text, top, table, tmp_path / "cache") == 2
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
