"""Which of the scans that another detector's file lists is the one being analysed."""

import re
from collections.abc import Callable, Iterable
from difflib import SequenceMatcher
from pathlib import Path, PureWindowsPath

from LungCADLib.errors import InputError
from LungCADLib.imaging.image_files import image_suffix
from LungCADLib.imaging.patients import patient_code
from LungCADLib.imaging.scan import Scan

_UID = re.compile(r"\d+(-\d+){3,}")
_LEAST_LIKENESS = 0.75


def names_of_scan(
    listed: Iterable[str], file_name: str, scan: Scan, warn: Callable[[str], None]
) -> set[str]:
    """The entries of `listed` that name `scan`, by its series UID, its file or its folder.

    Letter case, separators, leading zeros and an image's ending make no difference. An entry that
    only comes close is named in a warning or, if none matches, in an error.
    """
    codes = {entry: _code(entry) for entry in listed}
    own = [_code(scan.name)]
    if scan.series:
        own += [_code(scan.series.uid), _code(scan.series.files[0].location.parent.name)]
    wanted = next((code for code in own if code and code in codes.values()), own[0])
    ours = [entry for entry, code in codes.items() if code == wanted]
    others = {entry: code for entry, code in codes.items() if code != wanted}
    folders = {PureWindowsPath(entry).parent: entry for entry in ours}
    folders.pop(PureWindowsPath(), None)
    if len(folders) > 1:
        first, second, *_ = folders.values()
        raise InputError(
            f"{file_name} has marks for both {first!r} and {second!r}, and either could be this "
            "scan. Give a file with this scan's marks alone"
        )

    close = [entry for entry in others if _is_close(entry, wanted)]
    if ours:
        if close:
            warn(
                f"The marks that {file_name} has for {', '.join(map(repr, close[:3]))} are left "
                f"out, since this scan is {ours[0]!r}."
            )
        return set(ours)
    is_named_otherwise = set(map(_pattern, others.values())).isdisjoint(map(_pattern, own))
    if close or len(set(others.values())) == 1 or is_named_otherwise:
        raise InputError(
            f"{file_name} has no marks for this scan, which is {scan.name!r}, but has some for "
            f"{[*close, *others][0]!r}. Name the scan by its series UID or its file's name or, "
            "in a file for one scan, leave the name out"
        )
    warn(f"{file_name} lists {len(others)} other scans, and has no marks for this one.")
    return set()


def _code(entry: str) -> str:
    """The last part of a path from any system, without an image's ending, in one spelling."""
    last = PureWindowsPath(entry).name.casefold()
    return patient_code(last.removesuffix(image_suffix(Path(last))))


def _pattern(code: str) -> str:
    """What the names of one cohort have in common."""
    return "a UID" if _UID.fullmatch(code) else re.sub(r"\d+", "0", code)


def _is_close(entry: str, own: str) -> bool:
    """Whether an entry could be our code with something added, a part lost, or a typing slip."""
    code = _code(entry)
    if f"-{code}-" in f"-{own}-" or f"-{own}-" in f"-{code}-":
        return True
    # In a cohort's file, a name that differs only in its numbers is another scan's.
    if _pattern(code) == _pattern(own):
        return False
    return (
        re.search(rf"(?<!\d){re.escape(own)}(?!\d)", patient_code(entry)) is not None
        or SequenceMatcher(None, code, own).ratio() >= _LEAST_LIKENESS
    )
