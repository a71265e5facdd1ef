"""The errors that are the user's to fix, and plain words for any other."""

import errno
import re
import reprlib
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from pydantic import ValidationError
    from pydantic_core import ErrorDetails

Cause = Literal["bad input", "disk full", "system error", "crash", "killed", "timeout", "cancelled"]

# How ITK, onnxruntime and Python's threads say it, none of which raises MemoryError.
_NO_MEMORY = re.compile(r"failed to allocate|bad[_ ]alloc|can't start new thread", re.IGNORECASE)


class Setting(str):
    """A setting's name within an error's message, as the library's keyword: `interval_days`."""


# How one interface writes a setting's name.
Spelling = Callable[[str], str]


def as_keyword(name: str) -> str:
    return f"`{name}`"


def as_option(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def as_words(name: str) -> str:
    return f"“{name.replace('_', ' ')}”"


class InputError(ValueError):
    """Bad input or usage. The message names the cause and, where there is one, the remedy.

    A message that names a setting is given in parts, so that each interface can spell the name:

        InputError("Choose one with ", Setting("series"))

    To say more around such an error, pass its parts on: `InputError("Row 3: ", *error.parts)`.
    """

    @property
    def parts(self) -> tuple[str, ...]:
        return self.args

    def spelled(self, spelling: Spelling) -> str:
        return "".join(
            spelling(part) if isinstance(part, Setting) else str(part) for part in self.parts
        )

    def __str__(self) -> str:
        return self.spelled(as_keyword)


class NeedsOptionError(InputError):
    """An error that a setting remedies. A window shows only its `cause`, and asks what to do."""

    remedy: tuple[str, ...] = ()

    @property
    def cause(self) -> str:
        return self.args[0]

    @property
    def parts(self) -> tuple[str, ...]:
        return (self.cause, *self.remedy)


class DoubtfulPriorError(NeedsOptionError):
    remedy = (". If it is the right one, give ", Setting("trust_prior"))


class UnknownIntervalError(NeedsOptionError):
    remedy = ("; give ", Setting("interval_days"))


class EditedResultError(NeedsOptionError):
    remedy = ("; choose a new folder, or give ", Setting("overwrite"), " to discard it")


def explain(error: BaseException, spelling: Spelling = as_option) -> tuple[Cause, str]:
    """The kind of an error, and a message for the user. A "crash" is a fault of the code's."""
    code = getattr(error, "errno", None)
    if isinstance(error, InputError):
        return "bad input", error.spelled(spelling)
    if isinstance(error, MemoryError) or code == errno.ENOMEM or _NO_MEMORY.search(str(error)):
        remedy = "Close other programs, or use fewer workers"
        return "system error", f"There is not enough memory. {remedy}"
    if code == errno.ELOOP or str(error).startswith("Symlink loop"):
        path = getattr(error, "filename", None) or str(error).removeprefix("Symlink loop from ")
        return "bad input", f"{path} is a link that leads back to itself"
    if isinstance(error, OSError):
        return "disk full" if code in (errno.ENOSPC, errno.EDQUOT) else "system error", str(error)
    if isinstance(error, ImportError) and error.name == "LungCADLib.studies":
        return (
            "bad input",
            "This command is not part of the Slicer extension; install LungCAD by pip",
        )
    if isinstance(error, ImportError):
        remedy = "Install it again"
        if sys.platform == "win32" and "DLL" in str(error):
            remedy = "Install the newest Microsoft Visual C++ Redistributable (x64)"
        return "system error", f"A Python package could not be imported ({error}). {remedy}"
    place = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{Path(place.filename).name}, line {place.lineno}"
    return "crash", f"Unexpected {type(error).__name__} in {where}: {error}"


class Fault(NamedTuple):
    """One wrong value: the keys that lead to it, and what is wrong, as "must be a number"."""

    place: tuple[str | int, ...]
    problem: str

    def __str__(self) -> str:
        return f"{'.'.join(map(str, self.place))} {self.problem}".strip()


# What a value must be, by pydantic's type of error or by that type's first word.
_MUST_BE = {
    "greater_than": "above {gt}",
    "greater_than_equal": "at least {ge}",
    "less_than": "below {lt}",
    "less_than_equal": "at most {le}",
    "too_short": "a list of at least {min_length}",
    "too_long": "a list of at most {max_length}",
    "literal_error": "{expected}",
    "int": "a whole number",
    "bool": "true or false",
    "string_type": "text",
    "path_type": "a path",
    "date": "a date, such as 2025-01-31",
    **dict.fromkeys(("float", "finite"), "a number"),
    **dict.fromkeys(("list", "tuple", "set"), "a list"),
    **dict.fromkeys(("dict", "model", "dataclass"), "a group of named values"),
}
_PROBLEMS = {
    "missing": "is missing",
    "json_invalid": "is not whole JSON",
    **dict.fromkeys(("extra_forbidden", "unexpected_keyword_argument"), "is not a known name"),
}


def faults(error: "ValidationError") -> list[Fault]:
    """What pydantic refused, in our own words: "age_years must be at most 120, not 200"."""
    return [Fault(details["loc"], _problem(details)) for details in error.errors()]


def _problem(details: "ErrorDetails") -> str:
    kind, limits = details["type"], details.get("ctx", {})
    if kind == "value_error":  # One of our own checks raised it, with a whole sentence.
        return f"is wrong: {limits['error']}" if details["loc"] else str(limits["error"])
    if kind in _PROBLEMS:
        return _PROBLEMS[kind]
    given = reprlib.repr(details["input"])
    if wanted := _MUST_BE.get(kind) or _MUST_BE.get(kind.split("_")[0]):
        numbers = {name: f"{v:g}" if isinstance(v, float) else v for name, v in limits.items()}
        return f"must be {wanted.format(**numbers)}, not {given}"
    return f"can't be {given}"
