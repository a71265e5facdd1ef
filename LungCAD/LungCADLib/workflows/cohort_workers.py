"""Moved to `runner`."""

from LungCADLib.workflows.runner import map_in_workers, usable_cores

__all__ = ["map_in_workers", "usable_cores"]
