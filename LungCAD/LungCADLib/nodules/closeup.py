"""A nodule with its surroundings, and what its outline holds besides it: air and vessels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from LungCADLib.geometry.morphology import components, dilate
from LungCADLib.geometry.overlay import covering, place
from LungCADLib.geometry.resampling import resample, smooth
from LungCADLib.geometry.volume import Mask, Volume

SOLID_HU = -350
_LUNG_HU, _AIR_HU, _WALL_HU = -850.0, -700, -500
_MARGIN_MM = 8.0
# Without it, a noisier scan would have more dense voxels in the same ground glass.
DENOISING_MM = 0.6
_LEAST_CAVITY_MM = 4.0
WIDEST_VESSEL_MM = 5.0
TISSUE_HU = 30
_LEAST_WALL_MM = 8.0
# A structure's bulk is how bright it stays after this blur, from 0 to 1. Vessels of 1 to 4 mm have
# these bulks. A solid part has some times the bulk of its vessels, and a little more.
_BULK_BLUR_MM, _VESSEL_BULKS = 1.3, np.linspace(0.05, 0.61, 9)
_SWELLING, _LEAST_BULK = 1.2, 0.1


@dataclass(frozen=True, eq=False)
class Closeup:
    """The CT around a nodule and its mask, on one axial grid with the scan's voxels."""

    ct: Volume
    mask: Mask

    @classmethod
    def of(cls, volume: Volume, mask: Mask) -> "Closeup":
        """`mask` must not be empty, and may be on any grid."""
        volume = volume.reoriented()
        tight = covering(volume.grid, [mask.trimmed().grid])
        margins = (3, *np.ceil(_MARGIN_MM / tight.spacing_mm[1:]).astype(int).tolist())
        box = tuple(slice(-by, size + by) for by, size in zip(margins, tight.shape, strict=True))
        mask = place(mask, tight.cropped(box))
        ct = resample(volume, mask.grid, "linear")
        # Beyond the scan's last slice, a repeat of it would look like a vessel that runs on.
        levels = np.arange(ct.grid.shape[0]) + round(volume.grid.to_index(ct.grid.origin_lps_mm)[0])
        unseen = ((levels < 0) | (levels >= volume.grid.shape[0])) & ~mask.voxels.any(axis=(1, 2))
        return cls(Volume(np.where(unseen[:, None, None], _LUNG_HU, ct.voxels), ct.grid), mask)

    @property
    def spacing_mm(self) -> np.ndarray:
        return self.mask.grid.spacing_mm

    @cached_property
    def hu(self) -> np.ndarray:
        """The CT, lightly smoothed within each slice."""
        return smooth(self.ct, np.array([0, DENOISING_MM, DENOISING_MM])).voxels

    @cached_property
    def lung_hu(self) -> float:
        """The density of the lung around it, in its own slices."""
        inside = self.mask.voxels
        lung = self.hu[~inside & inside.any(axis=(1, 2), keepdims=True) & (self.hu < -600)]
        return float(np.median(lung)) if lung.size else _LUNG_HU

    @cached_property
    def tissue(self) -> np.ndarray:
        """The outline without a cavity's air."""
        solid = self.mask.voxels & ~self.cavity
        return solid if solid.any() else self.mask.voxels

    @cached_property
    def fill(self) -> np.ndarray:
        """How much of each voxel the nodule would fill if it were even, after a scanner's blur."""
        blur_mm = np.hypot(0.9, 0.4 * self.spacing_mm)
        return smooth(Mask(self.tissue, self.mask.grid), blur_mm).voxels

    def innermost(self, share: float) -> np.ndarray:
        """So much of the tissue as lies farthest from its rim, and all that is clear of blur."""
        least = min(float(np.quantile(self.fill[self.tissue], 1 - share)), 0.98)
        return self.tissue & (self.fill >= least - 1e-4)

    @cached_property
    def cavity(self) -> np.ndarray:
        """The air within the nodule, whether or not the outline includes it."""
        # A wall can be open, or too thin to show as one. Haze is never emptier than the lung.
        is_empty = self.mask.voxels & (self.hu < min(self.lung_hu - 40, -900))
        wide = self.opened(is_empty, _LEAST_CAVITY_MM)
        return self._walled_air() | (dilate(wide) & self.mask.voxels & (self.hu < _AIR_HU))

    def _walled_air(self) -> np.ndarray:
        wall = (self.hu > _WALL_HU) & dilate(self.mask.voxels, 2)
        in_plane = np.pad(ndimage.generate_binary_structure(2, 1)[None], ((1, 1), (0, 0), (0, 0)))
        labels, count = ndimage.label(~wall, in_plane)
        enclosed = np.arange(count + 1) > 0
        enclosed[labels[:, 0, 0]] = False
        air = np.bincount(labels[self.hu < _AIR_HU], minlength=count + 1)
        air_mm2 = air * self.spacing_mm[1:].prod()
        wide = enclosed & (air_mm2 >= np.pi / 4 * _LEAST_CAVITY_MM**2)
        if not wide.any():
            return np.zeros_like(wall)
        pieces, _ = components(enclosed[labels])
        return np.isin(pieces, np.unique(pieces[wide[labels]]))

    @cached_property
    def vessels(self) -> np.ndarray:
        """The dense voxels of the outline that run on beyond it, and don't swell within it.

        A vessel is about as thick inside ground glass as where it enters. A solid part is thicker
        than every vessel that leads to it.
        """
        inside = self.hu[self.tissue]
        # No vessel decides the type if nothing is dense, or much is.
        if not 0 < np.mean(inside > SOLID_HU - 100) < 0.5:
            return np.zeros_like(self.tissue)
        # Haze makes a vessel look fuller, so each voxel is set against what surrounds it.
        around_hu = self.lung_hu + self.fill * (np.quantile(inside, 0.4) - self.lung_hu)
        fullness = ((self.hu - around_hu) / (TISSUE_HU - around_hu).clip(1)).clip(0, 1)
        wall = dilate(self.opened(fullness > 0.5, _LEAST_WALL_MM) & ~self.mask.voxels, 2)
        fullness[wall] = 0
        bulk = smooth(Volume(fullness, self.ct.grid), _BULK_BLUR_MM).voxels
        way_in = _widest_way(bulk, ~self._near(self.mask.voxels))
        solid = self._near(self.tissue & (bulk > _SWELLING * way_in + _LEAST_BULK))
        vessels = self.tissue & ~solid & (dilate(fullness > 0.25) | wall)
        # What makes up most of a nodule is the nodule, however it is joined to its surroundings.
        return vessels & (vessels.sum() < 0.4 * self.tissue.sum())

    def _near(self, voxels: np.ndarray) -> np.ndarray:
        """All that lies within the reach of the blur from these voxels."""
        if not voxels.any():
            return voxels
        return ndimage.distance_transform_edt(~voxels, self.spacing_mm) <= 1.6 * _BULK_BLUR_MM

    def opened(self, voxels: np.ndarray, width_mm: float) -> np.ndarray:
        """An image or a mask without what is narrower than `width_mm` within its slice."""
        size = np.maximum(np.rint(width_mm / self.spacing_mm[1:]).astype(int), 1)
        return ndimage.grey_opening(voxels, (1, *size), mode="nearest")


def _widest_way(bulk: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """For each voxel, the bulk of the thickest vessel that leads to it from `outside`."""
    way = np.zeros_like(bulk)
    for level in _VESSEL_BULKS:
        pieces, sizes = components(bulk > level)
        runs_on = np.bincount(pieces[outside], minlength=len(sizes)) * sizes > 0
        way[runs_on[pieces]] = level
    return way
