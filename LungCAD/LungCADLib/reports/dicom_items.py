"""The small parts that every DICOM object is built from: items, codes, references and text."""

from typing import Any

from pydicom.dataset import Dataset

PRODUCT = "LungCAD"


def item(**attributes: Any) -> Dataset:
    """A dataset with these attributes, by their DICOM keywords."""
    dataset = Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def code(entry: str) -> Dataset:
    """The item for a code that is written as scheme, value and meaning: "SCT^39607008^Lung"."""
    scheme, value, meaning = entry.split("^")
    return item(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)


def reference(dataset: Dataset, **attributes: Any) -> Dataset:
    """An item that points at another DICOM object."""
    return item(
        ReferencedSOPClassUID=dataset.SOPClassUID,
        ReferencedSOPInstanceUID=dataset.SOPInstanceUID,
        **attributes,
    )


def dicom_text(value: object, length: int) -> str:
    """The value as a DICOM string of at most `length` bytes of UTF-8."""
    text = "".join(filter(str.isprintable, str(value or ""))).replace("\\", "/")
    return text.encode()[:length].decode(errors="ignore").strip()
