"""A nodule's size and density, from its mask."""

from LungCADLib.findings.measures import Calipers, Measurements, Plane
from LungCADLib.geometry.axes import axes_in_plane
from LungCADLib.geometry.ball import ball_diameter_mm
from LungCADLib.geometry.resampling import smooth
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.guidelines.facts import Density
from LungCADLib.nodules.closeup import DENOISING_MM, SOLID_HU, Closeup
from LungCADLib.nodules.density import classify_density, solid_part

PLANES: tuple[Plane, ...] = ("axial", "coronal", "sagittal")
# Thicker slices stretch a nodule along the patient.
MAX_SLICE_FOR_OTHER_PLANES_MM = 1.5


def measure_nodule(volume: Volume, mask: Mask, density: Density | None = None) -> Measurements:
    """Measure a mask that is not empty, on the scan's voxels whatever its own grid.

    `density` is a clinician's, and overrules the measured type.
    """
    return measure_closeup(Closeup.of(volume, mask), density)


def measure_closeup(closeup: Closeup, density: Density | None = None) -> Measurements:
    mask, density = closeup.mask, density or classify_density(closeup)
    solid = solid_part(closeup) if density == "part-solid" else mask if density == "solid" else None
    dense = Mask(mask.voxels & (smooth(closeup.ct, DENOISING_MM).voxels > SOLID_HU), mask.grid)
    planes = PLANES if mask.grid.spacing_mm.max() <= MAX_SLICE_FOR_OTHER_PLANES_MM else PLANES[:1]
    calipers = _calipers(mask, planes)
    return Measurements(
        center_lps_mm=tuple(mask.center_lps_mm),
        long_axis_mm=calipers[0].long_mm,
        short_axis_mm=calipers[0].short_mm,
        volume_mm3=max(round(mask.volume_mm3, 1), 0.1),
        equivalent_diameter_mm=round(ball_diameter_mm(mask.volume_mm3), 1),
        mean_hu=round(inner_hu(closeup)),
        density=density,
        solid_volume_mm3=round(solid.volume_mm3, 1) if solid else 0,
        dense_volume_mm3=round(dense.volume_mm3, 1),
        solid_part=_largest(calipers if solid is mask else _calipers(solid, planes))
        if solid
        else None,
        axial=calipers[0],
        largest=_largest(calipers) if len(planes) > 1 else None,
    )


def inner_hu(closeup: Closeup) -> float:
    """The mean density without the rim, where blur mixes the nodule with the lung."""
    return float(closeup.ct.voxels[closeup.innermost(0.15)].mean())


def _calipers(mask: Mask, planes: tuple[Plane, ...]) -> list[Calipers]:
    measured = ((plane, axes_in_plane(mask, PLANES.index(plane))) for plane in planes)
    return [
        Calipers(
            plane=plane,
            long_mm=round(axes.long_mm, 1),
            short_mm=round(axes.short_mm, 1),
            long_ends_lps_mm=tuple(axes.long_ends_lps_mm),
            short_ends_lps_mm=tuple(axes.short_ends_lps_mm),
        )
        for plane, axes in measured
    ]


def _largest(calipers: list[Calipers]) -> Calipers:
    return max(calipers, key=lambda axes: axes.mean_mm)
