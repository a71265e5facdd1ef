"""A cohort's table of radiomic features."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from LungCADLib.cohorts.row_notes import RowNote, check_out, write_notes
from LungCADLib.errors import InputError, Setting
from LungCADLib.files import remove_unfinished
from LungCADLib.radiomics import pyradiomics_engine
from LungCADLib.radiomics.extraction import extract_features
from LungCADLib.radiomics.names import feature_names
from LungCADLib.radiomics.settings import Parameters, RadiomicsSettings
from LungCADLib.tables import Row, write_table
from LungCADLib.workflows.cohort import CohortNodule, Loading, read_cohort
from LungCADLib.workflows.cohort_map import map_cohort


class _GivenFiles(Row):
    """An image and a mask that were named directly, as a cohort's only row."""

    def error(self, column: str, problem: str) -> InputError:
        return (
            InputError(Setting(column), f": {problem}")
            if column == "segment"
            else InputError(problem)
        )


def row_of_files(image: Path, mask: Path, segment: str = "") -> Row:
    cells = {"id": mask.name, "image": str(image), "mask": str(mask), "segment": segment}
    row = _GivenFiles(Path("command"), 1, cells)
    for column in ("image", "mask"):
        row.path(column)  # Refuses a missing file.
    return row


def write_features(
    cohort: Path | Row,
    out: Path,
    settings: RadiomicsSettings | Parameters | None = None,
    loading: Loading | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> list[RowNote]:
    """Write a row of features for each row of `cohort`, and each row's status beside it."""
    settings, loading = settings or RadiomicsSettings(), loading or Loading(hounsfield=False)
    rows = [cohort] if isinstance(cohort, Row) else read_cohort(cohort)
    check_out(out, "features", rows[0].source)
    if settings.engine == "pyradiomics":
        pyradiomics_engine.check_installed()
    if isinstance(settings, Parameters) and settings.label:
        # pyradiomics' examples all say 1, which must not refuse a mask that holds one nodule.
        loading = replace(loading, default_segment=str(settings.label))
        rows = [row if settings.label == 1 else _with_label(row, settings.label) for row in rows]
    names = feature_names(settings)
    statuses = []

    def table() -> Iterator[dict[str, object]]:
        work = partial(_features, settings)
        for outcome in map_cohort(work, rows, loading, workers, scheduler=scheduler):
            row_id = outcome.row.get("id")
            if outcome.value is None and isinstance(cohort, Row):
                raise InputError(outcome.error)
            if outcome.value is None:
                statuses.append(RowNote(row_id, "failed", outcome.error))
                yield {"id": row_id}
                continue
            values, notes = outcome.value
            message = "; ".join([*notes, *outcome.warnings])
            statuses.append(RowNote(row_id, "incomplete" if notes else "ok", message))
            yield {"id": row_id, **dict(zip(names, values.tolist(), strict=True))}

    remove_unfinished(out)
    write_table(out, table(), ["id", *names])
    write_notes(out, statuses)
    return statuses


def _with_label(row: Row, label: int) -> Row:
    return replace(row, cells=row.cells | {"segment": row.get("segment") or str(label)})


def _features(
    settings: RadiomicsSettings | Parameters, nodule: CohortNodule
) -> tuple[np.ndarray, list[str]]:
    features = extract_features(nodule.volume, nodule.mask, settings)
    return np.array(list(features.values.values())), features.notes
