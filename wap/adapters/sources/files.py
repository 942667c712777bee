"""Opens paths as a source: files, folders of them, or a Delta table."""

import hashlib
import logging
import shutil
import tempfile
import weakref
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, islice
from pathlib import Path

import pyarrow as pa

from wap.adapters.sources.arrow import conform, shared_type
from wap.adapters.sources.avro import read_avro
from wap.adapters.sources.avro_container import starts_as_avro
from wap.adapters.sources.delimited import read_delimited
from wap.adapters.sources.folders import NULL_FOLDER, fetch, files_under, folder_values, is_empty_part, is_hidden
from wap.adapters.sources.json_records import read_json
from wap.adapters.sources.limits import (
    MAX_COLUMNS,
    THREADS,
    has_room,
    require_within_limits,
    rows_at_once,
    too_many_columns,
)
from wap.adapters.sources.model import Sheet, Source, Stream
from wap.adapters.sources.parquet import read_parquet, read_together
from wap.adapters.sources.small_texts import delimited_together, json_together
from wap.adapters.sources.spelling import is_respelt_alike, with_plain_values
from wap.adapters.sources.totals import without_totals
from wap.adapters.tables.delta.changes import last_change
from wap.adapters.tables.delta.snapshot import DeltaSnapshot
from wap.core.errors import NoRows, ServiceError, UsageError
from wap.core.location import Location
from wap.core.model.batch import Part, digest
from wap.core.model.columns import ORIGIN, ExpectedColumns, require_usable_names, sent_fields
from wap.core.schema_path import SchemaPath
from wap.core.sql.types import a_type

log = logging.getLogger(__name__)
_Reader = Callable[[Path, str, ExpectedColumns], Sheet]
_READERS: Mapping[str, _Reader] = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".tab"), read_delimited),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), read_json),
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    ".avro": read_avro,
}
_TYPED = (read_parquet, read_avro)
_ReadTogether = Callable[[Iterable[bytes], Sequence[str], ExpectedColumns], Sheet | None]
# How a reader's small files are read as one, and up to what size in bytes a file is small.
_TOGETHER: Mapping[_Reader, tuple[_ReadTogether, int]] = {
    read_parquet: (read_together, 2**18),
    read_delimited: (delimited_together, 2**16),
    read_json: (json_together, 2**16),
}
_HASHED_AT_ONCE = 2**16  # bytes
_READ_TOGETHER = 64  # files
_SMALL_BATCH_BYTES, _JOINED_AT_ONCE = 2**16, 256


@dataclass(frozen=True)
class _File:
    path: Path
    name: str  # as the caller knows it
    reader: _Reader
    from_folders: Mapping[str, str | None]  # day=2024-03-01/ on its path
    content: str
    size: int
    sheet: Sheet | None = None  # where it stands for a run of small files, which have been read already


_ReadAll = Callable[[Sequence[_File], Path], Stream]


def file_source(places: Sequence[Location], expected: ExpectedColumns) -> Source:
    description = ", ".join(map(str, places[:3])) + (f" and {len(places) - 3} more" if places[3:] else "")
    first = places[0].resolve() if isinstance(places[0], Path) else places[0]
    if len(places) == 1 and (table := DeltaSnapshot.latest(first, expected.contract.writer_timezone)):
        require_within_limits(table.schema, description)
        content = digest(table.id, last_change(table))
        return Source(f"{description}, version {table.version}", content, lambda _: table.relation(), table=table)
    files: dict[object, _File] = {}
    read = partial(_read_all, expected)
    for place in dict.fromkeys(places):
        if isinstance(place, Path):
            files |= {file.path.resolve(): file for file in _files_in(place, str(place), expected)}
        else:
            folder = Path(tempfile.mkdtemp(prefix="wap-"))
            weakref.finalize(read, shutil.rmtree, folder, ignore_errors=True)  # the copies last as long as the source
            copy = place.store.download(place, folder) if isinstance(place, SchemaPath) else fetch(place, folder)
            files |= {file.name: file for file in _files_in(copy, str(place), expected)}
    named = {Part(str(place), digest(_signature(file))): file for place, file in files.items()}
    return _source_of(description, named, read, list(named))


def _source_of(description: str, files: Mapping[Part, _File], read: _ReadAll, parts: Collection[Part]) -> Source:
    chosen, only = [files[part] for part in parts], partial(_source_of, description, files, read)
    return Source(description, digest(*sorted(map(_signature, chosen))), partial(read, chosen), tuple(parts), only)


def _signature(file: _File) -> tuple[str, str]:
    return file.content, str(file.from_folders)


def _files_in(path: Path, name: str, expected: ExpectedColumns) -> list[_File]:
    if not path.exists():
        raise UsageError(f"{name} does not exist. Check the path.")
    if not path.is_dir():
        return [_describe(path, name, {}, is_named=True)]
    names = {found: f"{name}/{found}".removeprefix("./") for found in files_under(path, name)}
    files = [_describe(path / found, own, folder_values(found)) for found, own in names.items() if not is_hidden(found)]
    hidden = {path / found: own for found, own in names.items() if is_hidden(found) and _reader(path / found)}
    if hidden:
        _refuse_hidden_data(hidden, files, expected)
    if not files:
        raise UsageError(f"{name} holds no files. Check the path.")
    return files


def _refuse_hidden_data(hidden: Mapping[Path, str], files: Sequence[_File], expected: ExpectedColumns) -> None:
    """Refuses a file that is named like a marker, with a leading _ or dot, but has the columns of the data."""
    visible = (_columns_with_rows(file.path, file.name, expected) for file in files)
    usual = next(filter(None, visible), set(expected.known_names))
    for path, name in hidden.items():
        own = _columns_with_rows(path, name, expected)
        shared = own & usual
        if 2 * len(shared) > len(own | usual) or (len(shared) > 1 and shared in (own, usual)):
            raise UsageError(
                f"{name} has the same columns as the folder's data, but a name that starts with _ or a dot is passed "
                "over. Rename it to have its rows read, or move it out of the folder."
            )


def _columns_with_rows(path: Path, name: str, expected: ExpectedColumns) -> set[str]:
    """Returns the names in lower case, or none for a file that has no rows or cannot be read as a table."""
    try:
        reader = _reader(path)
        sheet = reader and _with_known_names(reader(path, name, expected), expected, lambda _: None)
        return {f.name.lower() for f in sent_fields(sheet.schema)} if sheet and _has_rows(sheet) else set()
    except (UsageError, OSError):
        return set()


def _has_rows(sheet: Sheet) -> bool:
    try:
        return any(map(len, sheet.read()))
    except UsageError:  # a faulty line is a line all the same
        return True


def _reader(path: Path, is_named: bool = False) -> _Reader | None:
    """Chooses by the file's extension, or else by its first bytes. `is_named` is false for one found in a folder."""
    suffix = Path(path.name.lower().removesuffix(".gz").removesuffix(".gzip")).suffix
    if suffix in _READERS:
        return _READERS[suffix]
    # Hive and Flume give Avro files no extension. But an o.avro.tmp is unfinished, and an o.avro.bak a copy.
    may_be_data = is_named or not any(map(str.isalpha, suffix))
    return read_avro if may_be_data and path.is_file() and starts_as_avro(path) else None


def _describe(path: Path, name: str, from_folders: Mapping[str, str | None], is_named: bool = False) -> _File:
    if (reader := _reader(path, is_named)) is None:
        raise UsageError(
            f"{name} is not a .csv, .tsv, .jsonl, .json, .parquet or .avro file. Save it as one, or move it away."
        )
    return _File(path, name, reader, from_folders, _sha256(path), path.stat().st_size)


def _sha256(path: Path) -> str:
    try:
        with path.open("rb") as file:
            summed = hashlib.sha256()
            while block := file.read(_HASHED_AT_ONCE):  # file_digest would clear a larger buffer for each small file
                summed.update(block)
            return summed.hexdigest()
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None


def _read_all(expected: ExpectedColumns, sent: Sequence[_File], kept: Path) -> Stream:
    files = [file for file in sent if file.reader in _TYPED or not is_empty_part(file.path, file.name)]
    digits = len(str(len(files) - 1))
    # Text is kept as it came. Parquet and Avro need no copy: the batch holds their every value.
    files = [each if each.reader in _TYPED else _kept(each, kept, f"{n:0{digits}}") for n, each in enumerate(files)]
    files = [*_with_small_ones_read(files[:-1], expected), *files[-1:]]  # the last one gives the source's shape
    notes: dict[str, None] = {}  # each is logged once, however many files it is true of
    sheets = [_sheet(file, expected, notes.setdefault) for file in files]
    if not any(sent_fields(sheet.schema) for sheet in sheets):
        return _no_rows(sent, expected)
    schema = _shared_schema(files, sheets)
    for note in notes:
        log.warning("%s", note)

    def batches() -> Iterator[pa.RecordBatch]:
        for file, sheet in zip(files, sheets, strict=True):
            for batch in sheet.read():
                for start in range(0, len(batch), rows := rows_at_once(schema)):  # other files may be far wider
                    yield conform(_aligned(batch.slice(start, rows), schema, file), schema, file.name)
            if not file.sheet and _sha256(file.path) != file.content:
                raise ServiceError(f"{file.name} changed while it was read. Repeat the call once it is complete.")

    loose = {name.lower() for sheet in sheets for name in sheet.loose}
    quoted = {name.lower() for sheet in sheets for name in sheet.quoted}
    texts = [field.name for field in schema if field.type == pa.string()]
    loose_texts, quoted_texts = (frozenset(n for n in texts if n.lower() in among) for among in (loose, quoted))
    records = [sheet for sheet in sheets if sheet.sparse and sent_fields(sheet.schema)]
    given = [set(map(str.lower, sheet.schema.names)) - set(map(str.lower, sheet.left_out)) for sheet in records]
    return Stream(
        schema,
        _joined(batches()) if files[1:] else batches(),
        loose=loose_texts,
        quoted=quoted_texts,
        sparse=all(sheet.sparse for sheet in sheets),
        spelt=sheets[-1].spelt,
        formats=sheets[-1].formats,
        left_out=frozenset(name for name in loose_texts if any(name.lower() not in names for names in given)),
        nulled=frozenset(name for sheet in records for name in sheet.nulled),
        flaws=lambda: [flaw for sheet in sheets for flaw in sheet.flaws],
    )


def _with_small_ones_read(files: Sequence[_File], expected: ExpectedColumns) -> list[_File]:
    """Reads each run of small files as one, on every core. One by one, their fixed costs are most of a run."""

    def unchanged(file: _File) -> bytes:
        content = file.path.read_bytes()
        return content if hashlib.sha256(content).hexdigest() == file.content else b""

    def as_one(run: list[_File]) -> list[_File]:
        if not (run[1:] and has_room()):
            return run
        with suppress(UsageError):  # a file's own reader says what is wrong with it
            sheet = _TOGETHER[run[0].reader][0](map(unchanged, run), [file.name for file in run], expected)
            if sheet and _is_as_if_apart(_with_known_names(sheet, expected, lambda _: None), run[0], expected):
                return [replace(run[0], sheet=sheet)]
        return run

    def kind(file: _File) -> object:
        is_small = file.reader in _TOGETHER and file.size <= _TOGETHER[file.reader][1]
        return (file.reader, file.from_folders) if is_small else file

    alike = (list(run) for _, run in groupby(files, kind))
    runs = [run[start : start + _READ_TOGETHER] for run in alike for start in range(0, len(run), _READ_TOGETHER)]
    with ThreadPoolExecutor(THREADS) as pool:
        return [file for run in (pool.map if len(runs) < len(files) else map)(as_one, runs) for file in run]


def _is_as_if_apart(sheet: Sheet, first: _File, expected: ExpectedColumns) -> bool:
    """Tells whether the later steps treat the joined files as they would each.

    A folder's column fills a key that a file lacks, and comes before a key that only a later file has.
    """
    return not (first.from_folders and sheet.left_out) and is_respelt_alike(sheet, expected.among(sheet.schema.names))


def _joined(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Joins the batches of small files, as each later step has a cost for every batch."""
    for is_small, run in groupby(batches, lambda batch: batch.get_total_buffer_size() < _SMALL_BATCH_BYTES):
        while is_small and (some := list(islice(run, _JOINED_AT_ONCE))):
            yield from pa.Table.from_batches(some).combine_chunks().to_batches()
        yield from run


def _no_rows(files: Sequence[_File], expected: ExpectedColumns) -> Stream:
    """Returns an empty stream with the expected columns, since files with no records name none."""
    if not (names := dict.fromkeys(map(expected.name, [*expected.table.names, *expected.contract.columns]))):
        raise NoRows(f"{files[0].name} has no records, and the table has no columns yet. Send a source with rows.")
    return Stream(pa.schema([*((name, expected.type(name)) for name in names), (ORIGIN, pa.string())]), iter(()))


def _sheet(file: _File, expected: ExpectedColumns, note: Callable[[str], object]) -> Sheet:
    sheet = _with_known_names(file.sheet or file.reader(file.path, file.name, expected), expected, note)
    for warning in sheet.notes:
        note(warning)
    expected = expected.among(sheet.schema.names)
    own = sheet.schema.names
    sheet = _with_folder_columns(without_totals(sheet, file.name, expected), file, expected)
    return with_plain_values(sheet, expected, note, from_folders=set(sheet.schema.names).difference(own))


def _with_known_names(sheet: Sheet, expected: ExpectedColumns, note: Callable[[str], object]) -> Sheet:
    """Gives a file's columns the names that the contract and the table know them by."""
    meant = {sent: expected.known_name(sent) or sent.strip() or sent for sent in sheet.schema.names}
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


def _with_folder_columns(sheet: Sheet, file: _File, expected: ExpectedColumns) -> Sheet:
    own = {name.lower() for name in sheet.schema.names}
    named = {expected.known_name(name) or name: value for name, value in file.from_folders.items()}
    if not named or not own - {ORIGIN}:
        return sheet
    added = {name: pa.scalar(value, pa.string()) for name, value in named.items() if name.lower() not in own}
    schema = pa.schema([*sheet.schema, *(pa.field(name, pa.string()) for name in added)])

    def read() -> Iterator[pa.RecordBatch]:
        for batch in sheet.read():
            constants = [pa.repeat(value, len(batch)) for value in added.values()]
            yield pa.RecordBatch.from_arrays([*batch.columns, *constants], schema=schema)

    return replace(sheet, schema=schema, read=read, loose=sheet.loose.union(named))


def _kept(file: _File, kept: Path, number: str) -> _File:
    """Copies a file under its own `day=...` folders and in its order, so that the copies can be a source again."""
    named = (f"{name}={NULL_FOLDER if value is None else value}" for name, value in file.from_folders.items())
    folder = kept.joinpath(*(part.replace("%", "%25").replace("/", "%2F") for part in named))
    folder.mkdir(parents=True, exist_ok=True)
    return replace(file, path=shutil.copyfile(file.path, folder / f"{number}-{file.path.name.lower()[-100:]}"))


def _shared_schema(files: Sequence[_File], sheets: Sequence[Sheet]) -> pa.Schema:
    runs = groupby(zip(files, sheets, strict=True), lambda each: (each[1].schema, each[1].sparse))
    files, sheets = zip(*(next(alike) for _, alike in runs), strict=True)  # the first of each run speaks for it
    owns = [{field.name.lower(): field for field in sent_fields(sheet.schema)} for sheet in sheets]
    shared: dict[str, pa.Field] = {}
    for file, own in zip(files, owns, strict=True):
        for name, field in own.items():
            earlier = shared.get(name, field)
            if (type_ := shared_type(earlier.type, field.type)) is None:
                raise UsageError(
                    f"{field.name} is {a_type(field.type)} in {file.name}, but {a_type(earlier.type)} in "
                    "another file. Give it one type, or send the files apart."
                )
            shared[name] = earlier.with_type(type_)
        if len(shared) > MAX_COLUMNS:
            raise too_many_columns(f"the files up to {file.name}")
    for file, sheet, own in zip(files, sheets, owns, strict=True):
        if not sheet.sparse and (lacking := shared.keys() - own.keys()):
            raise UsageError(f"{file.name} lacks the column {min(lacking)}, which another file has. Add it there.")
    return pa.schema([*shared.values(), pa.field(ORIGIN, pa.string())])


def _aligned(batch: pa.RecordBatch, schema: pa.Schema, file: _File) -> pa.RecordBatch:
    present = {name.lower(): column for name, column in zip(batch.schema.names, batch.columns, strict=True)}
    constants = {ORIGIN: file.name}
    columns = [
        present[name] if name in present else pa.repeat(pa.scalar(constants.get(name), pa.string()), len(batch))
        for name in map(str.lower, schema.names)
    ]
    return pa.RecordBatch.from_arrays(columns, names=schema.names)
