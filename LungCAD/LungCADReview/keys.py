"""The review's keys. Each presses a button, and only on the tabs where its effect can be seen."""

from typing import Any

import qt
import slicer

from LungCADReview.session import Session

_NODULES, _ANY = ("nodulesTab",), ()
_OUTLINES = ("nodulesTab", "outlineTab")
_VIEWS = ("nodulesTab", "outlineTab", "priorTab")
# Slicer's slice views have B, F, G, R, T and V.
_KEYS = {
    "A": ("acceptButton", _NODULES),
    "X": ("rejectButton", _NODULES),
    "Y": ("confirmButton", _NODULES),
    "C": ("addButton", _NODULES),
    "L": ("fact_lungs_read", _NODULES),
    "S": ("signButton", ("nodulesTab", "reportTab")),
    "N": ("nextButton", _VIEWS),
    "P": ("previousButton", _VIEWS),
    **dict.fromkeys("+=", ("growButton", _OUTLINES)),
    "-": ("shrinkButton", _OUTLINES),
    "M": ("slabButton", _ANY),
    "W": ("windowButton", _ANY),
    "H": ("hideButton", _ANY),
    "Ctrl+N": ("nextCaseButton", _ANY),
    "Ctrl+Z": ("undoButton", _ANY),
    **dict.fromkeys(("Ctrl+Y", "Ctrl+Shift+Z"), ("redoButton", _ANY)),
}


class Keys:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._shortcuts = [
            (shortcut(key, getattr(session.ui, button).click), tabs)
            for key, (button, tabs) in _KEYS.items()
        ]

    def refresh(self) -> None:
        ui = self._session.ui
        for key, tabs in self._shortcuts:
            key.enabled = self._session.is_on(*(getattr(ui, tab) for tab in tabs))


def shortcut(key: str, action: Any) -> Any:
    """A key on the main window, so that it works with the pointer in a view. It starts disabled."""
    made = qt.QShortcut(qt.QKeySequence(key), slicer.util.mainWindow())
    made.autoRepeat = made.enabled = False
    made.activated.connect(lambda: action())
    return made
