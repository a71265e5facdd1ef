"""Until its importers have moved."""

from LungCADLib.jobs.startup import start_quickly

__all__ = ["start_quickly"]
