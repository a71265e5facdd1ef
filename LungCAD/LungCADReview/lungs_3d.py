"""The nodules inside translucent lungs, in the 3D view. Its models are not saved."""

from collections.abc import Callable, Sequence
from typing import Any

import slicer
import vtk

from LungCADLib.findings.analysis import Analysis
from LungCADLib.findings.nodule import Nodule
from LungCADLib.geometry.volume import Mask
from LungCADLib.other_findings.dense_lung import Opacity
from LungCADLib.scene.nodes import Node, lps_to_ras
from LungCADLib.scene.surfaces import surface_of

# Colour and opacity.
_LOOKS = {
    "lungs": ((0.8, 0.88, 1.0), 0.35),
    "nodules": ((1.0, 0.35, 0.25), 1.0),
    "dense lung": (Opacity.color, 0.5),
    "selected nodule": ((1.0, 0.9, 0.2), 0.45),
}
_HALO_MM = 10
_NEARER = 1.35


class Lungs3D:
    def __init__(self) -> None:
        self._models: dict[str, Node] = {}
        self._drawn: dict[str, Sequence[object]] = {}

    def show(self, analysis: Analysis | None, selected: Nodule | None) -> None:
        if analysis is None:
            self.clear()
            return
        lungs: list[Mask] = list(analysis.lungs.values())
        kept = (nodule.id for nodule in analysis.findings.nodules)
        masks = [analysis.masks[id] for id in kept if id in analysis.masks]
        hiding = (other.id for other in analysis.findings.reported_other_findings if other.warning)
        dense = [analysis.other_masks[id] for id in hiding if id in analysis.other_masks]
        is_new = not self._models
        self._draw("lungs", lungs, lambda: surface_of(lungs, 2.0))
        self._draw("nodules", masks, lambda: surface_of(masks, 0.4))
        self._draw("dense lung", dense, lambda: surface_of(dense, 2.0))
        place = [selected.center_lps_mm, selected.long_axis_mm] if selected else []
        self._draw("selected nodule", place, lambda: _halo(selected))
        if is_new:
            _look_from_the_front()

    def clear(self) -> None:
        models, self._models, self._drawn = self._models, {}, {}
        for model in models.values():
            if model.GetScene():
                slicer.mrmlScene.RemoveNode(model.GetDisplayNode())
                slicer.mrmlScene.RemoveNode(model)

    def _draw(self, name: str, source: Sequence[object], make: Callable[[], Any]) -> None:
        if self._drawn.get(name) == source:
            return
        if name not in self._models:
            model = self._models[name] = slicer.vtkMRMLModelNode()
            model.SetName(f"LungCAD {name}")
            model.SetSaveWithScene(False)
            model.SetHideFromEditors(True)
            slicer.mrmlScene.AddNode(model).CreateDefaultDisplayNodes()
            display, (color, opacity) = model.GetDisplayNode(), _LOOKS[name]
            display.SetSaveWithScene(False)
            display.SetColor(*color)
            display.SetOpacity(opacity)
            display.SetAmbient(0.2)
            display.SetBackfaceCulling(True)  # Each translucent layer costs a pass of drawing.
        self._drawn[name] = source
        self._models[name].SetAndObservePolyData(make())


def _halo(nodule: Nodule | None) -> Any:
    """A ball around the nodule, which by itself is a speck beside the lungs."""
    if nodule is None:
        return vtk.vtkPolyData()
    ball = vtk.vtkSphereSource()
    ball.SetCenter(*lps_to_ras(nodule.center_lps_mm))
    ball.SetRadius(nodule.long_axis_mm / 2 + _HALO_MM)
    ball.SetThetaResolution(32)
    ball.SetPhiResolution(32)
    ball.Update()
    return ball.GetOutput()


def _look_from_the_front() -> None:
    manager = slicer.app.layoutManager()
    if manager and manager.threeDViewCount:
        view = manager.threeDWidget(0).threeDView()
        view.mrmlViewNode().SetBoxVisible(False)
        view.mrmlViewNode().SetAxisLabelsVisible(False)
        view.mrmlViewNode().SetOrientationMarkerType(
            slicer.vtkMRMLViewNode.OrientationMarkerTypeCube
        )
        view.mrmlViewNode().SetOrientationMarkerSize(
            slicer.vtkMRMLViewNode.OrientationMarkerSizeSmall
        )
        view.cameraNode().RotateTo(slicer.vtkMRMLCameraNode.Anterior)
        view.resetFocalPoint()
        view.resetCamera()
        view.cameraNode().GetCamera().Dolly(_NEARER)
        view.cameraNode().ResetClippingRange()
