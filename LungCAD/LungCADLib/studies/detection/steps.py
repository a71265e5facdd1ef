"""Running a study's steps in parallel. Each result is cached, and a failure stops no other."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from tqdm import tqdm

from LungCADLib.errors import InputError, explain
from LungCADLib.studies.cache import Arrays, Cache
from LungCADLib.workflows.runner import map_in_workers


@dataclass(frozen=True)
class Step:
    """Picklable `work`, and its cache `key`: a digest of all that the result depends on."""

    key: str
    work: Callable[[], Arrays]


@dataclass(frozen=True)
class StepRunner:
    cache: Cache
    workers: int | None

    def attempt(self, steps: Sequence[Step], title: str) -> Iterator[Arrays | str]:
        """Each step's result in order, or why it failed. A failure is tried again next time."""
        missing = {step.key: step for step in steps if self.cache.load(step.key) is None}
        work, jobs = partial(_do, self.cache), list(missing.values())
        outcomes = map_in_workers(work, jobs, self.workers, _died)
        shown = tqdm(outcomes, title, len(jobs), leave=False, disable=None)
        problems = dict(zip(missing, shown, strict=True))
        for step in steps:
            yield problems.get(step.key) or self.cache.load(step.key) or "its cache file is gone"

    def require(self, steps: Sequence[Step], title: str) -> Iterator[Arrays]:
        """Each step's result in order. A failure stops the study."""
        for result in self.attempt(steps, title):
            if isinstance(result, str):
                raise InputError(f"{title} failed: {result}. Run the study again to resume")
            yield result


def _do(cache: Cache, step: Step) -> str:
    try:
        result = step.work()
    except Exception as error:
        return explain(error)[1]
    cache.store(step.key, result)  # A full disk is no fault of this step's, and stops the study.
    return ""


def _died(step: Step) -> str:
    return "its worker died, perhaps out of memory"
