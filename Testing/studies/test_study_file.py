"""Study files as people type them."""

import pytest
from pydantic import BaseModel, ConfigDict

from LungCADLib.errors import InputError
from LungCADLib.studies.study_file import read_study_file, validated


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid")
    table: str
    threshold: float = 0.5


def read(folder, text):
    path = folder / "étude 肺.toml"
    path.write_bytes(text.encode())
    return validated(Settings, read_study_file(path), path)


def test_a_file_saved_on_windows_is_read(tmp_path):
    settings = read(tmp_path, "\ufeff# Mine\r\n\r\ntable = 'my data\\c.csv'\r\nthreshold = 0.7\r\n")
    assert (settings.table, settings.threshold) == ("my data\\c.csv", 0.7)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('table = "C:\\Users\\c.csv"', "backslashes in single"),
        ("table = “c.csv”", "straight quotes"),
        ("table = 'c.csv'\nthreshold = 0,7", "line 2"),
        ("table = 'c.csv'\nthreshhold = 0.7", "threshhold is not a known name"),
    ],
)
def test_a_slip_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)
