"""Until its importers have moved."""

from LungCADLib.jobs.dispatch import map_in_workers

__all__ = ["map_in_workers"]
