"""A list of the scene's CTs, each with its patient and date."""

from collections.abc import Callable, Mapping
from typing import Any

import slicer

from LungCADLib.review.identity import Identity
from LungCADLib.scene.filing import filed_volumes
from LungCADLib.scene.nodes import Node
from LungCADLib.scene.scans import identity_of


def file_for_instance(uid: str) -> str:
    database = slicer.dicomDatabase
    return database.fileForInstance(uid) if database and database.isOpen else ""


def scene_cts() -> list[Node]:
    """The scalar volumes, without a prior's copy, a heat map or a filter's response."""
    filed = filed_volumes(slicer.mrmlScene)
    helpers = [node for ct in filed for node in ct.everything()]
    return [
        ct.volume
        for ct in filed
        if ct.volume.GetClassName() == "vtkMRMLScalarVolumeNode"
        and not (ct.volume.GetHideFromEditors() or ct.volume in helpers)
    ]


class Identities:
    """Whose each CT is. A file is read only once, or again when its node gains an attribute."""

    def __init__(self) -> None:
        self._known: dict[Node, tuple[tuple[str, ...], Identity]] = {}

    def of(self, volume: Node) -> Identity:
        attributes = volume.GetAttributeNames()
        if volume not in self._known or self._known[volume][0] != attributes:
            self._known = {ct: known for ct, known in self._known.items() if ct.GetScene()}
            self._known[volume] = attributes, identity_of(volume, file_for_instance)
        return self._known[volume][1]

    def title(self, volume: Node) -> str:
        return self.of(volume).title(volume.GetName())


class Selector:
    """A combo box of titled values. `chosen` is called only for the user's own choice."""

    def __init__(self, box: Any, chosen: Callable[[Any], object]) -> None:
        self._box, self._titles = box, dict[Any, str]()
        box.connect("activated(int)", lambda index: chosen(list(self._titles)[index]))

    def show(self, titles: Mapping[Any, str], current: Any) -> None:
        if list(titles.items()) != list(self._titles.items()):
            self._titles = dict(titles)
            self._box.clear()
            self._box.addItems(list(titles.values()))
            view = self._box.view()
            view.setMinimumWidth(view.sizeHintForColumn(0) + 20)
        self._box.currentIndex = list(titles).index(current) if current in titles else -1
