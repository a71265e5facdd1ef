"""The panel's settings, which are saved with the scene."""

from typing import Annotated, Any

from slicer import vtkMRMLScalarVolumeNode, vtkMRMLSegmentationNode, vtkMRMLTableNode
from slicer.parameterNodeWrapper import WithinRange, parameterNodeWrapper, parameterPack


@parameterPack
class Reader:
    segmentation: vtkMRMLSegmentationNode
    segment_id: str

    def __init__(self, segmentation: Any = None, segment_id: str = "") -> None:
        self.segmentation, self.segment_id = segmentation, segment_id


@parameterNodeWrapper
class FusionState:
    volume: vtkMRMLScalarVolumeNode
    readers: list[Reader]
    method: str = "mean"
    threshold: float = 0.5
    preview: bool = True
    output: vtkMRMLSegmentationNode
    table: vtkMRMLTableNode
    spacing_mm: Annotated[float, WithinRange(0, 10)] = 1.5
