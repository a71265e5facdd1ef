"""Fusing the readers of every row of a cohort table, into a new cohort with one mask a row."""

import os
import re
from contextlib import suppress
from functools import partial
from pathlib import Path

from LungCADLib.errors import InputError
from LungCADLib.files import is_litter, whole_folder
from LungCADLib.fusion.agreement import AGREEMENT_COLUMNS, agreement_rows
from LungCADLib.fusion.fused import FusedNodule, volume_notes
from LungCADLib.geometry.overlay import place
from LungCADLib.imaging.image_files import write_volume
from LungCADLib.tables import Row, write_table
from LungCADLib.workflows.cohort import CohortNodule, Loading, mask_columns, read_cohort
from LungCADLib.workflows.cohort_map import map_cohort


def fuse_cohort(
    table: Path, out: Path, loading: Loading | None = None, workers: int | None = None
) -> list[dict[str, str]]:
    """Write a new folder: `masks/`, `cohort.csv`, `agreement.csv` and `notes.csv`.

    Returns the notes: each row's `id`, `status` (ok or failed) and `message`. A row that failed
    is left out of the new table.
    """
    loading = loading or Loading(hounsfield=False)
    rows = read_cohort(table)
    if out.is_file() or (out.is_dir() and not all(is_litter(p.name) for p in out.iterdir())):
        raise InputError(f"{out} exists already; a fused cohort needs a new or empty folder")
    cohort, agreement, notes = [], [], []
    with whole_folder(out) as folder:
        work = partial(_fuse_row, folder, loading.method)
        for outcome in map_cohort(work, rows, loading, workers):
            row_id = outcome.row.get("id")
            if outcome.value is None:
                notes.append({"id": row_id, "status": "failed", "message": outcome.error})
                continue
            notes.append({"id": row_id, "status": "ok", "message": str(outcome.value[0]["notes"])})
            agreement += [{"id": row_id, **cells} for cells in outcome.value]
            cohort.append(_fused_cells(outcome.row, out))
        write_table(folder / "cohort.csv", cohort, None if cohort else ["id", "image", "mask"])
        write_table(folder / "agreement.csv", agreement, ["id", *AGREEMENT_COLUMNS[1:]])
        write_table(folder / "notes.csv", notes)
    return notes


def _fuse_row(folder: Path, method: str, nodule: CohortNodule) -> list[dict[str, object]]:
    """Write the fused mask on its image's whole grid, as other radiomics programs need it."""
    write_volume(place(nodule.mask, nodule.volume.grid), folder / _mask_name(nodule.row))
    notes = (*nodule.warnings, *volume_notes(nodule.readers, nodule.mask))
    return agreement_rows([FusedNodule(1, nodule.contours, (), method, nodule.mask, notes)])


def _mask_name(row: Row) -> str:
    """A mask's file name. The line number keeps apart ids that differ only in case or symbols."""
    return f"masks/{row.line:04}-{re.sub('[^A-Za-z0-9_-]+', '_', row.get('id'))[-60:]}.nrrd"


def _fused_cells(row: Row, out: Path) -> dict[str, str]:
    """The row with its fused mask in place of the readers', and its other columns as they were."""
    image = row.path("image").resolve()
    with suppress(ValueError):  # Another drive has no relative path.
        image = Path(os.path.relpath(image, out.resolve()))
    dropped = {"segment", *mask_columns(row)}
    kept = {column: cell for column, cell in row.cells.items() if column not in dropped}
    return kept | {"image": image.as_posix(), "mask": _mask_name(row)}
