"""A suite that was written on pandas has Python's regular expressions."""

import re
import warnings

import pyarrow as pa
import pytest

from tests.core.sql.engines import evaluate, staged
from tests.playground import D1, D2, checks_of
from wap.adapters.engines import open_engine
from wap.core.checks.expectations.python_regex import as_java
from wap.core.sql.text import matches

MATCH = "expect_column_values_to_match_regex"
PYTHONS = [
    *(r"^(?P<area>\d{3})\d{2}$", r"(?P<first_1>\w)(?P=first_1)", r"(?P<a_b>a)(?P<ab>b)(?P=a_b)1", r"^(?P<é>\w+)$"),
    *(r"^\d+\Z", r"a(?#a [ comment)b", r"^a(?#c)+$", r"^a{,2}$", r"^a{,}b", r"^{.*}$", r"a{x}", r"a{}"),
    *(r"(?a)^\w+$", r"(?u)^\w+$", r"^(?a:\w)\w$", r"(?ai)é|K", r"(?iu)^[é-ëk]$", r"(?i)(?P<n>[^É])(?-i:B)"),
    *(r"(?x) ^ a [ #] b  # a comment", r"(?m)^(?P<n>b)$", r"(?s)a.b\Z", r"a.b\Z", r"(?P<n>a$)\n", r"^(?P<n>a$|b$)"),
    *(r"\U0001F600", r"\N{LATIN SMALL LETTER E WITH ACUTE}", r"\141\142", r"a\0", r"[\b]", r"[\141]", r"(?P<n>\v)"),
    *(r"[[]", r"^[^[]+$", r"[][]", r"(?P<n>[a&&b])", r"^[^\W\d]+\Z", r"\s\Z", r"^\S\D\Z", r"(?P<n>\bb\b)"),
    *(r"(?P<n>a\Bb)", r"(?P<n>(?<=a)b(?!a))", r"^(?P<n>a+?)(?>a*)b*+$", r"(?P<n>(?!))", r"^(?:ab){1,2}\Z"),
]
JAVAS = [
    *(r"^\d{5}$", r"^\w+\v$", r"^\p{L}+\Z", r"[a-z&&[^b]]\Z", r"[a[0-9]]", r"(?<n>a)\k<n>", r"\Q(?P<a>{\E", r"\x{41}"),
    *(r"\(?P<a>", r"\\Z", r"[(?P<a>{]", r"\{a\}", r"(?i)a{1,}", r"(?x) a b", r"a(?i)b\Z", r"[]a]", r"\012"),
]
TEXTS = [
    *("", "12345", "12345\n", "12345\r", "1234", "١٢٣٤٥", "a", "aa", "aaa", "aab", "ab", "abab", "aba1", "a\n", "a\nb"),
    *(
        "a\rb",
        "a b",
        "a#b",
        "a\nb\n",
        "José",
        "é",
        "É",
        "Ê",
        "aé",
        "éa",
        "éb",
        "éB",
        "ÉB",
        "k",
        "\u212a",
        "{a}",
        "a{x}",
    ),
    *("a{}", "😀", "a\0", "\b", "\v", "[", "]", "&", "a\xa0", "\x1c", "a_", "²"),
]


def test_pythons_named_groups(play):
    play.contract(suites=["orders"])
    play.suite(
        (MATCH, {"column": "zip", "regex": r"^(?P<area>\d{3})\d{2}$"}),
        ("expect_column_values_to_not_match_regex", {"column": "zip", "regex": r"^(?P<a_digit>\d)(?P=a_digit)"}),
    )

    result = play.wap("run", "orders", play.csv([f"{D1},1,12345,10", f"{D2},2,1134,10"]))

    assert (result.verdicts, play.ids()) == (["pass", "fail"], {D1: [1]})
    failed = checks_of(result.json["partitions"][1])
    assert r"does not match ^(?P<area>\d{3})\d{2}$" in failed[MATCH]["message"]
    assert failed["expect_column_values_to_not_match_regex"]["status"] == "fail"


def test_pythons_patterns_match_what_they_match_in_python(play):
    subjects = staged(pa.table({"s": TEXTS}), play.root)
    engine = open_engine(play.engine, play.session)

    tests = [matches("s", as_java(pattern)) for pattern in PYTHONS]
    columns = evaluate(engine, subjects, list(dict.fromkeys(tests)))

    found = [[text for text, hit in zip(TEXTS, columns[test].to_pylist(), strict=True) if hit] for test in tests]
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        expected = {pattern: [text for text in TEXTS if re.search(pattern, text)] for pattern in PYTHONS}
    assert dict(zip(PYTHONS, found, strict=True)) == expected


def test_a_conditional_group_is_refused_by_name(embedded):
    embedded.contract(suites=["orders"])
    embedded.suite((MATCH, {"column": "zip", "regex": r"^(1)?(?(1)1|2)"}))

    result = embedded.wap("run", "orders", embedded.csv([f"{D1},1,11345,10"]))

    assert (result.status, embedded.published()) == (2, []) and "a conditional group" in result.out


def test_javas_patterns_stay_as_they_are():
    assert [as_java(pattern) for pattern in JAVAS] == JAVAS


@pytest.mark.parametrize(
    ("kwargs", "status", "says"),
    [
        ({"regex": r"^(?P<a_1>\p{Nd})(?P=a_1)"}, "pass", ""),
        ({"regex": r"(?P<open>1"}, "error", "a ( is not closed"),
        ({"regex": "x", "row_condition": "zip.str.contains('^(?P<n>1){,2}3')"}, "fail", "does not match x"),
    ],
    ids=["mixed with Java's", "invalid", "in a pandas condition"],
)
def test_other_patterns_run_or_say_what_is_wrong(embedded, kwargs, status, says):
    embedded.contract(suites=["orders"])
    embedded.suite((MATCH, {"column": "zip", **kwargs}))

    check = embedded.wap("run", "orders", embedded.csv([f"{D1},1,11345,10"])).checks[MATCH]

    assert check["status"] == status and says in (check["message"] or "")
