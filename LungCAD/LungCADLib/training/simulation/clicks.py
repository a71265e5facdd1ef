"""Views of lesions as the outliner meets them: from a mark or a click, at any zoom."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from LungCADLib.geometry.patches import UNSEEN_HU
from LungCADLib.nodules.outlining import COARSEST_STEP_MM, FINEST_STEP_MM, OutlinerSettings
from LungCADLib.training.simulation import lesions, looks
from LungCADLib.training.simulation.closeups import at_sites
from LungCADLib.training.simulation.fields import (
    blur,
    chance,
    joined,
    lengths,
    offsets,
    pick_voxels,
    ramp,
    uniform,
)
from LungCADLib.training.simulation.lesions import Stamps
from LungCADLib.training.simulation.painting import TUMOUR_HU, paint
from LungCADLib.training.simulation.sources import (
    SEEN_HU,
    PackedNodules,
    PackedScans,
    tensor,
)

SETTINGS = OutlinerSettings(voxels_across_nodule=17, first_step_mm=2.0)
SIZE = SETTINGS.patch_voxels
# The quantiles of the painted diameters, at even steps.
DIAMETERS_MM = (3.8, 5.5, 7.5, 10, 13, 17, 22, 30, 44, 65, 105)
# How often a painted lesion is free, at the wall, on a vessel or at a hilum.
SITES = (0.42, 0.28, 0.18, 0.12)
# These shares of the views are from a click anywhere in the lesion, and of lung without one.
CLICK_SHARE, EMPTY_SHARE = 0.35, 0.07
# A mark on a solid core asks for a view so close that the haze around it runs past the edges. So
# this share of the lesions of CLOSE_MM is painted whole, and then enlarged from the middle voxels.
CLOSE_SHARE, CLOSE_MM, CLOSE_VOXELS = 0.25, (12, 35), 20
_PER_SCAN = 4


@dataclass(frozen=True)
class Views:
    """`votes` is the share of readers who would draw a voxel, where that is `known`."""

    hu: Tensor
    votes: Tensor
    known: Tensor

    def mirrored(self, rng: np.random.Generator) -> "Views":
        axes, is_turned = [axis for axis in (1, 2, 3) if rng.random() < 0.5], rng.random() < 0.5
        parts = (part.flip(axes) for part in (self.hu, self.votes, self.known))
        return Views(*(part.mT if is_turned else part for part in parts))


def painted_views(
    scans: PackedScans, nodules: PackedNodules, count: int, rng: np.random.Generator
) -> Views:
    """Views of lesions that are painted into scans. One in four is real, and the rest drawn."""
    count = -(-count // _PER_SCAN) * _PER_SCAN
    diameters_mm = np.sort(np.quantile(DIAMETERS_MM, rng.random(count)))
    is_click = rng.random(count) < CLICK_SHARE
    steps_mm = np.maximum(_zoomed(diameters_mm, is_click, rng), diameters_mm / (0.8 * SIZE))
    is_close = ~is_click & (rng.random(count) < CLOSE_SHARE)
    is_close &= (diameters_mm > CLOSE_MM[0]) & (diameters_mm < CLOSE_MM[1])
    close_mm = (diameters_mm / rng.uniform(12, 24, count)).clip(
        FINEST_STEP_MM * SIZE / CLOSE_VOXELS
    )
    steps_mm = np.where(is_close, close_mm, steps_mm)
    sites = rng.choice(len(SITES), count, p=SITES)
    by_scan = zip(sites.reshape(-1, _PER_SCAN), steps_mm.reshape(-1, _PER_SCAN), strict=True)
    cubes = joined([at_sites(scans.draw(), *own, SIZE, rng) for own in by_scan])

    sizes_mm, step_mm = (tensor(values).view(-1, 1, 1, 1) for values in (diameters_mm, steps_mm))
    is_real = np.arange(count) % _PER_SCAN == 0
    kinds = [
        lesions.real_stamps(nodules, diameters_mm[is_real], steps_mm[is_real], SIZE, rng),
        lesions.drawn_stamps(sizes_mm[~is_real], step_mm[~is_real], SIZE),
    ]
    stamps = Stamps.dealt(kinds, count // _PER_SCAN)
    is_there = 1 - chance(count, EMPTY_SHARE)
    stamps = Stamps(*(part * is_there for part in vars(stamps).values()))
    # The view's middle is where the lesion was clicked or, more often, near its centre.
    clicked = pick_voxels(stamps.votes.square(), 1) - SIZE // 2
    near = (torch.randn(count, 1, 3) * (0.3 + 0.04 * sizes_mm / step_mm)[..., 0]).round().long()
    is_click = tensor(is_click).view(-1, 1, 1) * is_there[..., 0] > 0
    middles = SIZE // 2 - torch.where(is_click, clicked, near)

    lung = cubes.lungs.sum(1)
    hu = looks.vary_patient(cubes.hu, lung, step_mm)
    hu, votes, table = paint(
        hu, lung, 0 * cubes.findings, stamps, middles, step_mm, uniform(count, *TUMOUR_HU)
    )
    # Some have a neighbour that all but touches them, and is none of their outline.
    way = rng.normal(size=3)
    way *= rng.uniform(10, 15) / np.linalg.norm(way)
    neighbours = stamps.fill.roll((1, *way.round().astype(int).tolist()), (0, 1, 2, 3))
    is_apart = (1 - 10 * blur(votes, 1.0)).clamp_(0, 1) * (lengths(offsets(SIZE), 0) > 4)
    hu = looks.fill_air(hu, blur(neighbours, 0.6) * lung * is_apart * chance(count, 0.3))
    hu = looks.vary_scanner(hu, step_mm).masked_fill_(cubes.hu < SEEN_HU, UNSEEN_HU)
    # A lesion that is too faint to see, or lies on one of the scan's own, has no sure outline.
    sizes = cubes.findings[..., 3]
    apart = lengths(cubes.findings[..., :3] - (SIZE - 1) / 2, 2) - sizes / 2
    is_on_own = ((apart < 3) & (sizes > 3)).any(1)
    is_plain = (table[:, 0, 3] > 6) & (((hu + 400) * votes).sum((1, 2, 3)) > 0)
    is_known = ((table[:, 0, 4] >= 0) | (is_plain & (sizes_mm.view(-1) > 20))) & ~is_on_own
    known = (cubes.hu > SEEN_HU) * is_known.view(-1, 1, 1, 1).float()
    return Views(*(_enlarged(part, is_close) for part in (hu, votes.clamp_(0, 1), known)))


def real_views(nodules: PackedNodules, count: int, rng: np.random.Generator) -> Views:
    """Views of outlined nodules where they grew. Only their own slices are known."""
    rows = nodules.draw(count, 0.8, rng)
    diameters_mm = nodules.table["diameter_mm"][rows]
    is_click = rng.random(count) < 0.5 * CLICK_SHARE
    steps_mm = _zoomed(diameters_mm, is_click, rng)
    spread = (0.4 + diameters_mm * (0.04 + 0.13 * is_click)) / steps_mm
    shifts = spread[:, None] * rng.normal(size=(count, 3)).clip(-2, 2)
    hu, votes, is_real, _ = nodules.cubes(rows, steps_mm, shifts, SIZE, rng)
    seen, step_mm = hu > SEEN_HU, tensor(steps_mm).view(-1, 1, 1, 1)

    # Some readers of a subsolid nodule draw only its denser part. The guidelines measure it all.
    is_subsolid = tensor(~nodules.table["is_solid"][rows]).view_as(step_mm)
    votes = torch.lerp(votes, votes * (2 - votes), is_subsolid)
    views = _with_cores(Views(hu, votes, seen * is_real), is_subsolid * chance(count, 0.3), step_mm)
    # A crop often ends with its nodule, and is then at times shown without its made-up slices.
    seen = seen * (1 - chance(count, 0.3) * (1 - is_real)) > 0
    return replace(views, hu=looks.vary_slab(views.hu, step_mm).masked_fill_(~seen, UNSEEN_HU))


def _zoomed(diameters_mm: np.ndarray, is_click: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The views' voxel sizes: mostly near the right zoom, and at a click often the first one."""
    count = len(diameters_mm)
    fitting_mm = (diameters_mm / SETTINGS.voxels_across_nodule).clip(FINEST_STEP_MM)
    zoom = np.where(
        rng.random(count) < 0.25, rng.uniform(-0.5, 0.8, count), rng.normal(0, 0.13, count)
    )
    first_mm = SETTINGS.first_step_mm * np.exp(rng.normal(0, 0.1, count))
    steps_mm = np.where(is_click & (rng.random(count) < 0.65), first_mm, fitting_mm * np.exp(zoom))
    return steps_mm.clip(0.9 * FINEST_STEP_MM, COARSEST_STEP_MM)


def _enlarged(cubes: Tensor, is_chosen: np.ndarray) -> Tensor:
    """The cubes, with the middle CLOSE_VOXELS of each chosen one stretched to fill it."""
    middle = slice((SIZE - CLOSE_VOXELS) // 2, (SIZE + CLOSE_VOXELS) // 2)
    closer = interpolate(cubes[None, :, middle, middle, middle], SIZE, mode="trilinear")[0]
    return torch.lerp(cubes, closer, tensor(is_chosen).view(-1, 1, 1, 1))


def _with_cores(views: Views, has_core: Tensor, step_mm: Tensor) -> Views:
    """Give real ground glass a solid core, as a cancer gains one. Its outline stays the same."""
    count, inside = len(views.hu), blur(views.votes, 1.5)
    center = pick_voxels(inside**4, 1).view(-1, 3, 1, 1, 1) - (SIZE - 1) / 2
    radius = uniform(count, 0.2, 0.45) * views.votes.sum((1, 2, 3), keepdim=True) ** (1 / 3)
    core = ramp((radius - lengths(offsets(SIZE) - center)) * step_mm / uniform(count, 1, 2.5))
    return replace(views, hu=looks.fill_air(views.hu, core * views.votes * has_core))
