"""Which breast an image shows, in which view (PS3.16, CID 4014 and 4015)."""

import re

from pydicom import Dataset

from mammokit.core.vocabulary import SPECIAL_VIEWS, STANDARD_VIEWS
from mammokit.dicom.dataset import first, functional_group, text, values

IMPLANT_DISPLACED = "implant displaced"
SPECIMEN = "specimen"

# SNOMED CT first, then the legacy SNOMED RT values.
_VIEW_CODES = {
    "CC": ("399162004", "R-10242"),
    "MLO": ("399368009", "R-10226"),
    "ML": ("399260004", "R-10224"),
    "LM": ("399352003", "R-10228"),
    "LMO": ("399099002", "R-10230"),
    "FB": ("399196006", "R-10244"),
    "XCCL": ("399192008", "R-1024A", "Y-X1770"),
    "XCCM": ("399101009", "R-1024B", "Y-X1771"),
    "SIO": ("399188001", "R-102D0"),
    "ISO": ("441555000", "R-40AAA"),
    SPECIMEN: ("127457009", "119376003", "G-8310"),
}
_MODIFIER_CODES = {
    "spot compression": ("399055006", "R-102D7"),
    "magnification": ("399163009", "R-102D6"),
    IMPLANT_DISPLACED: ("399209000", "R-102D5"),
    "cleavage": ("399161006", "R-102D2"),
    "axillary tail": ("399011000", "R-102D1"),
    "tangential": ("399110001", "R-102C2"),
    "rolled": (
        *("399197002", "399226006", "415670009", "414493004"),
        *("R-102D3", "R-102D4", "R-102C9", "R-102CA"),
    ),
}
# A whole word such as MLO or RCC, so that XCCL is never CC and ML never MLO.
_VIEW_WORD = re.compile(rf"\b(?:([LR])[ -]?)?({'|'.join(STANDARD_VIEWS + SPECIAL_VIEWS)})\b")


def view_code(view: str) -> str:
    return _VIEW_CODES[view][0]


def read_side(dataset: Dataset) -> str | None:
    anatomy = functional_group(dataset, "FrameAnatomySequence")
    side = (
        text(dataset, "ImageLaterality")
        or text(anatomy, "FrameLaterality")
        or text(dataset, "Laterality")
        or _side_and_view_in_text(dataset)[0]
        or ""
    ).upper()
    return side if side in ("L", "R") else None


def read_view(dataset: Dataset) -> str | None:
    coded = _meanings(values(dataset, "ViewCodeSequence"), _VIEW_CODES)
    return coded[0] if coded else _side_and_view_in_text(dataset)[1]


def read_modifiers(dataset: Dataset) -> list[str]:
    view = first(dataset, "ViewCodeSequence") or Dataset()
    items = [
        *values(view, "ViewModifierCodeSequence"),
        *values(dataset, "ViewModifierCodeSequence"),
    ]
    found = _meanings(items, _MODIFIER_CODES)
    paddle = text(dataset, "PaddleDescription").upper()
    paddle += " ".join(re.findall(r"\b(?:SPOT|MAG)", text(dataset, "SeriesDescription").upper()))
    if re.search("SPOT|SPT", paddle):
        found.append("spot compression")
    if "MAG" in paddle or (first(dataset, "EstimatedRadiographicMagnificationFactor") or 1) >= 1.5:
        found.append("magnification")
    return sorted(set(found))


def _meanings(items: list[Dataset], codes: dict[str, tuple[str, ...]]) -> list[str]:
    present = {text(item, "CodeValue") for item in items}
    return [meaning for meaning, spellings in codes.items() if present.intersection(spellings)]


def _side_and_view_in_text(dataset: Dataset) -> tuple[str | None, str | None]:
    for keyword in ("ViewPosition", "SeriesDescription"):
        words = set(_VIEW_WORD.findall(text(dataset, keyword).upper().replace("_", " ")))
        if len(words) == 1:
            side, view = words.pop()
            return side or None, view
    return None, None
