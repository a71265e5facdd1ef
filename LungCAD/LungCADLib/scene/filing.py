"""The nodes that belong to one CT. The CT refers to them, so they are found again after saving."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from LungCADLib.geometry.grid import Grid
from LungCADLib.scene import nodes
from LungCADLib.scene.nodes import Node, Scene

_POINT = "LungCAD"
_ROLE = "lungcad"


@dataclass(frozen=True)
class Filed:
    scene: Scene
    volume: Node

    def find(self, name: str) -> Node | None:
        return self.volume.GetNodeReference(_role(name))

    def segmentation(self, name: str, scan_grid: Grid | None = None) -> Node:
        """A segmentation on the CT's voxels, made if there is none.

        A warped CT has no voxels of its own in the world, so `scan_grid` stands in for them.
        """
        if self.find(name) is None:
            grid = scan_grid or nodes.grid_from_node(self.volume)
            node = nodes.new_segmentation(self.scene, self.title(name), grid)
            self.adopt(name, node)
            if not nodes.is_warped(self.volume):
                node.SetReferenceImageGeometryParameterFromVolumeNode(self.volume)
        return self.find(name)

    def node(self, name: str, class_name: str) -> Node:
        if self.find(name) is None:
            node = self.scene.AddNewNodeByClass(class_name, self.title(name))
            if node.IsA("vtkMRMLDisplayableNode"):
                node.CreateDefaultDisplayNodes()
            self.adopt(name, node)
        return self.find(name)

    def title(self, name: str) -> str:
        return f"{self.volume.GetName()} {name}"

    def adopt(self, name: str, node: Node, moves_with_ct: bool = True) -> None:
        self.volume.SetNodeReferenceID(_role(name), node.GetID())
        nodes.file_under(self.scene, node, self.volume)
        if (
            moves_with_ct
            and node.IsA("vtkMRMLTransformableNode")
            and not nodes.is_warped(self.volume)
        ):
            node.SetAndObserveTransformNodeID(self.volume.GetTransformNodeID())

    def remove(self, name: str) -> None:
        if node := self.find(name):
            self.volume.SetNodeReferenceID(_role(name), None)
            nodes.remove(node)

    def everything(self) -> list[Node]:
        roles = map(
            self.volume.GetNthNodeReferenceRole, range(self.volume.GetNumberOfNodeReferenceRoles())
        )
        found = (self.volume.GetNodeReference(role) for role in roles if role.startswith(_ROLE))
        return [node for node in found if node]


def filed_volumes(scene: Scene) -> list[Filed]:
    return [Filed(scene, node) for node in scene.GetNodes() if node.IsA("vtkMRMLScalarVolumeNode")]


def replace_points(node: Node, points: Sequence[tuple[str, Sequence[float] | np.ndarray]]) -> None:
    """Replace LungCAD's own points in a list. Those that a user placed stay."""
    with nodes.modifying(node):
        for index in reversed(range(node.GetNumberOfControlPoints())):
            if node.GetNthControlPointDescription(index) == _POINT:
                node.RemoveNthControlPoint(index)
        for label, lps_mm in points:
            index = node.AddControlPointWorld(nodes.lps_to_ras(lps_mm).tolist(), label)
            node.SetNthControlPointLabel(index, label)
            node.SetNthControlPointDescription(index, _POINT)
            node.SetNthControlPointLocked(index, True)


def _role(name: str) -> str:
    return _ROLE + name.title().replace(" ", "")
