"""An exam's findings together with their masks."""

from LungCADLib.findings.types import Analysis as Analysis
