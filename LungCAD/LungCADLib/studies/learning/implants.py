"""Real nodules set into real scans, so that a few scans can teach a network."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from LungCADLib.anatomy.border import repair_border
from LungCADLib.anatomy.lungs import Lungs
from LungCADLib.geometry.ball import ball_diameter_mm, ball_volume_mm3
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.morphology import dilate, erode
from LungCADLib.geometry.resampling import resample, smooth
from LungCADLib.geometry.volume import Volume
from LungCADLib.studies.learning.outlined import OutlinedNodule

Attachment = Literal["free", "vessel", "wall"]
ATTACHMENTS: dict[Attachment, float] = {"free": 0.42, "vessel": 0.22, "wall": 0.36}

LUNG_HU, TISSUE_HU = -850.0, 40.0
MASS_MM = (28.0, 85.0)
FADED_SHARE, GROUND_GLASS_EXCESS_HU = 0.1, (130.0, 350.0)
FWHM_PER_SIGMA = 2.355


@dataclass(frozen=True)
class Graft:
    """A nodule ready to implant: its HU above lung, and its readers' votes, centred on 0."""

    density: str
    excess_hu: Volume
    votes: Volume
    diameter_mm: float


@dataclass(frozen=True)
class Implant:
    """What went into a scan. `votes` is on the scan's grid, cropped."""

    center_lps_mm: np.ndarray
    diameter_mm: float
    attachment: Attachment
    density: str
    votes: Volume


class Donors:
    """Draws nodules in random poses, favouring the agreed, the large and the subsolid.

    With `more_haze`, non-solid ones are favoured further, and some solid ones are faded to that.
    """

    def __init__(self, nodules: Sequence[OutlinedNodule], more_haze: bool = False) -> None:
        self._more_haze = more_haze
        self._nodules = list(nodules)
        self._cut_out = [_cut_out(nodule) for nodule in nodules]
        self._slices_mm = np.array([nodule.image.grid.spacing_mm[0] for nodule in nodules])
        self._diameters_mm = np.array([nodule.diameter_mm for nodule in nodules])
        self._solid = np.array([nodule.density == "solid" for nodule in nodules])
        agreement = np.array([nodule.readers for nodule in nodules]) / max(
            nodule.readers for nodule in nodules
        )
        self._weights = np.where(self._solid, agreement**3, 2 * agreement**2)
        self._weights *= np.clip(self._diameters_mm / 7, 0.6, 2)
        if more_haze:
            self._weights *= [2 if nodule.density == "non-solid" else 1 for nodule in nodules]

    def draw(self, slice_mm: float, rng: np.random.Generator, mass: bool = False) -> Graft:
        if mass:
            weights = self._weights * self._diameters_mm**4 * np.where(self._solid, 1, 0.1)
        else:  # Slices like the host's, or a network could tell the graft by its blur.
            weights = self._weights * np.exp(-1.5 * np.abs(np.log(self._slices_mm / slice_mm)))
        index = rng.choice(len(weights), p=weights / weights.sum())
        nodule, (excess, votes) = self._nodules[index], self._cut_out[index]
        scale = np.exp(rng.uniform(-0.15, 0.25))
        if mass:
            scale = np.exp(rng.uniform(*np.log(MASS_MM))) / nodule.diameter_mm

        turn = Rotation.from_euler("z", rng.uniform(0, 2 * np.pi))
        if mass or self._slices_mm[index] < 1.1:
            turn = Rotation.from_quat(rng.normal(size=4))
        pose = turn.as_matrix() * rng.choice([-1, 1], 3)
        grid = excess.grid
        stretch = np.exp(rng.normal(0, 0.06, 3))
        spacing_mm = grid.spacing_mm * scale * stretch / np.cbrt(stretch.prod())
        direction = pose @ grid.direction
        origin = -direction @ (spacing_mm * grid.to_index(nodule.center_lps_mm))
        posed = Grid(grid.shape, spacing_mm, origin, direction)

        voxels = excess.voxels.copy()
        # A crop ends with its contours, so the faint slice beyond each end is made up.
        voxels[1], voxels[-2] = (voxels[end] * rng.uniform(0, 0.3) for end in (2, -3))
        if mass and nodule.density == "solid":  # Enlarging would spread a thin, hazy edge.
            voxels = np.minimum(
                voxels * rng.uniform(1, 1.6), TISSUE_HU - LUNG_HU + rng.normal(0, 20)
            )
        density = nodule.density
        if self._more_haze and not mass and nodule.diameter_mm > 5 and rng.random() < FADED_SHARE:
            typical_hu = max(np.median(voxels[votes.voxels >= 0.5]), 1)
            voxels *= min(rng.uniform(*GROUND_GLASS_EXCESS_HU) / typical_hu, 1)
            density = "non-solid"
        return Graft(
            density,
            Volume(voxels, posed),
            Volume(votes.voxels, posed),
            nodule.diameter_mm * scale,
        )


class Host:
    """The places in one scan's lungs where a nodule can go."""

    def __init__(self, volume: Volume, lungs: Lungs) -> None:
        grid = self._grid = lungs.grid
        aerated, repaired = lungs.both.voxels, repair_border(lungs).both.voxels
        deep = erode(repaired, 2)
        self._room = Volume((aerated | deep).astype(np.uint8), grid)
        self._depth = smooth(self._room, 4.0).voxels
        is_vessel = (resample(volume, grid, "area").voxels > -600) & dilate(erode(aerated))
        is_vessel |= ~aerated & dilate(aerated)
        self._sites = {
            "free": np.flatnonzero(erode(aerated)),
            "vessel": np.flatnonzero(is_vessel & erode(deep)),
            "wall": np.flatnonzero(aerated & ~erode(self._room.voxels > 0)),
        }

    def site(self, diameter_mm: float, rng: np.random.Generator) -> tuple[np.ndarray, Attachment]:
        kinds = list(ATTACHMENTS)
        attachment = kinds[rng.choice(len(kinds), p=list(ATTACHMENTS.values()))]
        index = np.array(np.unravel_index(rng.choice(self._sites[attachment]), self._grid.shape))
        way, radii = rng.normal(size=3), rng.uniform(0, 1) * (attachment == "vessel")
        if attachment == "wall":
            near = self._depth[tuple(slice(max(at - 1, 0), at + 2) for at in index)]
            way = np.array([slope.mean() for slope in np.gradient(near)]) + 1e-6 * way
            radii = rng.uniform(0, 0.85)
        shift_mm = self._grid.direction @ way / np.linalg.norm(way) * radii * diameter_mm / 2
        return self._grid.to_lps(index + rng.uniform(-0.5, 0.5, 3)) + shift_mm, attachment

    def implant(
        self, scan: Volume, graft: Graft, center_lps_mm: np.ndarray, attachment: Attachment
    ) -> Implant | None:
        """Add `graft` to `scan` in place. Nothing is done if the wall would hide most of it."""
        box = scan.grid.box_around(graft.votes.grid.corners_lps_mm() + center_lps_mm)
        site = scan.cropped(box)
        if not site.voxels.size:
            return None
        excess_hu, votes = (
            _pose(part, center_lps_mm, site.grid) for part in (graft.excess_hu, graft.votes)
        )
        # The lung mask is coarse, so near the wall the CT itself says where lung ends.
        room = resample(self._room, site.grid, "linear").voxels
        air = np.clip((-150 - smooth(site, 0.5).voxels) / 500, 0, 1)
        votes *= np.maximum(np.clip(10 * room - 9, 0, 1), air * (room > 0))
        volume_mm3 = votes.sum() * site.grid.voxel_mm3
        if volume_mm3 <= 0.4 * ball_volume_mm3(graft.diameter_mm):
            return None

        # A nodule takes the place of air, so it adds nothing to what is already tissue.
        share = np.clip((TISSUE_HU - site.voxels) / (TISSUE_HU - LUNG_HU), 0, 1.15)
        share *= np.clip(4 * room, 0, 1)
        site.voxels[...] += (excess_hu * share).astype(site.voxels.dtype)
        center = site.grid.to_lps(ndimage.center_of_mass(votes))
        diameter_mm = float(ball_diameter_mm(volume_mm3))
        return Implant(center, diameter_mm, attachment, graft.density, Volume(votes, site.grid))


def _cut_out(nodule: OutlinedNodule) -> tuple[Volume, Volume]:
    """The nodule's HU above the lung around it, fading out past its edge; and its votes."""
    grid, inside = nodule.votes.grid, nodule.majority.voxels
    hu = resample(nodule.image, grid, "linear").voxels
    around = hu[(nodule.votes.voxels == 0) & (hu < -600)]
    excess = hu - (np.median(around) if around.size else LUNG_HU)
    # Outside, only what blur can explain is kept, which leaves the donor's wall behind.
    spill = smooth(Volume(np.maximum(excess, 0) * inside, grid), 1.0).voxels
    excess = np.where(inside, excess, np.clip(excess, 0, 2 * spill)).astype(np.float32)
    padded = grid.cropped(tuple(slice(-2, size + 2) for size in grid.shape))
    return Volume(np.pad(excess, 2), padded), Volume(np.pad(nodule.votes.voxels, 2), padded)


def _pose(part: Volume, center_lps_mm: np.ndarray, site: Grid) -> np.ndarray:
    """`part` at its place on the host's grid, as blurred as the host's voxels would see it."""
    grid = part.grid
    host_mm = np.sqrt((site.direction.T @ grid.direction).T ** 2 @ site.spacing_mm**2)
    blur_mm = np.sqrt(np.maximum(host_mm**2 - grid.spacing_mm**2, 0)) / FWHM_PER_SIGMA
    moved = Grid(grid.shape, grid.spacing_mm, grid.origin_lps_mm + center_lps_mm, grid.direction)
    return resample(Volume(smooth(part, blur_mm).voxels, moved), site, "linear", 0.0).voxels
