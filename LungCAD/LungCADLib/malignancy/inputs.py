"""From a nodule to what a model takes in. This is the `preprocessing` of a suspicion model's card.

Training builds these same objects and calls these same methods.
"""

import math
from collections.abc import Sequence
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from LungCADLib.fusion import DEFAULT_METHOD
from LungCADLib.geometry.volume import Mask, Volume, bounding_box
from LungCADLib.guidelines.facts import Frozen
from LungCADLib.malignancy.columns import Column
from LungCADLib.malignancy.cropping import CropRule
from LungCADLib.malignancy.descriptors import nodule_descriptors
from LungCADLib.malignancy.patches import nodule_patch
from LungCADLib.radiomics.settings import RadiomicsSettings

TASK = "suspicion"
# The role of the ONNX part, whose first output is a score from 0 to 1 for each nodule.
SCORER = "scorer"

# In standard deviations. Texture features have long tails, which would swamp a linear model.
_FARTHEST = 5.0
_LEAST_ACROSS_MM, _LEAST_ACROSS_SLICES = 4.0, 2


class Fusion(Frozen):
    """How several readers' contours become the mask."""

    method: str = DEFAULT_METHOD
    threshold: float | None = None


class RadiomicsInput(Frozen):
    kind: Literal["radiomics"] = "radiomics"
    settings: RadiomicsSettings

    def features(self, crop: Volume, mask: Mask) -> dict[str, float]:
        from LungCADLib.radiomics.extraction import extract_features  # Slow, and seldom needed.

        return extract_features(_thickened(crop, mask), mask, self.settings).values


class DescriptorInput(Frozen):
    """The model takes the nodule's descriptors. `version` changes with their definitions."""

    kind: Literal["traits"] = "traits"
    version: Literal[1] = 1

    def features(self, crop: Volume, mask: Mask) -> dict[str, float]:
        return nodule_descriptors(crop, mask)


class PatchInput(Frozen):
    """The model is a network, which takes the 9 × 64 × 64 grey levels of `nodule_patch`.

    Its second output is an activation map. One of two axes lies over the mosaic of the nine slices,
    and one of three axes over the patch itself.
    """

    kind: Literal["patch"] = "patch"
    spacing_mm: NonNegativeFloat
    field_mm: PositiveFloat | None = None
    spread: bool = False

    def patch(self, crop: Volume, mask: Mask) -> Volume:
        return nodule_patch(crop, mask, self.spacing_mm, self.field_mm, self.spread)


class TableInput(Frozen):
    """The model sees no image: all its features are columns of a table."""

    kind: Literal["table"] = "table"


class Scaling(Frozen):
    """How each feature is centred and scaled before a model sees it.

    That is done outside the ONNX graph, whose float32 would let the scores drift.
    The features at the positions `logarithmic` are scaled as log(1 + value), `spread` included.
    """

    median: tuple[float, ...]
    spread: tuple[PositiveFloat, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    logarithmic: tuple[NonNegativeInt, ...] = ()

    @model_validator(mode="after")
    def _same_lengths(self) -> Self:
        if not len(self.median) == len(self.spread) == len(self.low) == len(self.high):
            raise ValueError("the scaling's lists differ in length")
        if max(self.logarithmic, default=-1) >= len(self.median):
            raise ValueError("the scaling has fewer features than `logarithmic` names")
        return self

    @classmethod
    def fit(cls, values: np.ndarray, logarithmic: Sequence[int] = ()) -> Self:
        """The scaling of a table with a row per nodule. Each column needs one finite value."""
        values = np.where(np.isfinite(values), values, np.nan)
        spread = np.nanstd(_stretched(values, logarithmic), axis=0)
        return cls(
            median=np.nanmedian(values, axis=0).tolist(),
            spread=np.where(spread > 0, spread, 1).tolist(),
            low=np.nanmin(values, axis=0).tolist(),
            high=np.nanmax(values, axis=0).tolist(),
            logarithmic=tuple(logarithmic),
        )

    def apply(self, values: np.ndarray) -> np.ndarray:
        """Scale values to float32, with 0 for the training median and for a missing value."""
        median = _stretched(np.array(self.median), self.logarithmic)
        scaled = (_stretched(values, self.logarithmic) - median) / np.array(self.spread)
        scaled = np.where(np.isfinite(scaled), scaled, 0)
        return scaled.clip(-_FARTHEST, _FARTHEST).astype(np.float32)


class Preprocessing(Frozen):
    """The steps from a nodule to a model's input.

    `scaling` belongs to feature models. `ranges` holds the least and greatest training value of
    each of `ranges.plain_facts`. `columns` are the inputs that come from a table.
    """

    input: Annotated[
        RadiomicsInput | DescriptorInput | PatchInput | TableInput, Field(discriminator="kind")
    ]
    crop: CropRule
    columns: tuple[Column, ...] = ()
    fusion: Fusion = Fusion()
    scaling: Scaling | None = None
    ranges: dict[str, tuple[float, float]] = Field(default_factory=dict)


def _stretched(values: np.ndarray, logarithmic: Sequence[int]) -> np.ndarray:
    values = values.astype(float)
    values[..., list(logarithmic)] = np.log1p(values[..., list(logarithmic)])
    return values


def _thickened(crop: Volume, mask: Mask) -> Volume:
    """The crop with its end slices repeated, where it ends close to the nodule.

    The LoG filter is undefined on a thin image, and a missing value would tell the nodule's height.
    """
    least = max(math.ceil(_LEAST_ACROSS_MM / crop.grid.spacing_mm[0]), _LEAST_ACROSS_SLICES)
    nodule, (slices, rows, columns) = bounding_box(mask.voxels)[0], crop.grid.shape
    below, above = max(least - nodule.start, 0), max(least - (slices - nodule.stop), 0)
    grid = crop.grid.cropped((slice(-below, slices + above), slice(0, rows), slice(0, columns)))
    return Volume(np.pad(crop.voxels, ((below, above), (0, 0), (0, 0)), mode="edge"), grid)
