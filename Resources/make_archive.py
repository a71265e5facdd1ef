#!/usr/bin/env python3
"""Pack LungCAD for the Extension Manager's "Install from file". It needs no build of Slicer."""

import argparse
import json
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MODULES = ("LungCAD", "LungCADDetect", "LungCADFusion")
# Training and studies need packages that Slicer lacks, so only pip installs them.
_NOT_INSTALLED = re.compile(
    r"__pycache__|\.egg-info|(^|/)\.|^CMakeLists\.txt$|^LungCADLib/(studies|training)/"
)


def installed_files(module: str) -> Iterator[str]:
    for path in sorted((ROOT / module).rglob("*")):
        name = path.relative_to(ROOT / module).as_posix()
        if path.is_file() and not _NOT_INSTALLED.search(name):
            yield name


def description() -> str:
    """Make the .s4ext file, from what CMake and the catalogue entry say."""
    cmake = (ROOT / "CMakeLists.txt").read_text(encoding="utf-8")
    entry = json.loads((ROOT / "Resources" / "LungCAD.json").read_bytes())
    fields = {
        key.lower(): value for key, value in re.findall(r'set\(EXTENSION_(\w+) "(.*)"', cmake)
    }
    fields |= {"scm": "git", "scmurl": entry["scm_url"], "category": entry["category"]}
    source = (ROOT / "LungCAD" / "LungCADLib" / "__init__.py").read_text(encoding="utf-8")
    # The Extension Manager shows this as the version.
    (fields["scmrevision"],) = re.findall(r'^__version__ = "(.*)"', source, re.MULTILINE)
    return "".join(f"{key} {value}\n" for key, value in fields.items())


def write_archive(folder: Path, slicer: str, macos_revision: int | None = None) -> Path:
    top = base = f"LungCAD-Slicer-{slicer}"
    if macos_revision:
        top += f"-macos-{macos_revision}"
        base = f"{top}/Slicer.app/Contents/Extensions-{macos_revision}/LungCAD"
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / f"{top}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(f"{base}/share/Slicer-{slicer}/LungCAD.s4ext", description())
        archive.write(ROOT / "LICENSE.txt", f"{base}/share/Slicer-{slicer}/LICENSE.txt")
        for module in MODULES:
            for name in installed_files(module):
                target = f"{base}/lib/Slicer-{slicer}/qt-scripted-modules/{name}"
                archive.write(ROOT / module / name, target)
    return folder / f"{top}.zip"


def _release(version: str) -> str:
    if not (match := re.fullmatch(r"(\d+\.\d+)(\.\d+)?", version)):
        raise argparse.ArgumentTypeError(f"'{version}' is not a version such as 5.12")
    return match[1]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slicer", type=_release, default="5.12", help="Slicer's version (5.12)")
    parser.add_argument("--macos-revision", type=int, help="on macOS, the revision in About Slicer")
    parser.add_argument("--out", type=Path, default=ROOT / "dist", help="a folder (dist)")
    arguments = parser.parse_args()
    print(write_archive(arguments.out, arguments.slicer, arguments.macos_revision))
