"""Fitting the detector's two networks together.

The proposer scores every cell of a simulated crop. The judge then learns from the lesions in
those crops, and from the places where the proposer has just gone wrong.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, max_pool3d, softplus

from LungCADLib.detection.layout import CELL, DenseLayout, decode_cells
from LungCADLib.geometry.patches import UNSEEN_HU, network_input
from LungCADLib.studies.simulation.batches.crops import SIZE, Crops, CropSimulator
from LungCADLib.studies.simulation.batches.echoes import batches
from LungCADLib.studies.simulation.batches.fields import distances, offsets
from LungCADLib.studies.training.muon import fit_with_muon, run
from LungCADLib.studies.training.networks import Judge, Proposer
from LungCADLib.studies.training.patches import cut_patches, drawn_rows

LAYOUT = DenseLayout()
# The diameters that are painted in at each of the layout's steps.
NODULE_MM, MASS_MM = (3.8, 32.0), (15.0, 92.0)
# A real nodule where it grew counts this much more than a painted one.
REAL_WEIGHT = 2.0
POSITIVES_PER_CROP, NEGATIVES_PER_CROP = 2, 3
_CELLS = SIZE // CELL


def train_detector(simulator: CropSimulator, steps: int, batch: int) -> nn.ModuleDict:
    """The trained `proposer` and `judge`. A step simulates about `batch` crops."""
    networks = nn.ModuleDict({"proposer": Proposer(), "judge": Judge()})
    sixth, (fine_mm, coarse_mm) = max(batch // 6, 1), LAYOUT.steps_mm
    kinds = (
        lambda: simulator.painted(3 * sixth, fine_mm, NODULE_MM),
        lambda: simulator.painted(2 * sixth, coarse_mm, MASS_MM),
        lambda: simulator.in_place(2 * sixth, fine_mm),
    )
    streams = [batches(kind, simulator.rng) for kind in kinds]

    def step_loss() -> Tensor:
        crops = Crops.joined([next(stream) for stream in streams])
        output = run(networks["proposer"], network_input(crops.hu), crops.step_mm.log()[:, None])
        cells = _Cells.of(crops, output)
        return _proposer_loss(crops, cells) + _judge_loss(networks["judge"], crops, cells)

    fit_with_muon(networks, step_loss, steps, "Training the detector")
    return networks


@dataclass(frozen=True)
class _Cells:
    """The proposer's output for each cell, and how the cell lies to each lesion slot.

    Cells are flattened. `hits` and `near` are shaped (crop, slot, cell).
    """

    logits: Tensor
    centers: Tensor
    diameters: Tensor
    hits: Tensor
    near: Tensor
    is_negative: Tensor

    @classmethod
    def of(cls, crops: Crops, output: Tensor) -> "_Cells":
        middles = (CELL * offsets(_CELLS) + (SIZE - 1) / 2).flatten(1).T
        logits, moves, diameters = decode_cells(output.flatten(2).mT, torch.exp)
        apart = distances(crops.centers, middles[:_CELLS, 2]).flatten(2)
        sizes, labels = crops.diameters[..., None], crops.labels[..., None]
        is_inside = (crops.centers - (SIZE - 1) / 2).abs().amax(2, keepdim=True) < SIZE / 2 - 4
        hits = (apart < (0.3 * sizes).clamp(min=0.87 * CELL)) & (labels > 0) & is_inside
        near = (apart < 0.6 * sizes + CELL) & (labels != 0)
        drawn = max_pool3d(max_pool3d(crops.votes[:, None], CELL), 3, 1, 1).flatten(1) > 0.2
        is_known = torch.nn.functional.avg_pool3d(crops.known[:, None], CELL).flatten(1) > 0.45
        is_known &= (middles - (SIZE - 1) / 2).abs().amax(1) < SIZE / 2 - CELL
        is_negative = is_known & ~drawn & ~near.any(1)
        return cls(logits, middles + moves, diameters, hits, near & (labels > 0), is_negative)


def _proposer_loss(crops: Crops, cells: _Cells) -> Tensor:
    """Each lesion counts once, whatever its size. An easy negative hardly counts."""
    weights = crops.labels.clamp(min=0) * torch.where(crops.is_real, REAL_WEIGHT, 1.0)[:, None]
    shares = cells.hits / cells.hits.sum(2, keepdim=True).clamp(min=1)
    missed = (shares * softplus(-cells.logits)[:, None]).sum(2)
    false = (cells.is_negative * cells.logits.sigmoid() * softplus(cells.logits)).sum()

    sizes = crops.diameters[..., None].clamp(min=1)
    off = (cells.centers[:, None] - crops.centers[:, :, None]).abs().sum(3) / (sizes + 6)
    misfit = 1.5 * off + (cells.diameters.log()[:, None] - sizes.log()).abs()
    shares = shares + 0.3 * cells.near / cells.near.sum(2, keepdim=True).clamp(min=1)
    lesions = (weights * (missed + (shares * misfit).sum(2))).sum()
    return (lesions + 0.15 * false) / (3 * len(weights))


@torch.no_grad()
def _places(crops: Crops, cells: _Cells) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """What the judge is shown: each place's crop, centre, diameter, label and weight."""
    count, slots = crops.labels.shape
    is_lesion = cells.hits.any(2)
    real = torch.where(crops.is_real, 2.0, 0.0)[:, None]
    rows = drawn_rows(torch.where(is_lesion, real, -1e3), POSITIVES_PER_CROP * count)
    crop, slot = rows // slots, rows % slots
    # A lesion is seen where the proposer puts it, as in use, unless that is far off.
    best = cells.logits[crop].masked_fill(~cells.hits[crop, slot], -1e3).argmax(1)
    center, size = crops.centers[crop, slot], crops.diameters[crop, slot].clamp(min=1)
    reach = (0.2 * size + 1)[:, None]
    center = center + (cells.centers[crop, best] - center).clamp(-reach, reach)
    size = cells.diameters[crop, best].clamp(0.6 * size, 1.6 * size)
    positives = (crop, center, size, crops.labels[crop, slot], is_lesion[crop, slot].float())

    logits = cells.logits.view(count, 1, _CELLS, _CELLS, _CELLS)
    is_peak = (logits == max_pool3d(logits, 3, 1, 1)).flatten(1) & cells.is_negative
    is_peak &= (cells.centers - (SIZE - 1) / 2).abs().amax(2) < SIZE / 2 - 9
    rows = drawn_rows(torch.where(is_peak, cells.logits, -1e3), NEGATIVES_PER_CROP * count)
    crop, cell = rows // _CELLS**3, rows % _CELLS**3
    weight = is_peak[crop, cell].float()
    negatives = (crop, cells.centers[crop, cell], cells.diameters[crop, cell], 0 * weight, weight)
    crop, center, size, label, weight = map(torch.cat, zip(positives, negatives, strict=True))
    center = center + torch.randn_like(center) * (0.03 * size + 0.3)[:, None]
    return crop, center, size * torch.exp(0.08 * torch.randn_like(size)), label, weight


def _judge_loss(judge: nn.Module, crops: Crops, cells: _Cells) -> Tensor:
    crop, centers, diameters, labels, weights = _places(crops, cells)
    steps = LAYOUT.patch_steps(diameters)
    shifted = (crops.hu - UNSEEN_HU)[None]
    hu = cut_patches(shifted, crop, centers, steps, LAYOUT.patch_voxels)[0] + UNSEEN_HU
    logits = run(judge, network_input(hu), (steps * crops.step_mm[crop]).log()[:, None])
    # Labels just short of 0 and 1 keep the logits in a range that can be calibrated.
    return binary_cross_entropy_with_logits(logits[:, 0], labels.clamp(0.002, 0.995), weights)
