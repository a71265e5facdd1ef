"""The scene's segments as a tree, in which the readers' are ticked."""

from collections.abc import Callable
from typing import Any

import qt
import slicer

from LungCADLib.scene.fusion import FusionLogic
from LungCADLib.scene.nodes import Node
from LungCADWidgets.panel import delayed, quietly

Chosen = dict[Node, list[str]]


def segmentations() -> list[Node]:
    nodes = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    return [node for node in nodes if not node.GetHideFromEditors()]


class ReaderTree:
    def __init__(self, tree: Any, changed: Callable[[Chosen], None]) -> None:
        self._tree, self._changed = tree, changed
        self._items: list[tuple[Node, str, Any]] = []
        self._shown: object = None
        # Ticking a segmentation changes each of its items in turn.
        self._timer = delayed(tree, 0, self._report)
        tree.itemChanged.connect(lambda *_: self._timer.start())

    def show(self, offered: list[Node], chosen: Chosen) -> None:
        content = {
            node: {id: _name(node, id) for id in FusionLogic.reader_ids(node)} for node in offered
        }
        shown = ([node.GetName() for node in offered], content, chosen)
        if shown == self._shown or self._timer.active:
            return
        self._shown, self._items = shown, []
        with quietly(self._tree):
            self._tree.clear()
            for node, names in content.items():
                if names:
                    self._add(node, names, chosen.get(node, []))
            self._tree.expandAll()

    def _add(self, node: Node, names: dict[str, str], ticked: list[str]) -> None:
        parent = qt.QTreeWidgetItem(self._tree, [node.GetName()])
        parent.setFlags(parent.flags() | qt.Qt.ItemIsAutoTristate)
        for id, name in names.items():
            item = qt.QTreeWidgetItem(parent, [name])
            swatch = qt.QPixmap(12, 12)
            swatch.fill(qt.QColor.fromRgbF(*node.GetSegmentation().GetSegment(id).GetColor()))
            item.setIcon(0, qt.QIcon(swatch))
            item.setCheckState(0, qt.Qt.Checked if id in ticked else qt.Qt.Unchecked)
            self._items.append((node, id, item))

    def _report(self) -> None:
        chosen: Chosen = {}
        for node, id, item in self._items:
            if item.checkState(0) == qt.Qt.Checked:
                chosen.setdefault(node, []).append(id)
        self._changed(chosen)


def _name(node: Node, id: str) -> str:
    return node.GetSegmentation().GetSegment(id).GetName()
