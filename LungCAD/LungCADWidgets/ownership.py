"""Draws each CT's outlines only in the views that show that CT, whichever module is open.

It runs from start-up, so it imports nothing but Slicer.
"""

from typing import Any

import slicer
import vtk

# The roles by which a CT refers to its results: see `LungCADLib.scene.filing`.
_ROLE, _PRIOR, _PRIOR_NODULES = "lungcad", "lungcadPrior", "lungcadPriorNodules"


def watch() -> None:
    """Follow what each slice view shows, from now on."""

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def added(_scene: Any, _event: str, node: Any) -> None:
        if node.IsA("vtkMRMLSliceCompositeNode"):
            node.AddObserver(vtk.vtkCommand.ModifiedEvent, enforce)

    scene = slicer.mrmlScene
    for layers in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"):
        added(scene, "", layers)
    scene.AddObserver(scene.NodeAddedEvent, added)
    scene.AddObserver(scene.EndImportEvent, enforce)
    scene.AddObserver(scene.StartCloseEvent, _remove_segmentations, -1)  # After the panels let go.


def _remove_segmentations(scene: Any, _event: str) -> None:
    """Remove those that LungCAD made. Slicer 5.12 logs errors as it closes a scene with several."""
    for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode"):
        if node.GetAttribute("LungCAD.Made"):
            scene.RemoveNode(node)


def enforce(*_: object) -> None:
    if slicer.mrmlScene is None or slicer.mrmlScene.IsBatchProcessing():
        return
    for ct in slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode"):
        roles = map(ct.GetNthNodeReferenceRole, range(ct.GetNumberOfNodeReferenceRoles()))
        for role in [role for role in roles if role.startswith(_ROLE)]:
            node = ct.GetNodeReference(role)
            if node and (node.IsA("vtkMRMLSegmentationNode") or node.IsA("vtkMRMLMarkupsNode")):
                _limit(node, ct.GetNodeReference(_PRIOR) if role == _PRIOR_NODULES else ct)


def _limit(node: Any, ct: Any) -> None:
    """Keep a node out of the slice views that show volumes other than `ct`."""
    others = set()
    for layers in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"):
        shown = {layers.GetBackgroundVolumeID(), layers.GetForegroundVolumeID()} - {None, ""}
        if shown and not (ct and ct.GetID() in shown):
            others.add(layers.GetLayoutName())
    views = slicer.util.getNodesByClass("vtkMRMLAbstractViewNode") if others else []
    ids = [view.GetID() for view in views if view.GetLayoutName() not in others]
    display = node.GetDisplayNode()
    if display and list(display.GetViewNodeIDs()) != ids:
        display.SetViewNodeIDs(ids)  # None stands for every view.
