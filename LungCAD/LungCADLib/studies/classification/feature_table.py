"""Features that a study takes from a table, such as pyradiomics' own, instead of from images."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from LungCADLib.errors import InputError
from LungCADLib.malignancy.columns import Column, require_column, row_values
from LungCADLib.studies.classification.settings import Study
from LungCADLib.tables import Row, column_key, read_table

SIZE_COLUMN = "long_axis_mm"
_OTHER_SIZE_COLUMN = "original_shape_Maximum2DDiameterSlice"
_NOT_FEATURES = ("id", "patient", "label", "image", "mask", "segment", SIZE_COLUMN)
_NOT_FEATURES_START = ("diagnostics_", "mask_", "unnamed:")  # The last is pandas' old index.


@dataclass(frozen=True)
class FeatureTable:
    """Each nodule's features and its long axis, by id."""

    columns: list[Column]
    values: dict[str, list[float]]
    sizes_mm: dict[str, float]

    @classmethod
    def read(cls, study: Study, cohort_rows: Sequence[Row]) -> Self:
        """Read the study's table. Each column is a feature, unless the study uses it otherwise."""
        path = study.radiomics.table
        assert path
        rows: dict[str, Row] = {}
        for row in read_table(path, ["id"]):
            if rows.setdefault(row.text("id"), row) is not row:
                raise row.error("id", f"{row.get('id')!r} is also the id of an earlier line")
        used: dict[str, Row] = {}
        for row in cohort_rows:
            if row.get("id") not in rows:
                raise row.error("id", f"{path.name} has no row {row.get('id')!r}")
            if row.get("id") in used:
                raise row.error("id", f"the other cohort has this id too, and {path.name} only one")
            used[row.get("id")] = rows[row.get("id")]

        first = next(iter(used.values()))
        taken = [*_NOT_FEATURES, *study.cohort.clinical, study.cohort.fold]
        taken.append(study.external.column if study.external else None)
        skipped = {column_key(name) for name in taken if name}
        columns = [
            Column(name=name)
            for name, key in zip(first.headers, first.cells, strict=True)
            if key not in skipped
            and not key.startswith(_NOT_FEATURES_START)
            and not _counts_rows([row.cells[key] for row in rows.values()])
        ]
        if not columns:
            raise InputError(f"{path.name} has no column of features")
        size = study.radiomics.size_column
        size = size or (SIZE_COLUMN if SIZE_COLUMN in first.cells else _OTHER_SIZE_COLUMN)
        sizes_mm = {row.get("id"): _size_mm(used[row.get("id")], row, size) for row in cohort_rows}
        return cls(columns, {id: row_values(columns, row) for id, row in used.items()}, sizes_mm)

    def of(self, rows: Sequence[Row]) -> np.ndarray:
        return np.array([self.values[row.get("id")] for row in rows])


def _counts_rows(cells: Sequence[str]) -> bool:
    """Whether a column is a row number, which gives the label away in a table sorted by class."""
    return all(map(str.isdecimal, cells)) and all(int(a) < int(b) for a, b in pairwise(cells))


def _size_mm(features: Row, cohort: Row, column: str) -> float:
    row = features if column_key(column) in features.cells else cohort
    try:
        require_column(row, column)
    except InputError as error:
        raise InputError(
            f"Every model is compared with size alone, but neither table has a column {column}. "
            "Name that of the diameter in mm as size_column under [radiomics]"
        ) from error
    if (size_mm := row.number(column)) <= 0:
        raise row.error(column, "a diameter must be above 0")
    return size_mm
