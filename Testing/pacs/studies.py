"""Generated chest CTs as DICOM studies, as small as will analyse."""

from functools import cache

from pydicom.uid import generate_uid

from dicom_files import ct_slices, save
from LungCADLib.imaging.phantom import NoduleSpec, chest_phantom


@cache
def chest(nodule_mm, spacing_mm=(2.5, 1.6, 1.6)):
    return chest_phantom(0, [NoduleSpec((-78, -10, 62), nodule_mm)], spacing_mm).volume


def visit(folder, nodule_mm=12, date="20240305", patient="MRN-004217", **attributes):
    """Save one study of a chest with one nodule, and give its datasets."""
    attributes = {"StudyInstanceUID": generate_uid(), "StudyDescription": "CT CHEST"} | attributes
    slices = ct_slices(chest(nodule_mm), StudyDate=date, PatientID=patient, **attributes)
    save(slices, folder)
    return slices
