"""A nodule's size and density, from its mask."""

import numpy as np

from LungCADLib.findings.measures import Calipers, Measurements, Plane
from LungCADLib.geometry.axes import axes_in_plane
from LungCADLib.geometry.overlay import covering, place
from LungCADLib.geometry.resampling import resample, smooth
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.guidelines.facts import Density
from LungCADLib.nodules.density import SOLID_HU, classify_density

PLANES: tuple[Plane, ...] = ("axial", "coronal", "sagittal")
# Thicker slices stretch a nodule along the patient.
MAX_SLICE_FOR_OTHER_PLANES_MM = 1.5
# Without it, a noisier scan would have more dense voxels in the same ground glass.
_DENOISING_MM = 0.6


def measure_nodule(volume: Volume, mask: Mask, density: Density | None = None) -> Measurements:
    """`mask` must not be empty. It is measured on the scan's voxels, whatever its own grid.

    `density` is a clinician's, and overrules the measured type.
    """
    volume = volume.reoriented()
    mask = place(mask, covering(volume.grid, [mask.trimmed().grid], margin=4))
    hu = resample(volume, mask.grid, "linear")
    measured, solid = classify_density(hu, mask)
    dense = Mask(mask.voxels & (smooth(hu, _DENOISING_MM).voxels > SOLID_HU), mask.grid)
    if density and density != measured:
        part = None if dense.is_empty else dense
        solid = {"solid": mask, "part-solid": part, "non-solid": None}[density]
    planes = PLANES if mask.grid.spacing_mm.max() <= MAX_SLICE_FOR_OTHER_PLANES_MM else PLANES[:1]
    calipers = _calipers(mask, planes)
    return Measurements(
        center_lps_mm=tuple(mask.center_lps_mm),
        long_axis_mm=calipers[0].long_mm,
        short_axis_mm=calipers[0].short_mm,
        volume_mm3=max(round(mask.volume_mm3, 1), 0.1),
        equivalent_diameter_mm=round(float(np.cbrt(6 / np.pi * mask.volume_mm3)), 1),
        mean_hu=round(float(hu.voxels[mask.voxels].mean())),
        density=density or measured,
        solid_volume_mm3=round(solid.volume_mm3, 1) if solid else 0,
        dense_volume_mm3=round(dense.volume_mm3, 1),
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
    return max(calipers, key=lambda one: one.mean_mm)
