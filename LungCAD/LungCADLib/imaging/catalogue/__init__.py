"""The one catalogue that finds scans, and the one way to recognise a patient."""

from LungCADLib.imaging.catalogue.patients import patient_code
from LungCADLib.imaging.catalogue.scans import FoundScan, find_scans

__all__ = ["FoundScan", "find_scans", "patient_code"]
