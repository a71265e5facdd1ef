"""The columns of a feature table."""

from functools import cache
from itertools import product
from typing import Protocol

from LungCADLib.radiomics import first_order, glcm, ngtdm, shape, size_matrices
from LungCADLib.radiomics.plan import ImageType, Plan

CLASSES = {
    "shape": shape.NAMES,
    "firstorder": first_order.NAMES,
    "glcm": glcm.NAMES,
    "gldm": tuple(size_matrices.GLDM_NAMES),
    "glrlm": tuple(size_matrices.GLRLM_NAMES),
    "glszm": tuple(size_matrices.GLSZM_NAMES),
    "ngtdm": ngtdm.NAMES,
}
# These follow from others, so pyradiomics gives them only when they are asked for by name.
REDUNDANT = {
    "shape": ("Compactness1", "Compactness2", "SphericalDisproportion"),
    "firstorder": ("StandardDeviation",),
}


class Planned(Protocol):
    @property
    def plan(self) -> Plan: ...


def feature_names(settings: Planned) -> list[str]:
    return list(columns(settings.plan))


@cache
def columns(plan: Plan) -> tuple[str, ...]:
    shapes, others = planned_features(plan)
    images = [name for kind in plan.image_types for name in image_names(kind, plan.slice_axis)]
    return tuple(map("_".join, [*product(["original"], shapes), *product(images, others)]))


@cache
def planned_features(plan: Plan) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The shape features, and those that are taken from every image."""
    names = plan.features or [f"{kind}_{name}" for kind in CLASSES for name in CLASSES[kind]]
    shapes = tuple(name for name in names if name.startswith("shape_"))
    return shapes, tuple(name for name in names if name not in shapes)


@cache
def image_names(kind: ImageType, slice_axis: int | None) -> list[str]:
    """The names of the images that a filter gives, in pyradiomics' order."""
    if kind.filter == "Wavelet":  # The letters stand for x, y and z.
        low, *others = map("".join, product("LH", repeat=3 if slice_axis is None else 2))
        return [f"wavelet-{bands}" for bands in (*others, low)]
    if kind.filter == "LoG":
        return list(map(log_name, kind.sigmas_mm))
    patterns = {"LBP2D": ["lbp-2D"], "LBP3D": ["lbp-3D-m1", "lbp-3D-m2", "lbp-3D-k"]}
    return patterns.get(kind.filter, [kind.filter.lower()])


def log_name(sigma_mm: float) -> str:
    return f"log-sigma-{str(sigma_mm).replace('.', '-')}-mm-3D"
