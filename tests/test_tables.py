"""Tables as people save them."""

from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mammokit.core.conventions import Conventions
from mammokit.core.errors import MammokitError
from mammokit.core.table_output import write_table
from mammokit.core.tables import read_table


def column(values, **conventions):
    return read_table(pd.DataFrame({"a": values}), (), Conventions(**conventions))


@pytest.mark.parametrize(
    "spelling",
    [
        *("2020-03-25", "20200325", "2020/3/25 14:05:00", "2020-03-25T23:30:00-05:00", "25.3.2020"),
        *("3/25/2020 2:05 PM", "25-Mar-20", "25MAR2020:00:00:00", "Wednesday, March 25th, 2020"),
        datetime(2020, 3, 25, 14),
        date(2020, 3, 25),
        20200325.0,
    ],
)
def test_a_date_reads_alike_in_any_spelling_and_beside_others(spelling):
    assert column([spelling, None]).date("a").tolist() == [pd.Timestamp(2020, 3, 25), pd.NaT]
    assert column([spelling, "2021-01-02"]).date("a").dt.day.tolist() == [25, 2]


def test_an_ambiguous_date_needs_its_order():
    with pytest.raises(MammokitError, match=r"row 2: a is '03/04/2020'.*--date-order dmy"):
        column(["2020-01-01", "03/04/2020"]).date("a")
    months = [
        column(["03/04/2020"], date_order=order).date("a")[1].month for order in ("dmy", "mdy")
    ]
    assert months == [4, 3]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["25/03/2020", "03/25/2020"], "YYYY-MM-DD"),
        (["202011"], "YYYY-MM-DD"),
        (["31/02/2020"], "YYYY-MM-DD"),
        (
            [*(f"{13 + n}/01/2020" for n in range(4)), *(date(2020, 2 + n, 1) for n in range(4))],
            "swapped",
        ),
    ],
)
def test_a_doubtful_date_is_refused(values, message):
    with pytest.raises(MammokitError, match=message):
        column(values).date("a")


def test_an_ambiguous_number_needs_its_decimal_mark():
    with pytest.raises(MammokitError, match="--decimal comma"):
        column(["1,234"]).number("a")
    assert column(["1,234", "1.234,5"], decimal="comma").number("a").tolist() == [1.234, 1234.5]
    assert column(["1,234", "1,234.5"], decimal="point").number("a").tolist() == [1234, 1234.5]
    assert column(["54,125"]).age("a").tolist() == [54.125]


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".csv"])
def test_an_identifier_that_has_lost_digits_is_refused(tmp_path, suffix):
    exact, path = 2**53 - 1, tmp_path / f"t{suffix}"
    write_table(pd.DataFrame({"id": [float(exact)]}), path)
    assert read_table(path).identifier("id").tolist() == [str(exact)]
    rounded = [10**15 + 10 * n for n in range(20)] if suffix == ".csv" else [float(exact + 4)]
    write_table(pd.DataFrame({"id": rounded}), path)
    with pytest.raises(MammokitError, match="rounded"):
        read_table(path).identifier("id")


def test_an_encoding_is_found_however_late_it_shows_or_else_can_be_named(tmp_path):
    path = tmp_path / "t.csv"
    path.write_bytes(
        ("a,b\n" + "x" * 97 + ",1\n" * 1 + ("x" * 97 + ",1\n") * 90_000 + "Genève,2\n").encode(
            "cp1252"
        )
    )
    assert read_table(path).text("a").iloc[-1] == "Genève"
    path.write_bytes("a,b\nTřebíč ťava,1\n".encode("cp1250"))
    with pytest.raises(MammokitError, match="--encoding"):
        read_table(path)
    assert read_table(path, (), Conventions(encoding="cp1250")).text("a").tolist() == [
        "Třebíč ťava"
    ]


def test_rows_keep_their_spreadsheet_numbers_and_a_stray_quote_swallows_none(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text('A title\n\na,b,c\n1,"two\nlines",x\n\n2\n3, "q, r",y\n4, "s",z,,\na,b,c\n')
    table = read_table(path, ["a", "b"], others=False)
    assert table.text("b").fillna("").to_dict() == {4: "two\nlines", 6: "", 7: "q, r", 8: "s"}
    path.write_text('a,b\n1,"x\n2,y\n3,"z\n')
    with pytest.raises(MammokitError, match="quotes"):
        read_table(path, ["a"], others=False)


@pytest.mark.parametrize("note", ["plain", 'a, "b"', "two\nlines", "tab\there"])
@pytest.mark.parametrize("separator", [",", "\t"])
def test_every_type_is_written_as_pandas_spells_it_but_no_text_is_a_formula(
    tmp_path, note, separator
):
    table = pd.DataFrame(
        {
            "day": pd.to_datetime(["2020-03-25", None, "2021-01-02"]),
            "moment": pd.to_datetime(["2020-03-25 08:30", None, "2021-01-02 00:00"]),
            "flag": pd.array([True, None, False]),
            "known": [True, False, True],
            "count": pd.array([-1, None, 2**60 + 1]),
            "whole": [-0.0, None, 9_999_999_999],
            "long": [-1.0, None, 123_456_789_012],
            "double": [-0.1, 2, 1 / 3],
            "endless": [-np.inf, np.inf, 0.5],
            "single": np.array([0.1, np.nan, -2], "float32"),
            "masked": pd.array([0.1, None, -2.0]),
            "unknown": np.nan,
            "blank": None,
            "empty, or not": ["", None, "é"],
            "objects": pd.Series([-1, None, 2**60 + 1], dtype=object),
            "mixed": [-1, None, note],
        }
    ).set_axis([7, 7, 2])
    runs = {kind: pd.array(["=1", None, "-a"], kind) for kind in ("O", "string", "category")}
    path = tmp_path / ("t.csv" if separator == "," else "t.tsv")
    for rows in (3, 0):
        write_table(table.assign(**runs, **{"@name": 1}).head(rows), path)
        guarded = table.assign(**{kind: ["'=1", None, "'-a"] for kind in runs}, **{"'@name": 1})
        expected = guarded.head(rows).to_csv(index=False, sep=separator, lineterminator="\n")
        assert path.read_bytes().decode() == expected


@given(st.lists(st.floats(allow_nan=False), min_size=1, max_size=4))
def test_a_written_number_keeps_every_digit(tmp_path_factory, numbers):
    path = tmp_path_factory.mktemp("tables") / "t.csv"
    write_table(pd.DataFrame({"a": numbers, "b": 1}), path)
    assert [float(cell) for cell in read_table(path).text("a")] == numbers
    assert pd.read_csv(path)["a"].dtype == float


@pytest.mark.parametrize("values", [["a", None, ""], [0.5, None, None]])
def test_a_table_of_one_column_keeps_its_blank_rows(tmp_path, values):
    write_table(pd.DataFrame({"a": values}), tmp_path / "t.csv")
    assert pd.read_csv(tmp_path / "t.csv")["a"].isna().tolist() == [False, True, True]


cells = st.text("aé1 ,;\t\"'=+-@\n", max_size=6).map(str.strip)


@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=8), st.sampled_from([".csv", ".tsv"]))
def test_any_text_that_is_written_reads_back(tmp_path_factory, pairs, suffix):
    path = tmp_path_factory.mktemp("tables") / f"t{suffix}"
    write_table(pd.DataFrame(pairs, columns=["left", "right"]).assign(row="x"), path)
    table = read_table(path, ["left", "right", "row"])
    assert (
        list(zip(*(table.text(name).fillna("") for name in ("left", "right")), strict=True))
        == pairs
    )
