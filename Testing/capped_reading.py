"""Reading files in a process whose memory is capped, for the tests that damage them."""

import sys

import numpy as np

from drawing import GRID
from LungCADLib.errors import InputError
from LungCADLib.geometry.volume import Mask
from LungCADLib.imaging.contours import read_contours
from LungCADLib.imaging.reading import read_scan

MEMORY_BYTES = 2**30


def cap_memory():
    if sys.platform == "linux":  # Windows has no such cap, and macOS ignores it.
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))


def outcome(path, is_scan):
    """The message of the refusal, or else the images that were read and the warnings."""
    try:
        if is_scan:
            scan = read_scan(path)
            return [scan.volume], list(scan.warnings)
        warnings = []
        contours = read_contours(path, Mask(np.zeros(GRID.shape), GRID), warnings.append)
        return [contour.mask for contour in contours], warnings
    except InputError as error:
        return str(error)
