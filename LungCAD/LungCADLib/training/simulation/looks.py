"""Other patients and other scanners: changes to a batch of cubes that leave its labels true."""

import torch
from torch import Tensor

from LungCADLib.training.simulation.fields import (
    along_axes,
    blur,
    chance,
    field,
    gaussian,
    log_uniform,
    offsets,
    ramp,
    rotations,
    uniform,
)


def fill_air(hu: Tensor, share: Tensor, tissue_hu: Tensor | float = 40.0) -> Tensor:
    """Turn a share of the air in each voxel to tissue. What is denser stays as it is."""
    return hu + share * (tissue_hu - hu).clamp_(min=0)


def vary_blood(hu: Tensor, step_mm: Tensor | float) -> Tensor:
    """At random: contrast in the blood, or less of it than the scan has."""
    count = len(hu)
    is_blood = ((blur(hu, 1.2 / step_mm) + 20) / 60).clamp_(0, 1)
    hu = hu + is_blood * uniform(count, 20, 200) * chance(count, 0.2)
    return hu - (hu - 50).clamp_(0, 250) * uniform(count, 0.3, 1) * chance(count, 0.25)


def vary_lung(hu: Tensor, lung: Tensor, step_mm: Tensor | float) -> Tensor:
    """At random: fuller or thinner vessels, emphysema, mottling, or a shallow breath's haze."""
    count, size = hu.shape[:2]
    tissue = ((hu + 900) / 900).clamp_(0, 1)
    hu = hu + lung * tissue * (1 - tissue) * uniform(count, -450, 800) * chance(count, 0.5)
    holes = field(size, log_uniform(count, 2.5, 12) / step_mm, 24) + uniform(count, -1, 0.8)
    holes = holes.clamp_(0, 1) * ((-550 - hu) / 200).clamp_(0, 1) * chance(count, 0.2)
    hu = hu - lung * holes * (hu + 990).clamp_(min=0) * uniform(count, 0.5, 1)
    patches = field(size, uniform(count, 30, 70) / step_mm, 8)
    haze = (uniform(count, -0.05, 0.14) + uniform(count, 0, 0.04) * patches) * chance(count, 0.5)
    mottling = (1 + field(size, log_uniform(count, 2.5, 9) / step_mm, 24)).clamp_(min=0)
    return fill_air(hu, lung * (haze + mottling * uniform(count, 0.02, 0.1) * chance(count, 0.1)))


def add_dense_layers(hu: Tensor, lung: Tensor, step_mm: Tensor | float) -> Tensor:
    """At random: dense lung that is no nodule, such as fluid, dependent haze or a thick pleura."""
    count, size = hu.shape[:2]
    below_mm = (rotations(count)[:, :1] @ offsets(size).flatten(1)).view_as(hu) * step_mm
    below_mm += 3 * field(size, uniform(count, 20, 40) / step_mm, 8)
    below_mm -= uniform(count, -0.3, 0.2) * size * step_mm
    fluid = ramp(below_mm / step_mm) * chance(count, 0.04)
    haze = ramp(below_mm / uniform(count, 15, 50)) * uniform(count, 0.1, 0.5) * chance(count, 0.12)
    near_wall = 1 - blur(lung, uniform(count, 1.5, 5) / step_mm)
    pleura = near_wall * ramp(below_mm / 30) * uniform(count, 0.3, 1.6) * chance(count, 0.15)
    pleura *= (1 + 0.4 * field(size, log_uniform(count, 2, 10) / step_mm, 24)).clamp_(min=0)
    return fill_air(hu, (2 * lung).clamp(max=1) * (fluid + haze + pleura).clamp_(max=1), 20.0)


def vary_scanner(hu: Tensor, step_mm: Tensor | float, most_slice_mm: float = 5.0) -> Tensor:
    """At random: a lower dose, a softer or harder kernel, thicker slices, another calibration."""
    count, size = hu.shape[:2]
    noise_hu = (
        log_uniform(count, 8, 80)
        * chance(count, 0.65)
        / torch.as_tensor(step_mm).clamp(min=1) ** 1.5
    )
    hu = torch.addcmul(hu, noise_hu, torch.randn_like(hu))
    sharpness = (uniform(count, -1, 0.9) * chance(count, 0.65))[..., 0]
    kernel = torch.lerp(
        torch.eye(size), gaussian(size, uniform(count, 0.55, 0.9) / step_mm), -sharpness
    )
    slice_mm = log_uniform(count, 1, most_slice_mm) * chance(count, 0.35)
    hu = along_axes(hu, gaussian(size, 0.42 * slice_mm / step_mm), kernel)
    return hu * uniform(count, 0.96, 1.04) + uniform(count, -25, 25)


def vary_patient(hu: Tensor, lung: Tensor, step_mm: Tensor | float) -> Tensor:
    """All the changes to the blood and the lung."""
    return add_dense_layers(vary_lung(vary_blood(hu, step_mm), lung, step_mm), lung, step_mm)


def vary_slab(hu: Tensor, step_mm: Tensor | float) -> Tensor:
    """Milder changes, for a real nodule's own slices, which come with no mask of the lung."""
    count = len(hu)
    hu = fill_air(hu, (hu < -500) * uniform(count, -0.05, 0.1) * chance(count, 0.4))
    return torch.lerp(hu, vary_scanner(hu, step_mm, 3.0), chance(count, 0.6))
