"""pyradiomics' parameter file. Each setting is either obeyed or refused by name."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from LungCADLib.errors import InputError
from LungCADLib.radiomics.engine import MAX_LEVELS
from LungCADLib.radiomics.names import CLASSES, REDUNDANT, columns
from LungCADLib.radiomics.plan import FILTERS, Binning, ImageType, Plan
from LungCADLib.tables import read_text

INTERPOLATORS = (  # A file may also give SimpleITK's number for one: its place here, from 1.
    *("sitkNearestNeighbor", "sitkLinear", "sitkBSpline", "sitkGaussian", "sitkLabelGaussian"),
    *(f"sitk{window}WindowedSinc" for window in ("Hamming", "Cosine", "Welch", "Lanczos")),
    "sitkBlackmanWindowedSinc",
)


@dataclass(frozen=True)
class Parameters:
    """A parameter file, checked. `document` is its content as JSON, for pyradiomics itself."""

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


_Rule = tuple[str, Callable[[Any], bool]]  # What a value must be, and the test of it.


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def _whole(low: int, high: float = math.inf) -> _Rule:
    words = f"a whole number from {low}" + (f" to {high}" if high < math.inf else "")
    return words, lambda value: type(value) is int and low <= value <= high


def _numbers(words: str, lengths: range, test: Callable[[float], bool]) -> _Rule:
    def is_valid(value: Any) -> bool:
        is_list = isinstance(value, list) and len(value) in lengths
        return is_list and all(_is_number(number) and test(number) for number in value)

    return words, is_valid


_FLAG: _Rule = "true or false", lambda value: isinstance(value, bool)
_POSITIVE: _Rule = "a number above 0", lambda value: _is_number(value) and value > 0
_MODES = ("absolute", "relative", "sigma")
# These may also be set for a single image type.
_IMAGE_RULES: dict[str, _Rule] = {
    "binWidth": _POSITIVE,
    "binCount": _whole(1, MAX_LEVELS),
    "voxelArrayShift": ("a number", _is_number),
    "sigma": _numbers("a list of numbers above 0", range(100), lambda mm: mm > 0),
}
_RULES = _IMAGE_RULES | {
    "label": _whole(1),
    "normalize": _FLAG,
    "normalizeScale": _POSITIVE,
    "removeOutliers": _POSITIVE,
    "resampledPixelSpacing": _numbers("three numbers from 0", range(3, 4), lambda mm: mm >= 0),
    "interpolator": (
        f"one of {', '.join(INTERPOLATORS)}",
        lambda value: value in (*INTERPOLATORS, *range(1, len(INTERPOLATORS) + 1)),
    ),
    "padDistance": _whole(0),
    "preCrop": _FLAG,
    "resegmentRange": _numbers("one or two numbers in brackets", range(1, 3), _is_number),
    "resegmentMode": (f"one of {', '.join(_MODES)}", _MODES.__contains__),
    "resegmentShape": _FLAG,
    "force2D": _FLAG,
    "force2Ddimension": _whole(0, 2),
    "minimumROIDimensions": _whole(1, 3),
    "minimumROISize": _whole(1),
    # These change no feature: a mask always meets its image in physical space.
    "additionalInfo": _FLAG,
    "correctMask": _FLAG,
    "geometryTolerance": _POSITIVE,
}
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


def read_parameters(path: Path | str, engine: str = "lungcad") -> Parameters:
    """Read a pyradiomics parameter file. The error names each wrong or unsupported setting."""
    from ruamel.yaml import YAML, YAMLError  # The reader that pyradiomics has: 1e-3 is a number.

    path, problems = Path(path), list[str]()
    try:
        document = YAML(typ="safe", pure=True).load(read_text(path))
    except YAMLError as error:
        raise InputError(f"{path.name} is not valid YAML: {error}") from error
    if not isinstance(document, dict):
        raise InputError(f"{path.name} has none of setting, imageType and featureClass")
    given, kinds, classes = (
        _section(document.get(name), name, problems)
        for name in ("setting", "imageType", "featureClass")
    )
    for name in document.keys() - {"setting", "imageType", "featureClass"}:
        problems.append(f"{name}: LungCAD has no such section")
    setting = _checked(given, _RULES, "setting", problems)
    image_types = [_image_type(name, own, setting, problems) for name, own in kinds.items()]
    features = [name for item in classes.items() for name in _features(*item, problems)]
    if problems:
        raise InputError("\n  ".join([f"{path.name} can't be followed:", *problems]))

    plan = Plan(
        tuple(kind for kind in image_types if kind.filter != "LoG" or kind.sigmas_mm)
        if kinds
        else (_image_type("Original", {}, setting, problems),),
        tuple(features),
        setting.get("force2Ddimension", 0) if setting.get("force2D") else None,
    )
    if not columns(plan):
        raise InputError(f"{path.name} asks for no feature; LoG needs its sigma")
    interpolator = given.get("interpolator", Parameters.interpolator)  # Empty: no resampling.
    if isinstance(interpolator, int):
        interpolator = INTERPOLATORS[interpolator - 1]
    spacing_mm, limits = setting.get("resampledPixelSpacing"), setting.get("resegmentRange")
    return Parameters(
        plan,
        json.dumps(document),
        engine,
        label=setting.get("label"),
        normalize_scale=setting.get("normalizeScale", 1) if setting.get("normalize") else None,
        outlier_sds=setting.get("removeOutliers"),
        spacing_xyz_mm=tuple(spacing_mm) if spacing_mm and interpolator else None,
        interpolator=interpolator or Parameters.interpolator,
        pad_voxels=setting.get("padDistance", Parameters.pad_voxels),
        pre_crop=setting.get("preCrop", False),
        resegment_range=tuple(sorted(limits)) if limits else None,
        resegment_mode=setting.get("resegmentMode", Parameters.resegment_mode),
        resegment_shape=setting.get("resegmentShape", False),
        fewest_dimensions=setting.get("minimumROIDimensions", Parameters.fewest_dimensions),
        too_few_voxels=setting.get("minimumROISize", 0),
    )


def _section(given: Any, where: str, problems: list[str]) -> dict[Any, Any]:
    if given and not isinstance(given, dict):
        problems.append(f"{where}: it must hold lines of `name: value`")
    return given if isinstance(given, dict) else {}


def _checked(
    given: Mapping[Any, Any], rules: Mapping[str, _Rule], where: str, problems: list[str]
) -> dict[str, Any]:
    """The settings that have a value."""
    for name, value in given.items():
        if name in rules:
            if value is not None and not rules[name][1](value):
                problems.append(f"{where}.{name}: it must be {rules[name][0]}, not {value!r}")
        elif name in _RULES:
            problems.append(f"{where}.{name}: LungCAD takes it only under setting")
        elif name not in _FIXED:
            problems.append(f"{where}.{name}: there is no such setting")
        elif value not in (None, _FIXED[name]):
            only = json.dumps(_FIXED[name])
            problems.append(f"{where}.{name}: LungCAD has only {only}, not {value!r}")
    return {name: value for name, value in given.items() if value is not None}


def _image_type(name: Any, own: Any, setting: Mapping[str, Any], problems: list[str]) -> ImageType:
    where = f"imageType.{name}"
    if name not in FILTERS:
        problems.append(f"{where}: there is no such image type; choose from {', '.join(FILTERS)}")
    merged = {**setting, **_checked(_section(own, where, problems), _IMAGE_RULES, where, problems)}
    binning = Binning(
        merged.get("binWidth", Binning.width),
        merged.get("binCount", 0),
        merged.get("voxelArrayShift", 0),
    )
    sigmas_mm = merged.get("sigma", ()) if name == "LoG" and not problems else ()
    return ImageType(name, binning, tuple(dict.fromkeys(sigmas_mm)))


def _features(kind: Any, names: Any, problems: list[str]) -> list[str]:
    where = f"featureClass.{kind}"
    if kind not in CLASSES:
        problems.append(f"{where}: LungCAD has no such class, only {', '.join(CLASSES)}")
        return []
    if not isinstance(names := names or list(CLASSES[kind]), list):
        problems.append(f"{where}: it must be empty, or a list of features")
        return []
    known = (*CLASSES[kind], *REDUNDANT.get(kind, ()))
    problems += [f"{where}: LungCAD has no feature {name}" for name in names if name not in known]
    return list(dict.fromkeys(f"{kind}_{name}" for name in names))
