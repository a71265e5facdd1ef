"""The panel's settings, which are saved with the scene. The review itself is in its nodes."""

from typing import Annotated

from slicer import vtkMRMLScalarVolumeNode
from slicer.parameterNodeWrapper import WithinRange, parameterNodeWrapper


@parameterNodeWrapper
class ReviewState:
    """The panel's settings. An empty model is the shipped one; an empty interval, the dates'."""

    volume: vtkMRMLScalarVolumeNode
    selected: str

    slab: bool = False
    soft_tissue: bool = False
    marks_hidden: bool = False
    side_by_side: bool = False
    lobes_shown: bool = False
    slab_mm: Annotated[float, WithinRange(2, 30)] = 8.0
    field_mm: Annotated[float, WithinRange(0, 500)] = 140.0

    prior_volume: vtkMRMLScalarVolumeNode
    prior_folder: str
    interval: str

    export_folder: str
    worklist_folder: str
    urgent_first: bool = False
    case_folder: str
    case_volume: vtkMRMLScalarVolumeNode

    detector: str
    outliner: str
    suspicion_model: str
