"""The values that cohorts and predictions hold, and the ways people spell them."""

SIDES = ("L", "R")
STANDARD_VIEWS = ("CC", "MLO")
SPECIAL_VIEWS = ("ML", "LM", "LMO", "FB", "XCC", "XCCL", "XCCM", "SIO", "ISO", "AT", "CV", "TAN")
VOLUME = "tomosynthesis"
KINDS = ("ffdm", "synthetic", VOLUME, "film", "other")
DENSITIES = ("A", "B", "C", "D")
SPLITS = ("train", "validation", "test")
PROBABILITY_COLUMNS = ("p_a", "p_b", "p_c", "p_d")
RISK_YEARS = (1, 2, 3, 4, 5)
BOTH = "B"
PURPOSES = ("screening", "diagnostic", "other")
# Worst first. `malignant` is breast cancer of unknown invasiveness; `other` is another cancer.
PATHOLOGIES = ("invasive", "in_situ", "malignant", "high_risk", "borderline", "benign", "other")
CANCERS, BENIGN = PATHOLOGIES[:3], PATHOLOGIES[3:6]
OUTCOMES = (
    *("screen_negative", "diagnostic_negative", "biopsy_benign"),
    *("screen_detected_cancer", "interval_cancer", "excluded"),
)
# Each type of finding, with the BI-RADS descriptors that imply it.
FINDING_TYPES = {
    "mass": ("mass_shape", "mass_margin", "mass_density"),
    "asymmetry": ("asymmetry_type",),
    "distortion": ("distortion_type",),
    "calcification": ("calcification_morphology", "calcification_distribution"),
}
DESCRIPTORS = tuple(name for names in FINDING_TYPES.values() for name in names)
# Between the values of a cell that has several.
SEVERAL = "; "

# Every UID in a simulated file starts with this, which is how models tell phantoms from patients.
PHANTOM_UID_ROOT = "2.25.184467190250393478126605381472930157"

# What anonymisers write where an id was. It must never make one woman of many.
DUMMY_ID = r"(?i)anon|anonymous|anonymi[sz]ed|unknown|none|null|removed|n/?a|nan"
# Column names, without case or separators, that hold a patient's name or birth date.
PRIVATE_COLUMN = (
    r"(patient|first|last|full|family|given|middle|maiden|sur|fore)s?name|^(pa?t)?name$"
    r"|^dob|dob$|birth(date|day|dt)|dateofbirth|^born$"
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
SIDE_OR_BOTH_SPELLINGS: Spellings = SIDE_SPELLINGS | {BOTH: ("both", "bilateral", "bilat")}
# BI-RADS categories, and X for a finding that was read without one.
ASSESSMENT_SPELLINGS: Spellings = {
    **{digit: (f"bi-rads {digit}",) for digit in "012356"},
    "4": tuple(f"{prefix}4{part}" for prefix in ("", "bi-rads ") for part in ("", "a", "b", "c")),
    "X": (),
}
PURPOSE_SPELLINGS: Spellings = dict.fromkeys(PURPOSES, ()) | {"screening": ("screen",)}
MODALITY_SPELLINGS: Spellings = {
    "mammography": ("mg", "mammogram", "tomosynthesis", "dbt"),
    "ultrasound": ("us",),
    "mri": ("mr",),
    "other": (),
}
PATHOLOGY_SPELLINGS: Spellings = dict.fromkeys(PATHOLOGIES, ()) | {"in_situ": ("dcis",)}
PROCEDURE_SPELLINGS: Spellings = {"biopsy": (), "surgery": ()}
SEX_SPELLINGS: Spellings = {"female": ("f",), "male": ("m",), "other": ("o", "u")}
FLAG_SPELLINGS: Spellings = {"1": ("true", "yes", "y", "t"), "0": ("false", "no", "n", "f")}
