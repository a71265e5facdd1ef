"""How 0.1.0.tar.xz was made: what a user of that version has stored, from a coarse phantom.

It runs with version 0.1.0 and its tests on the path, in an empty folder:

    ORT_DISABLE_TELEMETRY=1 PYTHONPATH=OLD/LungCAD:OLD/Testing python make_0_1_0.py
"""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import slicer
from LungCADLib.imaging.volume import Volume
from LungCADLib.studies.detector.build import _card
from LungCADLib.studies.export import write_model
from onnx.parser import parse_model

from dicom_files import ct_slices, save
from generated_cohort import write_cohort
from LungCADLib.cli.main import main
from LungCADLib.imaging.phantom import chest_phantom
from LungCADLib.malignancy.cropping import CropRule
from LungCADLib.malignancy.inputs import PatchInput
from LungCADLib.models.card import ModelCard
from LungCADLib.scene.review import ReviewLogic
from LungCADLib.tables import read_table
from malignancy.test_scorer import BRIGHTNESS, saved

# The real networks weigh megabytes. These have their inputs and outputs, and simple rules.
CONTRAST = """(float[N, 1, {size}, {size}, {size}] x) => (float[N, 1] y)
<int64[3] a = {{{a}, {a}, {a}}}, int64[3] b = {{{b}, {b}, {b}}}, int64[3] axes = {{2, 3, 4}},
 float gain = {{8.0}}, float bias = {{-7.0}}> {{
    box = Slice(x, a, b, axes)
    core = ReduceMean<axes = [2, 3, 4], keepdims = 0>(box)
    all = ReduceMean<axes = [2, 3, 4], keepdims = 0>(x)
    contrast = Sub(core, all)
    scaled = Mul(contrast, gain)
    y = Add(scaled, bias)
}}"""
ROUND_AND_LARGE = """(float[N, 25] x) => (float[N, 2] y)
<int64[2] at_volume = {22, 22}, int64[2] at_sphericity = {23, 23}, float half = {150.0}> {
    volume = Gather<axis = 1>(x, at_volume)
    sphericity = Gather<axis = 1>(x, at_sphericity)
    more = Add(volume, half)
    large = Div(volume, more)
    y = Mul(large, sphericity)
}"""
THRESHOLD = """(float[N, 1, 32, 32, 32] x) => (float[N, 1, 32, 32, 32] y)
<int64[3] a = {11, 11, 11}, int64[3] b = {21, 21, 21}, int64[3] axes = {2, 3, 4},
 int64[10] pads = {0, 0, 11, 11, 11, 0, 0, 11, 11, 11}, float lung = {-1.0}, float gain = {20.0}> {
    box = Slice(x, a, b, axes)
    padded = Pad(box, pads, lung)
    y = Mul(padded, gain)
}"""
STUDIES = {
    "radiomics": "[route_b]\nclassifiers = ['lda']\nfeatures = 3\n",
    "traits": "[traits]\n",
}


def onnx(graph):
    return parse_model(f'<ir_version: 8, opset_import: ["" : 17]> g {graph}').SerializeToString()


def run(*arguments):
    assert main(list(map(str, arguments))) == 0


def write_scans():
    volume = chest_phantom(spacing_mm=(4.5, 3.0, 3.0), noise_hu=0).volume
    grid = replace(volume.grid, spacing_mm=0.65 * volume.grid.spacing_mm)
    volume = Volume((np.rint(volume.voxels / 40) * 40).astype(np.int16), grid)
    for name, day in (("before", "20230305"), ("now", "20240305")):
        save(ct_slices(volume, StudyDate=day), Path("archive", name))


def write_review():
    run("batch", "archive", "--out", "batch", "--workers", "1")
    folders = {
        row.get("scan"): row.get("folder") for row in read_table(Path("batch/summary.csv"), [])
    }
    scene = slicer.vtkMRMLScene()
    review = ReviewLogic.open_folder(scene, Path("batch", folders["now"]))
    review.decide("N1", state="accepted", spiculated=True, name="Félix 肺", long_axis_mm=12.5)
    review.decide("N2", state="rejected")
    review.set_facts(purpose="screening", lungs_read=True, age_years=67, sex="female")
    review.export(Path("reviewed"))
    assert scene.WriteToMRB(str(Path("scene.mrb").resolve()))


def write_models():
    parts = {
        "screener": onnx(CONTRAST.format(size=12, a=5, b=7)),
        "rescorer": onnx(CONTRAST.format(size=32, a=13, b=19)),
        "forest": onnx(ROUND_AND_LARGE),
    }
    card = _card(parts).model_copy(update={"thresholds": {"network": 0.9, "forest": 0.5}})
    write_model(Path("models/detector"), card, parts)
    card = ModelCard(
        task="outliner",
        name="outliner",
        files={"network": "network.onnx"},
        preprocessing={"patch_voxels": 32, "voxels_across_nodule": 12},
    )
    write_model(Path("models/outliner"), card, {"network": onnx(THRESHOLD)})
    crop = CropRule(in_plane_mm=8, across_mm=0)
    saved(Path("models/network"), BRIGHTNESS, input=PatchInput(spacing_mm=1.5), crop=crop)
    Path("cohort").mkdir()
    write_cohort(Path("cohort"))
    Path("studies").mkdir()
    for name, text in STUDIES.items():
        study = Path("studies", f"{name}.toml")
        study.write_text(
            f"kind = 'classification'\nfolds = 2\n[cohort]\ntable = '../cohort/cohort.csv'\n{text}"
        )
        run("study", study, "--out", name, "--workers", "1")
        Path("models", name).mkdir()
        for file in (*Path(name).glob("card.json"), *Path(name).glob("*.onnx*")):
            shutil.copy(file, Path("models", name))


def write_what_the_models_gave():
    lines = Path("cohort/cohort.csv").read_text().splitlines()
    Path("cohort/cohort.csv").write_text("\n".join(lines[:3]) + "\n")
    for file in Path("cohort").glob("*.nrrd"):
        if file.stem.rstrip("ab") not in ("0", "1"):
            file.unlink()
    Path("gave").mkdir()
    for name in ("radiomics", "traits", "network"):
        run(
            "predict", "cohort/cohort.csv", "--model", f"models/{name}", "--out", f"gave/{name}.csv"
        )
    nodules = json.loads(Path("reviewed/findings.json").read_bytes())["nodules"]
    # At this threshold nearly all marks stay as the detector gave them.
    detector = ["--detector", "models/detector", "--threshold", "1", "--classifier"]
    for name, options in {
        "cascade": [*detector, "network"],
        "forest": [*detector, "forest"],
        "outliner": [
            "--outliner=models/outliner",
            "--at={},{},{}".format(*nodules[2]["center_lps_mm"]),
        ],
    }.items():
        run("analyze", "archive/now", "--out", "result", *options)
        shutil.copy("result/findings.json", f"gave/{name}.json")


if __name__ == "__main__":
    write_scans()
    write_review()
    write_models()
    write_what_the_models_gave()
    Path("kept").mkdir()
    for name in (
        "archive",
        "batch",
        "reviewed",
        "scene.mrb",
        "models",
        "studies",
        "cohort",
        "gave",
    ):
        shutil.move(name, "kept")
    shutil.make_archive("0.1.0", "xztar", "kept")
