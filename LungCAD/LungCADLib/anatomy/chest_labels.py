"""Running the chest network, which labels each lung whether or not it holds air."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from LungCADLib.geometry.patches import UNSEEN_HU, network_input
from LungCADLib.geometry.resampling import resample
from LungCADLib.geometry.volume import Volume, bounding_box
from LungCADLib.models.loader import Model

_BODY_HU = -700


@dataclass(frozen=True)
class ChestSettings:
    """The network's voxel size, and the number that its input's sides must be multiples of."""

    step_mm: float = 4.0
    multiple: int = 16


@dataclass(frozen=True)
class ChestLabels:
    """The CT as the network saw it, and each voxel's chance of being right lung, left lung,
    lung without air, and a mass.
    """

    hu: Volume
    right: Volume
    left: Volume
    opaque: Volume
    mass: Volume

    @property
    def lung(self) -> Volume:
        return Volume(np.minimum(self.right.voxels + self.left.voxels, 1), self.hu.grid)


def label_chest(volume: Volume, model: Model) -> ChestLabels:
    """`volume` must be axial."""
    settings = model.settings(ChestSettings)
    hu = resample(volume, volume.grid.with_spacing(settings.step_mm), "area")
    if (body := hu.voxels > _BODY_HU).any():
        hu = hu.cropped(bounding_box(body, 3))
    missing = -np.array(hu.grid.shape) % settings.multiple
    before = missing // 2
    padded = np.pad(hu.voxels, np.c_[before, missing - before], constant_values=UNSEEN_HU)
    logits = model.run("network", network_input(padded)[None, None])[0][0]
    inside = tuple(map(slice, before, before + hu.grid.shape))
    return ChestLabels(hu, *(Volume(expit(channel[inside]), hu.grid) for channel in logits))
