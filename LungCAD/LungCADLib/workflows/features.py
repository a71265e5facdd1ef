"""A cohort's table of radiomic features."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from LungCADLib.files import remove_unfinished
from LungCADLib.radiomics import pyradiomics_engine
from LungCADLib.radiomics.extraction import extract_features
from LungCADLib.radiomics.names import feature_names
from LungCADLib.radiomics.settings import RadiomicsSettings
from LungCADLib.tables import write_table
from LungCADLib.workflows.cohort import CohortNodule, Loading, read_cohort
from LungCADLib.workflows.cohort_map import map_cohort
from LungCADLib.workflows.row_notes import RowNote, check_out, write_notes


def write_features(
    cohort: Path,
    out: Path,
    settings: RadiomicsSettings | None = None,
    loading: Loading | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> list[RowNote]:
    """Write a row of features for each row of `cohort`, and each row's status beside it."""
    settings, loading = settings or RadiomicsSettings(), loading or Loading(hounsfield=False)
    rows = read_cohort(cohort)
    check_out(out, "features", cohort)
    if settings.engine == "pyradiomics":
        pyradiomics_engine.check_installed()
    names = feature_names(settings)
    statuses = []

    def table() -> Iterator[dict[str, object]]:
        work = partial(_features, settings)
        for outcome in map_cohort(work, rows, loading, workers, scheduler=scheduler):
            row_id = outcome.row.get("id")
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


def _features(settings: RadiomicsSettings, nodule: CohortNodule) -> tuple[np.ndarray, list[str]]:
    features = extract_features(nodule.volume, nodule.mask, settings)
    return np.array(list(features.values.values())), features.notes
