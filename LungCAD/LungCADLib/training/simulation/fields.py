"""Random numbers, random fields and blurs, with other settings for each sample of a batch."""

import math
from collections.abc import Sequence
from typing import TypeVar

import torch
from torch import Tensor

_Batch = TypeVar("_Batch")


def joined(parts: Sequence[_Batch]) -> _Batch:
    """Batches of one dataclass of tensors, as one batch."""
    return type(parts[0])(
        *map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True))
    )


def uniform(count: int, low: float, high: float) -> Tensor:
    return torch.empty(count, 1, 1, 1).uniform_(low, high)


def log_uniform(count: int, low: float, high: float) -> Tensor:
    return uniform(count, math.log(low), math.log(high)).exp_()


def chance(count: int, probability: float) -> Tensor:
    """1 for each sample with this probability, and else 0."""
    return torch.empty(count, 1, 1, 1).bernoulli_(probability)


def ramp(values: Tensor) -> Tensor:
    """A soft step: 0 below -0.5 and 1 above 0.5."""
    return (values + 0.5).clamp_(0, 1)


def rotations(count: int) -> Tensor:
    """Random 3 × 3 rotations."""
    first, second = torch.randn(2, count, 3)
    first = torch.nn.functional.normalize(first)
    second = torch.nn.functional.normalize(torch.linalg.cross(first, second))
    return torch.stack([first, second, torch.linalg.cross(first, second)], 1)


def offsets(size: int) -> Tensor:
    """Each voxel's position from the middle of a cube, shaped (3, size, size, size)."""
    axis = torch.arange(size) - (size - 1) / 2
    return torch.stack(torch.meshgrid(axis, axis, axis, indexing="ij"))


def lengths(vectors: Tensor, dim: int = 1) -> Tensor:
    """The vectors' lengths. `Tensor.norm` takes ten times as long across a short outer axis."""
    return vectors.square().sum(dim).sqrt_()


def distances(points: Tensor, axis: Tensor) -> Tensor:
    """From each point to each voxel of a cube whose voxels lie at `axis` along every side."""
    z, y, x = (points[..., None] - axis).square().unbind(-2)
    return (z[..., :, None, None] + y[..., None, :, None] + x[..., None, None, :]).sqrt_()


def field(size: int, grain: Tensor, knots: int = 12) -> Tensor:
    """Smooth noise of unit variance with bumps `grain` voxels apart. It repeats after `knots`."""
    along = torch.arange(size)[:, None] / grain.view(-1, 1, 1)
    apart = (along - torch.arange(knots) + knots / 2) % knots - knots / 2
    weights = torch.nn.functional.normalize(torch.exp(-(apart**2)), dim=2)
    return along_axes(torch.randn(len(weights), knots, knots, knots), weights, weights)


def gaussian(size: int, sigma: Tensor) -> Tensor:
    """For each sample, the matrix that blurs one axis by `sigma` voxels."""
    apart = torch.arange(size)[:, None] - torch.arange(size)
    return torch.softmax(-0.5 * (apart / sigma.view(-1, 1, 1).clamp(min=0.05)) ** 2, 2)


def blur(cubes: Tensor, sigma: Tensor | float) -> Tensor:
    weights = gaussian(cubes.shape[1], sigma * torch.ones(len(cubes), 1, 1, 1))
    return along_axes(cubes, weights, weights)


def along_axes(cubes: Tensor, across_slices: Tensor, within_slices: Tensor) -> Tensor:
    """Multiply each sample by one matrix across its slices, and another along rows and columns."""
    count, depth, height, _ = cubes.shape
    size = within_slices.shape[1]
    cubes = (cubes.flatten(1, 2) @ within_slices.mT).view(count, depth, height, size)
    cubes = within_slices[:, None] @ cubes
    return (across_slices @ cubes.flatten(2)).view(count, -1, size, size)


def pick_voxels(weights: Tensor, count: int) -> Tensor:
    """The indices, shaped (sample, count, 3), of voxels drawn in proportion to their weights."""
    size = weights.shape[1]
    totals = (weights.flatten(1) + 1e-9).cumsum(1)
    drawn = torch.rand(len(weights), count) * totals[:, -1:]
    flat = torch.searchsorted(totals, drawn).clamp_(max=size**3 - 1)
    return torch.stack([flat // size**2, flat // size % size, flat % size], -1)
