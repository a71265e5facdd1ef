"""A result's files held in memory, so that it stays what it was when it was loaded."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from LungCADLib.findings.types import Findings
from LungCADLib.results.manifest import FINDINGS_FILE, folder_entries


@dataclass(frozen=True)
class Snapshot:
    """The bytes of each file in `folder`, by name."""

    folder: Path
    files: dict[str, bytes] = field(repr=False)

    @classmethod
    def of(cls, folder: Path) -> "Snapshot":
        paths = filter(Path.is_file, folder_entries(folder))
        return cls(folder, {path.name: path.read_bytes() for path in paths})

    @property
    def findings(self) -> Findings:
        return Findings.model_validate_json(self.files[FINDINGS_FILE])

    @property
    def revision(self) -> str:
        """What `manifest.revision` gave for the folder at that time."""
        return hashlib.sha256(self.files[FINDINGS_FILE]).hexdigest()

    def write_to(self, folder: Path) -> None:
        for name, content in self.files.items():
            (folder / name).write_bytes(content)

    @contextmanager
    def unpacked(self, name: str) -> Iterator[Path]:
        """Yield a temporary folder with one of the files, for a reader that needs a path."""
        with TemporaryDirectory(prefix="lungcad-") as folder:
            if name in self.files:
                Path(folder, name).write_bytes(self.files[name])
            yield Path(folder)
