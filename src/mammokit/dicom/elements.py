"""The few header elements that an index needs, found by stepping over all the others.

Building a pydicom dataset takes several times as long, and archives hold millions of files.
"""

import math
import os
import struct
import warnings
import zlib
from pathlib import Path
from typing import Any

from mammokit.core.errors import UnusableError

NOT_DICOM = "not a DICOM file"
DAMAGED = "damaged DICOM file"
TRUNCATED = "truncated image"
DEFLATED = "1.2.840.10008.1.2.1.99"

TEXTS = {
    0x00020010: "TransferSyntaxUID",
    0x00080005: "SpecificCharacterSet",
    0x00080008: "ImageType",
    0x00080016: "SOPClassUID",
    0x00080018: "SOPInstanceUID",
    0x00080020: "StudyDate",
    0x00080022: "AcquisitionDate",
    0x00080023: "ContentDate",
    0x0008002A: "AcquisitionDateTime",
    0x00080032: "AcquisitionTime",
    0x00080033: "ContentTime",
    0x00080050: "AccessionNumber",
    0x00080060: "Modality",
    0x00080068: "PresentationIntentType",
    0x00080070: "Manufacturer",
    0x00080100: "CodeValue",
    0x00081030: "StudyDescription",
    0x0008103E: "SeriesDescription",
    0x00081090: "ManufacturerModelName",
    0x00089007: "FrameType",
    0x00089206: "VolumetricProperties",
    0x00100010: "PatientName",
    0x00100020: "PatientID",
    0x00100030: "PatientBirthDate",
    0x00101010: "PatientAge",
    0x00180015: "BodyPartExamined",
    0x00181030: "ProtocolName",
    0x00181114: "EstimatedRadiographicMagnificationFactor",
    0x00181164: "ImagerPixelSpacing",
    0x001811A4: "PaddleDescription",
    0x00182010: "NominalScannedPixelSpacing",
    0x00185101: "ViewPosition",
    0x0020000D: "StudyInstanceUID",
    0x0020000E: "SeriesInstanceUID",
    0x00200013: "InstanceNumber",
    0x00200032: "ImagePositionPatient",
    0x00200037: "ImageOrientationPatient",
    0x00200060: "Laterality",
    0x00200062: "ImageLaterality",
    0x00209072: "FrameLaterality",
    0x00209161: "ConcatenationUID",
    0x00280004: "PhotometricInterpretation",
    0x00280008: "NumberOfFrames",
    0x00280030: "PixelSpacing",
    0x00280300: "QualityControlImage",
    0x00281300: "BreastImplantPresent",
    0x00281350: "PartialView",
    0x00281351: "PartialViewDescription",
    0x00282110: "LossyImageCompression",
    0x20500020: "PresentationLUTShape",
}
NUMBERS = {0x00209163: "InConcatenationTotalNumber", 0x00280010: "Rows", 0x00280011: "Columns"}
SEQUENCES = {
    0x00189504: "XRay3DFrameTypeSequence",
    0x00189507: "XRay3DAcquisitionSequence",
    0x00209071: "FrameAnatomySequence",
    0x00209113: "PlanePositionSequence",
    0x00209116: "PlaneOrientationSequence",
    0x00281352: "PartialViewCodeSequence",
    0x00289110: "PixelMeasuresSequence",
    0x00540220: "ViewCodeSequence",
    0x00540222: "ViewModifierCodeSequence",
    0x52009229: "SharedFunctionalGroupsSequence",
    0x52009230: "PerFrameFunctionalGroupsSequence",
}
# Whose are the private groups in which Hologic hides a volume behind a secondary capture.
CONTAINER_CREATOR = "ContainerCreator"
_CREATORS = {0x7E010010: CONTAINER_CREATOR, 0x7F010010: CONTAINER_CREATOR}
# Set where nothing, and so no pixel, follows the header.
ENDS_WITH_HEADER = "EndsWithHeader"
_LAST_GROUP = max(TEXTS | NUMBERS | SEQUENCES) >> 16

_ITEM_GROUP, _ITEM, _END_OF_SEQUENCE = 0xFFFE, 0xE000, 0xE0DD
_MOST_ITEMS = 8  # Enough for a view's modifiers. Of a volume's frames only the first is needed.
_UNDEFINED = 0xFFFFFFFF
_LONG_VRS = "OB OD OF OL OV OW SQ SV UC UN UR UT UV"
_SHORT_VRS = "AE AS AT CS DA DS DT FD FL IS LO LT PN SH SL SS ST TM UI UL US"
_VRS = frozenset(f"{_LONG_VRS} {_SHORT_VRS}".encode().split())
_MOST_INFLATED_HEADER = 64_000_000
_FIRST_READ = 8192


class Elements(dict[str, Any]):
    """Text, a number or a list of items, by keyword. Whatever is absent or empty is ''."""

    def __missing__(self, keyword: str) -> str:
        return ""

    def first(self, sequence: str) -> "Elements":
        items = self[sequence]
        return items[0] if items else _NOTHING

    def of_frame(self, group: str) -> "Elements":
        """The first frame's item of a functional group, or the top level where there is none."""
        return (
            self.first("PerFrameFunctionalGroupsSequence").first(group)
            or self.first("SharedFunctionalGroupsSequence").first(group)
            or self
        )

    def numbers(self, keyword: str) -> list[float]:
        """All of the element's values, or none if any is not a number."""
        if keyword not in self:
            return []
        try:
            numbers = [float(part) for part in self[keyword].split("\\")]
        except ValueError:
            return []
        return numbers if math.isfinite(sum(numbers)) else []


_NOTHING = Elements()


def dataset_start(start: bytes) -> int | None:
    """Where the elements begin, if these are the first bytes of a DICOM file."""
    if start[128:132] == b"DICM":
        return 132
    # Without a preamble, a file opens on its meta group or on its identifying group.
    return 0 if start[:2] in (b"\x02\x00", b"\x08\x00", b"\x00\x08") else None


def is_secondary_capture(elements: Elements) -> bool:
    return f"{elements['SOPClassUID']}.".startswith("1.2.840.10008.5.1.4.1.1.7.")


def read_elements(path: str | Path) -> Elements:
    """Reads no more of the file than its header needs, to within a factor of four."""
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (making a Path takes longer)
        data = file.read(_FIRST_READ)
        start = dataset_start(data)
        if start is None:
            raise UnusableError(NOT_DICOM)
        size = os.fstat(file.fileno()).st_size
        while True:
            try:
                return _read_file(data, start, size)
            except struct.error:
                more = file.read(3 * len(data))
                if not more:
                    raise UnusableError(f"{DAMAGED}: it ends within its header") from None
                data += more
            except (zlib.error, RecursionError) as error:
                raise UnusableError(f"{DAMAGED}: {error}") from None


def _read_file(data: bytes, at: int, size: int) -> Elements:
    """Raises `struct.error` if the header runs on past `data`."""
    elements = Elements()
    at = _LITTLE.read(data, at, size, True, elements, last_group=0x0002)
    if elements["TransferSyntaxUID"] == DEFLATED:
        inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        room = min(max(64 * len(data), 2**20), _MOST_INFLATED_HEADER)
        data, at = inflater.decompress(data[at:], room), 0
        size = len(data) if inflater.eof else _UNDEFINED
    # The first group is below 0x0100, so it shows the byte order, whatever is declared.
    reader = _BIG if b"\0\0" < data[at : at + 2] < b"\1" else _LITTLE
    at = reader.read(data, at, size, True, elements, _LAST_GROUP)
    if at >= size:
        elements[ENDS_WITH_HEADER] = True
    elif is_secondary_capture(elements):
        at = reader.read(data, at, size, True, elements, last_group=0x7E00)
        # Past a group length, to the creator and no further: hundreds of megabytes follow it.
        reader.read(data, at, min(size, at + 13), True, elements, last_group=0x7F01)
    _decode_texts(elements)
    return elements


class _Reader:
    def __init__(self, order: str) -> None:
        self.implicit = struct.Struct(f"{order}HHI").unpack_from
        self._explicit = struct.Struct(f"{order}HHHH").unpack_from
        self._long = struct.Struct(f"{order}I").unpack_from
        self._short = struct.Struct(f"{order}H").unpack_from
        self._long_vrs = frozenset(self._short(vr)[0] for vr in _LONG_VRS.encode().split())
        self._wanted: dict[int, dict[int, str]] = {}
        for tag, keyword in (TEXTS | NUMBERS | SEQUENCES | _CREATORS).items():
            self._wanted.setdefault(tag >> 16, {})[tag & 0xFFFF] = keyword
        self._texts = frozenset((*TEXTS.values(), CONTAINER_CREATOR))
        self._sequences = frozenset(SEQUENCES.values())

    def read(
        self, data: bytes, at: int, end: int, explicit: bool, into: Elements, last_group: int
    ) -> int:
        """Read until `end`, an item's end or a later group than `last_group`: where it stopped."""
        # Declared syntaxes can be wrong, and a sequence of unknown VR is implicit in any file.
        explicit = explicit and data[at + 4 : at + 6] in _VRS
        head, implicit, long_vrs = self._explicit, self.implicit, self._long_vrs
        current, wanted = -1, dict[int, str]()
        while at < end:
            if explicit:
                group, element, vr, length = head(data, at)
            else:
                group, element, length = implicit(data, at)
            if group != current:
                if group > last_group:
                    return at
                current, wanted = group, self._wanted.get(group, {})
            at += 8
            if explicit and vr in long_vrs:
                (length,) = self._long(data, at)
                at += 4
            if element not in wanted:
                if length != _UNDEFINED:
                    at += length
                else:
                    at = self._items(data, at, length, explicit, None)
            elif (keyword := wanted[element]) in self._sequences:
                into[keyword] = []
                at = self._items(data, at, length, explicit, into[keyword])
            else:
                if keyword not in self._texts:
                    into[keyword] = self._short(data, at)[0] if length else None
                elif text := data[at : at + length].decode("latin-1").strip(" \0"):
                    into[keyword] = text
                at += length
        if at > len(data):
            raise struct.error
        return at

    def _items(
        self, data: bytes, at: int, length: int, explicit: bool, into: list[Elements] | None
    ) -> int:
        """Read a sequence, or step over it if there is nowhere to put its items."""
        if explicit and data[at - 8 : at - 6] == b"UN" and self is _BIG:
            return _LITTLE._items(data, at, length, False, into)
        end = at + length
        while at < end:
            group, element, size = self.implicit(data, at)
            at += 8
            if group != _ITEM_GROUP:
                raise UnusableError(f"{DAMAGED}: a sequence holds something other than items")
            if element == _END_OF_SEQUENCE:
                break
            keep = into is not None and len(into) < _MOST_ITEMS
            if element == _ITEM and (keep or size == _UNDEFINED):
                item = Elements()
                at = self.read(data, at, at + size, explicit, item, last_group=_ITEM_GROUP - 1)
                if into is not None and keep:
                    into.append(item)
            else:
                at += size
        return at


_LITTLE, _BIG = _Reader("<"), _Reader(">")


def _decode_texts(elements: Elements) -> None:
    """All were read as Latin-1, which is right for nearly every file."""
    names = elements["SpecificCharacterSet"]
    if names in ("", "ISO_IR 100"):
        return
    for keyword, text in elements.items():
        if isinstance(text, str) and not (text.isascii() and text.isprintable()):
            elements[keyword] = _decode(text, names)


def _decode(text: str, character_sets: str) -> str:
    from pydicom.charset import convert_encodings, decode_bytes

    with warnings.catch_warnings(action="ignore"):
        try:
            encodings = convert_encodings(character_sets.split("\\"))
            return decode_bytes(text.encode("latin-1"), encodings, set())
        except (ValueError, LookupError):
            return text
