"""Two scans side by side, axial over coronal. Three views abreast would not fit a laptop."""

import slicer

BOTH_SCANS = 7301
PAIRED_VIEWS, PRIOR_VIEWS = ("Red", "Green"), ("Red+", "Green+")
_VIEW = """<item><view class="vtkMRMLSliceNode" singletontag="{}">
<property name="orientation" action="default">{}</property>
<property name="viewlabel" action="default">{}</property>
<property name="viewcolor" action="default">{}</property>
</view></item>"""
_ROWS = (
    (("Red", "Axial", "R", "#F34A33"), ("Red+", "Axial", "R+", "#F9A99F")),
    (("Green", "Coronal", "G", "#6EB04B"), ("Green+", "Coronal", "G+", "#C6E0B8")),
)


def register() -> None:
    """Add the layout. This is done at start-up, since a saved scene may ask for it."""
    rows = ("".join(_VIEW.format(*view) for view in row) for row in _ROWS)
    items = "".join(f'<item><layout type="horizontal">{row}</layout></item>' for row in rows)
    if manager := slicer.app.layoutManager():
        layouts = manager.layoutLogic().GetLayoutNode()
        layouts.AddLayoutDescription(BOTH_SCANS, f'<layout type="vertical">{items}</layout>')
