"""The library's features and fusion, for outlines that you already have."""

import os
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from LungCADLib.cohorts.fuse import fuse_sources, label_map
from LungCADLib.errors import InputError
from LungCADLib.fusion import DEFAULT_METHOD
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.imaging.reading import read_scan
from LungCADLib.library.arguments import Image, file_or_image, warn
from LungCADLib.library.threads import one_blas_thread
from LungCADLib.radiomics.extraction import extract_features
from LungCADLib.radiomics.settings import Parameters, RadiomicsSettings
from LungCADLib.workflows.cohort import Loading, read_ct, read_nodule

# One mask, or one for each reader.
Masks: TypeAlias = Image | Sequence[Image]


class FusedLabels(Volume):
    """A label map in which fused nodules count from 1."""

    @property
    def volume_mm3(self) -> float:
        return int(np.count_nonzero(self.voxels)) * self.grid.voxel_mm3


@one_blas_thread()
def features(
    scan: Image,
    mask: Masks,
    *,
    segment: str | int = "",
    series: str | int | None = None,
    params: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> dict[str, float]:
    """Compute the radiomic features of one nodule, under pyradiomics' names.

    `mask` is the nodule's outline, or a list with one outline for each reader, which are fused
    first. A feature that is undefined for this nodule is NaN.

    `segment` picks one of several nodules in the mask. `params` is a pyradiomics parameter file.
    Otherwise `settings` are `spacing` (mm; 0 does not resample), `bin_width` and `log_sigmas_mm`.
    """
    if "spacing" in settings:
        settings["spacing_mm"] = settings.pop("spacing")
    known = {"engine"} if params else {field.name for field in fields(RadiomicsSettings)}
    if unknown := settings.keys() - known:
        raise InputError(
            f"`{min(unknown)}` is not a setting of features" + " with `params`" * bool(params)
        )
    chosen: RadiomicsSettings | Parameters = RadiomicsSettings(**settings)
    if params:
        from LungCADLib.radiomics.parameter_file import read_parameters  # It is slow to import.

        chosen = read_parameters(Path(params), **settings)
    label = getattr(chosen, "label", None) or ""
    # As in the command, a parameter file's label 1 does not refuse a mask of one other label.
    segment = segment or ("" if label == 1 else label)
    loading = Loading(hounsfield=False, default_segment=str(label))
    found = extract_features(*given_nodule(scan, mask, segment, series, loading), chosen)
    for note in found.notes:
        warn(note)
    return found.values


def fuse(
    masks: Masks,
    *,
    image: Image | None = None,
    series: str | int | None = None,
    method: str = DEFAULT_METHOD,
    threshold: float | None = None,
    segments: Sequence[str] = (),
) -> FusedLabels:
    """Fuse readers' outlines into one label per nodule.

    The labels have the voxels of the CT, if you give it as `image`, and otherwise those of the
    finest mask. `method` and `threshold` are as for `lungcad fuse`. With `segments`, only the
    segments of those names are fused.
    """
    scan = (
        None if image is None else read_scan(file_or_image(image, "image"), series, allow_gaps=True)
    )
    nodules, grid = fuse_sources(
        _each(masks, "masks"),
        scan,
        warn=warn,
        method=method,
        threshold=threshold,
        segments=segments,
    )
    return FusedLabels(label_map(nodules, grid, warn).voxels, grid)


def given_nodule(
    scan: Image, masks: Masks, segment: str | int, series: str | int | None, loading: Loading
) -> tuple[Volume, Mask]:
    """Read the scan and the masks of a call, and give the CT and the one fused nodule."""
    sources = _each(masks, "mask")
    ct = read_ct(file_or_image(scan, "scan"), loading, None if series is None else str(series))
    nodule = read_nodule(ct, sources, loading, str(segment))
    for warning in nodule.warnings:
        warn(warning)
    return nodule.volume, nodule.mask


def _each(masks: Masks, argument: str) -> list[Any]:
    several = masks if isinstance(masks, list | tuple) and masks else [masks]
    return [file_or_image(mask, argument) for mask in several]
