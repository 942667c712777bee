"""A correction leaves no old row behind: not in a partition that it lacks, nor in the one that a key has left."""

import pytest

import wap
from tests.playground import D1, D2, D3, checks_of, orders

BY_COUNTRY = {
    "partition_by": ["day", "country"],
    "columns": {"day": "date", "country": "string", "id": "bigint", "amount": "bigint"},
    "rules": {"positive": "amount > 0"},
}
DAY = ("--partition", f"day={D1}")


def sales(play, name, *lines):
    return play.file(name, "\n".join(["day,country,id,amount", *(f"{D1},{line}" for line in lines), ""]))


def by_country(play):
    return sorted((row["country"], row["amount"]) for row in play.published())


def signalled(play):
    return {signal["key"]["country"]: signal["rows"] for signal in play.wap("signals", "orders").json}


def places(play):
    return sorted((row["id"], row["day"], int(row["amount"])) for row in play.published())


def test_a_country_leaves_the_day(play):
    play.contract(**BY_COUNTRY)
    first, corrected = sales(play, "a.csv", "US,1,10", "DE,2,20"), sales(play, "b.csv", "US,1,10", "US,2,20")
    play.wap("run", "orders", first, *DAY)

    unstated = play.wap("run", "orders", corrected, *DAY)
    message = unstated.checks["replace_by"]["message"]
    assert (unstated.status, by_country(play)) == (1, [("DE", 20), ("US", 10)])
    assert all(words in message for words in ("country=DE", "replace_by: [day]", "replace_by: [day, country]"))

    play.contract(**BY_COUNTRY, replace_by=["day"])
    assert play.wap("reaudit", "orders").status == 0
    assert (by_country(play), signalled(play)) == ([("US", 10), ("US", 20)], {"DE": 0, "US": 2})

    assert play.wap("run", "orders", sales(play, "c.csv", "FR,1,11", "DE,2,-1"), *DAY).status == 1
    assert (by_country(play), signalled(play)) == ([("US", 10), ("US", 20)], {"DE": 0, "US": 2})

    play.wap("rollback", "orders", *DAY, "--partition", "country=US")
    assert (by_country(play), signalled(play)) == ([("DE", 20), ("US", 10)], {"DE": 1, "US": 1})


def test_an_older_batch_brings_no_country_back_into_a_corrected_day(embedded):
    embedded.contract(**BY_COUNTRY)
    older = embedded.table().write(sales(embedded, "a.csv", "US,1,10", "DE,2,20"), partition={"day": D1})
    embedded.wap("run", "orders", sales(embedded, "b.csv", "US,1,10", "US,2,20"), *DAY)

    late = embedded.wap("publish", "orders", older)

    assert (late.status, "lacks this partition" in late.out) == (1, True)
    assert by_country(embedded) == [("US", 10), ("US", 20)]


def test_a_retry_that_was_held_passes_once_a_rollback_has_brought_its_rows_back(embedded):
    embedded.contract(**BY_COUNTRY)
    first, second = sales(embedded, "a.csv", "US,1,10"), sales(embedded, "b.csv", "US,1,11", "DE,2,20")
    assert [embedded.wap("run", "orders", each, *DAY).status for each in (first, second, first)] == [0, 0, 1]
    embedded.wap("rollback", "orders", *DAY)

    assert (embedded.wap("run", "orders", first, *DAY).status, by_country(embedded)) == (0, [("US", 10)])
    assert embedded.table().incidents() == []


def test_stating_every_column_keeps_the_other_countries(embedded):
    embedded.contract(**BY_COUNTRY, replace_by=["day", "country"])
    for name, line in (("a.csv", "DE,1,10"), ("b.csv", "US,2,20")):
        assert embedded.wap("run", "orders", sales(embedded, name, line), *DAY).status == 0
    assert by_country(embedded) == [("DE", 10), ("US", 20)]


@pytest.mark.parametrize("decision", ["override", "repair", "discard", "correct"])
def test_a_decision_on_one_held_country_is_one_on_the_day(embedded, decision):
    embedded.contract(**BY_COUNTRY, replace_by=["day"], key=["id"])
    old, many = [("FR", 5)], [f"DE,{id_},20" for id_ in range(10, 60)]
    embedded.wap("run", "orders", sales(embedded, "a.csv", "FR,9,5"))
    held = embedded.wap("run", "orders", sales(embedded, "b.csv", "US,1,10", *many, many[0])).json
    assert [p.get("held_with") for p in held["partitions"]] == [None, *[[f"country=DE, day={D1}"]] * 2]
    by = ("--by", "on-call", "--reason", "checked")
    call, expected = {
        "override": (("override", "orders", held["batch"], *DAY, "--partition", "country=DE", *by), 51),
        "repair": (("repair", "orders", "--by", "on-call"), 50),
        "discard": (("discard", "orders", held["batch"], *by), None),
        "correct": (("run", "orders", sales(embedded, "c.csv", "US,1,10")), 0),
    }[decision]

    assert embedded.wap(*call).status == 0

    embedded.wap("publish", "orders", held["batch"])
    assert by_country(embedded) == (old if expected is None else [*[("DE", 20)] * expected, ("US", 10)])
    assert embedded.table().incidents() == []


def test_a_stray_row_or_a_narrow_declaration_does_not_empty_the_day(embedded):
    embedded.contract(**BY_COUNTRY, replace_by=["day"])
    embedded.wap("run", "orders", sales(embedded, "a.csv", "US,1,1", "DE,2,2", "FR,3,3"))
    stray = sales(embedded, "b.csv", "US,1,9")

    assert embedded.wap("run", "orders", stray).status == 1
    assert embedded.wap("run", "orders", stray, *DAY, "--partition", "country=US").status == 1
    assert len(by_country(embedded)) == 3
    assert (embedded.wap("run", "orders", stray, *DAY).status, by_country(embedded)) == (0, [("US", 9)])


def test_a_country_that_comes_between_the_audit_and_the_publication_is_emptied_too(embedded):
    embedded.contract(**BY_COUNTRY, replace_by=["day"])
    table = embedded.table()
    older, newer = (table.write(sales(embedded, f"{name}.csv", f"{name},1,10")) for name in ("DE", "US"))
    table.audit(newer)
    table.publish(older)
    table.publish(newer)
    assert by_country(embedded) == [("US", 10)]


def test_a_retry_keeps_a_late_country(embedded):
    embedded.contract(**BY_COUNTRY, replace_by=["day"])
    source = sales(embedded, "a.csv", "US,1,10")
    embedded.wap("run", "orders", source)
    embedded.wap("run", "orders", sales(embedded, "late.csv", "DE,2,20"), "--mode", "append")
    embedded.contract(**BY_COUNTRY, replace_by=["day"], owner="sales")
    assert (embedded.wap("run", "orders", source).status, len(by_country(embedded))) == (0, 2)


def test_a_key_moves_to_another_partition(play):
    play.contract(mode="merge", key=["id"])
    play.send(orders({D1: [1]}, amount=10))

    (unstated,) = play.send(orders({D2: [1]}, amount=10))["partitions"]
    message = checks_of(unstated)["key_scope"]["message"]
    assert (unstated["verdict"], places(play)) == ("fail", [(1, D1, 10)])
    assert all(words in message for words in (f"id 1 is in day={D1}", "key_scope: table", "key_scope: partition"))

    play.contract(mode="merge", key=["id"], key_scope="table")
    assert play.wap("reaudit", "orders").status == 0
    assert places(play) == [(1, D2, 10)]
    assert [signal["rows"] for signal in play.signals().values()] == [0, 1]

    play.wap("rollback", "orders", "--partition", f"day={D2}")
    assert (places(play), list(play.signals())) == ([(1, D1, 10)], [str(D1)])

    play.contract(mode="merge", key=["id"], key_scope="partition")
    play.send(orders({D2: [1]}, amount=10))
    assert places(play) == [(1, D1, 10), (1, D2, 10)]


def test_keys_swap_days_and_an_older_merge_moves_none_back(play):
    play.contract(mode="merge", key=["id"], key_scope="table")
    play.send(orders({D1: [1, 3], D2: [2]}, amount=1))
    older = play.table().write(play.native(orders({D3: [1, 3]}, amount=2)))
    play.send(orders({D1: [2], D2: [1]}, amount=3))
    assert play.table().publish(older).passed
    assert places(play) == [(1, D2, 3), (2, D1, 3), (3, D3, 2)]


def test_a_row_that_is_held_or_quarantined_does_not_leave_its_old_day(embedded):
    rules = {"positive": "amount > 0", "small": {"check": "amount < 100", "on_fail": "quarantine", "mostly": 0}}
    embedded.contract(mode="merge", key=["id"], key_scope="table", rules=rules)
    embedded.send(orders({D1: [1], D2: [2]}))
    for amount in (-1, 500):
        embedded.send(orders({D2: [1]}, amount=amount))
    assert places(embedded) == [(1, D1, 5), (2, D2, 5)]


def test_the_day_that_a_row_leaves_is_audited_too(embedded):
    embedded.contract(mode="merge", key=["id"], key_scope="table", suites=["orders"])
    embedded.suite(("expect_table_row_count_to_be_between", {"min_value": 2}))
    embedded.send(orders({D1: [1, 2], D2: [3, 4]}))

    held = embedded.send(orders({D2: [1]}))
    assert (embedded.ids(), embedded.wap("repair", "orders", "--dry-run").status in (0, 1)) == (
        {D1: [1, 2], D2: [3, 4]},
        True,
    )

    embedded.table().override(held["batch"], partition={"day": D1}, by="on-call", reason="a quiet day")
    assert embedded.ids() == {D1: [2], D2: [1, 3, 4]}


@pytest.mark.parametrize("mode", ["replace", "append", "merge"])
def test_a_key_of_the_table_is_never_in_two_days(embedded, mode):
    embedded.contract(mode=mode, key=["id"], key_scope="table")
    assert [p["verdict"] for p in embedded.send(orders({D1: [1], D2: [1]}))["partitions"]] == ["fail", "fail"]
    embedded.send(orders({D1: [1]}))
    embedded.send(orders({D2: [1]}))
    assert embedded.ids() == ({D2: [1]} if mode == "merge" else {D1: [1]})


def test_a_rollback_neither_splits_a_move_nor_brings_a_moved_key_back(embedded):
    embedded.contract(mode="merge", key=["id"], key_scope="table")
    table = embedded.table()
    for ids in ({D1: [1, 2]}, {D2: [1]}, {D1: [3]}):
        embedded.send(orders(ids))
    with pytest.raises(wap.UsageError, match="go back only together"):
        table.rollback(partition={"day": D2})

    embedded.send(orders({D1: [3]}), mode="replace", partition={"day": D1})
    embedded.send(orders({D3: [2]}))
    with pytest.raises(wap.UsageError, match=f"in day={D3} too"):
        table.rollback(partition={"day": D1})
    assert embedded.ids() == {D1: [3], D2: [1], D3: [2]}


@pytest.mark.parametrize(
    ("stated", "cause"), [({"replace_by": ["zip"]}, "partition_by"), ({"key_scope": "table"}, "key: ")]
)
def test_a_scope_that_names_nothing_is_refused(embedded, stated, cause):
    embedded.contract(**stated)
    result = embedded.wap("validate")
    assert (result.status, cause in result.err) == (2, True)
