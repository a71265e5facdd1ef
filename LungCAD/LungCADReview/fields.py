"""A form of facts. Each widget is named after its field, and "not said" is a value of its own."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from LungCADWidgets.panel import quietly

NOT_SAID, AS_MEASURED = "Not said", "As measured"
Choices = Mapping[str, Mapping[Any, str]]
YES_NO = {None: NOT_SAID, True: "Yes", False: "No"}


class Fields:
    """`choices` has the values and titles of each combo box. A spin box's 0 is "not said"."""

    def __init__(
        self, holder: Any, prefix: str, choices: Choices, changed: Callable[[str, Any], object]
    ) -> None:
        self._choices, self._changed = choices, changed
        self._widgets = {
            widget.objectName.removeprefix(prefix): widget
            for widget in holder.children()
            if widget.objectName.startswith(prefix)
        }
        for name, widget in self._widgets.items():
            if name in choices:
                widget.addItems(list(choices[name].values()))
                widget.connect("currentIndexChanged(int)", partial(self._chosen, name))
            elif widget.inherits("QCheckBox"):
                widget.connect("toggled(bool)", partial(changed, name))
            else:
                widget.connect("valueChanged(double)", partial(self._typed, name))

    def show(self, values: Mapping[str, Any]) -> None:
        for name, widget in self._widgets.items():
            with quietly(widget):
                if name in self._choices:
                    widget.currentIndex = list(self._choices[name]).index(values[name])
                elif widget.inherits("QCheckBox"):
                    widget.checked = values[name]
                else:
                    widget.value = values[name] or 0

    def _chosen(self, name: str, index: int) -> None:
        self._changed(name, list(self._choices[name])[index])

    def _typed(self, name: str, value: float) -> None:
        self._changed(name, value or None)


def titled(unset: str, *values: str) -> dict[str | None, str]:
    return {None: unset} | {value: value[0].upper() + value[1:] for value in values}
