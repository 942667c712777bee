"""A source changes its shape, and the table follows it."""

import json
from datetime import UTC, date, datetime

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

import wap
from benchmarks import replay
from tests.interruptions import killed
from tests.playground import checks_of
from wap.adapters.ledger.audits import Audits
from wap.adapters.ledger.decisions import Decisions
from wap.adapters.ledger.publications import Publications

LOOSE = {"columns": {"day": "date"}, "key": ["id"]}
KNOWN = "day,id,town,price,sold_at"
RENAMED = "day,id,Town Name,price_eur,sold_at"


def sales(play, day, header=KNOWN, *, at="2024-03-01 10:00", price="{n}.10", **options):
    values = {"day": f"2024-03-{day:02}", "id": "{n}", "sold_at": at, "price": price, "price_eur": price}
    names = header.split(",")
    lines = [",".join(values.get(name, "t{n}").format(n=n) for name in names) for n in range(1, 21)]
    path = play.file(f"landing/sales-{day}.csv", "\n".join([header, *lines, ""]))
    return play.wap("run", "orders", path, *(part for pair in options.items() for part in (f"--{pair[0]}", pair[1])))


def changes(play):
    return [[(c["kind"], c["column"]) for c in each["changes"]] for each in play.wap("schemas", "orders").json[1:]]


def plans(play, *options):
    return play.wap("repair", "orders", "--dry-run", *options).json["repairs"]


@pytest.fixture
def shop(embedded):
    embedded.contract(**LOOSE)
    assert sales(embedded, 1).status == 0
    return embedded


def test_one_approval_of_a_rename_serves_held_and_later_batches_under_the_known_names(shop):
    assert [sales(shop, day, RENAMED).status for day in (2, 3)] == [1, 1]
    assert changes(shop) == [[("renamed", "town"), ("renamed", "price")]]
    causes = shop.wap("incidents", "orders").json[0]["causes"]
    assert {(c["column"], c["sent_as"]) for c in causes[:2]} == {("town", "Town Name"), ("price", "price_eur")}
    assert shop.wap("repair", "orders").status == 1 and list(shop.ids()) == [date(2024, 3, 1)]

    (plan,) = plans(shop)
    assert sorted(plan["diff"]) == ["+ rename Town Name to town", "+ rename price_eur to price"]
    assert "+ rename price_eur to price" in shop.wap("repair", "orders", "--dry-run", as_json=False).out
    done = shop.wap("repair", "orders", "--by", "owner", "--plan", plan["plan"])
    assert done.status == 0 and [each["approvals"] for each in done.json["repairs"]] == [["owner"], []]

    assert [sales(shop, 4, RENAMED).status, sales(shop, 5).status] == [0, 0]
    rows = shop.published()
    assert set(rows[0]) == set(KNOWN.split(",")) and len(rows) == 100
    assert all((row["town"], row["price"]) == (f"t{row['id']}", float(f"{row['id']}.1")) for row in rows)
    assert [each["new"] for each in shop.wap("schemas", "orders").json] == [True, True, False]
    assert shop.wap("recipe", "orders").json["adaptations"] == [{"incident": 1, "by": "owner"}]


@pytest.mark.parametrize("options", [{}, {"batch-id": "b"}])
def test_sending_the_held_file_again_after_the_approval_adds_its_rows_once(shop, options):
    shop.contract(columns={"day": "date"}, mode="append")
    sales(shop, 2, RENAMED)
    sales(shop, 3, RENAMED, **options)
    shop.wap("repair", "orders", "--by", "owner", "--incident", 1)
    again = [sales(shop, 3, RENAMED, **options), sales(shop, 3, RENAMED, **options), sales(shop, 2, RENAMED)]
    shop.wap("repair", "orders")
    assert [each.status for each in again] == [0, 0, 0]
    assert [len(ids) for ids in shop.ids().values()] == [20, 20, 20] and shop.wap("incidents", "orders").json == []


def test_a_renamed_text_column_keeps_its_spelling_though_it_looks_like_numbers(embedded):
    embedded.contract(columns={"day": "date", "price": "string"})
    sales(embedded, 1)
    sales(embedded, 2, "day,id,town,price_eur,sold_at")
    assert embedded.wap("repair", "orders", "--by", "owner").status == 0
    assert {row["price"] for row in embedded.published() if row["id"] == 7} == {"7.10"}


def test_typed_rows_are_adapted_alike_on_both_engines(play):
    def rows(day, name, type_):
        return pa.table({"day": [date(2024, 3, day)] * 20, "id": range(20), name: pa.array(range(20), type_)})

    play.contract(**LOOSE)
    play.send(rows(1, "quantity", pa.int32()))
    assert play.send(rows(2, "quantity_sold", pa.int64()))["partitions"][0]["verdict"] == "fail"
    assert not play.table().repair(by="owner").unresolved
    assert play.send(rows(3, "quantity_sold", pa.int64()))["partitions"][0]["published"]
    assert [row["quantity"] == row["id"] for row in play.published()] == [True] * 60
    assert changes(play) == [[("renamed", "quantity"), ("widened", "quantity")]]


@pytest.mark.parametrize(("owner", "method"), [(Decisions, "end"), (Audits, "add"), (Publications, "intend")])
def test_an_adaptation_that_is_cut_short_is_finished_with_no_second_approval(shop, monkeypatch, owner, method):
    sales(shop, 2, RENAMED)
    killed(monkeypatch, owner, method, lambda: shop.table().repair(by="owner"))
    shop.wap("watch")
    assert shop.wap("incidents", "orders").json == []
    assert len(shop.published()) == 40 and len(shop.staged_batches()) == 3


def test_rolling_the_adapted_partition_back_withdraws_the_adaptation(shop):
    sales(shop, 2, RENAMED)
    shop.wap("repair", "orders", "--by", "owner")
    assert shop.wap("rollback", "orders", "--partition", "day=2024-03-02").status == 0
    assert sales(shop, 3, RENAMED).status == 1


@pytest.mark.parametrize(
    ("tier", "stance", "by", "published"),
    [("gold", "recommend", ["a"], 20), ("gold", "recommend", ["a", "b"], 40), ("silver", "escalate", ["a"], 20)],
)
def test_the_policy_says_who_must_agree(shop, tier, stance, by, published):
    shop.contract(**LOOSE, tier=tier)
    shop.file("conf/policy.yml", json.dumps({"tiers": {tier: {"default": stance}}}))
    sales(shop, 2, RENAMED)
    for name in by:
        with wap.acting_as(name):
            shop.wap("repair", "orders", "--by", name)
    assert len(shop.published()) == published


def test_a_policy_can_adapt_to_a_rename_by_itself_but_never_to_a_removal(shop):
    shop.file("conf/policy.yml", "tiers: {silver: {adapt: execute}}\nautonomy: {after: 0}")
    assert [sales(shop, 2, RENAMED).status, sales(shop, 3, "day,id,price,sold_at").status] == [0, 1]
    (plan,) = plans(shop)
    assert plan["diff"] == ["+ leave town null where it is not sent"] and "fault" in plan["caution"]
    shop.wap("repair", "orders", "--by", "owner")
    assert sales(shop, 4, "day,id,price,sold_at").status == sales(shop, 5).status == 0
    assert {row["day"].day for row in shop.published() if row["town"] is None} == {3, 4}


@pytest.mark.parametrize(
    ("contract", "sent", "objection"),
    [
        ({"columns": {"day": "date", "town": "string"}}, {"header": "day,id,price,sold_at"}, "requires town"),
        (LOOSE, {"header": "day,id,town_a,town_b,price,sold_at"}, "nearly as well"),
        (LOOSE, {"at": "3/4/24 10:00"}, "%m/%d/%y or %d/%m/%y"),
    ],
)
def test_a_change_that_cannot_be_told_is_left_to_the_owner(shop, contract, sent, objection):
    shop.contract(**contract)
    sales(shop, 2, **sent)
    done = shop.wap("repair", "orders", "--by", "owner", as_json=False)
    assert done.status == 1 and objection in done.out and len(shop.published()) == 20


def test_a_new_date_format_is_approved_once_and_the_other_order_is_then_held(shop):
    assert sales(shop, 2, at="3/14/24 9:05").status == 1
    assert changes(shop) == [[("reformatted", "sold_at")]]
    shop.wap("repair", "orders", "--by", "owner")
    statuses = [sales(shop, day, at=at).status for day, at in ((3, "3/4/24 9:05"), (4, "3/5/2024"), (5, "15/3/24"))]
    assert statuses == [0, 0, 1]
    assert {row["sold_at"] for row in shop.published() if row["day"].day in (2, 3)} == {
        datetime(2024, 3, day, 9, 5, tzinfo=UTC) for day in (14, 4)
    }


def test_a_widening_that_does_not_fit_is_named_and_its_advice_works(embedded):
    embedded.contract(**LOOSE)
    sales(embedded, 1, price="{n}")
    assert "widened from bigint to double" in sales(embedded, 2).checks["source"]["message"]
    assert "run wap recheck" in embedded.wap("repair", "orders", "--by", "owner", as_json=False).out
    rows = DeltaTable(embedded.location()).to_pyarrow_table(engine="datafusion")
    wider = rows.set_column(rows.column_names.index("price"), "price", rows["price"].cast(pa.float64()))
    write_deltalake(embedded.location(), wider, mode="overwrite", schema_mode="overwrite", partition_by=["day"])
    assert embedded.wap("recheck", "orders").status == sales(embedded, 2).status == 0
    assert {row["price"] for row in embedded.published() if row["id"] == 7} == {7.0, 7.1}


def test_each_source_is_compared_with_its_own_last_shape(embedded):
    embedded.contract(**LOOSE)
    for day in (1, 2, 3, 4):
        header = ("day,id", "id,day")[day % 2]
        row = header.replace("day", f"2024-03-0{day}").replace("id", "1")
        embedded.wap("run", "orders", embedded.file(f"{('east', 'west')[day % 2]}/{day}.csv", f"{header}\n{row}\n"))
    assert changes(embedded) == [[("reordered", None)]]


def test_a_recipe_can_rename_a_partition_column_and_a_sensitive_one(embedded):
    embedded.contract(sensitive=["zip"], recipe="orders", rules={"positive": "amount > 0"})
    renames = [{"op": "rename", "column": old, "to": new} for old, new in (("date", "day"), ("postal", "zip"))]
    embedded.file("recipes/orders.json", json.dumps(renames))
    held = embedded.wap("run", "orders", embedded.file("a.csv", "date,id,postal,amount\n2024-03-01,1,00501,-1\n"))
    assert checks_of(held.json["partitions"][0])["positive"]["status"] == "fail" and "00501" not in held.out
    embedded.wap("run", "orders", embedded.file("a.csv", "date,id,postal,amount\n2024-03-01,1,00501,1\n"))
    assert [row["zip"] for row in embedded.published()] == ["00501"]


def test_folders_that_name_partitions_are_read_again_too(shop):
    for day in (2, 3):
        lines = "".join(f"{n},t{n},{n}.1,2024-03-01 10:00\n" for n in range(1, 21))
        shop.file(f"landing/all/day=2024-03-0{day}/part.csv", f"id,town,price_eur,sold_at\n{lines}")
    shop.wap("run", "orders", shop.root / "landing/all")
    assert shop.wap("repair", "orders", "--by", "owner").status == 0
    assert [len(ids) for ids in shop.ids().values()] == [20, 20, 20]


FIRST = "Province/State,Country/Region,Last Update,Confirmed,Deaths,Recovered"
COUNTIES = "FIPS,Admin2,Province_State,Country_Region,Last_Update,Lat,Long_,Confirmed,Deaths,Recovered"
# The headers and the spellings of times that a public source of daily reports went through.
REPORTS = {
    date(2020, 1, 22): (FIRST, "1/22/2020 17:00"),
    date(2020, 1, 23): (FIRST, "1/23/20 17:00"),
    date(2020, 2, 2): (FIRST, "2020-02-02T18:03:05"),
    date(2020, 3, 1): (f"{FIRST},Latitude,Longitude", "2020-03-01T10:13:19"),
    date(2020, 3, 22): (COUNTIES, "3/22/20 23:45"),
    date(2020, 5, 29): (f"{COUNTIES},Incidence_Rate,Case-Fatality_Ratio", "2020-05-30 02:32:48"),
    date(2020, 11, 9): (f"{COUNTIES},Incident_Rate,Case_Fatality_Ratio", "2020-11-10 05:40:07"),
}


def report(folder, day, header, at):
    def row(n):
        values = {
            "FIPS": f"{36000 + n}",
            "Admin2": f"County {n}",
            "Province/State": f"Province {n % 12}",
            "Country/Region": f"Country {n % 5}",
            "Last Update": at,
            "Latitude": f"{30 + n / 7:.4f}",
            "Longitude": f"{-120 + n * 2.31:.4f}",
            "Confirmed": f"{500 + n * 37 + day.day}",
            "Deaths": f"{n % 9}",
            "Recovered": f"{n * 2}" if n % 4 else "",
            "Incidence_Rate": f"{100 + n * 9.13:.5f}",
            "Case-Fatality_Ratio": f"{n / 13:.5f}",
        }
        return ",".join(values[replay.FIRST_NAMES.get(name, name)] for name in header.split(","))

    path = folder / f"{day}.csv"
    path.write_text("\n".join([header, *map(row, range(60)), ""]))
    return path


def test_daily_reports_keep_their_first_names_and_every_value_through_each_change(tmp_path):
    files = {day: report(tmp_path, day, *shape) for day, shape in REPORTS.items()}
    found = replay.replay(tmp_path, {**replay.CONTRACTS["stated types"], "anomalies": False}, files)
    assert (found["published"], found["lost"]) == (7, [])
    assert found["approvals"] == ["2020-01-23", "2020-03-22", "2020-11-09"]
    named = {change for own in found["changes"].values() for change in own if "renamed" in change}
    assert named == {f"{old} is renamed to {new}" for new, old in replay.FIRST_NAMES.items()}
    assert found["changes"]["2020-03-01"] == ["Latitude is added", "Longitude is added"]
