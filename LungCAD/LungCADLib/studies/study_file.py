"""Reading a study's TOML file. Its `kind` says which settings it holds."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, ValidationInfo

from LungCADLib.errors import InputError, faults
from LungCADLib.tables import read_text, typed_path

Settings = TypeVar("Settings", bound=BaseModel)


def _beside_study(path: Path, info: ValidationInfo) -> Path:
    return typed_path((info.context or {}).get("folder", Path()), str(path))


StudyPath = Annotated[Path, AfterValidator(_beside_study)]


class Section(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False
    )


def read_study_file(path: Path) -> dict[str, Any]:
    if path.suffix.lower() in (".csv", ".tsv"):
        raise InputError(f"{path} is a table, not a study file (TOML); put its name in one")
    try:
        return tomllib.loads(read_text(path, "a study file (TOML)", "UTF-8"))
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path.name} is not valid TOML: {error}. Text goes in straight quotes, and a path "
            "with backslashes in single ones"
        ) from error


def validated(kind: type[Settings], given: dict[str, Any], path: Path) -> Settings:
    """Check a study file's values as settings of one kind. Paths start from its folder."""
    try:
        return kind.model_validate(given, context={"folder": path.parent})
    except ValidationError as error:
        lines = [f"{path.name} is not a valid study:", *map(str, faults(error))]
        raise InputError("\n  ".join(lines)) from error
