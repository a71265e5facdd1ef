import json
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import expit

from drawing import GRID, ball
from LungCADLib.cli.main import main
from LungCADLib.errors import InputError
from LungCADLib.geometry.volume import Mask, Volume, bounding_box
from LungCADLib.imaging.image_files import read_volume, write_volume
from LungCADLib.malignancy.cropping import CropRule
from LungCADLib.malignancy.explanations import shapley_values
from LungCADLib.malignancy.inputs import PatchInput, Preprocessing, RadiomicsInput, Scaling
from LungCADLib.malignancy.patches import from_mosaic, lung_window, nodule_patch, to_mosaic
from LungCADLib.malignancy.scorer import Scorer
from LungCADLib.models.card import ModelCard
from LungCADLib.radiomics.settings import RadiomicsSettings
from LungCADLib.studies.learning.export import write_model
from LungCADLib.tables import read_table

parser = pytest.importorskip("onnx.parser")

NODULE = ball((3, 1, 0), 5)
NOISE = np.random.default_rng(0).normal(0, 40, GRID.shape)
CT = Volume((np.where(NODULE.voxels, 20, -800) + NOISE).astype(np.int16), GRID)
NAMES = ("original_shape_VoxelVolume", "wavelet-LLH_firstorder_Mean")
LINEAR = """(float[N, 2] x) => (float[N] y) <float[2] w = {1.0, -0.1}> {
    logit = MatMul(x, w)
    y = Sigmoid(logit)
}"""
# Scores the mean brightness, and attends to whatever is brighter than lung.
BRIGHTNESS = """(float[N, 9, 64, 64] x) => (float[N] y, float[N, 9, 64, 64] map)
<float white = {255.0}, float grey = {0.6}> {
    unit = Div(x, white)
    y = ReduceMean<axes = [1, 2, 3], keepdims = 0>(unit)
    map = Sub(unit, grey)
}"""


def saved(folder, graph, names=(), **steps):
    onnx_model = parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> scorer {graph}')
    card = ModelCard(
        task="suspicion",
        name="test",
        files={"scorer": "scorer.onnx"},
        preprocessing=Preprocessing(**steps).model_dump(),
        feature_names=names,
    )
    write_model(folder, card, {"scorer": onnx_model.SerializeToString()})
    return folder


@pytest.fixture
def linear(tmp_path):
    return saved(
        tmp_path / "linear",
        LINEAR,
        NAMES,
        input=RadiomicsInput(settings=RadiomicsSettings()),
        crop=CropRule(in_plane_mm=1, across_mm=0),
        scaling=Scaling(median=(300, 0), spread=(200, 100), low=(50, -900), high=(900, 900)),
        ranges={"diameter_mm": (4, 12)},
    )


@pytest.fixture
def network(tmp_path):
    crop = CropRule(in_plane_mm=8, across_mm=0)
    return saved(tmp_path / "network", BRIGHTNESS, input=PatchInput(spacing_mm=1.5), crop=crop)


@pytest.fixture
def cohort(tmp_path):
    write_volume(CT, tmp_path / "ct.nrrd")
    write_volume(NODULE, tmp_path / "mask.nrrd")
    (tmp_path / "cohort.csv").write_text("id,image,mask\na/1,ct.nrrd,mask.nrrd\nb,ct.nrrd,no.nrrd")
    return tmp_path / "cohort.csv"


def test_the_window_clips_and_the_mosaic_reads_like_a_page():
    assert lung_window(np.array([-2000, -1350, -600, 150, 900])).tolist() == [0, 0, 128, 255, 255]
    patch = np.random.default_rng(0).integers(0, 255, (9, 64, 64))
    assert np.array_equal(to_mosaic(patch)[64:128, 128:], patch[5])
    assert np.array_equal(from_mosaic(to_mosaic(patch)), patch)


def test_a_patch_without_resampling_holds_the_scans_own_voxels():
    patch = nodule_patch(CT, NODULE, 0, 100)
    at = GRID.nearest_voxel(patch.grid.to_lps([4, 32, 32]))
    assert NODULE.voxels[at]
    row = CT.voxels[at[0], at[1], at[2] - 20 : at[2] + 20]
    assert np.abs(patch.voxels[4, 32, 12:52] - lung_window(row).astype(int)).max() <= 1


@pytest.mark.parametrize("model", ["linear", "network"])
def test_a_whole_scan_scores_as_its_crop_does_however_it_is_stored(model, request):
    scorer = Scorer(request.getfixturevalue(model))
    crop = CT.cropped((bounding_box(NODULE.voxels)[0], *bounding_box(NODULE.voxels, 13)[1:]))
    whole = scorer.score(CT, NODULE)
    assert whole.flags == ()
    for volume in (crop, CT.reoriented(-np.eye(3))):
        assert scorer.score(volume, NODULE.trimmed()).suspicion == pytest.approx(whole.suspicion)


def test_reasons_add_up_to_the_step_from_the_typical_nodule(linear):
    score = Scorer(linear).score(CT, NODULE)
    assert score.reasons[0].feature == "original_shape_VoxelVolume"
    assert score.reasons[0].value == pytest.approx(NODULE.volume_mm3, rel=0.01)
    assert sum(each.shift for each in score.reasons) == pytest.approx(score.suspicion - 0.5, 1e-4)


def test_shapley_values_split_an_interaction_evenly_and_skip_an_unused_feature():
    shifts = shapley_values(lambda x: x[:, 0] * x[:, 1] + expit(x[:, 3]), np.array([2, 3, 5, 1.0]))
    assert shifts == pytest.approx([3, 3, 0, expit(1) - 0.5])


def test_the_heat_map_lies_on_the_nodule_in_the_scans_own_voxels(network):
    flipped = CT.reoriented(-np.eye(3))
    heat = Scorer(network).score(flipped, NODULE).heat_map
    assert np.allclose(heat.grid.steps_lps_mm, flipped.grid.steps_lps_mm)
    hot = Mask(heat.voxels > heat.voxels.max() / 2, heat.grid)
    assert hot.center_lps_mm == pytest.approx(NODULE.center_lps_mm, abs=0.5)


def test_a_nodule_unlike_the_training_data_is_flagged(linear, network):
    flags = " ".join(Scorer(linear).score(CT, ball(radius_mm=9)).flags)
    assert "outside the training range of 4 to 12 mm" in flags
    assert "original_shape_VoxelVolume" in flags
    tight = CT.cropped(bounding_box(NODULE.voxels))
    assert "ends closer" in Scorer(network).score(tight, NODULE).flags[0]


def test_a_mask_from_another_scan_and_a_damaged_card_are_refused(linear):
    with pytest.raises(InputError, match="outside the image"):
        Scorer(linear).score(CT.cropped((slice(0, 3), slice(0, 9), slice(0, 9))), NODULE)
    card = json.loads((linear / "card.json").read_text())
    (linear / "card.json").write_text(json.dumps(card | {"feature_names": NAMES[:1]}))
    with pytest.raises(InputError, match="scaling"):
        Scorer(linear)


def test_predict_scores_good_rows_and_writes_heat_maps(network, cohort, tmp_path):
    out, maps = tmp_path / "scores.csv", tmp_path / "maps"
    options = ["--model", str(network), "--heat-maps", str(maps)]
    assert main(["predict", str(cohort), "--out", str(out), *options]) == 1
    good, bad = read_table(out, ["id", "suspicion"])
    expected = Scorer(network).score(CT, NODULE).suspicion
    assert good.number("suspicion") == pytest.approx(expected, abs=1e-6)
    assert bad.get("suspicion") == ""
    assert "no.nrrd" in read_table(tmp_path / "scores.notes.csv", ["id"])[1].get("message")
    assert read_volume(maps / "a%2F1.heat.nrrd").voxels.max() > 0.3
    assert main(["predict", str(cohort), "--out", str(cohort), *options]) == 2


def test_predict_needs_no_training_library(linear, cohort, tmp_path):
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['torch', 'sklearn', 'onnx', 'lightgbm']));"
        "from LungCADLib.cli.main import main; main(sys.argv[1:])"
    )
    arguments = ["predict", cohort, "--out", tmp_path / "s.csv", "--model", linear]
    subprocess.run([sys.executable, "-c", code, *arguments], check=True)
    assert 0.5 < read_table(tmp_path / "s.csv", ["id"])[0].number("suspicion") < 1


@pytest.mark.parametrize(
    ("validated", "external", "verdict"),
    [
        ((0.32, 0.9), None, "no better than chance: AUC 0.320 in cross-validation"),
        ((0.9, 0.9), None, "does not beat size alone"),
        ((0.93, 0.9), (0.75, 0.88), "does not beat size alone: AUC 0.750 on its external cohort"),
        ((0.93, 0.9), (1, 1), None),
    ],
)
def test_a_model_that_does_not_beat_size_alone_flags_every_score(
    linear, validated, external, verdict
):
    card = json.loads((linear / "card.json").read_text())
    card["figures"] = {
        test: [{"model": "lda", "auc": aucs[0]}, {"model": "size alone", "auc": aucs[1]}]
        for test, aucs in (("cross_validation", validated), ("external", external))
        if aucs
    }
    (linear / "card.json").write_text(json.dumps(card))
    flags = Scorer(linear).score(CT, NODULE).flags
    assert verdict in flags[0] if verdict else flags == ()
