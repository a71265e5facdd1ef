"""The signed reads that a PACS does not have yet. They are remembered until it has them."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from LungCADLib.errors import InputError
from LungCADLib.files import whole_file
from LungCADLib.pacs.destination import Destination
from LungCADLib.results.folder import read_findings

# A note holds one folder's path. Its ending gives the version of that format.
_ENDING = ".unsent-1"


class Outbox:
    """Keeps a note in the folder `notes` for each unsent result, so a restart forgets none."""

    def __init__(self, notes: Path) -> None:
        self._notes = notes

    @property
    def unsent(self) -> list[Path]:
        """The result folders, starting with the one that was tried longest ago."""
        tried = {}
        for note in self._notes.glob(f"[!.]*{_ENDING}"):  # A hidden one is not whole yet.
            with suppress(FileNotFoundError, PermissionError):  # Another thread is sending it.
                tried[Path(os.fsdecode(note.read_bytes()))] = note.stat().st_mtime_ns
        return sorted(tried, key=tried.__getitem__)

    def add(self, folder: Path) -> None:
        """Note a result as unsent. Do this first, so that no failure can leave it forgotten."""
        self._notes.mkdir(parents=True, exist_ok=True)
        with whole_file(self._note(folder)) as note:
            note.write_bytes(os.fsencode(folder.resolve()))

    def send(self, folder: Path, pacs: Destination) -> str:
        """Send one signed result, and say what was stored. If it fails, it stays in the outbox."""
        from LungCADLib.pacs.sending import send_result

        self.add(folder)
        if not read_findings(folder).signed:
            raise InputError(f"{folder} is being amended, and will be sent once it is signed")
        delivery = send_result(folder, pacs)
        if not delivery.is_settled:
            raise InputError(f"The read is saved, but the PACS did not take it. {delivery.summary}")
        self._note(folder).unlink(missing_ok=True)
        return delivery.summary

    def retry(self, pacs: Destination) -> None:
        """Send the unsent results in turn. The first that fails raises, and goes to the back."""
        for folder in self.unsent:
            # A missing parent may be a drive that will be back, but this result was deleted.
            if folder.parent.is_dir() and not folder.exists():
                self._note(folder).unlink(missing_ok=True)
            else:
                self.send(folder, pacs)

    def _note(self, folder: Path) -> Path:
        name = hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:16]
        return self._notes / f"{name}{_ENDING}"
