"""The panel of the LungCAD Detect module."""
