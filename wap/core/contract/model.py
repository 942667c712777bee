"""One table's contract, as `signal_tables/<table>.yml` states it."""

import re
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

import pyarrow as pa
from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from wap.core.contract.anomalies import AnomalySettings
from wap.core.contract.budget import Budget
from wap.core.contract.changes import VALID_FROM, Changes
from wap.core.contract.documents import Document, Names, distinct, short_form
from wap.core.contract.durations import Duration
from wap.core.contract.imputation import Imputation
from wap.core.contract.layers import Layered
from wap.core.contract.paths import overlaps
from wap.core.contract.receivers import Severity
from wap.core.contract.reconcile import Reconciliation
from wap.core.contract.schedule import Schedule, TimeZone
from wap.core.contract.text_format import TextFormat
from wap.core.contract.time_partitions import partition_names, source_columns
from wap.core.contract.variables import VARIABLE
from wap.core.sql.aggregates import parse_summary
from wap.core.sql.types import parse_type
from wap.core.sql.user_sql import parse_condition

Tier = Literal["gold", "silver", "bronze"]
OnFail = Literal["hold", "warn", "quarantine"]
Share = Annotated[float, Field(ge=0, le=1)]
ColumnType = Annotated[pa.DataType, BeforeValidator(lambda name: parse_type(str(name)))]
PartitionNames = Annotated[Names, AfterValidator(partition_names), AfterValidator(distinct)]
_BUILT_IN_CHECKS = {"anomaly", "cast", "key", "partition_value", "references", "row_count", "schema", "suite"}
NAME_PART = r"(\w+|`[\w -]+`)"
# The places that hold columns' names, SQL or values of the data, in which ${ is only text.
NAMES_AND_SQL = (
    *(
        "partition_by",
        "replace_by",
        "columns",
        "key",
        "sensitive",
        "keep",
        "impute",
        "format.nulls",
        "anomalies.ignore",
    ),
    *("rules.*!", "rules.*.check", "references.*!", "references.*.to", "changes.order_by", "changes.delete_when"),
    *("changes.except", "reconcile.*.this", "reconcile.*.that", "reconcile.*.by"),
)
QUARANTINE_MOSTLY = 0.95  # past one row in twenty the fault is the source's, and a person should look


def _vetted(sql: str) -> str:
    if parse_summary(sql) is None:
        parse_condition(sql)
    return sql


def catalog_name(name: str | None) -> str | None:
    if name and VARIABLE.search(name):  # it is checked once it is filled in
        return name
    if name is not None and not re.fullmatch(rf"{NAME_PART}(\.{NAME_PART})*", name):
        raise ValueError("write it as catalog.schema.table, with backticks round a part that has other characters")
    return name


def name_parts(name: str) -> list[str]:
    return [part.strip("`") for part in re.findall(NAME_PART, name)]


class Rule(Document):
    check: Annotated[str, AfterValidator(_vetted)]
    mostly: Share | None = None
    on_fail: OnFail = "hold"

    _short_form = short_form("check", str)

    @model_validator(mode="after")
    def _is_of_rows(self) -> Self:
        if self.is_aggregate and (self.mostly is not None or self.on_fail == "quarantine"):
            raise ValueError("a rule with an aggregate judges the whole partition. Take mostly or quarantine out")
        return self

    @property
    def is_aggregate(self) -> bool:
        return parse_summary(self.check) is not None

    @property
    def required_share(self) -> float:
        if self.mostly is not None:
            return self.mostly
        return QUARANTINE_MOSTLY if self.on_fail == "quarantine" else 1


class Freshness(Document):
    within: Duration  # of the audit
    on_fail: Literal["hold", "warn"] = "hold"

    _short_form = short_form("within")


def _column_list(stated: Any) -> Any:
    return [name.strip() for name in stated.strip("() ").split(",")] if isinstance(stated, str) else stated


class Reference(Document):
    """The target of a foreign key. Its name in the contract lists this table's columns, with commas between them."""

    to: Annotated[tuple[str, ...], BeforeValidator(_column_list)]
    mostly: Share = 1
    on_fail: Literal["hold", "warn"] = "hold"

    _short_form = short_form("to")

    @model_validator(mode="after")
    def _one_table(self) -> Self:
        tables = {target.rpartition(".")[0] for target in self.to}
        if len(tables) != 1 or "" in tables:
            raise ValueError("it must point at table.column, or at a list of one table's columns")
        return self

    @property
    def table(self) -> str:
        return self.to[0].rpartition(".")[0]

    def pairs(self, name: str) -> list[tuple[str, str]]:
        """Pairs each of this table's columns with the column that it points at."""
        own = _column_list(name) if len(self.to) > 1 or "," in name else [name]
        if len(own) != len(self.to):
            raise ValueError(f"both sides of {name} must name the same number of columns")
        return [(column, target.rpartition(".")[2]) for column, target in zip(own, self.to, strict=True)]


class Contract(Layered):
    unfilled = ("location", "table", "source", *NAMES_AND_SQL)  # those three on use, so a test needs none of theirs
    untyped = ("parameters", "anomalies", "schedule.brings")

    extends: Names = ()  # files whose keys it inherits
    location: str | None = None
    table: Annotated[str | None, AfterValidator(catalog_name)] = None
    partition_by: PartitionNames = ()
    writer_timezone: TimeZone | None = None  # of another writer, whose timestamp partition values name no zone
    timezone: TimeZone | None = None  # the local time that cycles, deadlines and gaps follow
    replace_by: PartitionNames | None = None  # a replacement covers every partition that shares these values
    columns: Annotated[dict[str, ColumnType], AfterValidator(distinct)] = Field(default_factory=dict)
    new_columns: Literal["warn", "fail"] = "warn"
    missing_columns: Literal["fail", "keep"] = "fail"  # with keep, a merge may send only some columns
    mode: Literal["replace", "append", "merge"] = "replace"
    changes: Changes | None = None
    late: Literal["accept", "warn", "hold"] = "warn"
    retention: Duration | None = None
    key: Names = ()
    key_scope: Literal["table", "partition"] | None = None  # where a key is unique
    suites: Names = ()
    parameters: dict[str, Any] = Field(default_factory=dict)
    rules: dict[str, Rule] = Field(default_factory=dict)
    references: dict[str, Reference] = Field(default_factory=dict)
    reconcile: dict[str, Reconciliation] = Field(default_factory=dict)
    freshness: Annotated[dict[str, Freshness], AfterValidator(distinct)] = Field(default_factory=dict)
    checks: Names = ()  # Python files, from the project's folder
    allow_empty: bool = False  # a partition that a batch declares may have no rows
    anomalies: AnomalySettings = AnomalySettings()
    budget: Budget | None = None
    sensitive: Names = ()
    recipe: str | None = None  # the name of a file in recipes/, whose steps every batch goes through
    impute: Annotated[dict[str, Imputation], AfterValidator(distinct)] = Field(default_factory=dict)
    keep: Names = ()  # columns whose values no recipe may change
    format: TextFormat = TextFormat()
    owner: str | None = None
    tier: Tier = "silver"
    upstream: Names = ()  # the project's tables that its job reads
    consumers: Names = ()  # reports, models or teams, for an incident to name
    source: str | None = None  # where a partition's file lands, such as landing/{day}.csv
    severity: Severity = "error"  # of its incidents
    schedule: Schedule | None = None
    deadline: Duration = timedelta(hours=1)  # after each scheduled time

    @field_validator("rules", "reconcile")
    @classmethod
    def _check_rule_names(cls, rules: dict[str, Any]) -> dict[str, Any]:
        if taken := sorted(rules.keys() & _BUILT_IN_CHECKS):
            raise ValueError(f"{taken[0]} is the name of one of wap's own checks. Rename the rule")
        return rules

    @field_validator("references")
    @classmethod
    def _check_reference_columns(cls, references: dict[str, Reference]) -> dict[str, Reference]:
        for name, reference in references.items():
            reference.pairs(name)
        return references

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        naming = (*self.partition_by, *source_columns(self.partition_by))
        if exposed := [name for name in naming if self.is_sensitive(name)]:
            raise ValueError(f"{exposed[0]} cannot be sensitive: as a partition column it names every signal")
        if self.location and self.table:
            raise ValueError("location and table both say where the table is. Keep one")
        if self.mode == "merge" and not self.key:
            raise ValueError("mode: merge needs a key to match rows on, such as key: [id]")
        if self.key_scope and not self.key:
            raise ValueError("key_scope says where a key is unique, and there is none. Add one, such as key: [id]")
        for name in self.replace_by or ():
            if name.lower() not in {column.lower() for column in self.partition_by}:
                raise ValueError(f"replace_by has {name}, which is not under partition_by. Name partition columns only")
        if "deadline" in self.model_fields_set and not self.schedule:
            raise ValueError("a deadline counts from a scheduled time. Add one, such as schedule: daily")
        return self

    @model_validator(mode="after")
    def _check_changes(self) -> Self:
        if self.mode != "merge" and (self.changes or self.missing_columns == "keep"):
            raise ValueError(f"{'changes' if self.changes else 'missing_columns: keep'} needs mode: merge, and a key")
        if self.changes is None:
            return self
        if self.missing_columns == "keep":
            raise ValueError("a change must carry its whole row, as it may come late. Remove missing_columns: keep")
        identifying = {name.lower() for name in (*self.key, *self.partition_by)}
        if needed := [name for name in self.changes.left_out if name.lower() in identifying]:
            raise ValueError(
                f"{needed[0]} is a key or a partition column, so the table needs it. Take it out of except"
            )
        if keyed := [name for name in self.changes.order_by if name.lower() in map(str.lower, self.key)]:
            raise ValueError(f"{keyed[0]} is in the key, so it cannot order one key's changes. Take it out of one")
        if hidden := [name for name in self.changes.order_by if self.is_sensitive(name)]:
            raise ValueError(f"{hidden[0]} cannot be sensitive: under order_by, it is copied to other columns")
        return self

    @model_validator(mode="after")
    def _check_impute(self) -> Self:
        referring = (own for name, reference in self.references.items() for own, _ in reference.pairs(name))
        identifying = {name.lower() for name in (*self.key, *self.partition_by, *referring)}
        for name, imputation in self.impute.items():
            if name.lower() in identifying:
                raise ValueError(f"{name} is a key, a reference or a partition column, so it cannot be under impute")
            if self.is_kept(name):
                raise ValueError(f"{name} is under both keep and impute. Take it out of one")
            if self.is_sensitive(name) and imputation.value is not None:
                raise ValueError(f"{name} is sensitive, so impute cannot state its value. Use median or mode")
        return self

    @model_validator(mode="after")
    def _check_soft(self) -> Self:
        named = (*self.rules, *self.suites, *self.reconcile, *self.checks)
        for name in self.budget.soft if self.budget else ():
            if name in self.rules and self.rules[name].on_fail == "quarantine":
                raise ValueError(f"{name} sets rows aside before they are published, so it cannot be soft")
            is_expectation = name.startswith("expect_") or name.endswith("_expectation")
            if name not in (*named, "references", "freshness") and not is_expectation:
                raise ValueError(
                    f"{name} cannot be soft. Name a rule, a suite, a type of expectation, a reconciliation, "
                    "a file of checks, freshness or references"
                )
        return self

    @property
    def tables_named(self) -> set[str]:
        """The tables that its references and its reconciliations read."""
        return {each.table for each in self.references.values()} | {each.table for each in self.reconcile.values()}

    @property
    def row_key(self) -> tuple[str, ...]:
        """The columns that tell one row of the table from another. With history, a key has a row for each version."""
        return (*self.key, VALID_FROM) if self.changes and self.changes.history else self.key

    @property
    def table_columns(self) -> dict[str, pa.DataType]:
        """The stated columns, without those of a change feed that the table does not get."""
        return {
            name: type_ for name, type_ in self.columns.items() if not (self.changes and self.changes.leaves_out(name))
        }

    def imputation(self, column: str) -> Imputation | None:
        return next((each for name, each in self.impute.items() if name.lower() == column.lower()), None)

    def is_kept(self, column: str) -> bool:
        return column.lower() in {name.lower() for name in self.keep}

    def is_sensitive(self, column: str) -> bool:
        """Tells whether a column or a field is sensitive, or has a sensitive part."""
        return any(overlaps(column, path) for path in self.sensitive)
