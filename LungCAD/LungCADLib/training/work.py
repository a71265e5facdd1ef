"""A folder of finished steps, from which an interrupted training resumes."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path

from LungCADLib.errors import InputError
from LungCADLib.files import whole_file


class Work:
    def __init__(self, folder: Path, settings: Mapping[str, object]) -> None:
        """Refuses a folder that was filled under other `settings`."""
        self.folder = folder
        stamp = json.dumps(settings, indent=2, sort_keys=True).encode()
        if self.step("settings.json", lambda: stamp) != stamp:
            raise InputError(
                f"{folder} holds the work of a run with other data or settings; "
                "delete it or choose another --work"
            )

    def step(self, name: str, make: Callable[[], bytes]) -> bytes:
        path = self.folder / name
        if not path.exists():
            result = make()
            with whole_file(path) as partial:
                partial.write_bytes(result)
        return path.read_bytes()
