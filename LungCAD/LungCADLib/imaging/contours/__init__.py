"""Readers' outlines, from the formats they come in."""

from LungCADLib.imaging.contours.contour import Contour, require_inside
from LungCADLib.imaging.contours.reading import read_contours

__all__ = ["Contour", "read_contours", "require_inside"]
