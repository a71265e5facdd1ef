"""The HU under the pointer, in the status bar, while Slicer's Data Probe is put away."""

import slicer
import vtk
from slicer.util import VTKObservationMixin

from LungCADReview.session import Session


class Probe(VTKObservationMixin):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session

    def refresh(self) -> None:
        self.removeObservers()
        if self._session.is_on():
            self._pointer = slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLCrosshairNode")
            self.addObserver(self._pointer, self._pointer.CursorPositionModifiedEvent, self._show)
            for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):  # For the wheel.
                self.addObserver(view, vtk.vtkCommand.ModifiedEvent, self._show, priority=-1)

    def _show(self, *_: object) -> None:
        xyz, text = [0.0] * 3, ""
        if view := self._pointer.GetCursorPositionXYZ(xyz):
            layer = slicer.app.applicationLogic().GetSliceLogic(view).GetBackgroundLayer()
            if (ct := layer.GetVolumeNode()) and (image := ct.GetImageData()):
                ijk = [round(at) for at in layer.GetXYToIJKTransform().TransformDoublePoint(xyz)]
                if all(0 <= at < size for at, size in zip(ijk, image.GetDimensions(), strict=True)):
                    text = f"{image.GetScalarComponentAsDouble(*ijk, 0):.0f} HU"
        slicer.util.showStatusMessage(text)
