"""gc: expires batches in the ledger, then deletes their files and whatever interrupted calls have left."""

import logging
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from wap.adapters.mirror.linked import vacuum_mirror
from wap.adapters.storage import store
from wap.core.location import Location
from wap.core.model.batch import CANDIDATES, SCRATCH
from wap.core.model.retention import Retention
from wap.core.schema_path import IN_SCHEMA
from wap.gate.context import TableContext
from wap.gate.privacy.scrub import scrub
from wap.gate.state.candidates import rollback_name
from wap.gate.state.ownership import other_writer
from wap.gate.state.remembered import LAYER, layers_in_use
from wap.gate.state.sync import sync_ledger

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Removed:
    table: str
    batch: str | None  # None for what a call left behind
    folder: str
    bytes: int


@dataclass(frozen=True)
class Collected:
    removed: Sequence[Removed]
    mirror_files: int
    dry_run: bool

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def collect(contexts: Sequence[TableContext], window: timedelta | None, *, dry_run: bool) -> Collected:
    """Removes each table's expired batches and leftover files. `window` takes the place of its own retention."""
    removed = []
    for ctx, own in [(ctx, _window(ctx, window)) for ctx in contexts]:
        if not dry_run:
            scrub(ctx)
        log.info("Clearing the staging folder of %s", ctx.name)
        for batch, folder, size in _garbage(ctx, Retention(datetime.now(UTC), own), dry_run):
            if not dry_run:
                store(folder).remove(folder)
            removed.append(Removed(ctx.name, batch, str(folder), size))
    return Collected(removed, vacuum_mirror(contexts[0].layout.mirror, dry_run=dry_run) if contexts else 0, dry_run)


def _window(ctx: TableContext, stated: timedelta | None) -> timedelta:
    choices = (stated, ctx.contract.retention, ctx.layout.settings.retention)
    return next(choice for choice in choices if choice is not None)


def _garbage(ctx: TableContext, retention: Retention, dry_run: bool) -> Iterator[tuple[str | None, Location, int]]:
    ledger, places = ctx.ledger, [ctx.staging_folder]
    uses_schema = ctx.contract.table and any(batch.folder.endswith(IN_SCHEMA) for batch in ledger.batches.recent(None))
    # A schema is shared by all that name the table, and the ledger that publishes it may need any batch there.
    if uses_schema and not other_writer(ledger.writer, ctx.snapshot()):
        places.append(ctx.staging_schema)
    # Listed before the ledger is read, which then knows all that is finished.
    folders = [place / name for place in places for name in sorted(store(place).names(place))]
    expiring = {batch.id for batch in ledger.batches.expire(retention, dry_run=dry_run)}
    batches, audits = {batch.folder: batch for batch in ledger.batches.recent(None)}, ledger.audits.in_use()
    _, unfinished = ledger.publications.last()
    layers = [folder.name for folder in folders if folder.name.startswith(LAYER)]
    if layers:
        sync_ledger(ctx, ())  # the table's log may know merges that the ledger does not
    remembered = layers_in_use(ctx, layers) if layers else set()
    for folder in (folder for folder in folders if folder.name not in remembered):
        batch = batches.get(folder.name)
        if batch and (batch.expired or batch.id in expiring):
            files = list(store(folder).files(folder))
            if files or batch.id in expiring:  # some stores go on listing a folder that is empty
                yield batch.id, folder, sum(file.size for file in files)
        elif not (unfinished and folder.name == rollback_name(unfinished.id)):
            for unused in _unused_inside(folder, audits) if batch else [folder]:
                files = list(store(unused).files(unused))
                if files and max(file.modified for file in files) < retention.abandoned_before:
                    yield None, unused, sum(file.size for file in files)


def _unused_inside(folder: Location, audits: Collection[str]) -> Iterator[Location]:
    for name in list(store(folder).names(folder)):
        if name.startswith(SCRATCH):
            yield folder / name
        elif name == CANDIDATES:
            found = list(store(folder).names(folder / name))
            yield from (folder / name / audit for audit in found if audit not in audits)
