"""A form of facts. Each widget is named after its field, and "not said" is a value of its own."""

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

from LungCADLib.review.numbers import typed_number
from LungCADWidgets.panel import quietly

NOT_SAID, AS_MEASURED = "Not said", "As measured"
Choices = Mapping[str, Mapping[Any, str]]
YES_NO = {None: NOT_SAID, True: "Yes", False: "No"}


class Fields:
    """Shows a form's values, and reports changes. `choices` fills each combo box.

    A line of text is passed on as typed, for `value_of`. With `only`, other widgets are left alone.
    """

    def __init__(
        self,
        holder: Any,
        prefix: str,
        choices: Choices,
        changed: Callable[[str, Any], object],
        only: Collection[str] | None = None,
    ) -> None:
        self._choices, self._changed = choices, changed
        self._widgets = {
            name: widget
            for widget in holder.children()
            if (name := widget.objectName.removeprefix(prefix)) != widget.objectName
            and (only is None or name in only)
        }
        for name, widget in self._widgets.items():
            if name in choices:
                widget.addItems(list(choices[name].values()))
                widget.connect("currentIndexChanged(int)", partial(self._chosen, name))
            elif widget.inherits("QCheckBox"):
                widget.connect("toggled(bool)", partial(changed, name))
            else:
                widget.connect("editingFinished()", partial(self._typed, name))

    def show(self, values: Mapping[str, Any], hints: Mapping[str, str] | None = None) -> None:
        """Show these values. `hints` say what counts while a line is empty."""
        for name, widget in self._widgets.items():
            with quietly(widget):
                if name in self._choices:
                    widget.currentIndex = list(self._choices[name]).index(values[name])
                elif widget.inherits("QCheckBox"):
                    widget.checked = values[name]
                elif not widget.modified:  # Or a refresh would wipe what is being typed.
                    value = values[name] or ""
                    widget.text = value if isinstance(value, str) else f"{value:g}"
                    widget.placeholderText = (hints or {}).get(name, NOT_SAID)

    def _chosen(self, name: str, index: int) -> None:
        self._changed(name, list(self._choices[name])[index])

    def _typed(self, name: str) -> None:
        widget = self._widgets[name]
        was_modified, widget.modified = widget.modified, False
        widget.clearFocus()  # This gives the keys back to the review.
        if was_modified:
            self._changed(name, widget.text)


def value_of(name: str, value: Any) -> Any:
    """A field's value. Those whose names end in a unit are typed numbers."""
    unit = name.rpartition("_")[2]
    return typed_number(value, unit) if unit in ("mm", "years") else value


def titled(unset: str, *values: str) -> dict[str | None, str]:
    return {None: unset} | {value: value[0].upper() + value[1:] for value in values}
