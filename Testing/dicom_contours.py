"""SEG and RTSTRUCT files for tests, on the grid of `drawing`."""

import highdicom
import numpy as np
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.sr.codedict import codes
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid

from drawing import GRID


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def ct_slices():
    blank = "PatientID PatientName PatientBirthDate PatientSex AccessionNumber StudyID StudyDate"
    uids = ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID")
    shared = dict.fromkeys(blank.split(), "") | {keyword: generate_uid() for keyword in uids}
    slices = [
        item(
            **shared,
            StudyTime="",
            SOPClassUID=CTImageStorage,
            SOPInstanceUID=generate_uid(),
            Modality="CT",
            Rows=GRID.shape[1],
            Columns=GRID.shape[2],
            PixelSpacing=GRID.spacing_mm[1:].tolist(),
            SliceThickness=2.0,
            ImageOrientationPatient=[1, 0, 0, 0, 1, 0],
            ImagePositionPatient=GRID.to_lps((index, 0, 0)).round(4).tolist(),
        )
        for index in range(GRID.shape[0])
    ]
    for dataset in slices:
        dataset.file_meta = FileMetaDataset(item(TransferSyntaxUID=ExplicitVRLittleEndian))
    return slices


def save_seg(path, masks, kind="BINARY"):
    descriptions = [
        highdicom.seg.SegmentDescription(n, f"S{n}", codes.SCT.Tissue, codes.SCT.Nodule, "MANUAL")
        for n in range(1, len(masks) + 1)
    ]
    pixels = np.stack([mask.voxels for mask in masks], axis=-1)
    if kind == "FRACTIONAL":
        pixels = np.where(pixels, 0.6, 0.4)
    ids = (generate_uid(), 1, generate_uid(), 1, "Maker", "Model", "1", "1")
    highdicom.seg.Segmentation(ct_slices(), pixels, kind, descriptions, *ids).save_as(path)
    return path


def polygon(corners_mm, z_mm, kind="CLOSED_PLANAR"):
    points = np.c_[corners_mm, np.full(len(corners_mm), z_mm)]
    return item(
        ContourGeometricType=kind,
        NumberOfContourPoints=len(points),
        ContourData=points.ravel().round(4).tolist(),
    )


def square(z_mm, half_mm, x_mm=0.0, kind="CLOSED_PLANAR", rounds=1):
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)] * rounds)
    return polygon(corners * half_mm + [x_mm, 0], z_mm, kind)


def save_rtstruct(path, structures, types=(), **header):
    """Without a preamble or file header, as some planning systems write it."""
    item(
        **header,
        Modality="RTSTRUCT",
        StructureSetROISequence=[item(ROINumber=n, ROIName=s) for n, s in enumerate(structures)],
        ROIContourSequence=[
            item(ReferencedROINumber=n, ContourSequence=polygons)
            for n, polygons in reversed(list(enumerate(structures.values())))
        ],
        RTROIObservationsSequence=[
            item(ReferencedROINumber=n, RTROIInterpretedType=kind) for n, kind in enumerate(types)
        ],
    ).save_as(path, implicit_vr=True, little_endian=True)
    return path
