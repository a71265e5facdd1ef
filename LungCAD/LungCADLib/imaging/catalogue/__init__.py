"""The one catalogue that finds scans."""

from LungCADLib.imaging.catalogue.scans import FoundScan, find_scans
from LungCADLib.imaging.patients import patient_code

__all__ = ["FoundScan", "find_scans", "patient_code"]
