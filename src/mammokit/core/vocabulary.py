"""The values that cohorts and predictions hold, and the ways people spell them."""

SIDES = ("L", "R")
STANDARD_VIEWS = ("CC", "MLO")
SPECIAL_VIEWS = ("ML", "LM", "LMO", "FB", "XCC", "XCCL", "XCCM", "SIO", "ISO", "AT", "CV", "TAN")
KINDS = ("ffdm", "synthetic", "tomosynthesis", "film", "other")
DENSITIES = ("A", "B", "C", "D")
SPLITS = ("train", "validation", "test")
PROBABILITY_COLUMNS = ("p_a", "p_b", "p_c", "p_d")

# Every UID in a simulated file starts with this, which is how models tell phantoms from patients.
PHANTOM_UID_ROOT = "2.25.184467190250393478126605381472930157"

# What anonymisers write where an id was. It must never make one woman of many.
DUMMY_ID = r"(?i)anon|anonymous|anonymi[sz]ed|unknown|none|null|removed|n/?a|nan"
# Column names, without case or separators, that hold a patient's name or birth date.
PRIVATE_COLUMN = (
    r"(patient|first|last|full|family|given|middle|maiden|sur|fore)s?name|^name$"
    r"|^dob|dob$|birth(date|day)|dateofbirth"
)

# Each code with its other spellings. Case, spaces and punctuation never matter.
Spellings = dict[str, tuple[str, ...]]

SIDE_SPELLINGS: Spellings = {"L": ("left", "lt"), "R": ("right", "rt")}
VIEW_SPELLINGS: Spellings = {
    "CC": ("craniocaudal",),
    "MLO": ("mediolateral oblique",),
    **dict.fromkeys(SPECIAL_VIEWS, ()),
}
KIND_SPELLINGS: Spellings = {
    "ffdm": ("2d", "digital"),
    "synthetic": ("synthetic 2d", "sm", "s2d", "c-view"),
    "tomosynthesis": ("dbt", "3d", "tomo"),
    "film": (),
    "other": (),
}
DENSITY_SPELLINGS: Spellings = {
    "A": ("1", "density a", "bi-rads a", "acr a", "fatty", "almost entirely fatty"),
    "B": ("2", "density b", "bi-rads b", "acr b", "scattered", "scattered fibroglandular"),
    "C": ("3", "density c", "bi-rads c", "acr c", "heterogeneous", "heterogeneously dense"),
    "D": ("4", "density d", "bi-rads d", "acr d", "extremely dense"),
}
SPLIT_SPELLINGS: Spellings = {
    "train": ("training",),
    "validation": ("val", "valid", "dev"),
    "test": ("testing",),
}
FLAG_SPELLINGS: Spellings = {"1": ("true", "yes", "y", "t"), "0": ("false", "no", "n", "f")}
