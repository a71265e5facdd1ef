"""The panel of the LungCAD Fusion module."""
