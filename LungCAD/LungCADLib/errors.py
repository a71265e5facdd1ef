"""The errors that are the user's to fix, and plain words for any other."""

import errno
import re
import sys
import traceback
from pathlib import Path
from typing import Literal

Cause = Literal["bad input", "disk full", "system error", "crash", "killed", "timeout", "cancelled"]

# How ITK, onnxruntime and Python's threads say it, none of which raises MemoryError.
_NO_MEMORY = re.compile(r"failed to allocate|bad[_ ]alloc|can't start new thread", re.IGNORECASE)


class InputError(ValueError):
    """Bad input or usage. The message names the cause and, where there is one, the remedy."""


class NeedsOptionError(InputError):
    """An error that an option of the command remedies. A window shows only its `cause`."""

    remedy = ""

    @property
    def cause(self) -> str:
        return self.args[0]

    def __str__(self) -> str:
        return self.cause + self.remedy


class DoubtfulPriorError(NeedsOptionError):
    remedy = ". If it is the right one, give --trust-prior"


class UnknownIntervalError(NeedsOptionError):
    remedy = "; give --interval-days"


class EditedResultError(NeedsOptionError):
    remedy = "; choose a new folder, or give --overwrite to discard it"


def explain(error: BaseException) -> tuple[Cause, str]:
    """The kind of an error, and a message for the user. A "crash" is a fault of the code's."""
    code = getattr(error, "errno", None)
    if isinstance(error, InputError):
        return "bad input", str(error)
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
