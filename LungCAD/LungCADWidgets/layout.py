"""The arrangements of the views in a read. They are added at start-up, for saved scenes' sake."""

from functools import cache
from typing import Any

import qt
import slicer

BOTH_SCANS, ONE_MARK, MANY_MARKS = 7301, 7302, 7303
WHOLE_LUNGS = slicer.vtkMRMLLayoutNode.SlicerLayoutOneUpRedSliceView
CLOSE_UP = "Close-up"
# Today's views, and the views of the prior that follow them.
PAIRED_VIEWS, PRIOR_VIEWS = (CLOSE_UP, "Red"), ("Close-up+", "Red+")

_SLICES = {
    CLOSE_UP: ("Axial", "Close-up", "#8CB4D9"),
    "Close-up+": ("Axial", "Prior", "#C6DAEC"),
    "Red": ("Axial", "R", "#F34A33"),
    "Red+": ("Axial", "R+", "#F9A99F"),
    "Green": ("Coronal", "G", "#6EB04B"),
    "Yellow": ("Sagittal", "Y", "#EDD54C"),
}
_SLICE_VIEW = """<view class="vtkMRMLSliceNode" singletontag="{}" horizontalStretch="1">
<property name="orientation" action="default">{}</property>
<property name="viewlabel" action="default">{}</property>
<property name="viewcolor" action="default">{}</property></view>"""
_3D_VIEW = """<view class="vtkMRMLViewNode" singletontag="1" horizontalStretch="1">
<property name="viewlabel" action="default">1</property></view>"""
_SHEET = "LungCADSheet"


@cache
def sheet() -> Any:
    """The label that takes the views' place in `MANY_MARKS`."""
    return qt.QLabel()


@cache  # As the home module, LungCAD opens before the start-up is complete.
def register() -> None:
    if not (manager := slicer.app.layoutManager()):
        return
    factory = slicer.qSlicerSingletonViewFactory(manager)
    factory.setTagName(_SHEET)
    factory.setWidget(sheet())
    manager.registerViewFactory(factory)
    layouts = {
        ONE_MARK: _two_rows((CLOSE_UP, "Red"), ("Green", "Yellow", "3D")),
        BOTH_SCANS: _two_rows((CLOSE_UP, "Close-up+"), ("Red", "Red+", "Green")),
        MANY_MARKS: f'<layout type="vertical"><item><{_SHEET}/></item></layout>',
    }
    for id, description in layouts.items():
        manager.layoutLogic().GetLayoutNode().AddLayoutDescription(id, description)


def _two_rows(upper: tuple[str, ...], lower: tuple[str, ...]) -> str:
    rows = f"<item>{_row(upper)}</item><item>{_row(lower)}</item>"
    return f'<layout type="vertical">{rows}</layout>'


def _row(names: tuple[str, ...]) -> str:
    views = (
        _SLICE_VIEW.format(name, *_SLICES[name]) if name in _SLICES else _3D_VIEW for name in names
    )
    return f'<layout type="horizontal">{"".join(f"<item>{view}</item>" for view in views)}</layout>'
