"""Surfaces to look at. Slicer's own conversion takes seconds for lungs on a CT's voxels."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import vtk

from LungCADLib.geometry.overlay import covering, place
from LungCADLib.geometry.resampling import resample, smooth
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.scene import images


def surface_of(masks: Iterable[Mask], smoothing_mm: float) -> Any:
    """The masks' smoothed surfaces in world RAS, with no finer polygons than that needs."""
    surface = vtk.vtkAppendPolyData()
    surface.AddInputData(vtk.vtkPolyData())
    for mask in masks:
        grid = covering(mask.grid, [mask.grid], margin=4)
        share = smooth(Volume(place(mask, grid).voxels.astype(np.float32), grid), smoothing_mm)
        grid = grid.with_spacing(np.maximum(grid.spacing_mm, 2 * smoothing_mm))
        share = resample(share, grid, "linear")
        image, edges = vtk.vtkImageData(), vtk.vtkFlyingEdges3D()
        images.set_voxels(image, share.voxels)
        edges.SetInputData(image)
        edges.SetValue(0, share.voxels.max() / 2)
        to_ras, moved = vtk.vtkTransform(), vtk.vtkTransformPolyDataFilter()
        to_ras.SetMatrix(images.ijk_to_ras(grid))
        moved.SetInputConnection(edges.GetOutputPort())
        moved.SetTransform(to_ras)
        # A mirrored grid would turn the faces inward.
        faces = vtk.vtkReverseSense()
        faces.SetInputConnection(moved.GetOutputPort())
        faces.SetReverseCells(to_ras.GetMatrix().Determinant() < 0)
        faces.Update()
        surface.AddInputData(faces.GetOutput())
    surface.Update()
    return surface.GetOutput()
