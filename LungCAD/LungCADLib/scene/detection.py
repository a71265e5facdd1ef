"""Detection on a volume node, and its stages as nodes. This is LungCADDetect's logic."""

from dataclasses import dataclass

from LungCADLib.detection.blobs import blob_response
from LungCADLib.detection.chain import Chain
from LungCADLib.findings.types import Analysis
from LungCADLib.imaging.contours.seg_nrrd import Segment
from LungCADLib.imaging.volume import Mask
from LungCADLib.scene import nodes
from LungCADLib.scene.filing import Filed, replace_points
from LungCADLib.scene.nodes import Node, Scene
from LungCADLib.scene.results import ResultNodes
from LungCADLib.scene.review import ReviewLogic
from LungCADLib.scene.scans import scan_from_node
from LungCADLib.workflows.progress import Progress
from LungCADLib.workflows.settings import Settings


@dataclass(frozen=True)
class StageNodes:
    """`lungs` has a segment for each lung, for the airways, and for what border repair added."""

    lungs: Node
    blob_response: Node
    candidates: Node


class DetectionLogic:
    """A volume refers to its result nodes, so a second run fills the same ones."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        nodes.enable_saving(scene)

    def run(
        self, volume: Node, settings: Settings | None = None, progress: Progress | None = None
    ) -> ResultNodes:
        """Analyse a CT. If that fails or is cancelled, the scene is left as it was."""
        return ReviewLogic(self.scene, volume, settings).detect(progress)

    def show(
        self, volume: Node, analysis: Analysis, settings: Settings | None = None
    ) -> ResultNodes:
        """Put an analysis in the scene. What a clinician has decided or edited there stays."""
        return ReviewLogic(self.scene, volume, settings).show(analysis)

    def results(self, volume: Node) -> ResultNodes | None:
        """The last run's nodes, also after the scene was saved and opened again."""
        return ReviewLogic(self.scene, volume).results

    def show_stages(self, volume: Node) -> StageNodes:
        """Each stage of the paper's chain, to look at."""
        chain = Chain(scan_from_node(volume).volume)
        lungs, grid = chain.lungs, chain.lungs.grid
        added = Mask(chain.repaired.both.voxels & ~lungs.both.voxels, grid)
        parts = [
            Segment("right", "Right lung", lungs.right, (0.4, 0.6, 0.9)),
            Segment("left", "Left lung", lungs.left, (0.4, 0.8, 0.5)),
            Segment("airways", "Airways", lungs.airways, (0.9, 0.85, 0.4)),
            Segment("repaired", "Repaired border", added, (0.9, 0.4, 0.4)),
        ]
        response = blob_response(chain.lungs_hu)
        centers = [("", region.candidate.center_lps_mm) for region in chain.screened]

        filed = Filed(self.scene, volume)
        segmentation = filed.segmentation("lung stages")
        for part in parts:
            if not part.mask.is_empty:
                nodes.set_segment(segmentation, part.mask, part.id, part.name, part.color)
        response_node = filed.node("blob response", "vtkMRMLScalarVolumeNode")
        nodes.node_from_volume(self.scene, response, "", response_node)
        candidates = filed.node("candidates", "vtkMRMLMarkupsFiducialNode")
        replace_points(candidates, centers)
        return StageNodes(segmentation, response_node, candidates)
