"""Saying what a path is, when it is not what a command needs."""

import errno
from pathlib import Path

from LungCADLib.errors import InputError

WORKBOOK_ENDINGS = (".xlsx", ".xlsm")
TABLE_ENDINGS = (".csv", ".tsv", ".txt", *WORKBOOK_ENDINGS)
_KINDS = {
    "a table or a text": (".csv", ".tsv", ".txt"),
    "a workbook": (*WORKBOOK_ENDINGS, ".xls", ".ods", ".numbers"),
    "a study file": (".toml",),
    "a JSON file": (".json",),
    "an XML file": (".xml",),
    "a document": (".pdf", ".html", ".doc", ".docx", ".rtf"),
    "a picture without a place in the patient": (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff"),
    "an array without geometry": (".npy", ".npz", ".mat", ".h5"),
    "an image": (".nrrd", ".nhdr", ".nii", ".nii.gz", ".mha", ".mhd"),
    "the voxels of an image, without their header": (".raw", ".zraw", ".raw.gz"),
    "DICOM": (".dcm", ".ima"),
    "a Slicer scene": (".mrb", ".mrml"),
    "a surface model": (".stl", ".obj", ".ply", ".vtp"),
    "an archive": (".zip", ".7z", ".rar", ".tar", ".tar.gz", ".tgz"),
}
TEXT_KINDS = (None, "a table or a text", "a study file")


def check_exists(path: Path) -> None:
    """Raise InputError, with the cause, unless there is a file or a folder at `path`."""
    try:
        path.stat()
    except OSError as error:
        if error.errno == errno.ELOOP:
            cause = "is a loop of symbolic links"
        elif isinstance(error, FileNotFoundError | NotADirectoryError):
            cause = (
                "is a link to a file that does not exist" if path.is_symlink() else "does not exist"
            )
        else:
            cause = f"cannot be opened: {error.strerror}"
        raise InputError(f"{path} {cause}") from error


def kind_of(path: Path) -> str | None:
    """What a path is, going by its ending."""
    if path.is_dir():
        return "a folder"
    return next((kind for kind, ends in _KINDS.items() if path.name.lower().endswith(ends)), None)


def wrong_kind(path: Path, wanted: str) -> InputError:
    """The error for a path that is not `wanted`, such as "a CSV table"."""
    kind = kind_of(path)
    return InputError(f"{path} is {f'{kind}, ' if kind else ''}not {wanted}")
