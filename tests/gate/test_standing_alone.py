"""The gate works with no feature plugged in, and with a table format that lists no files."""

import json
import subprocess
import sys
from copy import copy

import pytest
from deltalake import DeltaTable

import wap
from tests.playground import D1, D2, checks_of, orders
from wap.adapters.tables.delta.format import DeltaFormat
from wap.adapters.tables.delta.snapshot import DeltaSnapshot
from wap.core.model.report import CheckResult, Kind

BARE_RUN = """
import json, sys
from pathlib import Path
from wap.adapters.engines import open_engine
from wap.adapters.ledger.database import Database, ledger_url
from wap.core.contract.project import Layout
from wap.gate import pipeline
from wap.gate.context import TableContext
from wap.gate.extensions import Extensions
from wap.gate.write.write import WriteOptions

layout = Layout.find(Path(sys.argv[1]), upwards=False)
database = Database(ledger_url(layout))
ctx = TableContext(layout, "orders", open_engine("embedded"), lambda: database, Extensions())
(report,) = pipeline.run([pipeline.Job(ctx, sys.argv[2])], WriteOptions(), {})
print(json.dumps({"report": report.to_json(), "modules": list(sys.modules)}))
"""


def test_it_writes_audits_and_publishes_without_loading_any_feature(embedded):
    embedded.contract(key=["id"])
    source = embedded.csv(orders({D1: [1, 2], D2: [3, 3]}))

    ran = json.loads(subprocess.check_output([sys.executable, "-c", BARE_RUN, embedded.root, source]))

    assert [(p["verdict"], p["published"]) for p in ran["report"]["partitions"]] == [("pass", True), ("fail", False)]
    assert (embedded.ids(), list(embedded.signals())) == ({D1: [1, 2]}, [str(D1)])
    assert [each["key"] for each in embedded.wap("incidents").json] == [{"day": str(D2)}]
    above = ("wap.features", "wap.recipe", "wap.reporting", "wap.api")
    assert [name for name in ran["modules"] if name.startswith(above)] == []


def test_a_run_that_passes_loads_nothing_that_only_a_held_one_needs(embedded):
    embedded.contract(key=["id"])
    code = "import sys, wap; wap.open(sys.argv[1]).table('orders').run(sys.argv[2]); print(*sys.modules)"

    loaded = subprocess.check_output([sys.executable, "-c", code, embedded.root, embedded.csv(orders({D1: [1]}))])

    unused = {"wap.features.diagnosis.diagnose", "wap.features.cleaning", "wap.reporting.explain", "alembic"}
    assert embedded.ids() == {D1: [1]}
    assert not unused.intersection(loaded.decode().split())


class Unlisted(DeltaSnapshot):
    """Gives the answers of a format that has no way to its files. Reads and commits go through `listed`."""

    files, has_plain_files = {}, False

    @classmethod
    def of(cls, listed):
        if listed is None:
            return None
        hidden = copy(listed)
        hidden.__class__, hidden.listed = cls, listed
        vars(hidden).pop("files", None)
        return hidden

    def at(self, version):
        return self.of(self.listed.at(version))

    def relation(self, *keys, **options):
        return self.listed.relation(*keys, **options)

    def pruned(self, ranges):
        return self

    def is_laid_out_by(self, columns):
        return False

    def files_holding(self, keys):
        return []

    def may_differ_from(self, earlier, keys):
        return set(keys)

    def may_have_rows(self, keys):
        return True


class UnlistedFormat:
    def __init__(self, *arguments):
        self._delta = DeltaFormat(*arguments)

    def snapshot(self):
        return Unlisted.of(self._delta.snapshot())

    def __getattr__(self, name):
        if not callable(found := getattr(self._delta, name)):
            return found
        return lambda *arguments: found(*(getattr(each, "listed", each) for each in arguments))


def test_every_mode_and_a_rollback_work_on_a_format_that_lists_no_files(embedded, monkeypatch):
    monkeypatch.setattr("wap.adapters.tables.opening.DeltaFormat", UnlistedFormat)
    embedded.contract(key=["id"])
    table = embedded.table()

    table.run(orders({D1: [1, 2], D2: [3]}))
    table.run(orders({D1: [4]}), mode="append")
    table.run(orders({D2: [3, 5]}, amount=7), mode="merge")
    with pytest.raises(wap.Held):
        table.run(orders({D1: [4, 6]}, amount=9), mode="append")
    assert embedded.ids() == {D1: [1, 2, 4], D2: [3, 5]}
    table.rollback(partition={"day": D1})
    assert {day: signal["rows"] for day, signal in embedded.signals().items()} == {str(D1): 2, str(D2): 2}

    DeltaTable(embedded.location()).delete("id = 5")
    assert list(embedded.signals()) == [str(D1)]
    assert [each.published for each in table.recheck().partitions] == [True]


@pytest.mark.parametrize("name", ["joining", "files", "newer_rows", "recipe", "stale_input"])
def test_a_rule_with_the_name_of_one_of_waps_checks_is_a_rule_like_any_other(embedded, name):
    embedded.contract(rules={name: "id > 1"})
    report = embedded.send(orders({D1: [1, 2]}))
    failed = checks_of(report["partitions"][0])[name]
    stored_earlier = {field: value for field, value in failed.items() if field != "kind"}

    assert (failed["kind"], CheckResult.from_json(stored_earlier).kind) == ("rule", Kind.RULE)
    assert CheckResult.from_json({**stored_earlier, "status": "error", "cause": "unknown"}).kind is Kind.RULE
    embedded.table().override(report["batch"], partition={"day": D1}, by="owner", reason="it is known")
    assert embedded.ids() == {D1: [1, 2]}
