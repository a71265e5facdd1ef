"""Segment Editor effects. They are loaded at start-up, so they import the core late.

Slicer looks for an effect's class here. If it were missing, it would replace this package.
"""

from LungCADEffects.LungCADClickEffect import LungCADClickEffect
from LungCADEffects.LungCADFuseEffect import LungCADFuseEffect

__all__ = ["LungCADClickEffect", "LungCADFuseEffect"]
