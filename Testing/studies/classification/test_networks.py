import pytest
import torch

from benchmarks.network_check import check_network
from LungCADLib.errors import InputError
from LungCADLib.studies.classification.networks.backbones import PAPER_NETWORKS, build_backbone
from LungCADLib.studies.classification.networks.dinat import neighbours_along
from LungCADLib.studies.classification.networks.training import focal_loss


def test_focal_loss_is_cross_entropy_damped_where_the_answer_is_right():
    logits, labels = torch.tensor([0.8, 0.8]).logit(), torch.tensor([1.0, 0.0])
    plain = -torch.tensor([0.8, 0.2]).log()
    assert focal_loss(logits, labels, 2) == pytest.approx(plain @ torch.tensor([0.04, 0.64]) / 2)


def test_a_dilated_neighbourhood_slides_inwards_at_the_edge():
    positions, _ = neighbours_along(24, 3)
    assert positions[1].tolist() == [1, 4, 7, 10, 13, 16, 19]
    assert positions[23].tolist() == [5, 8, 11, 14, 17, 20, 23]


def test_weights_come_from_a_file_and_a_wrong_file_stops_the_study(tmp_path):
    saved = build_backbone("wave-mlp", "random").state_dict()
    torch.save(saved, tmp_path / "weights.pth")
    loaded = build_backbone("wave-mlp", tmp_path / "weights.pth").state_dict()
    assert all(torch.equal(saved[name], loaded[name]) for name in saved)
    with pytest.raises(InputError, match="can't be had"):
        build_backbone("dinat", tmp_path / "weights.pth")


def test_a_timm_network_learns_and_exports_its_grad_cam():
    pytest.importorskip("timm")
    assert "Grad-CAM of 6 x 6" in check_network("resnet10t")
    with pytest.raises(InputError, match=PAPER_NETWORKS[0]):
        build_backbone("resnet-0", "random")


def test_a_compact_network_learns_and_has_one_finer_map_for_all_slices():
    pytest.importorskip("timm")
    assert "Grad-CAM of 1 x 8 x 8" in check_network("resnet10t", compact=True)
    with pytest.raises(InputError, match="can't be compact"):
        build_backbone("test_vit", "random", compact=True)
