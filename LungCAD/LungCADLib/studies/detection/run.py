"""A detection study from its settings to its folder."""

from collections.abc import Callable
from pathlib import Path

from LungCADLib.errors import InputError
from LungCADLib.studies.cache import Cache
from LungCADLib.studies.detection import chapters
from LungCADLib.studies.detection.cohort import build_cohort
from LungCADLib.studies.detection.gallery import mistakes, pictures_of
from LungCADLib.studies.detection.marks import score_scans
from LungCADLib.studies.detection.results import (
    DetectionResults,
    ablations,
    compare_forests,
    save_detector,
    validation_curves,
)
from LungCADLib.studies.detection.settings import Study
from LungCADLib.studies.detection.validation import ForestValidator
from LungCADLib.studies.froc_report import write_froc
from LungCADLib.studies.report import Ending, write_report


def run_study(study: Study, folder: Path, cache: Cache, say: Callable[[str], None]) -> Ending:
    """Write the report, its tables and the detector into `folder`."""
    say("Checking the scans and annotations")
    cohort = build_cohort(study, cache, say)
    validator = ForestValidator(cohort.rows, cache, study.seed)
    say(f"Cross-validating {', '.join(study.forests)}")
    forests = compare_forests(study, cohort, validator)
    say("Working out the validation curves")
    results = DetectionResults(study, cohort, forests, validation_curves(study, cohort, validator))

    say("Saving the detector and the report")
    unsaved = []
    try:
        save_detector(folder, results, validator)
    except InputError as error:
        unsaved.append(f"No detector is saved, but the figures stand. {error}.")
    froc = score_scans(cohort, forests[results.chosen].validated.scores)
    misses, false_marks = mistakes(results, froc)
    notes = [*unsaved, *chapters.notes(results, misses)]
    ending = Ending(chapters.summary(results), notes, not (unsaved or cohort.left_out))
    write_froc(froc, folder, ending.notes, seed=study.seed)
    pictures = pictures_of([*misses[: study.gallery], *false_marks[: study.gallery]], cache)
    content = [
        *chapters.result_chapters(results),
        *chapters.ablation_chapters(results, ablations(results, cache)),
        *chapters.gallery_chapters(results, misses, false_marks, pictures),
        *chapters.closing_chapters(results),
    ]
    write_report(folder, study.name, ending, content)
    return ending
