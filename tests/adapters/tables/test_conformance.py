"""What a table format must do for the gate. A new format or committer adds itself to the `subject` fixture."""

from dataclasses import dataclass, replace
from itertools import count

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

import wap
from tests.iceberg import Iceberg, compact
from tests.playground import D1, D2, D3, ORDERS_SCHEMA, Playground, orders
from tests.spark_tables import COLUMNS
from wap.adapters.staging.sealed import seal
from wap.adapters.storage.parquet import write_partitions
from wap.adapters.storage.statistics import with_bounds
from wap.adapters.tables.files import Replacement
from wap.core.model.batch import Mode, Part
from wap.core.model.partition import PartitionKey
from wap.core.model.publication import Change, CommitChanges, Publication, new_publication_id
from wap.core.sql.relations import BATCH, Query

K1, K2, K3 = (PartitionKey.of({"day": day}) for day in (D1, D2, D3))
_folders = count()


@dataclass
class Subject:
    """A table that has id 1 on the first day and id 2 on the second, with the ways in which others change it."""

    play: Playground

    def __post_init__(self):
        self.ctx = wap.open(self.play.root).context("orders")
        self.table = self.ctx.table

    def prepare(self, sequence, ids_by_day, mode=Mode.REPLACE):
        """Returns the arguments of a commit on the latest version."""
        base, folder = self.table.snapshot(), self.ctx.staging / f"staged-{next(_folders):03}"
        write_partitions(orders(ids_by_day).to_batches(), folder, ["day"])
        keys = {PartitionKey.of({"day": day}): Change(len(ids)) for day, ids in ids_by_day.items()}
        named = (new_publication_id(), "orders", sequence, mode, f"batch-{sequence}", "audit", keys)
        replaced, built_on = ((), tuple(keys)) if mode.adds else (tuple(keys), ())
        note = {"identity": f"source-{sequence}", "whole": True, "parts": [["a.csv", "digest"]]}
        rows = with_bounds(seal(folder, ORDERS_SCHEMA, ["day"], {}), lambda *_: True)
        changes = CommitChanges(rows, replaced, built_on, note)
        return base, Publication(*named, base and base.id, base and base.version), changes

    def commit(self, base, publication, changes):
        """Returns the outcome, which alone tells whether it has landed."""
        self.table.create()
        try:
            self.table.commit(base, publication, changes)
        except wap.ServiceError:
            assert self.outcome(publication) is None or not self.outcome(publication).landed
        return self.outcome(publication)

    def outcome(self, publication):
        return self.table.outcome(self.table.snapshot(), publication)

    def ids(self, snapshot=None, keys=None):
        rows = (snapshot or self.table.snapshot()).relation(keys)
        return self.ctx.engine.fetch(Query(f"SELECT id FROM {BATCH} ORDER BY id", {BATCH: rows}))[0].to_pylist()

    def unfit_columns(self):
        """Returns columns that the table cannot take, and the words that must say so."""
        return ORDERS_SCHEMA.append(pa.field("a b", pa.string())), "a b"


class Delta(Subject):
    def append_outside(self, ids_by_day):
        write_deltalake(self.play.location(), orders(ids_by_day), mode="append", partition_by=["day"])

    def delete_outside(self, id_):
        DeltaTable(self.play.location()).delete(f"id = {id_}")

    def constrain(self):
        DeltaTable(self.play.location()).alter.add_constraint({"stated": "id > 0"})
        return "id > 0"

    def compact(self):
        DeltaTable(self.play.location()).optimize.compact()


class DeltaByName(Subject):
    def append_outside(self, ids_by_day):
        self.play.sql(f"CREATE TABLE IF NOT EXISTS {{}} ({COLUMNS}) USING delta PARTITIONED BY (day)")
        self.play.insert(orders(ids_by_day))

    def delete_outside(self, id_):
        self.play.sql(f"DELETE FROM {{}} WHERE id = {id_}")

    def constrain(self):
        self.play.sql("ALTER TABLE {} ADD CONSTRAINT stated CHECK (id > 0)")
        return "id > 0"

    def compact(self):
        self.play.sql("OPTIMIZE {}")


class OnIceberg(Subject):
    def append_outside(self, ids_by_day):
        if not self.play.loaded():
            self.play.create(ORDERS_SCHEMA)
        self.play.insert(orders(ids_by_day))

    def delete_outside(self, id_):
        self.play.loaded().delete(f"id = {id_}")

    def constrain(self):
        with self.play.loaded().update_schema(allow_incompatible_changes=True) as schema:
            schema.update_column("id", required=True)
        return "`id` IS NOT NULL"

    def compact(self):
        compact(self.play.loaded())

    def unfit_columns(self):
        return ORDERS_SCHEMA.set(1, pa.field("id", pa.decimal128(20, 0))), "id from bigint"


def on_spark(name):
    return pytest.param(name, marks=pytest.mark.spark)


def _opened(request, tmp_path):
    if "name" in request.param:
        made = DeltaByName(request.getfixturevalue("by_name"))
        assert made.table.is_by_name
        return made
    session = request.getfixturevalue("wap_spark") if "Spark" in request.param else None
    if "iceberg" in request.param:
        address = request.getfixturevalue("rest_catalog") if "REST" in request.param else None
        return OnIceberg(Iceberg(tmp_path, session, address))
    return Delta(Playground(tmp_path, session))


ICEBERG = ["iceberg in SQL", pytest.param("iceberg by REST", marks=pytest.mark.slow), on_spark("iceberg on Spark")]


@pytest.fixture(params=["delta by links", on_spark("delta by name"), *ICEBERG])
def new(request, tmp_path):
    """A table that is not there yet."""
    return _opened(request, tmp_path)


@pytest.fixture(params=["delta by links", on_spark("delta by Spark"), on_spark("delta by name"), *ICEBERG])
def subject(request, tmp_path):
    made = _opened(request, tmp_path)
    made.append_outside({D1: [1], D2: [2]})
    if request.param == "delta by Spark":  # a constraint keeps files from being linked in
        DeltaTable(made.play.location()).alter.add_constraint({"small": "id < 100"})
    return made


def test_a_commit_replaces_just_its_partitions_and_a_snapshot_never_changes(subject):
    before = subject.table.snapshot()
    assert (before.last_writer(), subject.table.last_sequence(before)) == (None, 0)
    base, publication, changes = subject.prepare(1, {D1: [5, 6], D3: [7]})
    assert subject.outcome(publication) is None

    outcome = subject.commit(base, publication, changes)

    after = subject.table.snapshot()
    assert (outcome.landed, outcome.version, after.id) == (True, after.version, before.id)
    assert after.version > before.version and after.is_latest() and not before.is_latest()
    assert (subject.ids(after), subject.ids(after, [K1, K2])) == ([2, 5, 6, 7], [2, 5, 6])
    assert subject.ids(before) == subject.ids(after.at(before.version)) == [1, 2]
    assert (after.last_writer(), subject.table.last_sequence(after)) == (subject.ctx.ledger.writer, 1)
    subject.table.finish(after, publication, outcome)
    assert subject.table.confirm(after, publication, outcome, lambda: changes.rows) is True
    assert not subject.table.was_overwritten(after, publication.id, outcome.version)


def test_a_commit_that_is_repeated_lands_once_and_tells_a_lost_ledger_what_it_was(subject):
    attempt = subject.prepare(1, {D1: [5]}, Mode.APPEND)
    assert subject.commit(*attempt).landed
    subject.table.commit(*attempt)

    assert subject.ids() == [1, 2, 5]
    ((found, parts),) = subject.table.snapshot().publications_since(attempt[0].version).items()
    told = (found.publication, found.batch, found.identity, found.mode, found.whole, list(parts))
    assert told == (attempt[1].id, "batch-1", "source-1", Mode.APPEND, True, [Part("a.csv", "digest")])


def test_a_fenced_publication_never_lands(subject):
    base, publication, changes = subject.prepare(1, {D1: [5]})
    subject.table.fence(base, publication)

    assert not subject.commit(base, publication, changes).landed
    assert subject.ids() == [1, 2]
    assert not subject.table.snapshot().changes_since(base.version).changes_rows()


def test_an_append_does_not_land_on_other_rows_than_were_audited(subject):
    attempt = subject.prepare(1, {D1: [5]}, Mode.APPEND)
    subject.append_outside({D1: [9]})

    assert subject.commit(*attempt) is None
    assert subject.ids() == [1, 2, 9]


def test_changes_name_every_partition_that_changed_and_a_compaction_changes_none(subject):
    first, writer = subject.table.snapshot(), subject.ctx.ledger.writer
    subject.commit(*subject.prepare(1, {D1: [5]}, Mode.APPEND))
    own = subject.table.snapshot()
    subject.compact()
    compacted = subject.table.snapshot()
    subject.delete_outside(2)
    last = subject.table.snapshot()

    appended, compaction, all_ = (
        own.changes_since(first.version),
        last.changes_since(own.version, compacted.version),
        last.changes_since(first.version),
    )
    assert appended.are_all_by(writer, 1) and not appended.are_all_by(writer, 0) and not all_.are_all_by(writer, 1)
    assert (appended.drops_rows(), compaction.changes_rows(), all_.drops_rows()) == (False, False, True)
    # A format may be unsure, which it says with None, but it may not be wrong.
    assert compaction.compacted() in (None, {K1})
    assert all_.last_changes() in (None, {K1: own.version, K2: last.version})
    assert last.may_differ_from(first, [K1, K2, K3]) >= {K1, K2}
    assert last.may_have_rows([K1]) and subject.ids(last.pruned({"id": (5, 5)}))[-1] == 5


def test_files_that_are_listed_are_the_tables_rows(subject):
    subject.commit(*subject.prepare(1, {D1: [5, 6]}))
    table = subject.table.snapshot()

    assert table.is_readable([K1, K2]) and not table.is_empty and table.could_have(K3)
    assert {value for head in table.heads() for value in head["id"].to_pylist()} <= {2, 5, 6}
    if table.is_laid_out_by(["day"]):
        assert {key: sum(map(table.rows_in, files)) for key, files in table.files.items()} == {K1: 2, K2: 1}
        assert table.partitions_in(table.files_holding([K1]), [K1, K2]) == table.files_of([K1, K3])
        assert table.has_only([K1, K2]) and not table.has_only([K1])


def test_a_file_can_be_replaced_and_its_bounds_dropped_only_on_the_latest_version(subject):
    base, publication, changes = subject.prepare(1, {D1: [5]})
    subject.commit(base, publication, changes)
    first = subject.table.snapshot()
    assert subject.table.drop_bounds(first, ["id"]) and subject.ids() == [2, 5]
    table = subject.table.snapshot()
    if subject.table.can_replace_files(table, ["day"]):
        assert 5 in subject.ids(table.pruned({"id": (90, 99)}))  # nothing rules its file out any more
        (file,) = table.files_of([K1])[K1]
        table.location_of(file).unlink()
        assert not table.is_readable([K1])
        replacements = [Replacement(publication.id, K1, [file], changes.rows.files[K1])]
        assert not subject.table.replace_files(first, replacements)
        assert subject.table.replace_files(table, replacements) and subject.ids() == [2, 5]


def test_a_snapshot_tells_what_the_table_demands_and_keeps_a_recent_version(subject):
    before = subject.table.snapshot()
    added = subject.constrain()
    table = subject.table.snapshot()

    assert set(table.constraints) - set(before.constraints) == {added}
    assert (list(table.computed_columns), table.is_append_only) == ([], False)
    assert table.columns_to_send(pa.schema([])) == table.schema and not table.is_expiring(before.version)


def test_rows_that_the_table_cannot_take_are_refused_before_anything_changes(subject):
    base = subject.table.snapshot()
    subject.table.validate(base, ["day"], ORDERS_SCHEMA)
    columns, words = subject.unfit_columns()
    with pytest.raises(wap.UsageError, match=words):
        subject.table.validate(base, ["day"], columns)
    assert base.is_latest()


def test_the_first_commit_creates_the_table(new):
    assert (new.table.exists(), new.table.snapshot()) == (False, None)
    base, publication, changes = new.prepare(1, {D1: [1]})

    assert new.commit(base, publication, changes).landed
    assert not new.commit(base, replace(publication, id=new_publication_id()), changes).landed
    assert new.table.exists() and new.ids() == [1] and new.table.snapshot().schema == ORDERS_SCHEMA
