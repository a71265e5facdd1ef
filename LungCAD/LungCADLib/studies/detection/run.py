"""A detection study from its settings to its folder."""

from collections.abc import Callable
from pathlib import Path

from LungCADLib.errors import InputError
from LungCADLib.results.manifest import result_folder
from LungCADLib.studies.cache import Cache
from LungCADLib.studies.detection import chapters
from LungCADLib.studies.detection.cohort import build_cohort
from LungCADLib.studies.detection.gallery import cut_views, mistakes
from LungCADLib.studies.detection.marks import score_scans
from LungCADLib.studies.detection.results import (
    Results,
    compare_forests,
    save_detector,
    validation_curves,
)
from LungCADLib.studies.detection.scans import LeftOut
from LungCADLib.studies.detection.settings import Study
from LungCADLib.studies.detection.steps import Runner
from LungCADLib.studies.detection.validation import Validator
from LungCADLib.studies.froc_report import write_froc
from LungCADLib.studies.report import write_report
from LungCADLib.workflows.runner import usable_cores


def run_study(
    study: Study,
    out: Path,
    cache: Path | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    say: Callable[[str], None] = print,
) -> list[LeftOut]:
    """Write the report, its tables and the detector into `out`, whole or not at all.

    Finished steps are kept in `cache`, by default a folder beside `out`. Returns the scans
    that were left out.
    """
    if workers is not None and workers < 1:
        raise InputError(f"There must be at least one worker, not {workers}")
    store = Cache.for_study(out, cache)
    runner = Runner(store, workers or usable_cores())
    with result_folder(out, overwrite) as folder:
        say("Checking the scans and annotations")
        cohort = build_cohort(study, runner, say)
        validator = Validator(cohort.rows, runner, study.seed)
        say(f"Cross-validating {', '.join(study.forests)}")
        forests = compare_forests(study, cohort, validator)
        say("Working out the validation curves")
        results = Results(study, cohort, forests, validation_curves(study, cohort, validator))

        say("Saving the detector and the report")
        save_detector(folder, results, validator)
        froc = score_scans(cohort, forests[results.chosen].validated.scores)
        misses, false_marks = mistakes(results, froc)
        notes, summary = chapters.notes(results, misses), chapters.summary(results)
        write_froc(froc, folder, notes, seed=study.seed)
        views = cut_views([*misses[: study.gallery], *false_marks[: study.gallery]], runner)
        content = [
            *chapters.result_chapters(results),
            *chapters.gallery_chapters(results, misses, false_marks, views),
            *chapters.closing_chapters(results),
        ]
        write_report(folder, study.name, summary, notes, content)
    for line in (*notes, summary):
        say(line)
    return cohort.left_out
