"""The columns of a feature table."""

from functools import cache
from itertools import chain

from LungCADLib.radiomics import first_order, glcm, ngtdm, shape, size_matrices
from LungCADLib.radiomics.filters import image_names
from LungCADLib.radiomics.settings import RadiomicsSettings

SHAPE_NAMES = tuple(f"original_shape_{name}" for name in shape.NAMES)

# The classes that are taken from every image.
CLASSES = {
    "firstorder": first_order.NAMES,
    "glcm": glcm.NAMES,
    "gldm": tuple(size_matrices.GLDM_NAMES),
    "glrlm": tuple(size_matrices.GLRLM_NAMES),
    "glszm": tuple(size_matrices.GLSZM_NAMES),
    "ngtdm": ngtdm.NAMES,
}


@cache
def names_in_image(image: str) -> tuple[str, ...]:
    return tuple(f"{image}_{kind}_{name}" for kind, names in CLASSES.items() for name in names)


def feature_names(settings: RadiomicsSettings) -> list[str]:
    images = image_names(settings.log_sigmas_mm)
    return [*SHAPE_NAMES, *chain.from_iterable(map(names_in_image, images))]
