"""Telling plain CT slices from the other images that a CT scanner or workstation stores."""

import re

from pydicom.dataset import Dataset

from LungCADLib.imaging.dicom.attributes import items, text


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![A-Z])({pattern})(?![A-Z])")


# Makers write "MIP", "CT_SOM5 MIP", "CSA MIP THIN", "MIN IP", "MAX_IP", "MIP_SAG" and more.
_PROJECTION = _words(
    r"(THIN|THICK|SLAB|AX|COR|SAG)?(MIPS?|M(IN|AX)[ _-]?IP)(THIN|THICK|AX|TRA|COR|SAG)?"
    r"|M(IN|AX)(IMUM|\.)?[ _-]INTENSITY"
)
_PROJECTION_TYPE = _words(
    r"M(IN|AX)IMUM|PROJECTION IMAGE|PJN|VRT?|(VOLUME|SURFACE)[ _]?RENDER(ING)?"
)
_PROJECTION_CODES = ("113078", "113079")  # Maximum and minimum, in PS3.16 CID 7203.
# Spectral results (PS3.3 C.8.2.1.1.1), and GE's names for them.
_MAP_TYPE = _words(
    r"MAT_(SPECIFIC|FRACTIONAL|VALUE_BASED)|EFF_ATOMIC_NUM|ELECTRON_DENSITY|Z_?EFF"
    r"|GSI (MD|EFF[ _-]?Z)|SUBTRACTION"
)
# "US" is "unspecified", which converters write for HU. Some scanners spell Hounsfield out.
_HOUNSFIELD = re.compile(r"|US|H\.?U\.?|HOUN.*|\[?HNSF'U\]?")

_IS_PROJECTION = "an intensity projection (MIP) or a rendering, not slices"


def why_not_plain_ct(image: Dataset, image_type: str) -> str | None:
    """What the header says that an image is, if that is not a slice in Hounsfield units."""
    if "LOCALIZER" in image_type:
        return "a scout (localizer)"
    kind = f"{image_type} {text(image, 'VolumeBasedCalculationTechnique')}"
    # An original's description may only repeat the protocol's name, so it is just a hint.
    described = "" if image_type.startswith("ORIGINAL") else _description(image)
    derivations = items(image, "DerivationCodeSequence")
    if (
        _PROJECTION_TYPE.search(kind)
        or _PROJECTION.search(f"{kind} {text(image, 'DerivationDescription').upper()} {described}")
        or any(text(code, "CodeValue") in _PROJECTION_CODES for code in derivations)
    ):
        return _IS_PROJECTION
    unit = _unit(image)
    if not _HOUNSFIELD.fullmatch(unit):
        return f"not in Hounsfield units (HU): its header gives the unit {unit[:20]!r}"
    if found := _MAP_TYPE.search(image_type):
        return f"not in Hounsfield units (HU): its header calls it a map ({found[0]})"
    if items(image, "ModalityLUTSequence"):
        return "not in Hounsfield units (HU): its values go through a look-up table"
    return None


def is_described_as_projection(image: Dataset) -> bool:
    return bool(_PROJECTION.search(_description(image)))


def lacks_unit(image: Dataset, image_type: str) -> bool:
    """Whether a derived image calls its unit unspecified. An original one must be in HU."""
    return image_type.startswith("DERIVED") and _unit(image) == "US"


def _description(image: Dataset) -> str:
    return f"{text(image, 'SeriesDescription')} {text(image, 'ImageComments')}".upper()


def _unit(image: Dataset) -> str:
    unit = text(image, "RescaleType").upper()
    mappings = items(image, "RealWorldValueMappingSequence")
    if unit in ("", "US") and mappings:
        codes = [code for item in mappings for code in items(item, "MeasurementUnitsCodeSequence")]
        units = [text(code, "CodeValue").upper() for code in codes]
        return max(units, key=lambda unit: bool(_HOUNSFIELD.fullmatch(unit)), default=unit)
    return unit
