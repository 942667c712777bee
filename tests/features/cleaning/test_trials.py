"""The cleaning operations give the same cells on both engines, and in the search's own trials."""

from decimal import Decimal

from tests.playground import D1, D2
from wap.features.cleaning.reader import RecipeReader
from wap.features.cleaning.sample import Uncast
from wap.features.cleaning.simulation import simulate
from wap.gate.write.write import batch_contents
from wap.recipe import Blank, Extract, Impute, Limit, Normalise, Recipe, Split, Vote, Weigh

HEADER = "day,id,shop,town,county,zip,size,amount,x"
SENT = [
    f"{D1},1,a,Zürich,ZH,8001,12.0 OZ. can,$1200.50,-999",
    f'{D1},2,a,Zürich,ZH,8001,0.055999999999999994%,"$1,200.5",5',
    f"{D1},3,a,Zürich,ZH,8001,100 oz,$1.005,101",
    f"{D1},4,a,Zürich,BE,8x01,5 lb, N/A,-3",
    f"{D1},5,a,Zuric,ZH,8002,N/A,7,NaN",
    f'{D1},6,a,"Zürich, ZH",,,1 oz 2,-1,',
    f"{D1},7,a,Bern,ZH,8001,,99999,7",
    f"{D1},8,,Bern XX,,80x1,-0.50%,,50",
    f"{D1},9,b, Bern,BE,3001,3,2,",
    f"{D2},10,a,Zuric,BE,8x01,oz,3,",
]
RECIPE = Recipe.of(
    Split(column="town", into="county"),
    Normalise(column="town", trim=True),
    Vote(column="town", by="shop", typos=True),
    Vote(column="county", by="shop", odds=4),
    Vote(column="zip", by=("shop", "county"), typos=True),
    Blank(column="size", texts=("N/A",)),
    Extract(column="size", units=("oz", "%"), remarks=("can",)),
    Blank(column="amount", texts=("N/A",), numbers=(99999,)),
    Extract(column="amount", units=("$",), thousands=True),
    Limit(column="amount", above=0),
    Blank(column="x", numbers=(-999,)),
    Limit(column="x", least=0.5, most=100, to="nearest"),
    Impute(column="zip", by="mode", within="shop"),
    Impute(column="amount", by="median", within="shop"),
)
MANY = Decimal("1200.5")
CLEANED = {
    "town": [*["Zürich"] * 6, "Bern", "Bern XX", "Bern", "Zuric"],
    "county": [*["ZH"] * 7, None, "BE", "BE"],
    "zip": [8001, 8001, 8001, 8001, 8002, 8001, 8001, Uncast("80x1"), 3001, Uncast("8x01")],
    "size": ["12", "0.056", "100", "5 lb", None, "1 oz 2", None, "-0.5", "3", "oz"],
    "amount": [MANY, MANY, Uncast("$1.005"), MANY, 7, MANY, MANY, None, 2, 3],
    "x": [None, 5, 100, 0.5, "NaN", None, 7, 50, None, None],
}


def by_id(columns):
    order = sorted(range(len(SENT)), key=columns["id"].__getitem__)
    return {name: [c if (c := columns[name][row]) == c else "NaN" for row in order] for name in CLEANED}


def test_sources_are_weighed(play):
    play.contract(columns={"day": "date", "x": "bigint"})
    sent = {  # by thing: each source's value, and what is left of it
        "outweighs": [("a", 1, 1), ("b", 2, 1), ("c", "x", 1), ("c", "", 1), ("new", 3, 3)],
        "too close": [("a", 1, 1), ("b", 2, 2), ("c", 2, 2), ("c", "", None)],
        "repeats": [("b", 2, 1), ("b", 2, 1), ("b", 2, 1), ("a", 1, 1)],
        "": [("a", 1, 1), ("b", 2, 2)],
    }
    rows = [(thing, *each) for thing, own in sent.items() for each in own]
    lines = [f"{D1},{n},{thing},{source},{x}" for n, (thing, source, x, _) in enumerate(rows)]
    orders, step = (
        play.table(),
        Weigh(column="x", by="k", source="s", weights={"a": 9, "b": 4, "c": 4}, lead=2, fill=True),
    )
    ctx = orders._context()
    raw = batch_contents(ctx, ctx.ledger.batch(orders.write(play.file("in.csv", "\n".join(["day,id,k,s,x", *lines])))))
    (done,) = RecipeReader(ctx, raw, Recipe.of(step)).chunks(play.root / "done")
    right = {n: row[-1] for n, row in enumerate(rows)}
    assert dict(zip(done.columns["id"].cells, done.columns["x"].cells, strict=True)) == right

    sample = RecipeReader(ctx, raw, Recipe()).sample()
    cells = {name: series.cells for name, series in sample.columns.items()}
    edits = simulate(step, cells, sample, ctx.contract)["x"]
    assert {id_: edits.get(row, cells["x"][row]) for row, id_ in enumerate(cells["id"])} == right


def test_each_gives_these_cells(play):
    types = {"day": "date", "zip": "bigint", "amount": "decimal(10,2)", "x": "double"}
    play.contract(columns=types, impute={name: {"by": "best", "up_to": 1} for name in ("zip", "amount")})
    orders = play.table()
    ctx = orders._context()
    raw = batch_contents(ctx, ctx.ledger.batch(orders.write(play.file("in.csv", "\n".join([HEADER, *SENT])))))
    (done,) = RecipeReader(ctx, raw, RECIPE).chunks(play.root / "done")
    assert by_id({name: series.cells for name, series in done.columns.items()}) == CLEANED

    sample = RecipeReader(ctx, raw, Recipe()).sample()
    cells = {name: series.cells for name, series in sample.columns.items()}
    for step in RECIPE:
        for name, edits in simulate(step, cells, sample, ctx.contract).items():
            cells[name] = [edits.get(row, cell) for row, cell in enumerate(cells[name])]
    assert by_id(cells) == CLEANED
