"""A site's defaults, which Slicer's settings remember from one day to the next."""

from functools import partial
from typing import Any

import slicer

from LungCADLib.guidelines.choice import BY_NAME
from LungCADLib.pacs.destination import OWN_TITLE
from LungCADReview.fields import NOT_SAID, Choices, Fields

EXAM_CHOICES: Choices = {
    "purpose": {None: NOT_SAID, "screening": "Screening", "incidental": "Incidental"},
    "guideline": {None: "Lung-RADS or Fleischner"}
    | {name: one.title for name, one in BY_NAME.items()},
}
_TEXTS = ("reader", "organization", "pacs", "pacs_title", "own_title")


class Site:
    """Values by name: the form's `site_` widgets, `export_folder` and `worklist_folder`."""

    def __init__(self, ui: Any) -> None:
        self._ui = ui
        self._choices = Fields(ui.siteBox, "site_", EXAM_CHOICES, self.__setitem__, EXAM_CHOICES)
        self._choices.show(self.exam_defaults)
        if not self["own_title"]:  # A PACS that was set up for 0.2.0 knows it as STORESCU.
            self["own_title"] = "STORESCU" if self["pacs"] else OWN_TITLE
        for name in _TEXTS:
            field = getattr(ui, f"site_{name}")
            field.text = self[name]
            field.connect("textChanged(QString)", partial(self.__setitem__, name))
            field.connect("returnPressed()", field.clearFocus)

    def __getitem__(self, name: str) -> str:
        return (slicer.app.userSettings().value(f"LungCAD/{name}") or "").strip()

    def __setitem__(self, name: str, value: str | None) -> None:
        slicer.app.userSettings().setValue(f"LungCAD/{name}", value or "")

    @property
    def exam_defaults(self) -> dict[str, str | None]:
        return {
            name: self[name] if self[name] in choices else None
            for name, choices in EXAM_CHOICES.items()
        }
