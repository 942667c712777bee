"""A date or a number is read if it has one meaning, and otherwise fails its cast."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest
from pydantic import ValidationError

from wap.adapters.sources.dates import iso_time
from wap.adapters.sources.numbers import certain_number, plain_number
from wap.core.contract.text_format import TextFormat

FIRST_OF_MARCH = [
    *("2024/3/1", "2024.03.01", "20240301", "01.03.2024", "2024年3月1日", "1 Mar 2024", "01-MAR-2024", "01MAR2024"),
    *("1st March 2024", "March 1, 2024", "Mar. 1 2024", "Friday, March 1, 2024", "1\xa0March\xa02024"),
]
TIMES = [
    *((text, (), "2024-03-01") for text in FIRST_OF_MARCH),
    ("13/03/2024", (), "2024-03-13"),
    ("3/13/2024 9:05", (), "2024-03-13 09:05"),
    ("3/3/2024", (), "2024-03-03"),
    ("2 Sept 2024", (), "2024-09-02"),
    ("2024-03-01 12:30 am", (), "2024-03-01 00:30"),
    ("1 Mar 2024, 12:30:01\u202fPM", (), "2024-03-01 12:30:01"),
    ("Fri, 01 Mar 2024 10:30:00 GMT", (), "2024-03-01 10:30:00Z"),
    ("01.03.2024 10:30:00,123456789 +01:00", (), "2024-03-01 10:30:00.123456789+01:00"),
    ("1/23/20 17:00", ("%m/%d/%Y", "%m/%d/%y"), "2020-01-23 17:00"),
    ("1/1/69", ("%m/%d/%y",), "1969-01-01"),
    ("01032024 1030", ("%d%m%Y %H%M",), "2024-03-01 10:30:00"),
    *((text, (), None) for text in ("3/1/2024", "01-03-2024", "3/13/24", "1-Mar-24", "45352", "2024031", "Mar 2024")),
    *((text, (), None) for text in ("30.02.2024", "1 Mar 2024 13:00 PM", "1 Mar 2024 10:00 EST")),
    ("3/13/2024", ("%d/%m/%Y",), None),
    ("13.03.2024", ("%m.%d.%Y",), None),
    ("3/1/2024", ("%d/%m/%Y", "%m/%d/%Y"), None),
]
# The text, and the number that it is with a point and with a comma as the decimal mark.
NUMBERS = [
    ("1,234.50", "1234.50", None),
    ("1.234,50", None, "1234.50"),
    ("1,234", "1234", "1.234"),
    ("1.234", "1.234", "1234"),
    ("0,125", None, "0.125"),
    ("1\xa0234", "1234", "1234"),
    ("1'234.5", "1234.5", None),
    ("12,34,567", "1234567", None),
    ("1,5E-3", None, "1.5E-3"),
    ("\u22125.25", "-5.25", None),
    ("(1,234.50)", "-1234.50", None),
    ("5,25-", None, "-5.25"),
    *((text, None, None) for text in ("1,23,4", "1,234 567.5", "$5", "5%", "-5-", "-", ",", "(-5)")),
]


@pytest.mark.parametrize(("text", "patterns", "expected"), TIMES)
def test_a_time_is_read_if_it_has_one_meaning(text, patterns, expected):
    assert iso_time(text, patterns) == expected


@pytest.mark.parametrize(("text", "with_point", "with_comma"), NUMBERS)
def test_a_number_is_certain_if_the_marks_do_not_disagree_on_it(text, with_point, with_comma):
    assert (plain_number(text, "."), plain_number(text, ",")) == (with_point, with_comma)
    disagree = with_point and with_comma and with_point != with_comma
    assert certain_number(text, ".") == (None if disagree else with_point)


def semicolons(play, *pairs):
    lines = (f"2024-03-01;{id_};a;{amount}\n" for id_, amount in pairs)
    return play.file("o.csv", "day;id;zip;amount\n" + "".join(lines))


@pytest.mark.parametrize(
    ("pairs", "column"),
    [
        ([(1, "12,5"), (2, "1.200")], "amount"),
        ([(1, "12,5"), (2, "1,200")], "amount"),
        ([(1, "12,5"), (2, "2.5")], "amount"),
        ([("25.000", 1)], "id"),
    ],
)
def test_a_number_whose_mark_is_in_doubt_holds_its_partition(embedded, pairs, column):
    check = embedded.wap("run", "orders", semicolons(embedded, *pairs)).checks["cast"]
    assert (check["column"], check["unexpected"], embedded.published()) == (column, 1, [])


@pytest.mark.parametrize(("mark", "id_", "amount"), [(",", 25_000, "1200"), (".", 25, "1.2")])
def test_the_contract_settles_the_mark(embedded, mark, id_, amount):
    embedded.contract(format={"decimal": mark})
    embedded.table().run(semicolons(embedded, ("25.000", "1.200")))
    assert [(row["id"], row["amount"]) for row in embedded.published()] == [(id_, Decimal(amount))]


def test_beside_decimal_commas_a_thousands_point_is_not_guessed_to_be_a_fraction(embedded):
    embedded.contract(columns=None)
    result = embedded.wap("run", "orders", semicolons(embedded, *[(7, "12,5")] * 5000, ("1.200", 1)))
    assert [(row["id"], row["amount"]) for row in embedded.published()[-2:]] == [("7", "12,5"), ("1.200", "1")]
    assert "amount looks like numbers, but stays a string" in result.err


def test_a_date_that_reads_only_by_luck_comes_with_the_line_to_state(embedded):
    embedded.contract(partition_by=None, columns={"seen": "timestamp"})
    result = embedded.wap("run", "orders", embedded.file("o.csv", "seen,other\n1/22/2020 5:00 PM,1/2/2020\n"))
    assert embedded.published() == [{"seen": datetime(2020, 1, 22, 17, tzinfo=UTC), "other": "1/2/2020"}]
    assert 'format: {dates: ["%m/%d/%Y"]}' in result.err
    assert "other looks like dates, but stays a string" in result.err


@pytest.mark.parametrize(
    ("stated", "named"),
    [
        ({"dates": "dd/MM/yyyy"}, "strptime"),
        ({"dates": "%d/%m"}, "no year"),
        ({"dates": "%d/%d/%Y"}, "each part once"),
        ({"dates": "%Y-%m-%d %I:%M"}, "%p"),
        ({"dates": "%Y-%m-%d %H:%M %Z"}, "drop the zone"),
        ({"nulls": [None]}, "in quotes"),
        ({"encoding": "hex"}, "not a known encoding"),
        ({"delimiter": '"'}, "cannot separate"),
    ],
)
def test_a_format_that_would_misread_is_refused(stated, named):
    with pytest.raises(ValidationError, match=named):
        TextFormat.model_validate(stated)


def test_words_for_null_may_differ_in_letter_case_alone():
    assert TextFormat.model_validate({"nulls": ["NULL", "null"]}).nulls == ("NULL", "null")
