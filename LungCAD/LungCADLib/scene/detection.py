"""Detection on a volume node, and its stages as nodes. This is LungCADDetect's logic."""

import operator
from dataclasses import dataclass
from math import prod

from LungCADLib.analysis.pipeline import blank_analysis
from LungCADLib.analysis.progress import Progress
from LungCADLib.analysis.settings import Models, Settings
from LungCADLib.detection.chain import Chain
from LungCADLib.detection.paper.blobs import blob_response
from LungCADLib.errors import InputError
from LungCADLib.findings.analysis import Analysis
from LungCADLib.findings.terminology import lobe_segments, lung_segments, other_segments
from LungCADLib.geometry.overlay import covering
from LungCADLib.geometry.resampling import Interpolation, resample
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.imaging.contours.seg_nrrd import Segment
from LungCADLib.other_findings.dense_lung import Opacity
from LungCADLib.review.waiting import Wait
from LungCADLib.scene import nodes
from LungCADLib.scene.filing import Filed, replace_points
from LungCADLib.scene.nodes import Node, Scene
from LungCADLib.scene.results import ResultNodes
from LungCADLib.scene.review import ReviewLogic
from LungCADLib.scene.scans import scan_from_node
from LungCADLib.scene.segments import write_segment

MAX_RESAMPLED_VOXELS = 1_000_000_000
_CROSS_MM = 10


@dataclass(frozen=True)
class StageNodes:
    """`lungs` has a segment for each lung, for the airways, and for what border repair added."""

    lungs: Node
    blob_response: Node
    candidates: Node


class DetectionLogic:
    """Runs detection, or one stage of it, on a volume node. A second run fills the same nodes."""

    def __init__(self, scene: Scene, wait: Wait = operator.call) -> None:
        self.scene, self._wait = scene, wait
        self._kept: tuple[object, Chain] | None = None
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
        return StageNodes(
            self.show_border(volume), self.show_blob_response(volume), self.show_candidates(volume)
        )

    def show_anatomy(self, volume: Node, settings: Settings | None = None) -> Node:
        """Show the chest network's lungs, their lobes and dense lung, as an analysis finds them."""
        settings, scan = settings or Settings(), scan_from_node(volume)
        analysis = self._wait(blank_analysis, scan, settings, Models(settings, search=False))
        parts = [
            *(lobe_segments(analysis) or lung_segments(analysis)),
            *other_segments(analysis, Opacity),
        ]
        if not parts:
            raise InputError("No lungs were found")
        filed, grids = Filed(self.scene, volume), [part.mask.grid for part in parts]
        filed.remove("lobes")
        node = nodes.new_segmentation(self.scene, filed.title("lobes"), covering(grids[0], grids))
        for part in parts:
            write_segment(node, part)
        filed.adopt("lobes", node, moves_with_ct=False)
        return node

    def show_lungs(self, volume: Node) -> Node:
        lungs = self._wait(getattr, self._chain(volume), "lungs")
        return self._show_segments(
            volume,
            Segment("right", "Right lung", lungs.right, (0.4, 0.6, 0.9)),
            Segment("left", "Left lung", lungs.left, (0.4, 0.8, 0.5)),
            Segment("airways", "Airways", lungs.airways, (0.9, 0.85, 0.4)),
        )

    def show_border(self, volume: Node) -> Node:
        """The lungs, and what the repair of their border adds."""
        chain = self._chain(volume)
        repaired = self._wait(getattr, chain, "repaired")
        added = Mask(repaired.both.voxels & ~chain.lungs.both.voxels, chain.lungs.grid)
        self.show_lungs(volume)
        return self._show_segments(
            volume, Segment("repaired", "Repaired border", added, (0.9, 0.4, 0.4))
        )

    def show_blob_response(self, volume: Node) -> Node:
        chain = self._chain(volume)
        response = self._wait(lambda: blob_response(chain.lungs_hu))
        node = Filed(self.scene, volume).node("blob response", "vtkMRMLScalarVolumeNode")
        return nodes.node_from_volume(self.scene, response, "", node)

    def show_candidates(self, volume: Node) -> Node:
        """Show the candidates that pass the paper's screening rules, as points."""
        regions = self._wait(getattr, self._chain(volume), "screened")
        node = Filed(self.scene, volume).node("candidates", "vtkMRMLMarkupsFiducialNode")
        nodes.draw_thinly(node, "Cross2D", _CROSS_MM)
        replace_points(node, [("", region.candidate.center_lps_mm) for region in regions])
        return node

    def resample(
        self, volume: Node, spacing_mm: float, interpolation: Interpolation = "cubic"
    ) -> Node:
        """A new volume with cubic voxels, in HU."""
        if not spacing_mm > 0:
            raise InputError(f"The voxel size must be above 0 mm, not {spacing_mm}")
        source = self._chain(volume).volume
        grid = source.grid.with_spacing(spacing_mm)
        if prod(grid.shape) > MAX_RESAMPLED_VOXELS:
            raise InputError(
                f"At {spacing_mm:g} mm the CT would have over {MAX_RESAMPLED_VOXELS:,} voxels"
            )
        hu = self._wait(resample, source, grid, interpolation).voxels
        resampled = Volume(hu.round(out=hu).clip(-32768, 32767, out=hu).astype("int16"), grid)
        name = self.scene.GenerateUniqueName(f"{volume.GetName()} {spacing_mm:g} mm")
        return nodes.node_from_volume(self.scene, resampled, name)

    def _show_segments(self, volume: Node, *parts: Segment) -> Node:
        segmentation = Filed(self.scene, volume).segmentation("lung stages")
        for part in parts:
            if not part.mask.is_empty:
                nodes.set_segment(segmentation, part.mask, part.id, part.name, part.color)
        return segmentation

    def _chain(self, volume: Node) -> Chain:
        """This CT's stages. The last CT's are cached, since each builds on the one before."""
        key = nodes.volume_state(volume)
        if self._kept is None or self._kept[0] != key:
            self._kept = key, Chain(scan_from_node(volume).volume)
        return self._kept[1]
