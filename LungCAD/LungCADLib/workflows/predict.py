"""A cohort's suspicion scores."""

from dataclasses import asdict, dataclass, fields, replace
from functools import lru_cache, partial
from pathlib import Path
from urllib.parse import quote

from LungCADLib.errors import InputError
from LungCADLib.files import whole_file
from LungCADLib.imaging.image_files import write_volume
from LungCADLib.malignancy.scorer import Score, Scorer
from LungCADLib.tables import write_table
from LungCADLib.workflows.cohort import CohortNodule, Loading, read_cohort
from LungCADLib.workflows.cohort_map import map_cohort
from LungCADLib.workflows.features import notes_path


@dataclass(frozen=True)
class ScoreNote:
    """`status` is ok, flagged (scored, but see `message`) or failed (not scored)."""

    id: str
    status: str
    message: str
    reasons: str = ""


def write_predictions(
    cohort: Path,
    out: Path,
    model: Path | None = None,
    heat_maps: Path | None = None,
    workers: int | None = None,
) -> list[ScoreNote]:
    """Write a score for each row of `cohort`, and each row's reasons and flags beside them.

    Readers are fused as they were in training. A network's heat maps go into `heat_maps`.
    """
    rows = read_cohort(cohort)
    if out.is_dir():
        raise InputError(f"{out} is a folder; name a CSV file for the scores")
    if any(path.exists() and path.samefile(cohort) for path in (out, notes_path(out))):
        raise InputError(f"The scores would overwrite {cohort}; choose another name")
    if out.suffix.lower() != ".csv" and out.is_file():
        raise InputError(f"The scores would overwrite {out}, which is not a CSV file")
    scorer = Scorer(model)
    if heat_maps and not scorer.is_network:
        raise InputError("Only a network gives heat maps; this model names features as its reasons")

    fusion = scorer.preprocessing.fusion
    work = partial(_score, scorer.model.folder, scorer.model.version, heat_maps)
    scores, notes = [], []
    for outcome in map_cohort(work, rows, Loading(fusion.method, fusion.threshold), workers):
        row_id, score = outcome.row.get("id"), outcome.value
        scores.append({"id": row_id, "suspicion": round(score.suspicion, 6) if score else None})
        if score is None:
            notes.append(ScoreNote(row_id, "failed", outcome.error))
            continue
        message = "; ".join([*score.flags, *outcome.warnings])
        reasons = "; ".join(map(str, score.reasons))
        notes.append(ScoreNote(row_id, "flagged" if message else "ok", message, reasons))
    write_table(out, scores, ["id", "suspicion"])
    write_table(notes_path(out), map(asdict, notes), [each.name for each in fields(ScoreNote)])
    return notes


@lru_cache(maxsize=1)
def _scorer(folder: Path, version: str) -> Scorer:
    """A worker opens the model once. `version` tells a retrained model from the one before."""
    return Scorer(folder)


def _score(folder: Path, version: str, heat_maps: Path | None, nodule: CohortNodule) -> Score:
    score = _scorer(folder, version).score(nodule.volume, nodule.mask)
    if heat_maps and score.heat_map:
        with whole_file(heat_maps / f"{quote(nodule.row.get('id'), safe=' ')}.heat.nrrd") as path:
            write_volume(score.heat_map, path)
    return replace(score, heat_map=None)
