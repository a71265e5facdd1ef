"""Doing one thing to every nodule of a cohort, on all cores. A bad row fails alone."""

import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Generic, TypeVar

from LungCADLib.errors import explain
from LungCADLib.jobs.dispatch import map_in_workers
from LungCADLib.tables import Row
from LungCADLib.workflows.cohort import CohortNodule, Loading, load_image, load_nodule

T = TypeVar("T")


@dataclass(frozen=True)
class Outcome(Generic[T]):
    """A row's `value`, or else the `error` that it failed with."""

    row: Row
    value: T | None = None
    error: str = ""
    warnings: tuple[str, ...] = ()


def map_cohort(
    function: Callable[[CohortNodule], T],
    rows: Sequence[Row],
    loading: Loading | None = None,
    workers: int | None = None,
    progress: bool = True,
    scheduler: str | None = None,
) -> Iterator[Outcome[T]]:
    """Yield an outcome for each row, in order. Rows that share an image read it once.

    `function` may come from a notebook. With several workers, which is the default, its result
    must be picklable. With a Dask `scheduler`, its workers do the work. The progress bar shows only
    on a terminal.
    """
    by_image: dict[str, list[Row]] = {}
    for row in rows:
        # A cluster's workers have another current folder.
        sent = row if scheduler is None else replace(row, source=row.source.absolute())
        by_image.setdefault(row.get("image"), []).append(sent)
    jobs = list(by_image.values())
    work = partial(_work, function, loading or Loading())
    finished: dict[int, Outcome[T]] = {}
    waiting = deque(rows)
    results: Generator[list[Outcome[T]], None, None]
    results = map_in_workers(work, jobs, workers, _died, scheduler)
    outcomes: Iterable[Outcome[T]] = chain.from_iterable(results)
    if progress and hasattr(sys.stderr, "isatty") and sys.stderr.isatty():  # Not in Slicer.
        from tqdm import tqdm

        outcomes = tqdm(outcomes, total=len(rows), unit="nodule")
    with closing(results):
        for outcome in outcomes:
            finished[outcome.row.line] = outcome
            while waiting and waiting[0].line in finished:
                yield finished.pop(waiting.popleft().line)


def _work(
    function: Callable[[CohortNodule], T], loading: Loading, rows: list[Row]
) -> list[Outcome[T]]:
    try:
        image = load_image(rows[0], loading)
    except Exception as error:
        return [Outcome(row, error=explain(error)[1]) for row in rows]
    outcomes: list[Outcome[T]] = []
    for row in rows:
        try:
            nodule = load_nodule(row, loading, image)
            outcomes.append(Outcome(row, function(nodule), warnings=nodule.warnings))
        except Exception as error:
            outcomes.append(Outcome(row, error=explain(error)[1]))
    return outcomes


def _died(rows: list[Row]) -> list[Outcome[T]]:
    return [
        Outcome(row, error="its worker died, from a crash or for lack of memory") for row in rows
    ]
