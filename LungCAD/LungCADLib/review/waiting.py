"""How the logic hands out work that takes seconds, so that a window can go on drawing."""

from collections.abc import Callable
from typing import ParamSpec, Protocol, TypeVar

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class Wait(Protocol):
    """Calls `work` and gives its result. It may use another thread, so `work` touches no node."""

    def __call__(
        self,
        work: Callable[_Arguments, _Result],
        /,
        *arguments: _Arguments.args,
        **options: _Arguments.kwargs,
    ) -> _Result: ...
