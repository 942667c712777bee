"""A query sees a mask in place of each sensitive value, so it must not depend on those values."""

from collections.abc import Collection, Iterator, Mapping

from sqlglot import exp

from wap.quality.tracing import Trace, is_set


def depends_on(trace: Trace, hidden: Mapping[str, Collection[str]]) -> Iterator[str]:
    """Those of each table's hidden columns that it does more with than list, count or test for null."""

    def secrets(column: exp.Column) -> Iterator[str]:
        if table := trace.table_of(column.table):
            yield from [column.name] if column.name in hidden[table] else []
        for value in trace.values_of(column):
            yield from secrets(value) if isinstance(value, exp.Column) else ()

    for column in trace.query.find_all(exp.Column):
        if not _is_blind(column):
            yield from secrets(column)


def _is_blind(column: exp.Column) -> bool:
    parent, select = column.parent, column.parent_select
    if isinstance(parent, exp.Is):
        return isinstance(parent.expression, exp.Null)
    if isinstance(parent, exp.AnonymousAggFunc):
        return parent.name.lower() == "count"
    if select is None or not isinstance(parent, exp.Alias) or is_set(select) or select.args.get("group"):
        return False
    around = select.parent
    while isinstance(around, exp.Subquery | exp.SetOperation):
        around = around.parent
    return around is None or isinstance(around, exp.From | exp.Join)
