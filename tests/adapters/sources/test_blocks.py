"""Text that is read in blocks gives what reading it line by line gives: the same rows, lines, facts or error."""

import json
import os
import random
import re

import pytest

import wap
from wap.adapters.sources import delimited, json_records, text
from wap.core.contract.model import Contract
from wap.core.model.columns import ExpectedColumns

ROUNDS = 150 * int(os.environ.get("WAP_SEEDS", "1"))
CELLS = [
    "1",
    "-0",
    "1.50",
    "x y",
    "",
    " ",
    "é",
    "\x1f",
    "\u2003",
    '"q"',
    '"a,b;c"',
    '"two\nlines"',
    '"2\r\nl"',
    '""',
    '"d""q"',
]
ODD_CELLS = ['a"b', '"open', '"x"y', "\r", "\0", "c", "\ufeff", "1,2", "\x0c", "\u2028"]
VALUES = ["1", "-0", "1.50", "1E+2", "12345678901234567890123", "true", "false", "null", '""', '"null"', '"é: {"']
VALUES += [r'"a\"b\\"', r'"\u00e9\n\/"', r'"\ud83d\ude00"', r'"x, \"a\":"', r'"\\ud800"', '"a, "', r'"\u0000"']
VALUES += ['":"', '"} ["', r'"\":"']
ODD_VALUES = ["[1,]", "[1 , 2]", '{"z":1,"z":2}', '[{"y":{"z":1},"y":2}]', "[[[[1]]]]", '{"z":1]', r'["\ud800"]']
ODD_VALUES += ['{"":1}', r'{"\u00e9":1,"é":2}', "NaN", "01", r'"\ud800"', r'"\x"', '"\t"', "", " 1", "1}\n[", '1,"a":2']


def csv_text(rng):
    mark, end, odd = rng.choice(",;\t"), rng.choice(["\n", "\r\n"]), rng.choice([0, 0, 0.01])
    rows = (mark.join(rng.choice(ODD_CELLS if rng.random() < odd else CELLS) for _ in "abc") for _ in range(60))
    lines = [
        rng.choice(["", mark * 2, f" {mark}{mark} ", " "] if odd else [""]) if rng.random() < 0.05 else row
        for row in rows
    ]
    return end.join([mark.join("abc"), *lines]) + rng.choice([end, "", end * 2])


def json_text(rng):
    gap, odd, levels = rng.choice(["", " "]), rng.choice([0, 0, 0.01]), rng.choice([0, 0, 3])
    varied, usual = rng.choice([0, 0.3]), rng.choice([VALUES, VALUES[:-3]])

    def value(levels):
        if levels and rng.random() < 0.2:
            return "[" + f",{gap}".join(value(levels - 1) for _ in range(rng.randint(0, 3))) + "]"
        if levels and rng.random() < 0.2:
            return record(levels - 1, rng.sample(["a", "z", "d"], rng.randint(0, 3)))
        return rng.choice(ODD_VALUES if rng.random() < odd else usual)

    def record(levels=levels, keys=("a", "é :")):
        keys = rng.sample(["a", "b", "é :", "d"], rng.randint(1, 4)) if rng.random() < varied else keys
        pairs = (f"{json.dumps(key, ensure_ascii=False)}:{gap}{value(levels)}" for key in keys)
        return "{" + f",{gap}".join(pairs) + "}"

    lines = ["" if rng.random() < varied / 6 else record() for _ in range(60)]
    return rng.choice(["\n", "\r\n"]).join(lines) + rng.choice(["\n", ""])


def array_text(rng):
    lines, gaps = filter(None, re.split("\r?\n", json_text(rng))), ["", " ", "\n", "\r\n\t"]
    if rng.random() < 0.5:  # white space anywhere, and now and then where it is a fault
        odd = rng.choice([0, 0, 0.002])
        tokens = re.findall(r'"(?:\\.|[^"])*"|[-+.\w]+|.', "\0".join(lines))
        spaced = (" ".join(each) if rng.random() < odd else each + rng.choice(gaps) for each in tokens)
        lines = [each.strip() for each in "".join(spaced).split("\0")]
    commas = [",", ",", ",\n  ", ", ", *rng.choice([[], [], [], [" ,", "", ",,"]])]
    body = "".join(line + rng.choice(commas if rng.random() < 0.1 else commas[:4]) for line in lines)
    return rng.choice(["[", "\n [\n"]) + rng.choice([body, body.rstrip(", \n")]) + rng.choice(["]", "\n]\n", "]", ""])


def outcome(read, path, quotes):
    try:
        sheet = read(path, "file", ExpectedColumns(Contract(columns={"a": "string"}, format={"quotes": quotes})))
        rows = [row for batch in sheet.read() for row in batch.to_pylist()]
    except wap.UsageError as error:
        return str(error)
    return sheet.schema, rows, sheet.quoted, sheet.left_out, sheet.nulled, sheet.flaws


@pytest.mark.parametrize(
    ("make", "read", "owner", "parser"),
    [
        (csv_text, delimited.read_delimited, delimited, "plain_csv"),
        (json_text, json_records.read_json, json_records, "plain_json"),
        (array_text, json_records.read_json, json_records, "plain_elements"),
    ],
    ids=["csv", "json", "array"],
)
def test_blocks_give_what_lines_give(tmp_path, monkeypatch, make, read, owner, parser):
    path, parse, parsed = tmp_path / "file", getattr(owner, parser), []
    monkeypatch.setattr(owner, parser, lambda *given, **named: parsed.append(parse(*given, **named)) or parsed[-1])
    monkeypatch.setattr(text, "_BLOCK", 300)
    monkeypatch.setattr(json_records, "_READ_AT_ONCE", 200)
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        path.write_bytes(make(rng).encode())
        quotes = rng.random() < 0.9
        monkeypatch.setattr(text, "_FIRST_CHUNK", 2**16)
        monkeypatch.setattr(text, "_SMALLEST_BLOCK", 2**20)
        expected = outcome(read, path, quotes)
        monkeypatch.setattr(text, "_SMALLEST_BLOCK", 1)
        monkeypatch.setattr(text, "_FIRST_CHUNK", 200)
        monkeypatch.setattr(json_records, "has_room", lambda room=seed % 5: room)

        assert outcome(read, path, quotes) == expected, seed

    assert sum(each is not None for each in parsed) > ROUNDS
