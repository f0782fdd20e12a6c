"""Which breast an image shows, in which view (PS3.16, CID 4014 and 4015)."""

import re
from functools import lru_cache
from typing import NamedTuple

from mammokit.core.vocabulary import SPECIAL_VIEWS, STANDARD_VIEWS
from mammokit.dicom.elements import Elements

SPECIMEN = "specimen"
IMPLANT_DISPLACED = "implant displaced"
# A whole standard view, taken again to show one part better.
SUPPLEMENTARY = "supplementary"
_SPOT, _MAGNIFICATION, _EXAGGERATED = "spot compression", "magnification", "exaggerated"

# SNOMED CT first, then the legacy SNOMED RT values.
_VIEW_CODES = {
    "CC": ("399162004", "R-10242"),
    "MLO": ("399368009", "R-10226"),
    "ML": ("399260004", "R-10224"),
    "LM": ("399352003", "R-10228"),
    "LMO": ("399099002", "R-10230"),
    "FB": ("399196006", "R-10244"),
    "XCC": ("399265009", "R-102CF"),
    "XCCL": ("399192008", "R-1024A", "Y-X1770"),
    "XCCM": ("399101009", "R-1024B", "Y-X1771"),
    "SIO": ("399188001", "R-102D0"),
    "ISO": ("441555000", "R-40AAA"),
    SPECIMEN: ("127457009", "119376003", "G-8310"),
}
_MODIFIER_CODES = {
    _SPOT: ("399055006", "R-102D7"),
    _MAGNIFICATION: ("399163009", "R-102D6"),
    IMPLANT_DISPLACED: ("399209000", "R-102D5"),
    "cleavage": ("399161006", "R-102D2"),
    "axillary tail": ("399011000", "R-102D1"),
    "tangential": ("399110001", "R-102C2"),
    "rolled": (
        *("399197002", "399226006", "415670009", "414493004"),
        *("R-102D3", "R-102D4", "R-102C9", "R-102CA"),
    ),
    SUPPLEMENTARY: (
        *("442581004", "441752004", "442593008", "442580003"),
        *("R-40AB3", "P2-00161", "R-40ABE", "R-40AB2"),
    ),
}
_MEANINGS = {
    code: meaning for meaning, codes in (_VIEW_CODES | _MODIFIER_CODES).items() for code in codes
}
# With the short forms that are written on the images: LSCC, RMMLO, LCCRL.
_MODIFIER_WORDS = {
    _SPOT: r"\b(?:SPOT|SPT|[LR]?S(?:CC|MLO)\b)",
    _MAGNIFICATION: r"\b(?:MAG|[LR]?M(?:CC|MLO)\b)",
    IMPLANT_DISPLACED: r"(?:CC|MLO) ?ID\b|\bIMPLANT DISPL|\bEKLUND",
    "rolled": r"\bROLL|CC ?R[LM]\b",
    "cleavage": r"\bCLEAVAGE|CC ?CV\b",
    "axillary tail": r"\bAXILLARY TAIL|MLO ?AT$",
    "tangential": r"\bTANGENTIAL|(?:CC|MLO) ?TAN\b",
    _EXAGGERATED: r"\bEXAGGERATED|\b[LR]?XCC",
}
# A whole word such as MLO, RCC or LCCID, so that XCCL is never CC and ML never MLO.
_VIEW_WORD = re.compile(rf"\b([LR]??) ?({'|'.join(STANDARD_VIEWS + SPECIAL_VIEWS)})(?:ID)?\b")
_SPELLED_OUT = {
    r"CRANIO ?CAUDAL": "CC",
    r"MEDIO ?LATERAL OBLIQUE": "MLO",
}
_TEXTS = ("ViewPosition", "SeriesDescription", "ProtocolName")


class Position(NamedTuple):
    side: str | None
    view: str | None
    modifiers: list[str]
    disagreement: str | None


def view_code(view: str) -> str:
    return _VIEW_CODES[view][0]


def read_position(elements: Elements) -> Position:
    """From codes, else ViewPosition, else descriptions. A side is never guessed."""
    worded = [_read_words(elements[keyword]) for keyword in _TEXTS]
    coded = _MEANINGS.get(elements.first("ViewCodeSequence")["CodeValue"])
    views = [coded if coded in _VIEW_CODES else None, *(words.view for words in worded)]
    stated = (
        elements["ImageLaterality"],
        elements.of_frame("FrameAnatomySequence")["FrameLaterality"],
        elements["Laterality"],
        *{"LEFT", "RIGHT"}.intersection(elements["ImageType"].split("\\")[3:4]),  # Siemens
    )
    sides = [*(side[:1].upper() for side in stated), *(words.side for words in worded)]
    side, view = next(filter(None, sides), None), next(filter(None, views), None)

    modifiers = _stated_modifiers(elements).union(*(words.modifiers for words in worded))
    if coded in _MODIFIER_CODES:
        modifiers.add(coded)
    if view and view.startswith("XCC"):
        modifiers.discard(_EXAGGERATED)  # The view says so itself.

    conflicts = [
        f"the header gives the {what} as both {chosen} and {other}"
        for what, chosen, found in (("side", side, sides), ("view", view, views))
        for other in found
        if other and other != chosen
    ]
    return Position(
        side if side in ("L", "R") else None,
        view,
        sorted(modifiers),
        conflicts[0] if conflicts else None,
    )


def _stated_modifiers(elements: Elements) -> set[str]:
    """From codes, the paddle and the geometry. An unknown code still sets an image apart."""
    modifiers = {
        _MEANINGS.get(item["CodeValue"], SUPPLEMENTARY)
        for holder in (elements.first("ViewCodeSequence"), elements)
        for item in holder["ViewModifierCodeSequence"]
        if item["CodeValue"]
    }
    for holder in (elements, *elements["XRay3DAcquisitionSequence"]):
        modifiers.update(_paddle(holder["PaddleDescription"]))
        if magnification(holder) >= 1.5:
            modifiers.add(_MAGNIFICATION)
    return modifiers


def magnification(elements: Elements) -> float:
    factor, *_ = elements.numbers("EstimatedRadiographicMagnificationFactor") or [1]
    return factor if factor > 0 else 1


@lru_cache(4096)
def _paddle(description: str) -> list[str]:
    words = {"SPOT": _SPOT, "SPT": _SPOT, "MAG": _MAGNIFICATION}
    return [words[word] for word in re.findall("SPOT|SPT|(?<!I)MAG", description.upper())]


@lru_cache(4096)
def _read_words(text: str) -> Position:
    """A text that names several sides or views, as a whole study's may, tells nothing."""
    text = re.sub(r"[\W_]+", " ", text.upper())
    for long, short in _SPELLED_OUT.items():
        text = re.sub(long, short, text)
    found = _VIEW_WORD.findall(text)
    words = set(text.split())
    # A lone letter is a side only beside a view: in "R/O mass" it is not.
    names = {"LEFT", "RIGHT", "L", "R"} if found or len(words) == 1 else {"LEFT", "RIGHT"}
    sides = {side for side, _ in found if side} | {word[0] for word in words & names}
    views = {view for _, view in found}
    return Position(
        sides.pop() if len(sides) == 1 else None,
        SPECIMEN if "SPECIMEN" in text else views.pop() if len(views) == 1 else None,
        [modifier for modifier, pattern in _MODIFIER_WORDS.items() if re.search(pattern, text)],
        None,
    )
