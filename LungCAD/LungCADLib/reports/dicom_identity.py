"""The patient's and the study's attributes, carried unchanged from the CT into our objects.

A PACS files an object by these attributes, and may set aside one that differs from the CT's. Many
CTs declare no character set, or the wrong one. So their text is copied as bytes, under the CT's
own declaration, and our own text is fitted to that.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from datetime import date

from pydicom import config
from pydicom.charset import convert_encodings, decode_bytes
from pydicom.datadict import dictionary_has_tag, dictionary_VR, keyword_for_tag
from pydicom.dataelem import DataElement
from pydicom.dataset import Dataset
from pydicom.tag import BaseTag, Tag
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR, PN_DELIMS, TEXT_VR_DELIMS, validate_value

from LungCADLib.imaging.dicom.attributes import text

_UTF_8 = "ISO_IR 192"
# The patient, and the clinical trial and de-identification.
_WHOLE_GROUPS = (0x0010, 0x0012)
# These must be present, if only as empty values.
_REQUIRED = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyDate", "StudyTime"),
    *("StudyID", "AccessionNumber", "ReferringPhysicianName"),
)
# The rest of the modules General Study and Patient Study (PS3.3 C.7.2).
_OF_THE_STUDY = (
    *("StudyDescription", "IssuerOfAccessionNumberSequence", "ProcedureCodeSequence"),
    *("ReferringPhysicianIdentificationSequence", "ConsultingPhysicianName"),
    *("ConsultingPhysicianIdentificationSequence", "PhysiciansOfRecord"),
    *("PhysiciansOfRecordIdentificationSequence", "NameOfPhysiciansReadingStudy"),
    *("PhysiciansReadingStudyIdentificationSequence", "RequestingService"),
    *("RequestingServiceCodeSequence", "ReferencedStudySequence", "ReferencedPatientSequence"),
    *("ReasonForPerformedProcedureCodeSequence", "AdmittingDiagnosesDescription"),
    *("AdmittingDiagnosesCodeSequence", "AdmissionID", "IssuerOfAdmissionIDSequence"),
    *("ServiceEpisodeID", "IssuerOfServiceEpisodeIDSequence", "ServiceEpisodeDescription"),
)
_TAGS = {Tag(keyword) for keyword in (*_REQUIRED, *_OF_THE_STUDY)}
_PLAIN_SIGNS = {"×": "x", "–": "-", "—": "-", "−": "-", "·": "-", "≥": ">=", "≤": "<=", "±": "+/-"}
_ESCAPE = b"\x1b"

# What becomes of a text's bytes as it is copied, given those and its value representation.
Recoding = Callable[[bytes, str], bytes]


class PatientAndStudy:
    """Whose exam a DICOM header is of. Its text must be as it was read, and not yet decoded."""

    def __init__(self, header: Dataset, study_uid: str) -> None:
        self._declared = header.get("SpecificCharacterSet") or ""
        self._header, self._study_uid = header, study_uid
        self._texts: list[tuple[bytes, str]] = []
        self._attributes = self._copied(self._noted)

    @property
    def fingerprint(self) -> str:
        """A text that changes whenever any of the attributes does."""
        values = [
            (int(element.tag), str(element.value))
            for element in self._attributes.iterall()
            if element.VR != "SQ"
        ]
        return repr((self._declared, self._texts, values))

    def add_to(self, dataset: Dataset) -> None:
        """Give them to an object whose own text is complete, and settle its character set.

        The object is in UTF-8 only if its own text needs that, and the patient's survives it.
        """
        own, codec = list(_text_elements(dataset)), self._codec()
        unfit = {sign for element in own for sign in str(element.value) if not _fits(sign, codec)}
        is_ascii = all(value.isascii() and _ESCAPE not in value for value, _ in self._texts)
        if unfit and (is_ascii or (any(map(str.isalpha, unfit)) and self._is_legible())):
            dataset.update(self._copied(lambda value, vr: self._decoded(value, vr).encode()))
            dataset.SpecificCharacterSet = _UTF_8
            return
        plain = str.maketrans({sign: as_ascii(sign) for sign in unfit})
        for element in own:
            if not unfit.isdisjoint(str(element.value)):
                element.value = str(element.value).translate(plain)
        dataset.update(deepcopy(self._attributes))
        if self._declared:
            dataset.SpecificCharacterSet = self._declared

    def _copied(self, recode: Recoding) -> Dataset:
        header = self._header
        tags = [tag for tag in header.keys() if tag.group in _WHOLE_GROUPS or tag in _TAGS]  # noqa: SIM118
        attributes = _copy(header, tags, recode)
        for keyword in _REQUIRED:
            attributes.setdefault(keyword, "")
        if attributes.PatientSex not in ("F", "M", "O"):
            attributes.PatientSex = ""
        attributes.StudyInstanceUID = self._study_uid
        return attributes

    def _noted(self, value: bytes, vr: str) -> bytes:
        self._texts.append((value, vr))
        return value

    def _codec(self) -> str:
        """Python's name for the declared character set, or ASCII for one that needs escapes."""
        is_simple = re.fullmatch(r"ISO_IR 1\d\d|GBK|GB18030", str(self._declared))
        return convert_encodings(self._declared)[0] if is_simple else "ascii"

    def _decoded(self, value: bytes, vr: str) -> str:
        delimiters = PN_DELIMS if vr == "PN" else TEXT_VR_DELIMS
        return decode_bytes(value, convert_encodings(self._declared), delimiters)

    def _is_legible(self) -> bool:
        """Whether the text can be decoded by what the header declares."""
        is_declared = self._declared not in ("", "ISO_IR 6")
        return is_declared and not any("\ufffd" in self._decoded(*pair) for pair in self._texts)


def with_text_as_bytes(dataset: Dataset) -> Dataset:
    """A copy of an object that was just read, whose text stays the same in any transfer syntax."""
    copy = _copy(dataset, dataset.keys(), lambda value, _: value, repair=False)
    copy.file_meta = dataset.file_meta
    return copy


def as_ascii(words: str) -> str:
    """The nearest ASCII for a text: "Müller, 3 × 4" as "Muller, 3 x 4"."""
    return "".join(
        _PLAIN_SIGNS.get(sign)
        or unicodedata.normalize("NFKD", sign).encode("ascii", "ignore").decode()
        or "?"
        for sign in words
    )


def _copy(
    source: Dataset, tags: Iterable[BaseTag], recode: Recoding, repair: bool = True
) -> Dataset:
    copy = Dataset()
    for tag in filter(dictionary_has_tag, list(tags)):
        vr, raw = dictionary_VR(tag), source.get_item(tag).value
        if vr == "SQ":
            items = [_copy(item, item.keys(), recode, repair) for item in source[tag].value or ()]
            copy.add_new(tag, vr, items)
        elif vr in CUSTOMIZABLE_CHARSET_VR and isinstance(raw, bytes):
            kept = recode(raw.rstrip(b" \0"), vr)
            copy.add(DataElement(tag, vr, kept, validation_mode=config.IGNORE))
        elif not repair or vr not in ("DA", "TM", "AS", "DS", "IS"):
            copy.add(source[tag])
        elif valid := _valid(vr, text(source, keyword_for_tag(tag))):
            copy.add_new(tag, vr, valid)
    return copy


def _valid(vr: str, value: str) -> str:
    """A date, time or number as the standard writes it. Anonymisers' words give nothing."""
    with suppress(ValueError):
        if vr == "DA":
            return date.fromisoformat(value.replace(".", "")).isoformat().replace("-", "")
        value = value.replace(":", "")
        validate_value(vr, value, config.RAISE)
        return value
    return ""


def _text_elements(dataset: Dataset) -> Iterator[DataElement]:
    for element in dataset:
        if element.VR == "SQ":
            for item in element.value:
                yield from _text_elements(item)
        elif element.VR in CUSTOMIZABLE_CHARSET_VR:
            yield element


def _fits(sign: str, codec: str) -> bool:
    return sign.isascii() or bool(sign.encode(codec, "ignore"))
