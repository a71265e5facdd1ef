"""How 0.2.0.tar.xz was made: what a user of that version has stored, from a coarse phantom.

It runs with version 0.2.0 and its tests on the path, in an empty folder:

    PYTHONPATH=OLD/LungCAD:OLD/Testing python make_0_2_0.py OLD
"""

import json
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import slicer
from LungCADLib.studies.training.export import write_model
from onnx.parser import parse_model

import LungCADLib as lungcad
from dicom_files import ct_slices, save
from generated_cohort import write_cohort
from LungCADLib.cli.main import main
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.image_files import write_volume
from LungCADLib.imaging.phantom import chest_phantom
from LungCADLib.models.loader import Model
from LungCADLib.scene.review import ReviewLogic
from LungCADLib.tables import read_table

# The real networks weigh megabytes. These have their inputs and outputs, and simple rules.
PROPOSER = """(float[N, 1, D, H, W] x, float[N, 1] step) => (float[N, 5, d, h, w] y)
<float[5, 1, 1, 1, 1] gain = {12, 0, 0, 0, 0}, float[5] bias = {-5, 0, 0, 0, 0}> {
    core = AveragePool<kernel_shape = [4, 4, 4], strides = [4, 4, 4]>(x)
    around = AveragePool<kernel_shape = [5, 5, 5], pads = [2, 2, 2, 2, 2, 2]>(core)
    contrast = Sub(core, around)
    y = Conv(contrast, gain, bias)
}"""
JUDGE = """(float[N, 1, 32, 32, 32] x, float[N, 1] step) => (float[N, 1] y)
<int64[3] a = {13, 13, 13}, int64[3] b = {19, 19, 19}, int64[3] axes = {2, 3, 4}> {
    box = Slice(x, a, b, axes)
    y = ReduceMean<axes = [2, 3, 4], keepdims = 0>(box)
}"""
# It sees no lung, so a threshold finds the lungs, and the marks don't depend on the shipped one.
CHEST = """(float[N, 1, D, H, W] x) => (float[N, 4, D, H, W] y)
<float[4, 1, 1, 1, 1] gain = {0, 0, 0, 0}, float[4] bias = {-9, -9, -9, -9}> {
    y = Conv(x, gain, bias)
}"""
OUTLINER = """(float[N, 1, 32, 32, 32] x) => (float[N, 1, 32, 32, 32] y)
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


def run(*arguments):
    assert main(list(map(str, arguments))) == 0


def write_scans():
    volume = chest_phantom(spacing_mm=(6.0, 4.5, 4.5), noise_hu=0).volume
    grid = replace(volume.grid, spacing_mm=0.65 * volume.grid.spacing_mm)
    volume = Volume((np.rint(volume.voxels / 100) * 100).astype(np.int16), grid)
    for name, day in (("before", "20230305"), ("now", "20240305")):
        save(ct_slices(volume, StudyDate=day, PatientID="0012345"), Path("archive", name))
    write_volume(volume, Path("archive/listed.nrrd"))
    Path("list.csv").write_text(
        "scan,patient,date\narchive/before,,\narchive/now,,\narchive/listed.nrrd,P-1,2022-03-05\n"
    )


def write_reviews():
    """A batch whose baseline is signed, and a scene with the follow-up's review."""
    batch = ("batch", "list.csv", "--out", "batch", "--workers", "1", "--threshold", "0.5")
    run(*batch)
    rows = read_table(Path("batch/summary.csv"), [])
    before, now, _ = (Path("batch", row.get("folder")) for row in rows)
    result = lungcad.load(before)
    review = result.review()
    for nodule in result.findings.nodules:
        review.decide(nodule.id, state="accepted" if nodule.id == "N1" else "rejected")
    review.decide("N1", spiculated=True, name="Félix 肺")
    review.set_facts(purpose="screening", lungs_read=True, age_years=67)
    review.sign("A Reader", "A Clinic")
    result.save(before)
    run(*batch)
    scene = slicer.vtkMRMLScene()
    logic = ReviewLogic.open_folder(scene, now)
    logic.decide("N1", state="accepted", long_axis_mm=22.5)
    Path("gave").mkdir()
    Path("gave/scene.json").write_text(logic.update().model_dump_json())
    assert scene.WriteToMRB(str(Path("scene.mrb").resolve()))


def write_models():
    graphs = {"proposer": PROPOSER, "judge-1": JUDGE, "judge-2": JUDGE}
    for task, parts in (
        ("detector", graphs),
        ("chest", {"network": CHEST}),
        ("outliner", dict.fromkeys(("network", "wide"), OUTLINER)),
    ):
        changes = {"files": {role: f"{role}.onnx" for role in parts}}
        if task == "detector":
            changes["thresholds"] = {"network": 0.5}
        header = '<ir_version: 8, opset_import: ["" : 17]> g '
        onnx = {
            role: parse_model(header + text).SerializeToString() for role, text in parts.items()
        }
        write_model(Path("models", task), Model(task).card.model_copy(update=changes), onnx)
    Path("cohort").mkdir()
    write_cohort(Path("cohort"))
    shutil.copytree(
        Path(sys.argv[1], "Resources/studies"), "studies", ignore=shutil.ignore_patterns("*.csv")
    )
    for name, text in STUDIES.items():
        study = Path(f"{name}.toml")
        study.write_text(
            f"kind = 'classification'\nfolds = 2\n[cohort]\ntable = 'cohort/cohort.csv'\n{text}"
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
    for name in STUDIES:
        run(
            "predict", "cohort/cohort.csv", "--model", f"models/{name}", "--out", f"gave/{name}.csv"
        )
    point = json.loads(Path("gave/scene.json").read_bytes())["nodules"][0]["center_lps_mm"]
    for name, options in {
        "detector": {"detector": "models/detector", "chest_model": "models/chest", "threshold": 1},
        "outliner": {"outliner": "models/outliner", "at": point},
    }.items():
        findings = lungcad.analyze("archive/now", **options).findings
        Path(f"gave/{name}.json").write_text(findings.model_dump_json())


if __name__ == "__main__":
    write_scans()
    write_reviews()
    write_models()
    write_what_the_models_gave()
    Path("kept").mkdir()
    for name in (
        "archive",
        "list.csv",
        "batch",
        "scene.mrb",
        "models",
        "studies",
        "cohort",
        "gave",
    ):
        shutil.move(name, "kept")
    shutil.make_archive("0.2.0", "xztar", "kept")
