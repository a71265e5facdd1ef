"""Reading pyradiomics' parameter file. Each setting is either obeyed or refused by name."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, WrapValidator, model_validator
from ruamel.yaml import YAML, YAMLError  # The reader that pyradiomics has: 1e-3 is a number.

from LungCADLib.errors import InputError, faults
from LungCADLib.radiomics.engine import MAX_LEVELS
from LungCADLib.radiomics.names import CLASSES, REDUNDANT, columns
from LungCADLib.radiomics.plan import FILTERS, Binning, ImageType, Plan
from LungCADLib.radiomics.settings import Parameters
from LungCADLib.tables import read_text

_INTERPOLATORS = (  # A file may also give SimpleITK's number for one: its place here, from 1.
    *("sitkNearestNeighbor", "sitkLinear", "sitkBSpline", "sitkGaussian", "sitkLabelGaussian"),
    *(f"sitk{window}WindowedSinc" for window in ("Hamming", "Cosine", "Welch", "Lanczos")),
    "sitkBlackmanWindowedSinc",
)
# LungCAD has these at pyradiomics' defaults only.
_FIXED = {
    "distances": [1],
    "symmetricalGLCM": True,
    "weightingNorm": None,
    "gldm_a": 0,
    "wavelet": "coif1",
    "level": 1,
    "start_level": 0,
    "gradientUseSpacing": True,
    "label_channel": 0,
    "lbp2DRadius": 1,
    "lbp2DSamples": 8,
    "lbp2DMethod": "uniform",
    "lbp3DLevels": 2,
    "lbp3DIcosphereRadius": 1,
    "lbp3DIcosphereSubdivision": 1,
}

_Positive = Annotated[float, Field(gt=0)]
_Count = Annotated[int, Field(ge=1)]


def _as_typed(scale: Any, check: Callable[[Any], float]) -> Any:
    """pyradiomics writes a scale into its columns' names as it was typed, 3 or 3.0."""
    check(scale)
    return scale


class _Section(BaseModel):
    """A part of the file. Its fields have pyradiomics' names and defaults."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _without_defaults(cls, given: Any) -> Any:
        """Drop the settings that are left empty, and those that LungCAD has one value for."""
        if not isinstance(given, dict):
            return given or {}
        for name, only in _FIXED.items():
            if given.get(name) not in (None, only):
                raise ValueError(f"LungCAD has only {name} {json.dumps(only)}, not {given[name]!r}")
        kept = {name: value for name, value in given.items() if name not in _FIXED}
        return {k: v for k, v in kept.items() if v is not None or k not in cls.model_fields}


class _ImageSettings(_Section):
    """The settings that may also be given for a single image type."""

    binWidth: _Positive = Binning.width
    binCount: int = Field(default=0, ge=1, le=MAX_LEVELS)
    voxelArrayShift: float = 0
    sigma: list[Annotated[_Positive, WrapValidator(_as_typed)]] = Field(default=[], max_length=99)


class _Settings(_ImageSettings):
    label: _Count | None = None
    normalize: bool = False
    normalizeScale: _Positive = 1
    removeOutliers: _Positive | None = None
    resampledPixelSpacing: list[Annotated[float, Field(ge=0)]] = Field(
        default=[], min_length=3, max_length=3
    )
    interpolator: Literal[*_INTERPOLATORS, *range(1, 11)] = "sitkBSpline"  # type: ignore[valid-type]
    padDistance: int = Field(default=5, ge=0)
    preCrop: bool = False
    resegmentRange: list[float] = Field(default=[], min_length=1, max_length=2)
    resegmentMode: Literal["absolute", "relative", "sigma"] = "absolute"
    resegmentShape: bool = False
    force2D: bool = False
    force2Ddimension: int = Field(default=0, ge=0, le=2)
    minimumROIDimensions: int = Field(default=2, ge=1, le=3)
    minimumROISize: _Count = 0
    # These change no feature: a mask always meets its image in physical space.
    additionalInfo: bool = True
    correctMask: bool = False
    geometryTolerance: _Positive | None = None


class _File(_Section):
    setting: _Settings = _Settings()
    imageType: dict[Literal[*FILTERS], _ImageSettings] = {}  # type: ignore[valid-type]
    featureClass: dict[Literal[*CLASSES, "shape2D"], list[str] | None] = {}  # type: ignore[valid-type]
    # It is for pyradiomics' maps of a feature, and changes nothing in a table.
    voxelSetting: dict[str, Any] = {}


def read_parameters(path: Path | str, engine: str = "lungcad") -> Parameters:
    """Read a pyradiomics parameter file. The error names each wrong or unsupported setting."""
    path = Path(path)
    try:
        document = YAML(typ="safe", pure=True).load(read_text(path))
        if not isinstance(document, dict):
            raise InputError(f"{path.name} has none of setting, imageType and featureClass")
        file = _File.model_validate(document)
    except YAMLError as error:
        raise InputError(f"{path.name} is not valid YAML: {error}") from error
    except ValidationError as error:
        problems = [str(fault).replace(".[key]", "") for fault in faults(error)]
        raise InputError("\n  ".join([f"{path.name} can't be followed:", *problems])) from error

    setting, plan = file.setting, _plan(file, path)
    if not columns(plan) or (file.featureClass and not plan.features):
        raise InputError(
            f"{path.name} asks for no feature; LoG needs its sigma, and a 3D mask has no shape2D"
        )
    interpolator = setting.interpolator
    # To pyradiomics, an interpolator that is left empty means no resampling.
    resamples = (document.get("setting") or {}).get("interpolator", interpolator) is not None
    (document.get("featureClass") or {}).pop("shape2D", None)
    return Parameters(
        plan,
        json.dumps(document),
        engine,
        label=setting.label,
        normalize_scale=setting.normalizeScale if setting.normalize else None,
        outlier_sds=setting.removeOutliers,
        spacing_xyz_mm=tuple(setting.resampledPixelSpacing) or None if resamples else None,
        interpolator=dict(enumerate(_INTERPOLATORS, 1)).get(interpolator, interpolator),
        pad_voxels=setting.padDistance,
        pre_crop=setting.preCrop,
        resegment_range=tuple(sorted(setting.resegmentRange)) or None,
        resegment_mode=setting.resegmentMode,
        resegment_shape=setting.resegmentShape,
        fewest_dimensions=setting.minimumROIDimensions,
        too_few_voxels=setting.minimumROISize,
    )


def _plan(file: _File, path: Path) -> Plan:
    image_types = []
    for name, own in (file.imageType or {"Original": _ImageSettings()}).items():
        merged = file.setting.model_copy(update=own.model_dump(exclude_unset=True))
        sigmas_mm = tuple(dict.fromkeys(merged.sigma)) if name == "LoG" else ()
        if sigmas_mm or name != "LoG":
            binning = Binning(merged.binWidth, merged.binCount, merged.voxelArrayShift)
            image_types.append(ImageType(name, binning, sigmas_mm))
    features = []
    # With a 3D mask, pyradiomics passes over shape2D too.
    for kind in (kind for kind in file.featureClass if kind != "shape2D"):
        for feature in file.featureClass[kind] or CLASSES[kind]:
            if feature not in (*CLASSES[kind], *REDUNDANT.get(kind, ())):
                raise InputError(
                    f"{path.name}, featureClass.{kind}: LungCAD has no feature {feature}"
                )
            features.append(f"{kind}_{feature}")
    slice_axis = file.setting.force2Ddimension if file.setting.force2D else None
    return Plan(tuple(image_types), tuple(dict.fromkeys(features)), slice_axis)
