"""Small CT series for tests, in the forms that scanners and archives write."""

import copy

import numpy as np
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import CTImageStorage, EnhancedCTImageStorage, ExplicitVRLittleEndian, generate_uid

from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.volume import Volume

PATIENT_NAME, PATIENT_ID = "Phantom^Chest", "MRN-004217"


def small_ct(seed=0, shape=(14, 24, 32), spacing_mm=(2.0, 0.75, 0.5)):
    """Noisy lung beside soft tissue. No two axes can be mixed up unnoticed."""
    voxels = np.random.default_rng(seed).normal(-850, 30, shape)
    voxels[:, : shape[1] // 3] += 880
    return Volume(voxels.astype(np.int16), Grid(shape, spacing_mm, (-20.0, 11.5, -140.0)))


def ct_slices(volume, **attributes):
    """A dataset per slice. The volume's columns and rows become the images' own."""
    grid = volume.grid
    common = {
        "SOPClassUID": CTImageStorage,
        "PatientName": PATIENT_NAME,
        "PatientID": PATIENT_ID,
        "PatientBirthDate": "19500102",
        "PatientSex": "O",
        "StudyInstanceUID": generate_uid(),
        "SeriesInstanceUID": generate_uid(),
        "FrameOfReferenceUID": generate_uid(),
        "StudyDate": "20240305",
        "StudyTime": "101500",
        "StudyID": "1",
        "AccessionNumber": "",
        "Modality": "CT",
        "SeriesNumber": 2,
        "AcquisitionNumber": 1,
        "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
        "ImageOrientationPatient": _decimals([*grid.direction[:, 2], *grid.direction[:, 1]]),
        "PixelSpacing": _decimals(grid.spacing_mm[1:]),
        "SliceThickness": _decimals(grid.spacing_mm)[0],
        "Rows": grid.shape[1],
        "Columns": grid.shape[2],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": 1,
        "RescaleSlope": 1,
        "RescaleIntercept": -1024,
    } | attributes
    slices = []
    for at, plane in enumerate(volume.voxels):
        dataset = Dataset()
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        dataset.SOPInstanceUID = generate_uid()
        dataset.InstanceNumber = at + 1
        dataset.ImagePositionPatient = _decimals(grid.to_lps([at, 0, 0]))
        dataset.update(common)
        store(dataset, plane)
        slices.append(dataset)
    return slices


def store(dataset, plane_hu):
    stored = (plane_hu.astype(float) - dataset.RescaleIntercept) / dataset.RescaleSlope
    dataset.add_new("PixelData", "OW", np.rint(stored).astype(int).astype("<i2").tobytes())


def enhanced(slices, also_shared=(), also_own=()):
    """The slices as one multi-frame image. Further groups map a sequence to its keywords."""
    image = copy.deepcopy(slices[0])
    image.SOPClassUID = EnhancedCTImageStorage
    image.NumberOfFrames = len(slices)
    image.PixelData = b"".join(one.PixelData for one in slices)
    shared = {
        "PlaneOrientationSequence": ["ImageOrientationPatient"],
        "PixelMeasuresSequence": ["PixelSpacing", "SliceThickness"],
    } | dict(also_shared)
    own = {
        "PlanePositionSequence": ["ImagePositionPatient"],
        "PixelValueTransformationSequence": ["RescaleSlope", "RescaleIntercept"],
    } | dict(also_own)
    image.SharedFunctionalGroupsSequence = [_groups(slices[0], shared)]
    image.PerFrameFunctionalGroupsSequence = [_groups(one, own) for one in slices]
    for keywords in (shared | own).values():
        for keyword in keywords:
            del image[keyword]
    return image


def save(datasets, folder, name="{:03}.dcm"):
    folder.mkdir(parents=True, exist_ok=True)
    for at, dataset in enumerate(datasets):
        dataset.save_as(folder / name.format(at), enforce_file_format=True)
    return folder


def _groups(source, layout):
    groups = Dataset()
    for sequence, keywords in layout.items():
        item = Dataset()
        item.update({keyword: source[keyword].value for keyword in keywords})
        setattr(groups, sequence, [item])
    return groups


def _decimals(values):
    return [f"{value:.6f}" for value in values]
