"""Warnings for slices that are thick or far apart."""

THICK_SLICE_MM = 3.0
_ROUNDING_MM = 0.05


def thickness_warnings(thickness_mm: float, spacing_mm: float) -> list[str]:
    warnings = []
    if max(thickness_mm, spacing_mm) > THICK_SLICE_MM + _ROUNDING_MM:
        size = (
            f"{thickness_mm:.3g} mm thick"
            if thickness_mm + _ROUNDING_MM >= spacing_mm
            else f"{spacing_mm:.3g} mm apart"
        )
        warnings.append(
            f"The slices are {size}. Over {THICK_SLICE_MM:g} mm, small nodules may be missed "
            "and sizes are less exact."
        )
    if spacing_mm > 1.5 * thickness_mm:
        warnings.append(
            f"The slices are {thickness_mm:.3g} mm thick but {spacing_mm:.3g} mm apart: slices "
            "may be missing, and the lung between them is unseen."
        )
    return warnings
