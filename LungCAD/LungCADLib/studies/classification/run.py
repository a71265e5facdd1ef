"""A classification study from its settings to its folder."""

from collections.abc import Callable
from pathlib import Path

from LungCADLib.studies.cache import Cache
from LungCADLib.studies.classification.chapters import main_chapters, settings_chapter, summary
from LungCADLib.studies.classification.comparisons import Comparisons
from LungCADLib.studies.classification.description import cohort_chapter
from LungCADLib.studies.classification.overlap import overlap_chapters, overlap_views
from LungCADLib.studies.classification.preparation import set_up
from LungCADLib.studies.classification.results import evaluate, saved_model
from LungCADLib.studies.classification.settings import Study
from LungCADLib.studies.learning.export import write_model
from LungCADLib.studies.report import Ending, write_report


def run_study(study: Study, folder: Path, cache: Cache, say: Callable[[str], None]) -> Ending:
    """Write the report, its tables and the model into `folder`."""
    say("Checking the cohort")
    setup = set_up(study, cache)
    comparisons = None if setup.table else Comparisons(setup)
    if comparisons:
        say(f"Reading {len(setup.cohort)} nodules; finished steps are kept in {cache.folder}")
        views = [*map(setup.main_view, setup.routes), *overlap_views(setup).values()]
        setup.reader.prepare(setup.cohort.rows, [*views, *comparisons.views()])
        if setup.external:
            setup.reader.prepare(setup.external.rows, views)
    say(f"Cross-validating {', '.join(study.models)}")
    results = evaluate(setup)
    chapters = [cohort_chapter(setup), *main_chapters(setup, results)]
    for chapter in comparisons.chapters() if comparisons else ():
        say(f"Compared: {chapter.title.lower()}")
        chapters.append(chapter)
    chapters += [*overlap_chapters(setup, results), settings_chapter(setup)]
    if problem := results.export_problem:
        setup.notes.append(f"{results.chosen} could not be saved ({problem}); the figures stand.")
    elif results.chosen:
        write_model(folder, *saved_model(setup, results))
    ending = Ending(summary(setup, results), setup.notes, whole=not problem)
    write_report(folder, study.name, ending, chapters)
    return ending
