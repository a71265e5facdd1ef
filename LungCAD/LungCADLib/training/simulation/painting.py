"""Painting lesions into cubes of lung."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from LungCADLib.geometry.ball import ball_diameter_mm
from LungCADLib.training.simulation import looks
from LungCADLib.training.simulation.fields import (
    along_axes,
    blur,
    gaussian,
    lengths,
    offsets,
    uniform,
)
from LungCADLib.training.simulation.lesions import Stamps

# A lesion counts neither way if it is smaller than this, or adds less to the lung: in all, or
# times its diameter, since the small must be denser to be seen.
SMALLEST_MM, FAINTEST_HU, FAINTEST_HU_MM = 3.3, 50, 620
TUMOUR_HU = (10, 80)
# The blur of a slice's own thickness, and of the interpolation between slices.
_SIGMA_PER_SLICE = 0.45


def paint(
    hu: Tensor,
    lung: Tensor,
    findings: Tensor,
    stamps: Stamps,
    sites: Tensor,
    step_mm: Tensor | float,
    tissue_hu: Tensor,
    slice_mm: Tensor | float = 0.0,
) -> tuple[Tensor, Tensor, Tensor]:
    """Paint stamps into the lung, at `sites` that are shaped (cube, slot, 3). One that would touch
    another, or one of the scan's `findings`, is left out. Given the scan's `slice_mm`, none is
    sharper across the slices than the scan can be.

    Gives the HU, the votes, and for each slot a centre, a diameter and a label.
    """
    (count, slots, _), size, side = sites.shape, hu.shape[1], stamps.fill.shape[1]
    step_mm = step_mm * torch.ones(count, 1, 1, 1)
    stamp_mm = step_mm.repeat_interleave(slots, 0)
    fill, air, votes = stamps.fill, stamps.air, stamps.votes
    is_placed = _are_apart(sites, _diameters(votes).view(count, -1), findings).view(-1, 1, 1, 1)
    # The scanner's blur, which is often wider across the slices.
    sigma = (uniform(len(fill), 0.3, 0.75) / stamp_mm).clamp(min=0.3)
    least = (_SIGMA_PER_SLICE * slice_mm / step_mm).repeat_interleave(slots, 0)
    across = gaussian(side, (sigma + uniform(len(fill), 0, 1) ** 2 / stamp_mm).clamp(min=least))
    within, window = gaussian(side, sigma), ((side / 2 - lengths(offsets(side), 0)) / 3).clamp(0, 1)
    fill, air = (along_axes(part * window, across, within) * is_placed for part in (fill, air))

    # Each stamp's voxels, as flat indices into the cubes padded by half a stamp.
    padded = size + side
    strides = torch.tensor([padded**2, padded, 1])
    starts = (sites * strides).sum(-1) + padded**3 * torch.arange(count)[:, None]
    steps = ((offsets(side) + (side - 1) / 2).long() * strides.view(3, 1, 1, 1)).sum(0)
    index = starts.view(-1, 1, 1, 1) + steps

    def under(cubes: Tensor) -> Tensor:
        return pad(cubes, (side // 2,) * 6).take(index)

    def spread(stamps: Tensor) -> Tensor:
        cubes = torch.zeros(count * padded**3).index_add_(0, index.ravel(), stamps.ravel())
        return pad(cubes.view(count, padded, padded, padded), (-side // 2,) * 6)

    # The lung's mask is coarse, so near the wall the CT itself says where lung ends.
    near = blur(lung, 1.5 / step_mm + 0.3)
    room = (near * 8).clamp_(max=1)
    inner = (near * 10 - 8.5).clamp_(0, 1)
    is_lung = torch.maximum(inner, ((-150 - hu) / 400).clamp_(0, 1) * room)
    whole = votes.sum((1, 2, 3))
    votes = votes * under(is_lung) * is_placed * stamps.is_lesion
    volume = votes.sum((1, 2, 3)).clamp(min=1e-3)
    excess_hu = ((fill + air) * votes * under((-hu).clamp(min=0))).sum((1, 2, 3)) / volume
    diameters_mm = _diameters(votes) * stamp_mm.view(-1)
    is_clear = (volume > 0.33 * whole) & (diameters_mm > SMALLEST_MM)
    is_clear &= (excess_hu > FAINTEST_HU) & (excess_hu * diameters_mm > FAINTEST_HU_MM)
    labels = torch.where(is_clear, 1.0, -1.0) * (stamps.is_lesion + ~is_placed > 0).view(-1)
    centers = (votes.flatten(1) @ offsets(side).flatten(1).T) / volume[:, None]
    centers += sites.view(-1, 3) - 0.5
    table = torch.cat([centers, _diameters(votes)[:, None], labels[:, None]], 1)

    filled, emptied = spread(fill) * room, spread(air).clamp_(max=1) * inner
    # Vessels look fuller inside ground glass, and a lesion has noise as other tissue has.
    vessels = ((hu + 800) / 400).clamp_(0, 1) * uniform(count, 0, 1.2)
    filled *= 1 + vessels * (1 - filled).clamp_(min=0)
    hu = looks.fill_air(hu, filled, tissue_hu)
    hu = torch.lerp(hu, uniform(count, -1000, -930), emptied)
    grain = uniform(count, 4, 25) / step_mm * torch.randn_like(hu)
    hu += grain * torch.maximum(filled, emptied).clamp_(0, 1)
    return hu, spread(votes), table.view(count, slots, 5)


def _are_apart(sites: Tensor, diameters: Tensor, findings: Tensor) -> Tensor:
    """Whether each site is clear of the scan's own findings, and of the sites that outrank it."""
    gaps = (sites[:, :, None] - sites[:, None]).float().norm(dim=-1)
    ranks = torch.rand_like(diameters) + diameters / 30
    clashes = gaps < 0.7 * (diameters[:, :, None] + diameters[:, None]) + 4
    clashes &= ranks[:, :, None] < ranks[:, None]
    gaps = (sites[:, :, None] - findings[:, None, :, :3]).norm(dim=-1)
    covers = gaps < 0.6 * (diameters[:, :, None] + findings[:, None, :, 3]) + 2
    return ~clashes.any(2) & ~(covers & (findings[:, None, :, 3] > 4.5)).any(2)


def _diameters(votes: Tensor) -> Tensor:
    return ball_diameter_mm(votes.sum((1, 2, 3)))
