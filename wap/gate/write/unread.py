"""Leaves out of an append or a merge the files that earlier batches have brought."""

import logging
import tempfile
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from wap.adapters.ledger import Ledger
from wap.adapters.sources.model import Source, Stream
from wap.core.contract.project import Layout
from wap.core.errors import NoRows, UsageError
from wap.core.model.batch import Batch, Mode, Part
from wap.core.model.partition import PartitionKey, Selection
from wap.core.model.partition_history import PartitionHistory
from wap.core.model.words import counted
from wap.gate.context import TableContext
from wap.gate.state.sync import sync_ledger
from wap.gate.write.restage import with_damaged_files

log = logging.getLogger(__name__)


def parts_of(ledger: Ledger, layout: Layout, source: Source, paths: Collection[str]) -> list[Part]:
    """Returns a source's parts as the ledger names them. `paths` are those of its provenance."""
    if source.table is None:
        return [_relative(layout, part) for part in source.parts]
    known = ledger.parts.sharing(paths, ())
    last = next(iter(ledger.batches.with_identities(known)), None)
    since = last.provenance.version if last else None
    if last and since is not None and not ((changes := source.table.changes_since(since)) and changes.drops_rows()):
        for part in (part for part in known[last.identity] if part.digest.startswith(source.table.id)):
            return [part]
    return [Part(path, f"{source.table.id} since {source.table.version}") for path in paths]


def _relative(layout: Layout, part: Part) -> Part:
    return part._replace(name=part.name.removeprefix(f"{layout.root}/"))


@dataclass(frozen=True)
class Unread:
    """Sorts a source's files by what became of the batches that had them."""

    ctx: TableContext
    source: Source
    mode: Mode
    declared: Selection
    named: str | None  # the batch id that the sender gave
    paths: Sequence[str]  # as the sender gave them

    def narrowed(self) -> Source:
        """Returns the files to stage. Raises `NoRows` where the table has had them all."""
        if not self._earlier:
            return self.source
        if damaged := self._damaged():
            return damaged
        names: dict[str, dict[str, str]] = defaultdict(dict)  # by digest, the batches of each name
        for identity in self._taken:
            for part in self._earlier[identity]:
                names[part.digest][part.name] = identity
        new = [part for part in self._parts if not any(_is_at(part, name) for name in names[part.digest])]
        for part in () if self.named else new:
            for name, identity in names[part.digest].items():
                self._require_no_copy(part, name, identity)
        self._require_no_rollback(new)
        if len(new) == len(self._parts) or (self._is_one_file and (self.named or self.source.content in self._taken)):
            return self.source
        if new:
            log.info("Leaving out %s that earlier batches had", counted(len(self._parts) - len(new), "file"))
            return self._only(new)
        if retried := self._retried():
            return retried
        raise NoRows(f"{self.source.description} has no file that {self.ctx.name} has not had.")

    def published(self) -> set[PartitionKey]:
        """Returns the partitions that have rows of the files that are left out."""
        batches = [batch for batch in self._batches if batch.identity in self._taken] if self._earlier else []
        return {k for b in batches for k in self._partitions.get(b.id, ()) if self._histories[k].of_batch(b)[0]}

    def has_lost_files(self) -> bool:
        """Tells whether its folder has had files that are gone, whose rows may have come back in others."""
        names = {part.name for part in self._parts}
        return bool(self.ctx.ledger.parts.names_under(set(self.paths) - names) - names)

    @cached_property
    def _taken(self) -> set[str]:
        return {identity for identity in self._earlier if self._is_taken(identity)}

    @property
    def _is_one_file(self) -> bool:
        return [part.name for part in self._parts] == list(self.paths)

    def _require_no_rollback(self, new: Collection[Part]) -> None:
        """Refuses a rolled-back file beside a new one. Only sending the same files again rolls them forward."""
        seen = {part for parts in self._earlier.values() for part in parts}
        for batch in self._batches if any(part not in seen for part in new) else ():
            own = [part for part in new if part in self._earlier[batch.identity]]
            keys = (key for key in self._partitions.get(batch.id, ()) if own and not self._has_had(key, batch))
            if any(self._histories[key].has_undone({batch.identity}) for key in keys):
                raise UsageError(
                    f"{own[0].name} came in batch {batch.id}, which was rolled back. Nothing was staged. Take it out "
                    f"of the source, or bring it back first, with: wap publish {batch.table} {batch.id}"
                )

    def _damaged(self) -> Source | None:
        """Returns the files of a batch whose published files are damaged, if none is new. That restores them."""
        seen = {part.digest for parts in self._earlier.values() for part in parts}
        if self._is_one_file or self.named or any(part.digest not in seen for part in self._parts):
            return None
        keys = {key for own in self._partitions.values() for key in own}
        sources = ((batch, self._files_of(batch)) for batch in with_damaged_files(self.ctx, self._batches, keys))
        return next((source for batch, source in sources if source.content == batch.identity), None)

    def _files_of(self, batch: Batch) -> Source:
        own = self._earlier[batch.identity]
        return self._only([part for part in self._parts if any(_is_same(part, each) for each in own)])

    def _retried(self) -> Source | None:
        """Returns the files of the batch that a call with no new file repeats: the held one, or else the last."""
        held = {batch for batch, _ in self._held}
        for batch in sorted(self._batches, key=lambda batch: batch.id not in held):
            if batch.identity not in self._taken or batch.is_named or self.named:
                continue
            source = self._files_of(batch)
            is_in = all(self._histories[key].of_batch(batch)[1] for key in self._partitions.get(batch.id, ()))
            if source.content == batch.identity and (batch.id in held or is_in):
                return source
        return None

    def _require_no_copy(self, part: Part, name: str, identity: str) -> None:
        own = [batch for batch in self._batches if batch.identity == identity]
        if self.mode is Mode.MERGE and self.ctx.contract.changes:
            return  # a change that comes again changes nothing
        if self.mode is Mode.MERGE and own and self.ctx.ledger.batches.recent(1)[0].identity == identity:
            return  # merging the last batch again changes nothing
        if self._has_rows(part):
            raise UsageError(
                f"{part.name} has the very same bytes as {name}, which {self.ctx.name} has had"
                f"{f' in batch {own[0].id}' if own else ''}. Nothing was staged. If it is a copy, leave it out. "
                "If its rows are new ones, add them with a new --batch-id."
            )

    def _has_rows(self, part: Part) -> bool:
        with tempfile.TemporaryDirectory(prefix="wap-") as folder:
            try:
                rows = self._only([part]).open(Path(folder))
                return isinstance(rows, Stream) and any(len(batch) for batch in rows.batches)
            except UsageError:  # staging tells what is wrong with it
                return False

    def _is_taken(self, identity: str) -> bool:
        """Tells whether each partition of that batch is in the table, was replaced, is held or was discarded."""
        if identity == self.named:
            return False
        if not (own := self._by_identity.get(identity)):
            return identity in self._recovered
        if _are_apart(self.declared, own[0].selection):
            return False
        bundles = {key: bundle for batch in own for key, bundle in self._partitions.get(batch.id, {}).items()}
        waiting = {key for key in bundles for batch in own if (batch.id, key) in self._held or key in batch.discarded}
        if waiting and not self._is_one_file and not self._has_all_of(identity):
            return False  # the file that held the others may have been mended, or taken out
        blocked = {bundles[key] for key in waiting} - {None}
        rest = [key for key, bundle in bundles.items() if key not in waiting and bundle not in blocked]
        return identity in self._recovered or (bool(bundles) and all(self._has_had(key, own[0]) for key in rest))

    def _has_all_of(self, identity: str) -> bool:
        digests = {part.digest for part in self._parts}
        return all(part.digest in digests for part in self._earlier[identity])

    def _has_had(self, key: PartitionKey, batch: Batch) -> bool:
        history = self._histories[key]
        entry, untouched = history.of_batch(batch)
        if entry:  # after a change from outside, an append's audit looks for its rows
            return untouched or self.mode is Mode.MERGE
        return bool(history.superseding(batch)) or any(each.identity == batch.identity for each in history.versions)

    def _only(self, parts: Collection[Part]) -> Source:
        assert self.source.only is not None
        return self.source.only([self._parts[part] for part in parts])

    @cached_property
    def _parts(self) -> Mapping[Part, Part]:
        """The source's parts, by the names that the ledger gives them."""
        return {_relative(self.ctx.layout, part): part for part in self.source.parts}

    @cached_property
    def _earlier(self) -> Mapping[str, set[Part]]:
        sync_ledger(self.ctx, ())  # the log may know batches that the ledger does not
        return self.ctx.ledger.parts.sharing((), {part.digest for part in self._parts})

    @cached_property
    def _batches(self) -> list[Batch]:
        return self.ctx.ledger.batches.with_identities(self._earlier)

    @cached_property
    def _by_identity(self) -> Mapping[str, list[Batch]]:
        found = defaultdict(list)
        for batch in self._batches:
            found[batch.identity].append(batch)
        return found

    @cached_property
    def _partitions(self) -> Mapping[str, Mapping[PartitionKey, str | None]]:
        return self.ctx.ledger.audits.partitions_of([batch.id for batch in self._batches])

    @cached_property
    def _histories(self) -> Mapping[PartitionKey, PartitionHistory]:
        keys = {key for own in self._partitions.values() for key in own}
        state = sync_ledger(self.ctx, keys)
        return {key: state.history(key) for key in keys}

    @cached_property
    def _held(self) -> set[tuple[str, PartitionKey]]:
        return {(each.batch, each.key) for each in self.ctx.ledger.incidents.held()}

    @cached_property
    def _recovered(self) -> set[str]:
        """The identities of the batches that only the log knows, and that no rollback can have taken out since."""
        if not (logged := self.ctx.ledger.recovered.all()):
            return set()
        known = [entry for history in self.ctx.ledger.versions.of(None).values() for entry in history]
        rollbacks = [each.at for each in logged if each.mode is Mode.ROLLBACK]
        rollbacks += [each.at for each in known if each.mode is Mode.ROLLBACK]
        return {each.identity for each in logged if each.whole and all(at < each.at for at in rollbacks)}


def _is_at(part: Part, name: str) -> bool:
    """Tells whether a part is the file of that name, or in the folder."""
    return part.name == name or part.name.startswith(f"{name}/")


def _is_same(part: Part, earlier: Part) -> bool:
    return part.digest == earlier.digest and _is_at(part, earlier.name)


def _are_apart(first: Selection, second: Selection) -> bool:
    """Tells whether `--partition` put two batches in different partitions, so the same bytes are other rows."""
    return any(set(texts).isdisjoint(second.allowed.get(name, texts)) for name, texts in first.allowed.items())
