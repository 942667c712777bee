"""What each operation does to rows, through the staging of a repair."""

import math
from decimal import Decimal

import pyarrow as pa
import pytest

from tests.playground import D1, D2, D3
from wap.adapters.staging.sealed import open_staged
from wap.adapters.storage.parquet import read_batches
from wap.core.errors import UsageError
from wap.features.recipes.apply import removed_rows, runs_of, stage_repaired
from wap.gate.audit.measure import keys_of
from wap.gate.write.write import batch_contents
from wap.recipe import (
    Blank,
    Cast,
    Deduplicate,
    Extract,
    Impute,
    Limit,
    Normalise,
    Quarantine,
    Recipe,
    Rename,
    Rescale,
    Split,
    Swap,
    Vote,
)
from wap.recipe.effects import Preview

SCHEMA = pa.schema(
    {"day": pa.date32(), "id": pa.int64(), "n": pa.int32(), "x": pa.float64(), "amount": pa.decimal128(10, 2)}
    | {"zip": pa.string(), "it's `odd`": pa.string()}
)
ODD = SCHEMA.names[-1]


def table(*rows):
    return pa.Table.from_pylist([dict(zip(SCHEMA.names, row, strict=False)) for row in rows], SCHEMA)


def staged(play, data):
    orders = play.table()
    ctx = orders._context()
    return ctx, batch_contents(ctx, ctx.ledger.batch(orders.write(data)))


def rows_of(rows, key=None):
    paths = rows.relation([key] if key else rows.files).paths
    return [tuple(row.values())[1:] for batch in read_batches(paths, rows.schema) for row in batch.to_pylist()]


def repaired(play, data, *operations, step=stage_repaired):
    ctx, contents = staged(play, data)
    recipes = dict.fromkeys(contents.keys, Recipe(operations))
    return step(ctx, contents, recipes, play.root / step.__name__, {})


def test_every_operation_gives_these_rows_on_both_engines(play):
    play.contract(
        rules={"cap": "x <= 10"}, impute={"x": {"by": "median", "up_to": 0.3}, "zip": {"by": "mode", "up_to": 1}}
    )
    sent = table(
        (D1, 1, 120, 0.1 * 60, Decimal("250"), " Straße\t", "ab "),
        (D1, 2, None, 0.0, None, "${x}'", None),
        (D1, 3, -60, math.inf, Decimal("-1"), None, "NY"),
        (D2, 1, 1, 2.0, None, "b"),
        (D2, 2, 1, math.nan, None, "c"),
        (D2, 1, 1, 2.0, None, "b"),
        (D2, 3, 1, 7.0, None, "a"),
        (D2, 4, 9, 3.0, None, "c"),
        (D3, 1, 1, 4.0, None, "b"),
        (D3, 2, 1, None, None, None),
        (D3, 3, 1, 1.0, None, "a"),
        (D3, 4, 1, 9.0, None, "b"),
        (D3, 5, 1, 2.0, None, "a"),
    )
    ctx, contents = staged(play, sent)
    mapped = (Rename(column="n", to="count"), Cast(column="count", type="bigint"))
    values = (
        Rescale(column="n", divide=60),
        Rescale(column="x", multiply=-1, divide=60, places=1),
        Rescale(column="amount", divide=100),
        Normalise(column="zip", trim=True, case="upper", spellings={"${X}'": "it's"}),
        Swap(column="zip", other=ODD),
    )
    rows = (Deduplicate(), Quarantine(check="cap"), Quarantine(where="n > 5"))
    own = (values, rows, (Impute(column="x"), Impute(column="zip")))
    recipes = {key: Recipe((*operations, *mapped)) for key, operations in zip(contents.keys, own, strict=True)}

    done = stage_repaired(ctx, contents, recipes, play.root / "done", {"batch": "b"})

    assert (done.staged.schema.names[2::5], done.staged.schema.field("count").type) == (
        ["count", "wap_imputed"],
        "int64",
    )
    assert rows_of(done.staged) == [
        (1, 2, -0.1, Decimal("2.5"), "ab ", "STRASSE", None),
        (2, None, 0.0, None, None, "it's", None),
        (3, -1, -math.inf, Decimal("-0.01"), "NY", None, None),
        (1, 1, 2.0, None, "b", None, None),
        (3, 1, 7.0, None, "a", None, None),
        (1, 1, 4.0, None, "b", None, None),
        (2, 1, 2.0, None, "a", None, "x,zip"),
        (3, 1, 1.0, None, "a", None, None),
        (4, 1, 9.0, None, "b", None, None),
        (5, 1, 2.0, None, "a", None, None),
    ]
    assert (done.rejected, open_staged(done.folder)) == (None, done.staged)
    (run,) = runs_of(ctx, contents, {contents.keys[1]: recipes[contents.keys[1]]})
    result = ctx.engine.fetch(run.query(Preview(run.draft).sql))
    (effect,) = Preview(run.draft).effects(result, keys_of(result, contents.staged)).values()
    assert (effect.kept, effect.quarantined, effect.examples[0].before["x"]) == (2, 2, "NaN")


def test_a_cast_takes_in_rejected_rows_and_leaves_those_that_it_would_change(play):
    lines = [f"{D1},1,a,5", f'{D1},2,b,"$1,200.50"', f"{D1},3,c,n/a", f"{D1},4,d,1.005", f"{D1},x,e,$7"]
    cast = Cast(column="amount", type="decimal(10,2)", without=(",", "$"), nulls=("n/a",))
    done = repaired(play, play.csv(lines), cast)
    assert sorted(rows_of(done.staged)) == [(1, "a", 5), (2, "b", Decimal("1200.50")), (3, "c", None)]
    assert [row[:5] for row in rows_of(done.rejected)] == [
        ("4", "d", "1.005", False, True),
        ("x", "e", "7.00", True, False),
    ]


def test_an_empty_recipe_copies_only_the_partitions_named(embedded):
    ctx, contents = staged(embedded, embedded.csv([f"{D1},1,a,5", f"{D1},x,b,6", f"{D2},3,c,7"]))
    first = contents.keys[0]
    done = stage_repaired(ctx, contents, {first: Recipe()}, embedded.root / "done", {})
    assert done.keys == [first]
    assert (rows_of(done.staged), rows_of(done.rejected)) == (
        rows_of(contents.staged, first),
        rows_of(contents.rejected),
    )


def test_a_rescale_can_move_the_zero_point_and_spare_other_rows(play):
    done = repaired(
        play,
        table((D1, 1, 200, 98.24), (D1, 2, 250, 36.8), (D1, None, 7, -1.5)),
        Rescale(column="n", divide=100, where="id = 1"),
        Rescale(column="x", subtract=32, multiply=5, divide=9, places=1, where="id = 1"),
        Rescale(column="x", add=-0.5, where="id IS NULL"),
    )
    assert [row[:3] for row in rows_of(done.staged)] == [(1, 2, 36.8), (2, 250, 36.8), (None, 7, -2)]


def test_a_whole_number_that_does_not_divide_rejects_its_row(embedded):
    done = repaired(embedded, table((D1, 1, 200), (D1, 2, 250)), Rescale(column="n", divide=100))
    assert ([row[:2] for row in rows_of(done.staged)], rows_of(done.rejected)[0][:2]) == ([(1, 2)], (2, 250))


@pytest.mark.parametrize(
    ("operation", "kept"),
    [
        (Deduplicate(), [(1, 1), (1, 2), (None, 3), (None, 4)]),
        (Deduplicate(key="id"), [(1, 1), (None, 3), (None, 4), (None, 3), (None, 4)]),
        (Deduplicate(sent=2), [(1, 1), (1, 2), (None, 3), (None, 4), (1, 1)]),
    ],
)
def test_deduplication_keeps_the_first_rows(embedded, operation, kept):
    rows = [(D1, *row) for row in [(1, 1), (1, 1), (1, 2), (None, 3), (None, 4)] * 2]
    assert [row[:2] for row in rows_of(repaired(embedded, table(*rows), operation).staged)] == kept


def test_the_removed_rows_are_the_quarantined_ones_in_their_repaired_form(embedded):
    embedded.contract(key=["id"])
    lines = [f"{D1},1,a,5", f"{D1},1,a,5", f"{D1},2,b,6", f"{D1},2,c,6", f"{D1},3,d,?", f"{D2},4,e,1"]
    recipe = (Deduplicate(), Quarantine(check="key"), Quarantine(check="cast"), Normalise(column="zip", case="upper"))
    kept, removed = (repaired(embedded, embedded.csv(lines), *recipe, step=s) for s in (stage_repaired, removed_rows))
    assert (rows_of(kept.staged), kept.rejected) == ([(1, "A", 5), (4, "E", 1)], None)
    assert (rows_of(removed.staged), rows_of(removed.rejected)[0][:3]) == ([(2, "B", 6), (2, "C", 6)], (3, "D", "?"))


def test_a_quarantine_can_follow_a_reference(embedded):
    embedded.contract("zips", partition_by=None, columns=None)
    embedded.send(pa.table({"zip": ["a"]}), "zips")
    embedded.contract(references={"zip": "zips.zip"})
    done = repaired(embedded, embedded.csv([f"{D1},1,a,5", f"{D1},2,b,6"]), Quarantine(check="references"))
    assert rows_of(done.staged) == [(1, "a", 5)]


def test_nothing_is_filled_in_past_the_share_that_the_contract_allows(embedded):
    embedded.contract(impute={"n": {"value": 7, "up_to": 0.5}})
    done = repaired(embedded, table((D1, 1, 1), (D1, 2, None), (D2, 3, None)), Impute(column="n"))
    assert [(row[1], row[-1]) for row in rows_of(done.staged)] == [(1, None), (7, "n"), (None, None)]


@pytest.mark.parametrize(
    ("operation", "words"),
    [
        (Rescale(column="amont", divide=2), "Did you mean amount?"),
        (Rescale(column="zip", divide=2), "needs a number"),
        (Rescale(column="n", add=2), "only a double or a float"),
        (Rescale(column="n", divide=2, where="zip = '10001'"), "zip is sensitive"),
        (Rename(column="day", to="date"), "is a partition column"),
        (Rename(column="n", to="ID"), "has a column ID already"),
        (Rename(column="n", to="_wap_row"), "cannot be named"),
        (Swap(column="n", other="x"), "two columns of one type"),
        (Cast(column="x", type="string"), "without loss"),
        (Impute(column="n"), "List the column under impute"),
        (Quarantine(check="cap"), "no check cap"),
        (Quarantine(where="zip = '10001'"), "zip is sensitive"),
        (Normalise(column="zip", spellings={"a": "b"}), "zip is sensitive"),
        (Blank(column="zip", texts=("a",)), "zip is sensitive"),
        (Extract(column="zip", units=("a",)), "zip is sensitive"),
        (Split(column="zip", into="n"), "needs text"),
        (Vote(column="n", by="n"), "cannot be among"),
        (Limit(column="n", most=0.5, to="nearest"), "holds whole numbers"),
        (Limit(column="id", least=0), "lists id under keep"),
        (Impute(column="x", by="mode"), "Write best there"),
    ],
)
def test_an_operation_that_does_not_suit_is_refused(embedded, operation, words):
    embedded.contract(sensitive=["zip"], keep=["id"], impute={"x": "median"})
    with pytest.raises(UsageError, match=f"recipe's {operation.op} cannot run.*{words}"):
        repaired(embedded, table((D1, 1)), operation)


def test_recipes_that_leave_different_columns_are_refused(embedded):
    ctx, contents = staged(embedded, table((D1, 1), (D2, 2)))
    recipes = dict(zip(contents.keys, [Recipe(), Recipe.of(Rename(column="n", to="m"))], strict=True))
    with pytest.raises(UsageError, match="one schema"):
        stage_repaired(ctx, contents, recipes, embedded.root / "done", {})
