"""A cohort's suspicion scores."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from urllib.parse import quote

from LungCADLib.cohorts.row_notes import RowNote, check_out, write_notes
from LungCADLib.errors import InputError, explain
from LungCADLib.imaging.image_files import write_volume
from LungCADLib.malignancy.columns import require_column, with_clinical
from LungCADLib.malignancy.scorer import Score, Scorer
from LungCADLib.tables import Row, read_table, write_table
from LungCADLib.workflows.cohort import CohortNodule, Loading, read_cohort
from LungCADLib.workflows.cohort_map import Outcome, map_cohort


def write_predictions(
    cohort: Path,
    out: Path,
    model: Path | None = None,
    heat_maps: Path | None = None,
    workers: int | None = None,
    warn: Callable[[str], None] | None = None,
    clinical: Path | None = None,
) -> list[RowNote]:
    """Write a score for each row of `cohort`, and each row's reasons and flags beside them.

    Readers are fused as they were in training. A network's heat maps go into `heat_maps`.
    `warn` is told if the model does not beat size alone. `clinical` is a table with a row for
    each patient, for a model that takes clinical columns.
    """
    scorer = Scorer(model, has_table=True)
    rows = read_cohort(cohort) if scorer.sees_images else read_table(cohort, ["id"])
    check_out(out, "scores", *filter(None, (cohort, clinical)))
    if clinical:
        rows = with_clinical(rows, clinical)
    for column in scorer.preprocessing.columns if rows else ():
        require_column(rows[0], column.name)
    if heat_maps and not scorer.is_network:
        raise InputError("Only a network gives heat maps; this model names features as its reasons")
    if warn and scorer.caution:
        warn(scorer.caution)

    outcomes: Iterable[Outcome[Score]] = (_score_row(scorer, row) for row in rows)
    if scorer.sees_images:
        fusion = scorer.preprocessing.fusion
        work = partial(_score, scorer.model.folder, scorer.model.version, heat_maps)
        outcomes = map_cohort(work, rows, Loading(fusion.method, fusion.threshold), workers)
    scores, notes = [], []
    for outcome in outcomes:
        row_id, score = outcome.row.get("id"), outcome.value
        scores.append({"id": row_id, "suspicion": round(score.suspicion, 6) if score else None})
        if score is None:
            notes.append(RowNote(row_id, "failed", outcome.error))
            continue
        message = "; ".join([*score.flags, *outcome.warnings])
        reasons = "; ".join(map(str, score.reasons))
        notes.append(RowNote(row_id, "flagged" if message else "ok", message, reasons))
    write_table(out, scores, ["id", "suspicion"])
    write_notes(out, notes, "reasons")
    return notes


def _score_row(scorer: Scorer, row: Row) -> Outcome[Score]:
    try:
        return Outcome(row, scorer.score_row(row))
    except InputError as error:
        return Outcome(row, error=explain(error)[1])


@lru_cache(maxsize=1)
def _scorer(folder: Path, version: str) -> Scorer:
    """The model, opened once in each worker. `version` tells a retrained one from the last."""
    return Scorer(folder, has_table=True)


def _score(folder: Path, version: str, heat_maps: Path | None, nodule: CohortNodule) -> Score:
    score = _scorer(folder, version).score(nodule.volume, nodule.mask, nodule.row)
    if heat_maps and score.heat_map:
        name = f"{quote(nodule.row.get('id'), safe=' ')}.heat.nrrd"
        write_volume(score.heat_map, heat_maps / name)
    return replace(score, heat_map=None)
