"""Loading a DICOM series, after checking that its slices make a whole volume."""

from collections.abc import Iterator
from itertools import compress, pairwise

import numpy as np

from LungCADLib.errors import InputError
from LungCADLib.geometry.grid import Grid
from LungCADLib.imaging.dicom.headers import Slice
from LungCADLib.imaging.dicom.pixels import read_slices_hu
from LungCADLib.imaging.dicom.series import SAME_POSITION_MM, Series, heights_mm, plane_of
from LungCADLib.imaging.dicom.technique import read_technique
from LungCADLib.imaging.hounsfield import as_hounsfield
from LungCADLib.imaging.limits import check_voxel_count
from LungCADLib.imaging.lost_geometry import spacing_warnings
from LungCADLib.imaging.scan import DicomSeries, Scan
from LungCADLib.imaging.stacking import POSITION_TOLERANCE_MM, is_evenly_spaced, stack_slices
from LungCADLib.imaging.thickness import thickness_warnings

_MAX_OVERLAP = 0.1
_PAIRS_AT_ONCE = 32
# Neighbouring slices of a chest differ by less than this in their mean.
_MAX_JUMP_HU = 40.0


def load_series(series: Series, *, allow_gaps: bool = False) -> Scan:
    """Read a series as a scan in HU, with slices in rising order along their normal.

    Missing slices are refused, unless `allow_gaps`: then see `Scan.volume_around`.
    """
    if series.problems or not series.readable:
        raise InputError(next(iter(series.problems), f"The series is {series.passed_over}"))
    slices, warnings = _one_per_position(series)
    check_voxel_count((len(slices), *slices[0].shape), f"Series {series.short_key}")
    holes, gap_warnings = _check_gaps(slices, series.strays, allow_gaps)
    warnings += gap_warnings + _source_warnings(series)

    plane, heights = plane_of(slices[0]), heights_mm(slices)
    steps_mm = np.diff(heights)
    # Before the pixels are read: a header that lies can ask for any amount of memory.
    mean_mm = [steps_mm.mean(), *plane.spacing_mm[1:]]
    stack = Grid((len(slices), *slices[0].shape), np.array(mean_mm))
    warnings += spacing_warnings(stack, f"Series {series.short_key}")
    slices_hu = read_slices_hu(slices)
    _check_encodings(slices, slices_hu)
    origins_lps_mm = np.array([image.position_lps_mm for image in slices])
    volume, resamplings = stack_slices(slices_hu, origins_lps_mm, plane)
    volume = as_hounsfield(volume, overwrite=True)
    runs = [slice(*ends) for ends in pairwise([0, *holes + 1, len(slices)])] if holes.size else []
    slabs = [
        stack_slices(slices_hu[run], origins_lps_mm[run], plane)
        for run in runs
        if run.stop - run.start > 1
    ]
    for _, slab_warnings in slabs:
        warnings += slab_warnings

    spacing_mm = float(np.delete(steps_mm, holes).max() if resamplings else steps_mm.mean())
    thickness_mm = max(image.thickness_mm or 0 for image in slices) or spacing_mm
    even = np.linspace(heights[0], heights[-1], volume.grid.shape[0])
    nearest = np.rint(np.interp(even, heights, np.arange(len(slices)))).astype(int).tolist()
    numbers = [image.image_number for image in slices]
    header = series.header
    source = DicomSeries(
        uid=header.uid,
        number=header.number,
        description=header.description,
        study_date=header.study_date,
        files=tuple(slices[at].file for at in nearest),
        image_numbers=tuple(at + 1 if (n := numbers[at]) is None else n for at in nearest),
        frame_numbers=tuple(slices[at].frame + 1 for at in nearest),
        patient_keys=header.patient_keys,
        resampled=bool(resamplings),
        age_years=header.age_years,
        sex=header.sex,
        technique=read_technique(slices),
    )
    warnings += ([] if slabs else resamplings) + thickness_warnings(thickness_mm, spacing_mm)
    told = tuple(dict.fromkeys(warnings))
    return Scan(volume, header.uid, thickness_mm, source, told, tuple(slab for slab, _ in slabs))


def _one_per_position(series: Series) -> tuple[list[Slice], list[str]]:
    """Drop copies of a slice, and the overlap where two slabs meet. Refuse any other repeat."""
    heights = heights_mm(series.slices)
    order = np.argsort(heights, kind="stable")
    starts = np.flatnonzero(np.diff(heights[order]) > SAME_POSITION_MM) + 1
    kept, repeats = [], []
    for group in np.split(order, starts):
        first, *others = sorted(
            (series.slices[at] for at in group), key=lambda image: image.image_number or 0
        )
        kept.append(first)
        repeats += [(first, other) for other in others]
    overlaps = 0
    for first, other in _differing(repeats):
        overlaps += 1
        if other.pass_values == first.pass_values or overlaps > _MAX_OVERLAP * len(kept):
            raise InputError(
                f"The series has repeated positions: {first.file} and {other.file} are different "
                f"images of the slice at {heights_mm([first])[0]:.1f} mm. Export one phase or "
                "reconstruction alone."
            )
    warning = f"Acquisitions overlap at {overlaps} repeated position(s); the first image was used."
    return kept, [warning] if overlaps else []


def _differing(pairs: list[tuple[Slice, Slice]]) -> Iterator[tuple[Slice, Slice]]:
    # In batches: an archive or multi-frame file is not opened per pair, nor held whole.
    for start in range(0, len(pairs), _PAIRS_AT_ONCE):
        batch = pairs[start : start + _PAIRS_AT_ONCE]
        pixels = read_slices_hu([image for pair in batch for image in pair])
        yield from compress(batch, (pixels[::2] != pixels[1::2]).any(axis=(1, 2)))


def _check_gaps(
    slices: list[Slice], strays: tuple[str, ...], allowed: bool
) -> tuple[np.ndarray, list[str]]:
    """Find the slices after which tissue is unseen. Overlapping slices bridge a missing one."""
    heights = heights_mm(slices)
    gaps_mm = np.diff(heights)
    usual_mm = np.quantile(gaps_mm, 0.25, method="lower")
    thickness_mm = np.array([image.thickness_mm or 0 for image in slices])
    covered_mm = (thickness_mm[:-1] + thickness_mm[1:]) / 2 + POSITION_TOLERANCE_MM
    wide = (gaps_mm > 1.5 * usual_mm) & (not is_evenly_spaced(heights))
    holes = np.flatnonzero(wide & (gaps_mm > covered_mm))
    if not holes.size:
        bridged = (
            "There may be missing slices, but their neighbours are thick enough to cover them."
        )
        return holes, [bridged] if wide.any() else []
    at = holes[np.argmax(gaps_mm[holes])]
    gap = (
        f"The series has missing slices, at {holes.size} place(s): there is a gap of "
        f"{gaps_mm[at]:.3g} mm"
    )
    if allowed:
        return holes, [f"{gap}, away from what is outlined."]
    raise InputError(
        f"{gap} between {slices[at].file} and {slices[at + 1].file}, where the usual step is "
        f"{usual_mm:.3g} mm. {f'{strays[0]}. ' if strays else ''}Export the whole series again."
    )


def _check_encodings(slices: list[Slice], slices_hu: np.ndarray) -> None:
    """Refuse a slice whose values jump where its header says to read them in another way.

    A rescale or a bit depth may rightly change from slice to slice, but then the HU run on.
    """
    # The first field is the compression, which does not change the values.
    rules = [(*image.encoding[1:], image.slope, image.intercept) for image in slices]
    changes = np.flatnonzero([first != second for first, second in pairwise(rules)])
    if not changes.size:
        return
    jumps_hu = np.abs(np.diff([plane.mean() for plane in slices_hu]))
    at = changes[jumps_hu[changes].argmax()]
    if jumps_hu[at] > _MAX_JUMP_HU + 3 * np.quantile(jumps_hu, 0.25):
        raise InputError(
            f"{slices[at].file} and {slices[at + 1].file} disagree in how their pixels are to be "
            f"read (rescale, sign or bits), and their values jump by {jumps_hu[at]:.0f} HU. "
            "Export the series again."
        )


def _source_warnings(series: Series) -> list[str]:
    warnings = []
    if series.strays:
        warnings.append(
            f"{len(series.strays)} file(s) beside the series are truncated, damaged or "
            "unreadable, so slices may be missing at its ends."
        )
    if series.passed_over:
        warnings.append(f"The series may not suit the analysis: {series.passed_over}.")
    if any(image.lacks_unit for image in series.slices):
        warnings.append(
            "The images are derived, and their header leaves the unit unspecified. They were "
            "taken to be in Hounsfield units (HU)."
        )
    if any(image.lossy for image in series.slices):
        warnings.append("The images went through lossy compression, which can alter small nodules.")
    return warnings
