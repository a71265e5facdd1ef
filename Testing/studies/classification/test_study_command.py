import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from generated_cohort import write_cohort, write_study
from LungCADLib.cli.main import main
from LungCADLib.errors import InputError
from LungCADLib.guidelines.facts import Patient
from LungCADLib.malignancy.scorer import Scorer
from LungCADLib.studies.classification.settings import Study
from LungCADLib.studies.study_file import read_study_file, validated
from LungCADLib.tables import read_table, write_table
from LungCADLib.workflows.cohort import load_nodule, read_cohort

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
    assert predict(held_out, tmp_path) == 0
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


@pytest.mark.parametrize("compact", [False, True])
def test_a_network_trains_and_loads(run, cohort, tmp_path, compact):
    pytest.importorskip("timm")
    network = f"[[network]]\nname = 'test_resnet'\nweights = 'random'\ncompact = {compact:d}\n"
    network += f"[training]\nepochs = 3\nearly_stopping = {not compact:d}\n"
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
    for table in ("metrics", "fold_means", "folds"):
        svm, size = (rows(tmp_path, table)[at] for at in (0, -1))
        assert (svm.get("auc"), svm.get("sensitivity")) == ("", ""), table
        assert size.number("auc") > 0.75
    assert {row.get("svm") for row in rows(tmp_path, "predictions")} == {""}


def edited(cohort, name, **columns):
    """The cohort with more columns, each a function of a row's number and its cells."""
    table = [
        row.cells | {column: of(at, row) for column, of in columns.items()}
        for at, row in enumerate(read_table(cohort, ["id"]))
    ]
    write_table(cohort.with_name(name), table)
    return cohort.with_name(name)


def is_malignant(row):
    return row.get("label") == "MALIGNANT"


def predict(table, tmp_path):
    options = ["--out", str(tmp_path / "s.csv"), "--model", str(tmp_path / "out"), "--workers", "1"]
    return main(["predict", str(table), *options])


def test_a_model_that_fails_on_another_centre_says_so_first_and_wherever_it_is_used(
    run, cohort, tmp_path, capsys
):
    def label(at, row):  # Centre B calls the smaller and denser nodules malignant.
        is_swapped = row.get("centre") == "B"
        return row.get("label") and int(is_malignant(row) != is_swapped)

    assert run(EXTERNAL + FAST, table=edited(cohort, "swapped.csv", label=label)) == 0
    summary = capsys.readouterr().out.splitlines()[-2]
    assert summary.startswith("This model is no better than chance: AUC 0.0")
    assert summary.index("on the external cohort") < summary.index("in cross-validation")
    assert predict(cohort, tmp_path) == 0
    assert "warning: This model is no better than chance" in capsys.readouterr().err
    nodule = load_nodule(read_cohort(cohort)[0])
    assert "chance" in Scorer(tmp_path / "out").score(nodule.volume, nodule.mask).flags[0]


def test_clinical_columns_and_given_folds(run, cohort, tmp_path, capsys):
    table = edited(
        cohort,
        "clinical.csv",
        age=lambda at, row: "" if at == 25 else 50 + at % 7 + 20 * is_malignant(row),
        smoker=lambda at, row: ("Never", "former", "current")[at % 3],
        split=lambda at, row: "xyz"[at % 36 // 2 % 3],
    )
    text = f"clinical = ['Age', 'smoker']\nfold = 'split'\n{EXTERNAL}{FAST}"
    assert run(text, "", table) == 0
    assert [row.get("fold") for row in rows(tmp_path, "predictions")] == list("xxyyzz" * 4)
    aucs = {row.get("model"): row.number("auc") for row in rows(tmp_path, "metrics")}
    assert aucs["size and clinical"] > 0.99
    assert f"clinical columns have {aucs['size and clinical']:.3f}" in capsys.readouterr().out
    used = [row.get("feature") for row in rows(tmp_path, "features_route_b")]
    assert used[-3:] == ["Age", "smoker=former", "smoker=never"]
    assert_scores_as_before_saving(table, tmp_path, "lda")
    assert predict(cohort, tmp_path) == 2
    assert "has no column Age" in capsys.readouterr().err
    with pytest.raises(InputError, match="takes columns of a table, such as smoker"):
        Scorer(tmp_path / "out")


def test_a_model_with_age_and_sex_from_their_own_table_scores_a_known_patient(
    run, cohort, tmp_path
):
    sexes = ("M", "female", "Male", "F", "male")
    facts = [
        {"PatientID": f"P-{n:02}", "Age": 50 + n % 7 + 20 * (n % 2), "Sex": sexes[n % 5]}
        for n in range(36)
    ]
    write_table(tmp_path / "clinical.csv", facts)
    assert run(f"clinical = ['Age', 'Sex']\nclinical_table = 'clinical.csv'\n{FAST}") == 0
    described = {row.get("characteristic"): row for row in rows(tmp_path, "patients")}
    assert list(described)[3:] == ["Age", "Sex: female", "Sex: male"]
    assert described["Sex: male"].get("benign") == "12 (67%)"
    flow = [(row.get("step"), row.number("nodules")) for row in rows(tmp_path, "flow")]
    assert flow == [("Listed", 40), ("Left out: no label", 4), ("Cross-validated", 36)]

    scorer, nodule = Scorer(tmp_path / "out"), load_nodule(read_cohort(cohort)[0])
    young, old, unknown = (
        scorer.score(nodule.volume, nodule.mask, patient=Patient(age_years=age, sex="male"))
        for age in (50, 76, None)
    )
    shifts = [{why.feature: why.shift for why in score.reasons} for score in (young, old)]
    assert shifts[1]["Age"] > 0 >= shifts[0].get("Age", 0)
    assert unknown.flags[-1].endswith("taken as typical: Age")


def test_blank_cells_that_give_the_label_away_are_named(run, cohort, tmp_path, capsys):
    table = edited(
        cohort,
        "staged.csv",
        stage=lambda at, row: ("1a", "IB", "2a")[at % 3] if is_malignant(row) or at > 24 else "",
        age=lambda at, _: "" if at < 4 else 50 + at % 7,
    )
    text = f"clinical = ['stage', 'age']\n{from_features(cohort, tmp_path)}"
    assert run(text, table=table) == 0
    said = capsys.readouterr().out
    assert "give the label away: stage is blank for 13 of 18 benign and 0 of 18 malignant" in said
    assert " age is blank" not in said
    assert [row.get("benign") for row in rows(tmp_path, "missing")] == ["13 of 18", "2 of 18"]


def test_a_failed_save_does_not_cost_the_report(run, cohort, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("LungCADLib.studies.learning.export.TOLERANCE", -1)
    assert run(from_features(cohort, tmp_path), cache=tmp_path / "cache") == 1
    assert "lda could not be saved (The exported model's scores differ" in capsys.readouterr().out
    assert rows(tmp_path, "metrics")[0].number("auc") > 0
    assert not (tmp_path / "out" / "card.json").exists()


def test_a_patient_in_two_given_folds_is_refused(run, cohort, capsys):
    table = edited(cohort, "leaky.csv", patient=lambda at, _: at // 2, split=lambda at, _: at % 3)
    assert run(f"fold = 'split'\n{FAST}", "", table) == 2
    assert "puts this patient in another fold" in capsys.readouterr().err


def test_a_studys_feature_table_gives_the_same_study_without_images(run, cohort, tmp_path):
    assert run(EXTERNAL + FAST) == 0
    before = [[row.cells for row in rows(tmp_path, name)] for name in ("predictions", "metrics")]
    features = shutil.copy(tmp_path / "out" / "features.csv", tmp_path)
    labels = [
        {column: row.get(column) for column in ("id", "patient", "label", "centre")}
        for row in read_table(cohort, ["id"])
    ]
    write_table(tmp_path / "labels.csv", labels)
    text = f"{EXTERNAL}{FAST}[radiomics]\ntable = 'features.csv'"
    assert run(text, table=tmp_path / "labels.csv", cache=tmp_path / "cache") == 0
    assert [[row.cells for row in rows(tmp_path, n)] for n in ("predictions", "metrics")] == before
    assert predict(features, tmp_path) == 0
    scores = [row.number("suspicion") for row in read_table(tmp_path / "s.csv", ["id"])]
    expected = [row.number("lda") for row in rows(tmp_path, "external_predictions")]
    assert scores[24:] == pytest.approx(expected, abs=1e-5)


def from_features(cohort, tmp_path, **columns):
    """A study's lines for a table of sizes, noise and `columns`, with the benign nodules first."""
    rng = np.random.default_rng(0)
    table = [
        {"id": row.get("id"), "long_axis_mm": rng.uniform(4, 20), "My Noise": rng.normal()}
        | {name: of(at, row) for name, of in columns.items()}
        for at, row in enumerate(sorted(read_table(cohort, ["id"]), key=is_malignant))
    ]
    write_table(tmp_path / "features.csv", table)
    return f"{FAST}[radiomics]\ntable = 'features.csv'"


def test_a_row_number_is_no_feature(run, cohort, tmp_path):
    numbers = {"Unnamed: 0": lambda at, _: at ^ 1, "X": lambda at, _: 2 * at + 1}
    assert run(from_features(cohort, tmp_path, **numbers)) == 0
    assert [row.get("feature") for row in rows(tmp_path, "features_route_b")] == ["My Noise"]


def test_a_copy_of_the_label_is_refused(run, cohort, tmp_path, capsys):
    assert run(from_features(cohort, tmp_path, Cancer=lambda _, row: 2 - is_malignant(row))) == 2
    assert "Cancer only repeats the label" in capsys.readouterr().err
    table = edited(cohort, "copy.csv", outcome=lambda _, row: ("well", "ill")[is_malignant(row)])
    assert run(f"clinical = ['outcome']\n{FAST}", table=table) == 2
    assert "outcome=well only repeats the label" in capsys.readouterr().err


def test_odd_given_folds_are_named(run, cohort, tmp_path, capsys):
    text = f"fold = 'split'\n{from_features(cohort, tmp_path)}"
    table = edited(cohort, "split.csv", split=lambda at, _: "Test" if at % 36 < 12 else "Train")
    assert run(text, "", table) == 2
    assert "Name it under [external]" in capsys.readouterr().err
    table = edited(cohort, "odd.csv", split=lambda at, _: at % 36 // 2 % 3 if at % 36 else "lone")
    assert run(text, "", table) == 0
    assert "one class only, such as fold lone" in capsys.readouterr().out


def test_overlap_is_given_by_voxel_size_beside_chance_and_halves(run, tmp_path):
    assert run(f"{EXTERNAL}{FAST}[compare]\noverlap_sizes_mm = [1.5]", "folds = 2") == 0
    table = rows(tmp_path, "overlap_by_voxel_size")
    assert [(row.get("between"), row.get("voxel_size")) for row in table] == list(
        product(("two cohorts", "two halves"), ("none", "1.5 mm"))
    )
    for row in table[:2]:
        counts = row.number("first_count"), row.number("second_count")
        assert row.number("overlap") == pytest.approx(row.number("shared") / min(counts))
        assert row.number("chance") == pytest.approx(max(counts) / 1874, rel=0.25)


@pytest.mark.parametrize(
    ("change", "text", "top", "cause"),
    [
        (("Benign", "unsure"), FAST, "", "'unsure' is neither"),
        (("Benign", "1"), FAST, "", "no benign nodule"),
        (("", ""), FAST, "folds = 19", "too few patients"),
        (("p25,", "p1,"), EXTERNAL + FAST, "", "in both the training and the external"),
        (("5 4", "54"), "ratings = 'ratings'\n[traits]", "", "not ratings of 1 to 5"),
        (("", ""), "[route_b]\nfeature = 3", "", "route_b.feature is not a known name"),
        (("", ""), "", "", "nothing to train"),
        (("", ""), FAST, "save = 'svm'", "none of this study's models"),
        (("", ""), "[[network]]\nname = 'dinat'\ncompact = true", "", "dinat can't be compact"),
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
