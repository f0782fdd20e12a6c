"""The mapping file: which of a hospital's columns and codes mean what."""

import re
from datetime import date
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from mammokit.core import vocabulary as words
from mammokit.core.columns import codes_by_spelling, is_private, plain
from mammokit.core.conventions import Conventions
from mammokit.core.settings import OneOrMore, Settings, read_yaml

KEEP = "keep"

# What each table can hold: the name of a `Table` method that reads it, or its codes.
Parser = str | words.Spellings
_IDS: dict[str, Parser] = dict.fromkeys(("patient_id", "exam_id", "accession"), "identifier")
_WOMAN: dict[str, Parser] = {"birth_date": "date", "sex": words.SEX_SPELLINGS}
FIELDS: dict[str, dict[str, Parser]] = {
    "exams": {
        **_IDS,
        "date": "date",
        "age": "age",
        "density": words.DENSITY_SPELLINGS,
        "purpose": words.PURPOSE_SPELLINGS,
        "modality": words.MODALITY_SPELLINGS,
        "side": words.SIDE_OR_BOTH_SPELLINGS,
        **_WOMAN,
    },
    "findings": {
        **_IDS,
        "finding": "text",
        "side": words.SIDE_OR_BOTH_SPELLINGS,
        "assessment": words.ASSESSMENT_SPELLINGS,
        **dict.fromkeys(words.FINDING_TYPES, "flag"),
        **dict.fromkeys(words.DESCRIPTORS, "category"),
    },
    "procedures": {
        **_IDS,
        "finding": "text",
        "date": "date",
        "side": words.SIDE_OR_BOTH_SPELLINGS,
        "type": words.PROCEDURE_SPELLINGS,
        "pathology": words.PATHOLOGY_SPELLINGS,
        "codes": "text",
        **dict.fromkeys(("subtype", *(f"{kind}_subtype" for kind in words.CANCERS)), "category"),
    },
    "diagnoses": {
        "patient_id": "identifier",
        "date": "date",
        "side": words.SIDE_OR_BOTH_SPELLINGS,
        "invasive": "flag",
        "subtype": "category",
    },
    "patients": {
        "patient_id": "identifier",
        "death": "date",
        "moved_away": "date",
        "earlier_cancer": "flag",
        **_WOMAN,
    },
}
# Of each group, a table needs one.
_REQUIRED = {
    "exams": (("patient_id",), ("accession", "exam_id"), ("date",), ("purpose",)),
    "findings": (("accession", "exam_id"), ("assessment",)),
    "procedures": (("patient_id", "accession", "exam_id"), ("date",), ("pathology",)),
    "diagnoses": (("patient_id",), ("date",)),
    "patients": (("patient_id",),),
}
_TAKE_SUBGROUPS = ("exams", "patients")


class Source(Settings):
    """Where one of our columns comes from. Of several columns, the first that says something."""

    column: OneOrMore[str] = ()
    value: str | None = None  # the same for every row
    codes: dict[str, str] = Field(default_factory=dict)
    patterns: dict[str, str] = Field(default_factory=dict)  # regular expressions, tried in order
    otherwise: str | None = None  # for any other value; `keep` takes it as it is
    blank: str | None = None  # what an empty cell means
    several: bool = False  # every column counts, and so does each code between commas
    optional: Literal["some"] | bool = False  # the file may lack all of the columns, or some

    @model_validator(mode="before")
    @classmethod
    def _just_names(cls, given: Any) -> Any:
        return {"column": given} if isinstance(given, str | list) else given

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.column) == (self.value is not None):
            raise ValueError("give either `column` or `value`")
        for pattern in self.patterns:
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"{pattern!r} is not a regular expression ({error})") from None
        return self


class Section(Conventions):
    """One file's contribution to one table."""

    file: str
    sheet: str | None = None
    only: dict[str, OneOrMore[str]] = Field(default_factory=dict)
    skip: dict[str, OneOrMore[str]] = Field(default_factory=dict)
    columns: dict[str, Source]

    @property
    def names(self) -> list[str]:
        mapped = (name for source in self.columns.values() for name in source.column)
        return [*mapped, *self.only, *self.skip]


def _end(text: Any) -> Any:
    if isinstance(text, str) and not re.fullmatch(r"unknown|\d{4}-\d\d-\d\d", text):
        raise ValueError("write a date as YYYY-MM-DD, or unknown")
    return text


End = Annotated[date | Literal["unknown"] | None, BeforeValidator(_end)]


class Mapping(Conventions):
    simulated: bool = False
    data_end: End = None
    registry_complete: End = None
    exams: Annotated[OneOrMore[Section], Field(min_length=1)]
    findings: OneOrMore[Section] = ()
    procedures: OneOrMore[Section] = ()
    diagnoses: OneOrMore[Section] = ()
    patients: OneOrMore[Section] = ()

    def sections(self, table: str) -> tuple[Section, ...]:
        return getattr(self, table)

    @model_validator(mode="after")
    def _check(self) -> Self:
        for table in FIELDS:
            for section in self.sections(table):
                _check_columns(table, section.columns)
                _check_codes(table, section)
        if self.data_end is None:
            raise ValueError(
                "add `data_end: YYYY-MM-DD`, the last day that the tables are complete for. "
                "If each woman's dates were shifted, write `data_end: unknown`"
            )
        if self.diagnoses and self.registry_complete is None:
            raise ValueError(
                "add `registry_complete: YYYY-MM-DD`, the last day that the registry is complete "
                "for. If it does not cover all of these women, write `registry_complete: unknown`"
            )
        if self.registry_complete and not self.diagnoses:
            raise ValueError("`registry_complete` needs the registry's cancers, under `diagnoses`")
        return self


def _check_columns(table: str, names: dict[str, Source]) -> None:
    for group in _REQUIRED[table]:
        if not set(group) & set(names):
            raise ValueError(f"{table}: `columns` needs {' or '.join(group)}")
    for name in set(names) - set(FIELDS[table]):
        if any(map(is_private, (name, *names[name].column))):
            raise ValueError(
                f"{table}: a cohort keeps no names or birth dates, so leave out `{name}`"
            )
        if table not in _TAKE_SUBGROUPS:
            raise ValueError(f"{table} has no `{name}`. Choose from: {', '.join(FIELDS[table])}")
        # Taken for a subgroup, a misspelt `death` would silently lengthen follow-up.
        known = {*FIELDS["exams"], *FIELDS["patients"], "assessment", "tiled"} - {"side"}
        if close := get_close_matches(name.casefold(), known, 1, 0.85):
            raise ValueError(f"{table}: `{name}` is too like `{close[0]}` to name a subgroup")


def _check_codes(table: str, section: Section) -> None:
    for name, source in section.columns.items():
        parser = FIELDS[table].get(name)
        spellings = words.FLAG_SPELLINGS if parser == "flag" else parser
        if not isinstance(spellings, dict):
            continue
        ours = [*source.codes.values(), *source.patterns.values(), source.blank, source.value]
        for code in filter(None, [*ours, None if source.otherwise == KEEP else source.otherwise]):
            if plain(code) not in codes_by_spelling(spellings):
                raise ValueError(f"{table}: {name} cannot be {code!r}. Use {', '.join(spellings)}")


def read_mapping(path: Path) -> Mapping:
    # As text, since YAML would turn the codes NO, 010 and NULL into other things.
    return Mapping.parse(read_yaml(path, as_text=True), str(path))
