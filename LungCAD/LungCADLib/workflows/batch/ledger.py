"""The hidden folder in which a batch remembers headers, scans and tables between runs."""

import json
import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from LungCADLib.errors import InputError
from LungCADLib.files import locked, recover_folders, remove_folder
from LungCADLib.imaging.catalogue.walking import BATCH_FOLDER
from LungCADLib.results.manifest import folder_entries

# No result depends on it, so another format starts a new file.
_DATABASE = "ledger-1.sqlite"
# The summary's rows, as far as they are known without opening the results.
SCANS_KEY = "scans"


def scratch_of(out: Path) -> Path:
    """A folder on the output's disk that each run empties."""
    return out / BATCH_FOLDER / "scratch"


class Ledger:
    """JSON values by key, on disk so that memory does not grow with an archive's files."""

    def __init__(self, out: Path, database: sqlite3.Connection) -> None:
        self.out = out
        self.folder = out / BATCH_FOLDER
        self.scratch = scratch_of(out)
        self._database = database
        database.execute("CREATE TABLE IF NOT EXISTS facts (key TEXT PRIMARY KEY, value TEXT)")

    def get(self, key: str) -> Any:
        row = self._database.execute("SELECT value FROM facts WHERE key = ?", (key,)).fetchone()
        return json.loads(row[0]) if row else None

    def starting_with(self, start: str) -> list[Any]:
        """The values of all keys that start so, in the order of the keys."""
        query = "SELECT value FROM facts WHERE key >= ? AND key < ? ORDER BY key"
        return [json.loads(row[0]) for row in self._database.execute(query, (start, f"{start}~"))]

    def update(self, values: Mapping[str, object]) -> None:
        """Store all of them or none."""
        rows = [(key, json.dumps(value, default=str)) for key, value in values.items()]
        with self._database:
            self._database.executemany("REPLACE INTO facts VALUES (?, ?)", rows)


@contextmanager
def open_ledger(
    out: Path, clear: bool = True, wait_seconds: float | None = None
) -> Iterator[Ledger]:
    """Claim `out` for this run, and with `clear` remove what a killed one has left."""
    folder = out / BATCH_FOLDER
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file; the output must be a folder")
    if out.exists() and not folder.is_dir() and (others := folder_entries(out)):
        raise InputError(
            f"{out} holds {others[0].name}, and is not an earlier batch; choose a new folder"
        )
    folder.mkdir(parents=True, exist_ok=True)
    # SQLite's own locks fail on some cluster file systems, and ours is enough.
    address = f"file:{quote(os.fsencode(folder / _DATABASE))}?nolock=1"
    try:
        with (
            locked(folder / "lock", out, wait_seconds),
            closing(sqlite3.connect(address, uri=True)) as database,
        ):
            ledger = Ledger(out, database)
            if clear:
                remove_folder(ledger.scratch)
                recover_folders(out)
            ledger.scratch.mkdir(exist_ok=True)
            yield ledger
    except sqlite3.DatabaseError as error:
        raise OSError(
            f"{folder / _DATABASE} cannot be used ({error}). Unless the disk is full, delete "
            "that file; no result is lost"
        ) from error
