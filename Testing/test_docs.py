"""The Python examples of the docs, today's and 0.1.0's, on generated files with the names they use.

The blocks of a page run in order and share their names. One that needs the whole application
imports `LungCAD`, `qt` or `slicer.util`, and is left to Testing/application. Links are checked too,
and the worked examples of CONTRIBUTING.md are applied to a copy of the code.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from dicom_files import ct_slices, save, small_ct
from drawing import ball
from LungCADLib.imaging.contours.seg_nrrd import Segment, write_seg_nrrd
from LungCADLib.imaging.image_files import write_volume

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("Testing/released/*.md")]
CHANGELOG, CONTRIBUTING = ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"
# A block of code, after the name of its file unless that is the same as the last block's.
BLOCK = re.compile(r"^(?:`(\S+)`:\n)?```(python|json|diff)\n(.*?)^```", re.S | re.M)
NEEDS_THE_APPLICATION = re.compile(r"from LungCAD import|import qt|slicer\.(util|app|modules)")


def examples(page):
    blocks = re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)
    return [block for block in blocks if not NEEDS_THE_APPLICATION.search(block)]


def anchors(page):
    """The anchors that GitHub makes of a page's headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each link within the repository."""
    found = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    return [((page.parent / name).resolve() if name else page, anchor) for name, anchor in found]


@pytest.mark.parametrize("page", [*PAGES, CHANGELOG, CONTRIBUTING], ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in links(page):
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_start_page_lists_every_page():
    start = ROOT / "docs/index.md"
    assert set(ROOT.glob("docs/*.md")) <= {start, *(target for target, _ in links(start))}


@pytest.fixture(scope="module")
def readers(phantom):
    nodule, grid = phantom.nodules[0], phantom.volume.grid
    radii_mm = (nodule.diameter_mm / 2, nodule.diameter_mm / 2 + 0.7)
    masks = [ball(nodule.center_lps_mm, radius_mm, grid) for radius_mm in radii_mm]
    return [Segment(f"r{n}", f"Reader {n}", mask, (1, 0, 0)) for n, mask in enumerate(masks, 1)]


@pytest.fixture(scope="module")
def files(tmp_path_factory, phantom, readers):
    folder, volume = tmp_path_factory.mktemp("docs"), phantom.volume
    save(ct_slices(volume), folder / "ct")
    write_volume(volume, folder / "ct.nii.gz")
    write_volume(volume, folder / "ct.nrrd")
    (folder / "archive").mkdir()
    for name in ("scan.nrrd", "archive/ct.nrrd"):
        shutil.copy(folder / "ct.nrrd", folder / name)
    phases = [
        ct_slices(small_ct(phase), SeriesInstanceUID="1.2.3", AcquisitionNumber=phase)
        for phase in (1, 2)
    ]
    save([*phases[0], *phases[1]], folder / "export")
    write_seg_nrrd(folder / "readers.seg.nrrd", readers, volume.grid)
    write_seg_nrrd(folder / "nodule.seg.nrrd", readers[:1], volume.grid)
    for name, reader in zip(("mask", "first", "second"), (readers[0], *readers), strict=True):
        write_volume(reader.mask, folder / f"{name}.nrrd")
    (folder / "cohort.csv").write_text("id,image,mask\n1,ct.nrrd,mask.nrrd\n")
    return folder


def scene_names(phantom, readers, monkeypatch):
    """A real scene with the CT and two readers' outlines, as in Slicer's console."""
    slicer = pytest.importorskip("slicer", reason="slicer-core is not installed")
    from LungCADLib.scene import nodes

    scene = slicer.vtkMRMLScene()
    monkeypatch.setattr(slicer, "mrmlScene", scene, raising=False)
    ct = nodes.node_from_volume(scene, phantom.volume, "CT")
    segmentation = scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    segmentation.SetReferenceImageGeometryParameterFromVolumeNode(ct)
    for reader in readers:
        nodes.set_segment(segmentation, reader.mask, name=reader.name)
    return {"slicer": slicer, "ct_node": ct, "volume_node": ct, "segmentation_node": segmentation}


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, files, phantom, readers, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "here"))
    names = {"__name__": "__main__"}
    if any("slicer" in block for block in examples(page)):
        names |= scene_names(phantom, readers, monkeypatch)
    for number, block in enumerate(examples(page), 1):
        exec(compile(block, f"{page.name}, example {number}", "exec"), names)


def apply_worked_examples(checkout):
    name = None
    for named, kind, block in BLOCK.findall(CONTRIBUTING.read_text("utf-8")):
        path = checkout / (name := named or name)
        if kind == "diff":
            lines, text = block.splitlines(keepends=True), path.read_text("utf-8")
            old, new = ("".join(one[1:] for one in lines if one[0] != sign) for sign in "+-")
            assert text.count(old) == 1, f"{name} must have these lines once:\n{old}"
            block = text.replace(old, new)
        path.parent.mkdir(exist_ok=True)
        path.write_text(block, "utf-8")


def test_a_new_finding_guideline_and_detector_reach_the_report(tmp_path):
    shutil.copytree(ROOT / "LungCAD", tmp_path / "LungCAD")
    apply_worked_examples(tmp_path)
    options = ["--out", "demo", "--guideline", "local", "--detector", "spot-detector"]
    subprocess.run(
        [sys.executable, "-m", "LungCADLib.cli", "demo", *options],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "LungCAD")},
        check=True,
    )

    findings = json.loads((tmp_path / "demo/findings.json").read_text("utf-8"))
    report = (tmp_path / "demo/report.txt").read_text("utf-8")
    assert f"The lungs hold {findings['lung_volume']['volume_ml']:.0f} ml." in report
    assert "Local protocol" in report
    assert "CT in 6 months." in report
    assert findings["versions"]["classifier"] == "spots"
    assert findings["nodules"]
