"""The nodules' outlines as a binary DICOM Segmentation (SEG) on the CT's own images.

It is written with pydicom alone. Importing highdicom and loading its tables would take a fifth of
a whole read; the tests read the object back with it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from PIL import Image
from pydicom.dataset import Dataset
from pydicom.tag import Tag
from pydicom.uid import SegmentationStorage
from pydicom.valuerep import format_number_as_ds

from LungCADLib import __version__
from LungCADLib.errors import InputError
from LungCADLib.findings.nodule import Nodule
from LungCADLib.findings.terminology import KINDS, LUNG, nodule_color
from LungCADLib.findings.timeline import derived_uid, tracking_uid
from LungCADLib.findings.types import Findings
from LungCADLib.geometry.grid import Grid
from LungCADLib.geometry.islands import surface_lps_mm
from LungCADLib.geometry.overlay import place_in_box
from LungCADLib.geometry.volume import Mask
from LungCADLib.reports.dicom_items import PRODUCT, code, dicom_text, item, reference
from LungCADLib.reports.dicom_sources import SourceImages

_ABNORMAL = "SCT^49755003^Morphologically Abnormal Structure"
_SOURCE_IMAGE = "DCM^121322^Source image for image processing operation"
# Frames are ordered by segment and then by position: each attribute, and the group that holds it.
_DIMENSIONS = (
    ("ReferencedSegmentNumber", "SegmentIdentificationSequence"),
    ("ImagePositionPatient", "PlanePositionSequence"),
)


def segmentation(
    nodules: Sequence[Nodule], masks: Mapping[str, Mask], findings: Findings, sources: SourceImages
) -> Dataset:
    """A segment for each nodule. The caller adds the patient, the study and the series."""
    frames = [
        (number, at, box[1:], voxels[0])
        for number, nodule in enumerate(nodules, 1)
        for at, box, voxels in _cuts(masks[nodule.id], sources.planes)
        if voxels.any()
    ]
    if len({number for number, *_ in frames}) < len(nodules):
        raise InputError("An outline lies outside the CT's DICOM images")
    heights = sources.planes[0].to_index([plane.origin_lps_mm for plane in sources.planes])[:, 0]
    frames.sort(key=lambda frame: (frame[0], heights[frame[1]]))
    used = sorted({at for _, at, _, _ in frames}, key=lambda at: heights[at])
    pixels = np.zeros((len(frames), *sources.first.shape), bool)
    for plane, (_, _, box, voxels) in zip(pixels, frames, strict=True):
        plane[box] = voxels
    seg = item(
        SOPClassUID=SegmentationStorage,
        Modality="SEG",
        ImageType=["DERIVED", "PRIMARY"],
        FrameOfReferenceUID=sources.datasets[0].FrameOfReferenceUID,
        PositionReferenceIndicator="",
        ContentLabel="LUNG_NODULES",
        ContentCreatorName="",
        SegmentationType="BINARY",
        SegmentSequence=[_segment(n, nodule, findings) for n, nodule in enumerate(nodules, 1)],
        SharedFunctionalGroupsSequence=[_shared_groups(sources)],
        PerFrameFunctionalGroupsSequence=[
            _frame_groups(number, used.index(at) + 1, at, sources) for number, at, _, _ in frames
        ],
        ReferencedSeriesSequence=[
            item(
                SeriesInstanceUID=sources.datasets[0].SeriesInstanceUID,
                ReferencedInstanceSequence=list(map(reference, sources.datasets)),
            )
        ],
        LossyImageCompression="01" if sources.first.lossy else "00",
    )
    _add_dimensions(seg)
    _add_pixels(seg, pixels)
    return seg


def _cuts(mask: Mask, planes: Sequence[Grid]) -> list[tuple[int, tuple[slice, ...], np.ndarray]]:
    """The mask on each plane through it. One that lies between uneven slices takes the nearest."""
    mask = mask.trimmed()
    heights = planes[0].to_index([plane.origin_lps_mm for plane in planes])[:, 0]
    extent = planes[0].to_index(mask.grid.corners_lps_mm())[:, 0]
    cuts = [
        (at, *place_in_box(mask, planes[at]))
        for at in np.flatnonzero((heights > extent.min()) & (heights < extent.max())).tolist()
    ]
    if any(voxels.any() for _, _, voxels in cuts):
        return [cut for cut in cuts if cut[2].size]
    at = int(np.abs(heights - extent.mean()).argmin())
    level = planes[0].to_index(surface_lps_mm(mask))[:, 0].min()
    origin = planes[at].to_lps([level - heights[at], 0, 0])
    return [(at, *place_in_box(mask, replace(planes[at], origin_lps_mm=origin)))]


def _segment(number: int, nodule: Nodule, findings: Findings) -> Dataset:
    segment = item(
        SegmentNumber=number,
        SegmentLabel=dicom_text(nodule.name, 64) or nodule.id,
        SegmentedPropertyCategoryCodeSequence=[code(_ABNORMAL)],
        SegmentedPropertyTypeCodeSequence=[code(KINDS[nodule.kind])],
        AnatomicRegionSequence=[code(LUNG)],
        SegmentAlgorithmType="MANUAL",
        TrackingID=nodule.id,
        TrackingUID=tracking_uid(nodule, findings),
        RecommendedDisplayCIELabValue=_lab(nodule_color(nodule)),
    )
    if nodule.origin != "drawn":
        helped = nodule.origin == "given" or nodule.decision.outline_edited
        segment.SegmentAlgorithmType = "SEMIAUTOMATIC" if helped else "AUTOMATIC"
        segment.SegmentAlgorithmName = PRODUCT
        segment.SegmentationAlgorithmIdentificationSequence = [
            item(
                AlgorithmFamilyCodeSequence=[code("DCM^123110^Artificial Intelligence")],
                AlgorithmName=PRODUCT,
                AlgorithmVersion=dicom_text(f"{__version__}, {findings.versions['outliner']}", 64),
            )
        ]
    return segment


def _lab(color: Sequence[float]) -> list[int]:
    """A colour as CIELab in 16 bits. Pillow scales it in the same way, but to 8."""
    pixel = Image.new("RGB", (1, 1), tuple(round(255 * share) for share in color)).convert("LAB")
    return [257 * channel.tobytes()[0] for channel in pixel.split()]


def _shared_groups(sources: SourceImages) -> Dataset:
    first, spacing_mm = sources.first, sources.planes[0].spacing_mm[0]
    measures = item(
        PixelSpacing=_decimals(*first.pixel_mm),
        SliceThickness=_decimals(first.thickness_mm or spacing_mm),
        SpacingBetweenSlices=_decimals(spacing_mm),
    )
    orientation = item(ImageOrientationPatient=_decimals(*first.orientation))
    return item(PixelMeasuresSequence=[measures], PlaneOrientationSequence=[orientation])


def _frame_groups(segment_number: int, rank: int, at: int, sources: SourceImages) -> Dataset:
    """What is said of one frame, which lies on plane `at`. `rank` counts the planes in use."""
    source = sources.reference(at)
    source.SpatialLocationsPreserved = "YES"
    source.PurposeOfReferenceCodeSequence = [code(_SOURCE_IMAGE)]
    derivation = item(
        SourceImageSequence=[source], DerivationCodeSequence=[code("DCM^113076^Segmentation")]
    )
    position = item(ImagePositionPatient=_decimals(*sources.planes[at].origin_lps_mm))
    return item(
        DerivationImageSequence=[derivation],
        FrameContentSequence=[item(DimensionIndexValues=[segment_number, rank])],
        PlanePositionSequence=[position],
        SegmentIdentificationSequence=[item(ReferencedSegmentNumber=segment_number)],
    )


def _add_dimensions(seg: Dataset) -> None:
    uid = derived_uid(f"{seg.FrameOfReferenceUID} {[s.TrackingUID for s in seg.SegmentSequence]}")
    seg.DimensionOrganizationSequence = [item(DimensionOrganizationUID=uid)]
    seg.DimensionIndexSequence = [
        item(
            DimensionOrganizationUID=uid,
            DimensionIndexPointer=Tag(attribute),
            FunctionalGroupPointer=Tag(group),
        )
        for attribute, group in _DIMENSIONS
    ]


def _add_pixels(seg: Dataset, pixels: np.ndarray) -> None:
    seg.NumberOfFrames, seg.Rows, seg.Columns = pixels.shape
    seg.SamplesPerPixel, seg.PhotometricInterpretation = 1, "MONOCHROME2"
    seg.BitsAllocated, seg.BitsStored, seg.HighBit, seg.PixelRepresentation = 1, 1, 0, 0
    packed = np.packbits(pixels, bitorder="little").tobytes()
    seg.add_new("PixelData", "OB", packed + b"\0" * (len(packed) % 2))


def _decimals(*values: float) -> list[str]:
    return [format_number_as_ds(float(value)) for value in values]
