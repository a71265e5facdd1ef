"""An earlier nodule's size, made comparable with today's."""

from LungCADLib.guidelines.facts import Density, Frozen


class LikeForLike(Frozen):
    """An earlier nodule as it would measure on today's scan, by today's outliner, in one plane.

    `basis` is a digest of the two outlines that it was worked out for. It no longer holds once
    either of them changes.
    """

    basis: str
    density: Density
    long_axis_mm: float
    short_axis_mm: float
    solid_part_mm: float
    volume_mm3: float
    dense_volume_mm3: float
