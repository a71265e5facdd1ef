"""The button gives what the command gives."""

import shutil

import numpy as np
import pytest
import slicer

from dicom_files import PATIENT_ID, ct_slices, save
from drawn_results import BALLS, drawn_analysis, drawn_scan
from LungCADLib.analysis.settings import Settings
from LungCADLib.cli.main import main
from LungCADLib.errors import EditedResultError, InputError
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.image_files import write_volume
from LungCADLib.models.loader import SHIPPED
from LungCADLib.results.folder import read_findings
from LungCADLib.scene import nodes
from LungCADLib.scene.outlining import outline_at
from LungCADLib.scene.review import ReviewLogic
from LungCADLib.scene.search import Search

SCAN, MASKS = drawn_scan()
POINTS = tuple(center for center, _ in BALLS)


def loaded(slices, folder, volume=SCAN.volume, settings=None):
    """A review of a volume as Slicer's DICOM module leaves it."""
    save(slices, folder)
    files = {image.SOPInstanceUID: str(folder / f"{at:03}.dcm") for at, image in enumerate(slices)}
    scene = slicer.vtkMRMLScene()
    node = nodes.node_from_volume(scene, volume, "2: Chest")
    node.SetAttribute("DICOM.instanceUIDs", " ".join(files))
    return ReviewLogic(scene, node, settings, files.get)


def test_the_button_and_the_command_agree_on_a_lossy_series_with_lobes(phantom, tmp_path):
    slices = ct_slices(phantom.volume, LossyImageCompression="01")
    grid = phantom.volume.grid.with_spacing(6)
    x, y, z = (
        grid.to_lps(np.indices(grid.shape).T).T
        - grid.corners_lps_mm().mean(axis=0)[:, None, None, None]
    )
    labels = np.where(x < 0, np.where(z > 0, 1, np.where(y < 0, 2, 3)), np.where(z > 0, 4, 5))
    write_volume(Volume(labels.astype(np.uint8), grid), lobes := tmp_path / "lobes.nrrd")
    review = loaded(slices, tmp_path / "ct", phantom.volume, Settings(lobes=lobes))

    pressed = Search(review).finish().findings
    out = tmp_path / "out"
    assert main(["analyze", str(tmp_path / "ct"), "--lobes", str(lobes), "--out", str(out)]) == 0
    assert pressed.model_dump(exclude={"seconds"}) == read_findings(out).model_dump(
        exclude={"seconds"}
    )
    assert any("lossy" in warning for warning in pressed.warnings)
    assert {nodule.lobe_source for nodule in pressed.nodules} == {"segmentation"}
    assert PATIENT_ID in review.identity.banner


def test_a_series_with_missing_slices_is_refused_as_by_the_command(tmp_path):
    slices = ct_slices(SCAN.volume)
    stacked = SCAN.volume.cropped((slice(0, 37), slice(0, 70), slice(0, 90)))
    review = loaded(slices[:10] + slices[13:], tmp_path, stacked)
    with pytest.raises(InputError, match="missing slices"):
        Search(review)


def test_a_volume_that_was_filtered_since_is_read_as_it_is_shown(tmp_path):
    brighter = Volume(SCAN.volume.voxels + np.int16(20), SCAN.volume.grid)
    scan = loaded(ct_slices(SCAN.volume, LossyImageCompression="01"), tmp_path, brighter).scan
    assert np.array_equal(scan.volume.voxels, brighter.voxels)
    assert any("lossy" in warning for warning in scan.warnings)


def test_a_newly_chosen_model_is_used_each_time(tmp_path):
    review = loaded(ct_slices(SCAN.volume), tmp_path / "ct")
    review.show(drawn_analysis(SCAN, MASKS))
    for attempt in range(10):
        review.settings = Settings()
        review.decide("N1", state="accepted")
        review.settings = Settings(outliner=tmp_path / f"model {attempt}")
        with pytest.raises(InputError, match=f"model {attempt} is not a model"):
            review.decide("N1", state="rejected")


def test_the_click_effect_uses_the_chosen_outliner(tmp_path):
    review = loaded(ct_slices(SCAN.volume), tmp_path / "ct")
    click = (review.volume, nodes.lps_to_ras(POINTS[0]), nodes.new_segmentation(review.scene, "S"))
    with pytest.raises(InputError, match="is not a model"):
        outline_at(*click, tmp_path / "mine")
    assert not outline_at(
        *click, shutil.copytree(SHIPPED / "outliner", tmp_path / "mine")
    ).IsEmpty()


def test_a_new_search_is_not_exported_over_a_saved_review(tmp_path):
    slices, out = ct_slices(SCAN.volume), tmp_path / "out"
    first, second = (loaded(slices, tmp_path / "ct") for _ in range(2))
    for review in (first, second):
        review.show(drawn_analysis(SCAN, MASKS))
    first.decide("N1", state="rejected")
    first.export(out)
    with pytest.raises(EditedResultError, match="review"):
        second.export(out)
    first.decide("N2", state="accepted")
    assert first.export(out) == read_findings(out)
    assert not second.export(out, overwrite=True).reviewed
