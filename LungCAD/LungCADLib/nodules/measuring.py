"""A nodule's size and density, from its mask."""

import numpy as np

from LungCADLib.findings.types import Calipers, Measurements, Plane
from LungCADLib.imaging.axes import axes_in_plane
from LungCADLib.imaging.overlay import covering, place
from LungCADLib.imaging.resampling import resample
from LungCADLib.imaging.volume import Mask, Volume
from LungCADLib.nodules.density import classify_density

PLANES: tuple[Plane, ...] = ("axial", "coronal", "sagittal")
# Thicker slices stretch a nodule along the patient.
MAX_SLICE_FOR_OTHER_PLANES_MM = 1.5


def measure_nodule(volume: Volume, mask: Mask) -> Measurements:
    """`mask` must not be empty. It is measured on the scan's voxels, whatever its own grid."""
    volume = volume.reoriented()
    mask = place(mask, covering(volume.grid, [mask.trimmed().grid], margin=4))
    hu = resample(volume, mask.grid, "linear")
    density, solid = classify_density(hu, mask)
    planes = PLANES if mask.grid.spacing_mm.max() <= MAX_SLICE_FOR_OTHER_PLANES_MM else PLANES[:1]
    calipers = _calipers(mask, planes)
    return Measurements(
        center_lps_mm=tuple(mask.center_lps_mm),
        long_axis_mm=calipers[0].long_mm,
        short_axis_mm=calipers[0].short_mm,
        volume_mm3=round(mask.volume_mm3, 1),
        equivalent_diameter_mm=round(float(np.cbrt(6 / np.pi * mask.volume_mm3)), 1),
        mean_hu=round(float(hu.voxels[mask.voxels].mean())),
        density=density,
        solid_volume_mm3=round(solid.volume_mm3, 1) if solid else 0,
        solid_part=_largest(calipers if solid is mask else _calipers(solid, planes))
        if solid
        else None,
        axial=calipers[0],
        largest=_largest(calipers) if len(planes) > 1 else None,
    )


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
    return max(calipers, key=lambda one: one.long_mm + one.short_mm)
