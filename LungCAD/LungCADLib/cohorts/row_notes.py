"""The notes beside a cohort's table of features or scores, which say how each row went."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from LungCADLib.errors import InputError
from LungCADLib.file_kinds import kind_of
from LungCADLib.tables import write_table


@dataclass(frozen=True)
class RowNote:
    """What became of a row. `status` is ok, failed, or a word for values with a `message`."""

    id: str
    status: str
    message: str
    reasons: str = ""


def notes_path(out: Path) -> Path:
    return out.with_name(f"{out.stem}.notes.csv")


def check_out(out: Path, what: str, *inputs: Path) -> None:
    """Refuses to write `what` over an input, a folder, or a file that is no table."""
    if out.is_dir():
        raise InputError(f"{out} is a folder; name a CSV file for the {what}")
    if kind_of(out) == "a workbook":
        raise InputError(f"The {what} are written as CSV; name a file that ends in .csv, not {out}")
    for path in (out, notes_path(out)):
        if path.exists() and any(given.exists() and path.samefile(given) for given in inputs):
            raise InputError(f"The {what} would overwrite {path}; choose another name")
    if out.suffix.lower() != ".csv" and out.is_file():
        raise InputError(f"The {what} would overwrite {out}, which is not a CSV file")


def write_notes(out: Path, notes: Sequence[RowNote], *more_columns: str) -> None:
    write_table(notes_path(out), map(asdict, notes), ["id", "status", "message", *more_columns])
