"""Generated scans to try the modules on. Nothing is downloaded."""

import operator
from dataclasses import replace

import numpy as np

from LungCADLib.geometry.overlay import covering, place
from LungCADLib.geometry.resampling import smooth
from LungCADLib.geometry.volume import Mask, Volume
from LungCADLib.imaging.phantom import DEFAULT_NODULES, chest_phantom
from LungCADLib.review.waiting import Wait
from LungCADLib.scene import nodes
from LungCADLib.scene.nodes import Node, Scene

# How far into the blurred edge each made-up reader draws.
_READER_LEVELS = (0.25, 0.45, 0.6)
_EARLIER_DIAMETER_MM = 6.0


def add_phantom(scene: Scene, wait: Wait = operator.call) -> Node:
    return _add(scene, wait(chest_phantom).volume, "Phantom")


def add_clear_phantom(scene: Scene, wait: Wait = operator.call) -> Node:
    """The same chest without a nodule, for trying a negative exam."""
    return _add(scene, wait(chest_phantom, nodules=()).volume, "Phantom without nodules")


def add_earlier_phantom(scene: Scene, wait: Wait = operator.call) -> Node:
    """The same chest, with the first nodule smaller, and none at the wall yet."""
    first, *others = (spec for spec in DEFAULT_NODULES if spec.attachment != "wall")
    nodules = (replace(first, diameter_mm=_EARLIER_DIAMETER_MM), *others)
    return _add(scene, wait(chest_phantom, nodules=nodules).volume, "Phantom earlier")


def add_phantom_with_readers(scene: Scene, wait: Wait = operator.call) -> Node:
    """The phantom, and a segmentation with three generated outlines of its first nodule."""
    phantom, rng = wait(chest_phantom), np.random.default_rng(0)
    ct, truth = _add(scene, phantom.volume, "Phantom"), phantom.nodules[0].mask
    readers = nodes.new_segmentation(scene, scene.GenerateUniqueName("Readers"))
    readers.SetReferenceImageGeometryParameterFromVolumeNode(ct)
    grid = covering(truth.grid, [truth.grid], margin=4)
    edge = smooth(Volume(place(truth, grid).voxels.astype(np.float32), grid), 1.2).voxels
    for number, level in enumerate(_READER_LEVELS, 1):
        wobble = smooth(Volume(rng.normal(size=grid.shape), grid), 2.0).voxels
        drawn = edge * (1 + 0.2 * wobble / wobble.std()) > level
        nodes.set_segment(readers, Mask(drawn, grid), name=f"Reader {number}")
    readers.GetDisplayNode().SetVisibility2DFill(False)  # They would hide each other.
    return ct


def _add(scene: Scene, volume: Volume, name: str) -> Node:
    return nodes.node_from_volume(scene, volume, scene.GenerateUniqueName(name))
