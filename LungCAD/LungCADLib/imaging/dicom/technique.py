"""Reading how a series was acquired: the scanner, kernel, contrast, voltage and dose."""

import re
from collections.abc import Sequence
from statistics import fmean

from pydicom.dataset import Dataset

from LungCADLib.imaging.dicom.attributes import items, label, numbers, text
from LungCADLib.imaging.dicom.headers import Slice, frame_views, quiet_pydicom, read_source_datasets
from LungCADLib.imaging.scan import Technique

_NO_AGENT = re.compile(r"(NO|NONE|NON|WITHOUT|W/?O|NATIVE?|NIL)([ _-]?(IV )?CONTRAST)?")
_SAYS_NOTHING = re.compile(r"N/?A|UNKNOWN|ANON\w*|REMOVED|[\W0]*")
_INTO_THE_GUT = re.compile(r"ORAL|RECTAL|BARIUM|\bPO\b")
_INTO_A_VEIN = re.compile(r"\bI\.?V\b|VENOUS")


def read_technique(slices: Sequence[Slice]) -> Technique:
    """The technique of a stack of slices, from the header of the middle one."""
    middle = slices[len(slices) // 2]
    (dataset,) = read_source_datasets([middle.file])
    # The tube current, and so the dose, follows the body's thickness from slice to slice.
    doses_mgy = [image.ctdi_vol_mgy for image in slices if image.ctdi_vol_mgy]
    with quiet_pydicom():
        (view,) = frame_views(dataset, [middle.frame])
        return Technique(
            manufacturer=label(view, "Manufacturer"),
            model=label(view, "ManufacturerModelName"),
            kernel=text(view, "ConvolutionKernel").replace("\\", "/"),
            contrast=_has_contrast(view),
            kvp=next((kvp for kvp in numbers(view, "KVP", 1) if kvp > 0), None),
            ctdi_vol_mgy=round(fmean(doses_mgy), 2) if doses_mgy else None,
        )


def _has_contrast(image: Dataset) -> bool | None:
    # An enhanced image has a code for each agent and route, where a classic one has free text.
    agents = items(image, "ContrastBolusAgentSequence")
    routes = [
        route
        for holder in (image, *agents)
        for route in items(holder, "ContrastBolusAdministrationRouteSequence")
    ]
    agent = text(image, "ContrastBolusAgent").upper()
    if _NO_AGENT.fullmatch(agent):
        return False
    written = [agent, text(image, "ContrastBolusRoute").upper()]
    written += [text(code, "CodeMeaning").upper() for code in (*agents, *routes)]
    said = " ".join(part for part in written if not _SAYS_NOTHING.fullmatch(part))
    if _INTO_A_VEIN.search(said) or (said and not _INTO_THE_GUT.search(said)):
        return True
    return None
