"""The work folder of a training, from which an interrupted run resumes and a finished one goes on.

Each file is named by a digest of all that it depends on, so other data or settings never meet
what an earlier run left.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from LungCADLib.files import whole_file
from LungCADLib.studies.cache import digest


@dataclass(frozen=True)
class WorkFolder:
    folder: Path

    def file(self, kind: str, write: Callable[[Path], None], *inputs: object) -> Path:
        """The file that `write` makes from these inputs. It is written only if it is missing."""
        path = self.folder / kind / digest(*inputs)
        if not path.exists():
            write(path)
        return path

    def saved(self, kind: str, make: Callable[[], bytes], *inputs: object) -> Path:
        """The file with the bytes that `make` gives for these inputs."""

        def write(path: Path) -> None:
            data = make()
            with whole_file(path) as partial:
                partial.write_bytes(data)

        return self.file(kind, write, *inputs)

    def data(self, kind: str, make: Callable[[], bytes], *inputs: object) -> bytes:
        return self.saved(kind, make, *inputs).read_bytes()

    def value(self, kind: str, make: Callable[[], Any], *inputs: object) -> Any:
        """The plain value that `make` works out from these inputs, kept as JSON."""
        return json.loads(self.data(kind, lambda: json.dumps(make()).encode(), *inputs))

    def checkpoint(self, name: str, *inputs: object) -> Path:
        """Where a network's training is saved. The number of steps must not be among `inputs`."""
        return self.folder / name / f"{digest(*inputs)}.pt"

    def model_folder(self, name: str) -> Path:
        return self.folder / name / "model"
