"""Which features are taken from which images. Both kinds of settings come down to a plan."""

from dataclasses import dataclass

# As pyradiomics' parameter files spell them, in the order of the default columns.
FILTERS = (
    *("Original", "Wavelet", "LoG", "Square", "SquareRoot", "Logarithm", "Exponential"),
    *("Gradient", "LBP2D", "LBP3D"),
)


@dataclass(frozen=True)
class Binning:
    """Grey levels are `width` wide, unless a `count` of them spans the nodule's range.

    `shift` is added to the values for the three energy features.
    """

    width: float = 25.0
    count: int = 0
    shift: float = 0.0


@dataclass(frozen=True)
class ImageType:
    """One of `FILTERS`, which gives one image or several."""

    filter: str
    binning: Binning = Binning()
    sigmas_mm: tuple[float, ...] = ()


@dataclass(frozen=True)
class Plan:
    """The features, such as "glcm_Contrast", to take from each image; by default the usual ones.

    With a `slice_axis`, textures and wavelets stay within the slices across that array axis.
    """

    image_types: tuple[ImageType, ...]
    features: tuple[str, ...] = ()
    slice_axis: int | None = None
