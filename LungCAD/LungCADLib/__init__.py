"""The core of LungCAD, shared by the Slicer modules and the `lungcad` command."""

__version__ = "0.1.0"
