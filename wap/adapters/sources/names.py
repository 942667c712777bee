"""Gives a file's columns the names that the contract and the table know them by."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import pyarrow as pa

from wap.adapters.sources.model import Sheet
from wap.core.model.columns import ORIGIN, ExpectedColumns, require_usable_names


def with_known_names(sheet: Sheet, wanted: ExpectedColumns, note: Callable[[str], object]) -> Sheet:
    meant = {sent: wanted.known_name(sent) or sent.strip() or sent for sent in sheet.schema.names}
    claims = Counter(map(str.lower, meant.values()))
    # Where two columns could be the same one, each keeps its own name.
    names = {sent: name if claims[name.lower()] == 1 else sent for sent, name in meant.items()}
    require_usable_names([name for sent, name in names.items() if sent != ORIGIN])
    for sent, name in names.items():
        if sent.strip().lower() != name.strip().lower():
            note(f"The column {sent!r} is read as {name}.")
    schema = pa.schema([field.with_name(names[field.name]) for field in sheet.schema])
    return replace(
        sheet,
        schema=schema,
        read=lambda: (pa.RecordBatch.from_arrays(batch.columns, schema=schema) for batch in sheet.read()),
        loose=frozenset(names[sent] for sent in sheet.loose),
        quoted=frozenset(names[sent] for sent in sheet.quoted),
        left_out=frozenset(names[sent] for sent in sheet.left_out),
        nulled=frozenset(names[sent] for sent in sheet.nulled),
        spelt={name: sent.strip() for sent, name in names.items() if sent.strip() != name},
    )
