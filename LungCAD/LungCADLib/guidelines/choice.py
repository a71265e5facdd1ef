"""The guidelines that LungCAD knows, and which of them an exam is rated by."""

from typing import Literal

from LungCADLib.guidelines import bts, fleischner, lung_rads
from LungCADLib.guidelines.advice import Guideline

# Those that a user can ask for by name, in place of the one that the exam's purpose calls for.
BY_NAME = {
    "bts": bts.GUIDELINE,
}
GuidelineName = Literal[*BY_NAME]  # type: ignore[valid-type]


def guideline_for(purpose: str | None, name: str | None) -> Guideline:
    """The guideline of that name or, without a name, the usual one for an exam's purpose."""
    if name:
        return BY_NAME[name]
    return fleischner.GUIDELINE if purpose == "incidental" else lung_rads.GUIDELINE
