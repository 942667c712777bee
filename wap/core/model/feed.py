"""The columns of a change feed, and those that the rows of a merge have in the table."""

from collections.abc import Sequence

import pyarrow as pa

from wap.core.contract.changes import CHANGE_TYPE, VALID_FROM, VALID_TO, Changes
from wap.core.contract.model import Contract
from wap.core.sql.types import find_field

_DELETES_IN_DELTA = f"{CHANGE_TYPE} IN ('delete', 'update_preimage')"  # an update may give its row another key


def is_from_delta(sent: pa.Schema) -> bool:
    return find_field(sent, CHANGE_TYPE) is not None


def delete_condition(changes: Changes, sent: pa.Schema) -> str:
    """Returns the condition, as a user would write it, that is true for a feed's deletes and is never null."""
    stated = [f"({changes.delete_when}\n)"] if changes.delete_when else []
    return f"coalesce({' OR '.join([*stated, *[_DELETES_IN_DELTA] * is_from_delta(sent)]) or 'FALSE'}, FALSE)"


def order_fields(changes: Changes, sent: pa.Schema) -> list[pa.Field]:
    """Returns those of the columns under `order_by` that the feed has."""
    return [field for name in changes.order_by if (field := find_field(sent, name))]


def merged_schema(contract: Contract, sent: pa.Schema, table: pa.Schema | None) -> pa.Schema:
    """Returns the columns that a merge's rows have in the table. Those of a plain merge are the ones that it sent."""
    changes = contract.changes
    if not changes and contract.missing_columns == "fail":
        return sent
    fields = [field for field in sent if not (changes and changes.leaves_out(field.name))]
    if changes and changes.history and (order := order_fields(changes, sent)):
        validity = (pa.field(name, _position_type(order)) for name in (VALID_FROM, VALID_TO))
        fields += [field for field in validity if find_field(sent, field.name) is None]
    return with_lacking(pa.schema(fields), table)


def with_lacking(schema: pa.Schema, table: pa.Schema | None) -> pa.Schema:
    return pa.schema([*schema, *(field for field in table or () if find_field(schema, field.name) is None)])


def feed_schema(changes: Changes | None, table: pa.Schema) -> pa.Schema:
    """Returns what a table's columns say of its feed's: it has no validity, but positions of that type."""
    if not (changes and changes.history and (start := find_field(table, VALID_FROM))):
        return table
    order = list(start.type) if pa.types.is_struct(start.type) else [start.with_name(changes.order_by[0])]
    own = [field for field in table if field.name.lower() not in (VALID_FROM, VALID_TO)]
    return with_lacking(pa.schema(own), pa.schema(order))


def _position_type(order: Sequence[pa.Field]) -> pa.DataType:
    return pa.struct([(field.name, field.type) for field in order]) if order[1:] else order[0].type
