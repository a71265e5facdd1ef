"""Fitting the outlining network to simulated crops."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool3d, binary_cross_entropy_with_logits

from LungCADLib.geometry.patches import UNSEEN_HU, network_input
from LungCADLib.nodules.outlining import FINEST_STEP_MM, OutlinerSettings
from LungCADLib.studies.simulation.batches.crops import PAINTED, Crops, CropSimulator
from LungCADLib.studies.simulation.batches.echoes import batches
from LungCADLib.studies.simulation.batches.fields import chance
from LungCADLib.studies.training.muon import fit_with_muon, run
from LungCADLib.studies.training.networks import Outliner
from LungCADLib.studies.training.patches import cut_patches, drawn_rows

SETTINGS = OutlinerSettings(vote_exponent=1.0)
PATCHES_PER_CROP = 3


def train_outliner(simulator: CropSimulator, steps: int, batch: int) -> nn.Module:
    """A step simulates `batch` crops, in sixes."""
    network, sixth = Outliner(), max(batch // 6, 1)
    kinds = (
        lambda: simulator.painted(sixth, 0.6, (3.5, 14.0)),
        lambda: simulator.painted(sixth, 1.0, (9.0, 32.0)),
        lambda: simulator.painted((sixth + 1) // 2, 2.5, (22.0, 92.0)),
        lambda: simulator.in_place(4 * sixth, 0.7),
    )
    streams = [batches(kind, simulator.rng) for kind in kinds]

    def step_loss() -> Tensor:
        crops = Crops.joined([next(stream) for stream in streams])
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
    rows = drawn_rows(preference, PATCHES_PER_CROP * len(crops.hu) // 2)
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

    # A real crop often ends with its nodule, and is then shown without its made-up slices.
    known = crops.known[crop]
    is_cut = chance(count, 0.35) * crops.is_real[crop].view(-1, 1, 1, 1)
    shifted = (crops.hu[crop] - UNSEEN_HU) * (1 - is_cut * (1 - known))
    votes = crops.votes[crop] * (crops.owner[crop] == slot.view(-1, 1, 1, 1) + 1)
    stack = torch.stack([shifted, votes.clamp_(max=1), known], 1)
    # Averaging twice as many samples stands in for the area resampling of use.
    shifted, votes, known = avg_pool3d(
        cut_patches(stack, centers, steps / 2, 2 * SETTINGS.patch_voxels), 2
    ).unbind(1)
    seen = cut_patches(stack[:, :1].sign(), centers, steps, SETTINGS.patch_voxels, "nearest")[:, 0]
    weight = is_lesion[crop, slot].view(-1, 1, 1, 1)
    return shifted * seen + UNSEEN_HU, votes, (known > 0.5) * seen * weight
