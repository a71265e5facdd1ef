"""From a nodule to what a model takes in. This is the `preprocessing` of a suspicion model's card.

Training builds these same objects and calls these same methods.
"""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from LungCADLib.findings.types import Frozen
from LungCADLib.fusion import DEFAULT_METHOD
from LungCADLib.imaging.volume import Mask, Volume
from LungCADLib.malignancy.cropping import CropRule
from LungCADLib.malignancy.patches import nodule_patch
from LungCADLib.radiomics.extraction import extract_features
from LungCADLib.radiomics.settings import RadiomicsSettings

TASK = "suspicion"
# The role of the ONNX part, whose first output is a score from 0 to 1 for each nodule.
SCORER = "scorer"

# In standard deviations. Texture features have long tails, which would swamp a linear model.
_FARTHEST = 5.0


class Fusion(Frozen):
    """How several readers' contours become the mask."""

    method: str = DEFAULT_METHOD
    threshold: float | None = None


class RadiomicsInput(Frozen):
    kind: Literal["radiomics"] = "radiomics"
    settings: RadiomicsSettings

    def features(self, crop: Volume, mask: Mask) -> dict[str, float]:
        return extract_features(crop, mask, self.settings).values


class PatchInput(Frozen):
    """The network takes a batch of 9 × 64 × 64 grey levels. Its second output is its activation
    map: over the mosaic if that has two axes, over the patch if three.
    """

    kind: Literal["patch"] = "patch"
    spacing_mm: NonNegativeFloat

    def patch(self, crop: Volume, mask: Mask) -> Volume:
        return nodule_patch(crop, mask, self.spacing_mm)


class Scaling(Frozen):
    """Numbers for each feature. They stay out of the ONNX graph, where float32 would drift."""

    median: tuple[float, ...]
    spread: tuple[PositiveFloat, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]

    @model_validator(mode="after")
    def _same_lengths(self) -> Self:
        if not len(self.median) == len(self.spread) == len(self.low) == len(self.high):
            raise ValueError("the scaling's lists differ in length")
        return self

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        """`values` has a row per nodule. Each column needs at least one finite value."""
        values = np.where(np.isfinite(values), values, np.nan)
        spread = np.nanstd(values, axis=0)
        return cls(
            median=np.nanmedian(values, axis=0).tolist(),
            spread=np.where(spread > 0, spread, 1).tolist(),
            low=np.nanmin(values, axis=0).tolist(),
            high=np.nanmax(values, axis=0).tolist(),
        )

    def apply(self, values: np.ndarray) -> np.ndarray:
        """As float32, with 0 for the training median and for a missing value."""
        scaled = (values - np.array(self.median)) / np.array(self.spread)
        scaled = np.where(np.isfinite(scaled), scaled, 0)
        return scaled.clip(-_FARTHEST, _FARTHEST).astype(np.float32)


class Preprocessing(Frozen):
    """`scaling` belongs to feature models. `ranges` holds the least and greatest training value
    of each of `ranges.plain_facts`.
    """

    input: Annotated[RadiomicsInput | PatchInput, Field(discriminator="kind")]
    crop: CropRule
    fusion: Fusion = Fusion()
    scaling: Scaling | None = None
    ranges: dict[str, tuple[float, float]] = Field(default_factory=dict)
