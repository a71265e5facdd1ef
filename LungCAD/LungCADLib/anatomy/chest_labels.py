"""Running the chest network, which labels the lungs, their disease and the organs around them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from LungCADLib.geometry.patches import UNSEEN_HU, network_input
from LungCADLib.geometry.resampling import resample
from LungCADLib.geometry.volume import Volume, bounding_box
from LungCADLib.models.loader import Model

# "vessels" are the great vessels other than the aorta; "abdomen" the organs under the diaphragm.
ORGANS = ("heart", "aorta", "vessels", "abdomen", "airways", "bone")
_BODY_HU = -700


@dataclass(frozen=True)
class ChestSettings:
    """How a chest network sees a scan, and what it labels.

    `step_mm` is its voxel size, and its input's sides must be multiples of `multiple`. Its first
    four outputs are those of `ChestLabels`; `organs` names any further ones.
    """

    step_mm: float = 4.0
    multiple: int = 16
    organs: tuple[str, ...] = ()


@dataclass(frozen=True)
class ChestLabels:
    """The CT as the network saw it, and each voxel's chance of being right lung, left lung,
    lung without air, a mass, and each of the organs that the network knows.
    """

    hu: Volume
    right: Volume
    left: Volume
    opaque: Volume
    mass: Volume
    organs: dict[str, Volume]

    @cached_property
    def lung(self) -> Volume:
        return Volume(np.minimum(self.right.voxels + self.left.voxels, 1), self.hu.grid)


def label_chest(volume: Volume, model: Model) -> ChestLabels:
    """Run the chest network on a scan, which must be axial."""
    settings = model.settings(ChestSettings)
    hu = resample(volume, volume.grid.with_spacing(settings.step_mm), "area")
    if (body := hu.voxels > _BODY_HU).any():
        hu = hu.cropped(bounding_box(body, 3))
    missing = -np.array(hu.grid.shape) % settings.multiple
    before = missing // 2
    padded = np.pad(hu.voxels, np.c_[before, missing - before], constant_values=UNSEEN_HU)
    logits = model.run("network", network_input(padded)[None, None])[0][0]
    inside = tuple(map(slice, before, before + hu.grid.shape))
    # This is the logistic function. SciPy's takes five times as long.
    chances = (0.5 + 0.5 * np.tanh(0.5 * part[inside]) for part in logits)
    right, left, opaque, mass, *organs = (Volume(chance, hu.grid) for chance in chances)
    return ChestLabels(
        hu, right, left, opaque, mass, dict(zip(settings.organs, organs, strict=True))
    )
