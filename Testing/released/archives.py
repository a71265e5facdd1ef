"""Opening the samples that a released version stored."""

import json
import tarfile
from pathlib import Path


def unpacked(version, folder):
    with tarfile.open(Path(__file__).with_name(f"{version}.tar.xz")) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
    return folder


def written(path):
    return json.loads(path.read_bytes())


def kept_of(now, before):
    """`now` without the keys that were added since `before` was written."""
    if isinstance(before, dict) and isinstance(now, dict):
        return {key: kept_of(now[key], value) for key, value in before.items() if key in now}
    if isinstance(before, list) and isinstance(now, list) and len(now) == len(before):
        return list(map(kept_of, now, before))
    return now
