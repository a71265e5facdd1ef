"""What decides a feature's value, apart from the nodule."""

import math
from dataclasses import dataclass
from functools import cache

from LungCADLib.errors import InputError
from LungCADLib.radiomics.plan import FILTERS, Binning, ImageType, Plan

ENGINES = ("lungcad", "pyradiomics")


@dataclass(frozen=True)
class RadiomicsSettings:
    spacing_mm: float = 1.5  # 0 keeps the scan's own voxels.
    bin_width: float = 25.0
    log_sigmas_mm: tuple[float, ...] = (2.0, 3.0)
    margin_mm: float = 10.0  # The surroundings that the filters see.
    engine: str = "lungcad"

    def __post_init__(self) -> None:
        # pyradiomics spells a scale into its column names as a float.
        sigmas = tuple(dict.fromkeys(map(float, self.log_sigmas_mm)))
        object.__setattr__(self, "log_sigmas_mm", sigmas)
        if self.spacing_mm != 0 and not 0.1 <= self.spacing_mm <= 10:
            raise InputError(
                f"The spacing must be 0.1 to 10 mm, or 0 for no resampling, not {self.spacing_mm}"
            )
        if not 0 < self.bin_width < math.inf:
            raise InputError(f"The bin width must be above 0, not {self.bin_width}")
        if not all(0 < sigma < math.inf for sigma in sigmas):
            raise InputError(f"LoG scales must be above 0 mm, not {sigmas}")
        if not 0 <= self.margin_mm < math.inf:
            raise InputError(f"The margin must be 0 mm or more, not {self.margin_mm}")
        if self.engine not in ENGINES:
            raise InputError(f"The engine must be {' or '.join(ENGINES)}, not {self.engine!r}")

    @property
    def plan(self) -> Plan:
        return _plan(self.bin_width, self.log_sigmas_mm)


@dataclass(frozen=True)
class Parameters:
    """A pyradiomics parameter file, checked. `document` is its content as JSON, for pyradiomics."""

    plan: Plan
    document: str
    engine: str = "lungcad"
    label: int | None = None
    normalize_scale: float | None = None  # None does not normalise.
    outlier_sds: float | None = None
    spacing_xyz_mm: tuple[float, ...] | None = None
    interpolator: str = "sitkBSpline"
    pad_voxels: int = 5
    pre_crop: bool = False
    resegment_range: tuple[float, ...] | None = None
    resegment_mode: str = "absolute"
    resegment_shape: bool = False
    fewest_dimensions: int = 2
    too_few_voxels: int = 0


@cache
def _plan(bin_width: float, sigmas_mm: tuple[float, ...]) -> Plan:
    filters = [name for name in FILTERS if sigmas_mm or name != "LoG"]
    return Plan(tuple(ImageType(name, Binning(bin_width), sigmas_mm) for name in filters))
