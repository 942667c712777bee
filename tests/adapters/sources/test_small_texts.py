"""Small text files that are read together give what reading each alone gives: the same rows, lines, facts or error."""

import json
import os
import random
import re

import pytest

import wap
from wap.adapters.sources import files, open_source
from wap.core.contract.model import Contract
from wap.core.model.columns import ExpectedColumns

ROUNDS = 250 * int(os.environ.get("WAP_SEEDS", "1"))
USUAL = {"order_id": ["1", "22", "07"], "note": ["a", "b, c", 'd"e', "two\nlines", "é"], "amount": ["1", "2.5", None]}
ODD = {"order_id": [None, "1.200"], "note": ["Total", None, "note", "1,5"], "amount": ["1,5", "1,200", "1.200", "3"]}
ODD_NAMES = {"order_id": ["order id", "Order_Id"], "note": ["NOTE", "day"], "amount": ["amount ", "note"]}
CONTRACTS = [
    {"columns": {"order_id": "int", "amount": "double"}},
    {"key": ["order_id"]},
    {"columns": {"amount": "int"}, "format": {"decimal": ","}},
    {"columns": {"amount": "double"}, "format": {"totals": "drop"}},
    {},
]


def records(rng, odd):
    def value(name):
        return rng.choice((ODD if rng.random() < odd else USUAL)[name])

    names = {name: rng.choice(ODD_NAMES[name]) if rng.random() < odd / 3 else name for name in USUAL}
    if rng.random() < odd:
        return [names["order_id"], names["amount"]], [["1", "n/a"]]
    if rng.random() < 2 * odd:
        return list(names.values()), [["1", "a", rng.choice(["1,5", "1.200", "1,200"])]]
    if rng.random() < odd:
        return list(names.values()), [["1", "a", "1"], ["2", "b", "2"], [None, rng.choice(["Total", None]), "3"]]
    return list(names.values()), [list(map(value, USUAL)) for _ in range(rng.randint(rng.random() > odd, 4))]


def csv_text(rng, odd, mark):
    def cell(value):
        return '"' + value.replace('"', '""') + '"' if re.search('[,"\n]', value or "") else value or ""

    names, rows = records(rng, odd)
    text = "".join(mark.join(map(cell, row)) + "\n" + "\n" * (rng.random() < odd / 3) for row in (names, *rows))
    damaged = [text[:-1], f"Orders\n\n{text}", f'{text}1{mark}2{mark}"3\n', text.replace("\n", "\r\n"), ""]
    return rng.choice(damaged) if rng.random() < odd / 2 else text


def json_text(rng, odd, _):
    def pair(name, value):
        is_bare = re.fullmatch(r"[1-9]\d*(\.\d+)?", value or "") and rng.random() > odd
        return f'"{name}":{value if is_bare else json.dumps(value)}'

    names, rows = records(rng, odd)
    lines = ["{" + ",".join(pair(*p) for p in zip(names, row, strict=True) if rng.random() > odd) + "}" for row in rows]
    text = rng.choice(["\n", "\r\n", "\n\n"]).join(lines) + rng.choice(["\n", ""])
    return rng.choice([f"[{','.join(lines)}]", text[:-3], text.replace(",", ",\n")]) if rng.random() < odd else text


def outcome(folder, contract, kept):
    try:
        rows = open_source(folder, ExpectedColumns(Contract(**contract))).open(kept)
        read = [row for batch in rows.batches for row in batch.to_pylist()]
    except wap.UsageError as error:
        return str(error)
    facts = {name: fact for name, fact in vars(rows).items() if name not in ("batches", "flaws")}
    return read, facts, list(rows.flaws()), sorted(path.name for path in kept.rglob("*.*"))


@pytest.mark.parametrize(
    ("make", "suffix", "reader"), [(csv_text, "csv", files.read_delimited), (json_text, "jsonl", files.read_json)]
)
def test_files_read_together_give_what_each_gives_alone(tmp_path, monkeypatch, make, suffix, reader):
    (together, size), joined = files._TOGETHER[reader], []

    def watched(*given):
        joined.append(together(*given))
        return joined[-1]

    for seed in range(ROUNDS):
        rng, folder = random.Random(seed), tmp_path / str(seed)
        odd, mark, contract = rng.choice([0, 0.03, 0.1, 0.15]), rng.choice(",,;\t"), rng.choice(CONTRACTS)
        (inside := folder / "sent" / rng.choice(["", "note=x"])).mkdir(parents=True)
        for number in range(4):
            encoding = rng.choice(["utf-8-sig", "utf-16", "cp1252"]) if rng.random() < odd else "utf-8"
            (inside / f"{number}.{suffix}").write_bytes(make(rng, odd, mark).encode(encoding))
        monkeypatch.setitem(files._TOGETHER, reader, (watched, -1))
        expected = outcome(folder / "sent", contract, folder / "apart")
        monkeypatch.setitem(files._TOGETHER, reader, (watched, size))

        assert outcome(folder / "sent", contract, folder / "together") == expected, seed

    assert sum(sheet is not None for sheet in joined) > ROUNDS / 5
