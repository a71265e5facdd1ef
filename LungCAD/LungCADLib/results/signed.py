"""Keeping every signed version of a result when its folder is replaced."""

import json
import shutil
import zipfile
from pathlib import Path
from typing import Any

from LungCADLib.errors import InputError

FINDINGS_FILE = "findings.json"
# These hold the CT, which is large and the same in every version.
_NOT_KEPT = {"chest.zip", "prior-chest.zip", "scene.mrb"}


def signed_versions(folder: Path) -> list[Path]:
    """The signed versions that a result has replaced, the oldest first. Each is a zip of files."""
    return sorted(folder.glob("signed-*.zip"), key=lambda path: (len(path.name), path.name))


def keep_signed_versions(old: Path, new: Path) -> None:
    """Give `new`, which is about to replace `old`, all that was ever signed there."""
    before, versions = stored_fields(old), signed_versions(old)
    # If its findings are damaged, a PDF is the sign that a result was signed.
    signature = before.get("signed") if before else (old / "report.pdf").exists()
    if not (signature or versions):
        return
    after = stored_fields(new)
    if before and before["scan"]["signature"] != after["scan"]["signature"]:
        raise InputError(f"{old} holds a signed report of another scan; choose a new folder")
    for version in versions:
        shutil.copy2(version, new)
    if signature and signature != after["signed"]:
        left_out = _NOT_KEPT | {version.name for version in versions}
        path = new / f"signed-{len(signed_versions(new)) + 1}.zip"
        with zipfile.ZipFile(path, "x", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
            for file in sorted(old.iterdir()):
                if file.name not in left_out:
                    archive.write(file, file.name)


def stored_fields(folder: Path) -> dict[str, Any]:
    """A result's findings as plain JSON, of whichever version. Empty if they can't be read."""
    try:
        return dict(json.loads((folder / FINDINGS_FILE).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
