"""Fitting the outlining network to simulated crops."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from LungCADLib.geometry.patches import UNSEEN_HU, network_input
from LungCADLib.nodules.outlining import FINEST_STEP_MM, OutlinerSettings
from LungCADLib.training.muon import fit_with_muon, run
from LungCADLib.training.networks import Outliner
from LungCADLib.training.patches import cut_patches, drawn_rows
from LungCADLib.training.simulation.crops import PAINTED, Crops, CropSimulator
from LungCADLib.training.simulation.echoes import batches
from LungCADLib.training.simulation.fields import chance, joined

SETTINGS = OutlinerSettings(vote_exponent=0.95, hazy_vote_exponent=0.55)
# From each batch of crops, this many lesions are drawn for every two crops, and each seen twice.
LESIONS_PER_PAIR, VIEWS = 3, 2


def train_outliner(simulator: CropSimulator, steps: int, batch: int) -> nn.Module:
    """The trained network. A step simulates about one and a half times `batch` crops."""
    network, sixth = Outliner(), max(batch // 6, 1)
    kinds = (
        lambda: simulator.painted(sixth, 0.6, (3.5, 14.0)),
        lambda: simulator.painted(2 * sixth, 1.0, (9.0, 32.0)),
        lambda: simulator.painted((sixth + 1) // 2, 2.5, (22.0, 92.0)),
        lambda: simulator.in_place(5 * sixth, 0.7),
    )
    streams = [batches(kind, simulator.rng) for kind in kinds]

    def step_loss() -> Tensor:
        crops = joined([next(stream) for stream in streams])
        hu, votes, known = _patches(crops)
        logits = run(network, network_input(hu))[:, 0]
        # Each nodule counts alike, however many voxels it has.
        error = binary_cross_entropy_with_logits(logits, votes, known, reduction="none")
        votes, predicted = votes * known, logits.sigmoid() * known
        misfit = (predicted - votes).square().sum((1, 2, 3))
        soft_dice = misfit / ((predicted.square() + votes.square()).sum((1, 2, 3)) + 10)
        return (0.3 * error.sum((1, 2, 3)) / (votes.sum((1, 2, 3)) + 100) + soft_dice).mean()

    fit_with_muon(network, step_loss, steps, "Training the outliner")
    return network


def _patches(crops: Crops) -> tuple[Tensor, Tensor, Tensor]:
    """The HU, the votes and where those are known, around lesions of the crops."""
    is_lesion = crops.labels[:, :PAINTED] > 0
    preference = torch.where(is_lesion, 3.0 * crops.is_real[:, None], -1e3)
    rows = drawn_rows(preference, LESIONS_PER_PAIR * len(crops.hu) // 2).repeat(VIEWS)
    crop, slot = rows // PAINTED, rows % PAINTED
    count, diameters = len(rows), crops.diameters[crop, slot]

    # Mostly near the right zoom and the centre; sometimes far off, as at a first look or a click.
    is_far, is_click = (chance(count, share).view(-1) for share in (0.25, 0.25))
    zoom = torch.lerp(0.15 * torch.randn(count), torch.empty(count).uniform_(-1.2, 0.7), is_far)
    finest = FINEST_STEP_MM / crops.step_mm[crop]
    steps = ((diameters / SETTINGS.voxels_across_nodule).maximum(finest) * zoom.exp()).maximum(
        0.9 * finest
    )
    spread = 0.4 / crops.step_mm[crop] + diameters * (0.04 + 0.13 * is_click)
    centers = crops.centers[crop, slot] + spread[:, None] * torch.randn(count, 3).clamp_(-2, 2)

    stack = torch.stack([crops.hu - UNSEEN_HU, crops.votes, crops.votes * crops.owner, crops.known])
    shifted, votes, owned, known = cut_patches(stack, crop, centers, steps, SETTINGS.patch_voxels)
    votes = votes.clamp(max=1) * ((owned / (votes + 1e-6) - slot.view(-1, 1, 1, 1) - 1).abs() < 0.5)
    known = known > 0.5
    # A real crop often ends with its nodule, and is then shown without its made-up slices.
    is_cut = chance(count, 0.35) * crops.is_real[crop].view(-1, 1, 1, 1)
    hu = shifted * (1 - is_cut * ~known) + UNSEEN_HU
    return hu, votes, (known & is_lesion[crop, slot].view(-1, 1, 1, 1)).float()
