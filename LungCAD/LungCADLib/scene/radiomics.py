"""Radiomic features of segments, in a table node."""

import operator
from collections.abc import Sequence

from LungCADLib.errors import InputError
from LungCADLib.geometry.volume import Volume
from LungCADLib.imaging.contours import Contour, require_inside
from LungCADLib.radiomics import pyradiomics_engine
from LungCADLib.radiomics.extraction import Features, extract_features
from LungCADLib.radiomics.names import feature_names
from LungCADLib.radiomics.settings import RadiomicsSettings
from LungCADLib.review.waiting import Wait
from LungCADLib.scene import nodes
from LungCADLib.scene.nodes import Node, Scene

_FEATURE_COLUMN = "Feature"
_NOTES_COLUMN = "Notes"


class RadiomicsLogic:
    """For example: `RadiomicsLogic(slicer.mrmlScene).compute(ct_node, segmentation_node)`."""

    def __init__(self, scene: Scene, wait: Wait = operator.call) -> None:
        self.scene, self._wait = scene, wait

    def compute(
        self,
        volume_node: Node,
        segmentation_node: Node,
        segment_ids: Sequence[str] | None = None,
        settings: RadiomicsSettings | None = None,
        table_node: Node | None = None,
    ) -> Node:
        """Fill and return a table with a row per feature and a column per segment.

        Each segment is one nodule. The last column says why a cell is empty.
        """
        settings = settings or RadiomicsSettings()
        if settings.engine == "pyradiomics":
            pyradiomics_engine.check_installed()
        if segmentation_node is not None and segment_ids is None:
            segment_ids = nodes.segment_ids(segmentation_node)
        if segmentation_node is None or not segment_ids:
            raise InputError("Choose a segmentation with at least one segment")
        volume = nodes.volume_from_node(volume_node)

        columns: dict[str, Features] = {}
        for segment_id in segment_ids:
            mask = nodes.mask_from_segment(segmentation_node, segment_id)
            name = segmentation_node.GetSegmentation().GetSegment(segment_id).GetName()
            is_taken = not name or name in (*columns, _FEATURE_COLUMN, _NOTES_COLUMN)
            title = f"{name} ({segment_id})" if is_taken else name
            columns[title] = self._wait(_features, volume, Contour(name, mask), settings)

        if table_node is None:
            name = self.scene.GenerateUniqueName(f"{segmentation_node.GetName()} radiomics")
            table_node = self.scene.AddNewNodeByClass("vtkMRMLTableNode", name)
            nodes.file_under(self.scene, table_node, volume_node)
        nodes.fill_table(table_node, [_row(name, columns) for name in feature_names(settings)])
        return table_node


def _features(volume: Volume, contour: Contour, settings: RadiomicsSettings) -> Features:
    try:
        if not contour.mask.is_empty:
            require_inside(contour, volume.grid)
        return extract_features(volume, contour.mask, settings)
    except InputError as error:
        names = feature_names(settings)
        return Features(dict.fromkeys(names, float("nan")), dict.fromkeys(names, str(error)))


def _row(name: str, columns: dict[str, Features]) -> dict[str, object]:
    notes = (f"{title}: {of.reasons[name]}" for title, of in columns.items() if name in of.reasons)
    return {
        _FEATURE_COLUMN: name,
        **{title: features.values[name] for title, features in columns.items()},
        _NOTES_COLUMN: "; ".join(notes),
    }
