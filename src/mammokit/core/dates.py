"""Dates in the spellings that people use."""

import pandas as pd

_PLAIN = ("%Y %m %d", "%Y%m%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%Y %b %d")
_NAMED_MONTH = ("%d %b %y", "%d %B %y", "%d%b%Y", "%d%b%y")
_BY_ORDER = {
    "dmy": ("%d %m %Y", "%d %m %y"),
    "mdy": ("%m %d %Y", "%m %d %y"),
    "ymd": ("%y %m %d",),
}
# A time of day, a weekday, and the ending of 1st.
_IGNORED = (
    r"(?i)[T ,:]+\d{1,2}:\d\d.*|^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\b|(?<=\d)(?:st|nd|rd|th)\b"
)


def readings(text: pd.Series, order: str | None) -> dict[str, pd.Series]:
    """The dates that `text` holds under each order of day, month and year, or under `order`."""
    words = text.str.replace(_IGNORED, "", regex=True).str.replace(r"[-/.,\s]+", " ", regex=True)
    words = words.str.strip()
    nothing = pd.Series(index=text.index, dtype="datetime64[ns]")
    plain = _fill(nothing, words, _PLAIN + _NAMED_MONTH)
    return {
        each: _fill(plain, words, _BY_ORDER[each]) for each in ([order] if order else _BY_ORDER)
    }


def _fill(days: pd.Series, words: pd.Series, formats: tuple[str, ...]) -> pd.Series:
    for form in formats:
        left = words[days.isna() & words.notna()]
        if form == "%Y%m%d":
            left = left[left.str.len() == 8]  # Else 202011 would be the first of January.
        if len(left):
            read = pd.to_datetime(left, format=form, errors="coerce")
            days = days.fillna(read[read.dt.year.between(1900, 2199)].astype("datetime64[ns]"))
    return days


def swapped_by_a_spreadsheet(text: pd.Series, days: pd.Series) -> pd.Series:
    """The dates that a spreadsheet set to the other order has converted, and so may have swapped.

    It converts those whose day could be a month, and leaves the rest as they were typed.
    """
    typed = text.str.match(r"\d\d?[-/.]\d\d?[-/.]").fillna(False)
    converted = days.notna() & ~typed
    telltale = typed.any() and (days.dt.day > 12)[days.notna()].eq(typed[days.notna()]).all()
    return converted & (days.dt.day != days.dt.month) & bool(telltale)
