"""Finds a project's settings, contracts, suites and tables."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, Self

from pydantic import Field, SecretStr, model_validator

from wap.core.contract.documents import Document, Names, expand, parse_document, parse_json, read_text
from wap.core.contract.durations import Duration
from wap.core.contract.model import NAME_PART, Contract
from wap.core.contract.page import PageSettings
from wap.core.contract.receivers import LINEAGE, LineageSettings, Route
from wap.core.contract.suite import Suite, parse_suite
from wap.core.errors import UnsetVariable, UsageError, did_you_mean
from wap.core.location import (
    AZURE,
    GCS,
    S3,
    Access,
    AzureSettings,
    GcsSettings,
    Location,
    ObjectPath,
    S3Settings,
    for_table,
    is_uri,
    local_path,
    locate,
    overlap,
)

SETTINGS, CONTRACTS, RECIPES = Path("conf/wap.yml"), Path("signal_tables"), Path("recipes")
SUITE_FOLDERS = (Path("expectations"), Path("gx/expectations"), Path("great_expectations/expectations"))
_TABLE_NAME = re.compile(r"[^\W_][\w.-]{0,127}")
_OTHER_VARIABLE = re.compile(r"(?<![^/])\$(\w+|\(\w+\))|\{\{.*?\}\}|%[A-Z_]{3,}%")
_SQLITE = re.compile(r"(?P<scheme>sqlite[+\w]*://)(?P<host>[^/]*)/(?P<path>[^?]*)(?P<query>.*)", re.DOTALL)


class AzureStorage(Document):
    endpoint: str | None = None
    account_name: str | None = None
    account_key: SecretStr | None = None
    sas_token: SecretStr | None = None
    token: SecretStr | None = None
    tenant_id: str | None = None
    client_id: str | None = None
    client_secret: SecretStr | None = None


class GcsStorage(Document):
    endpoint: str | None = None
    credentials_file: str | None = None


class StorageSettings(Document):
    """The settings for S3, and those for the other clouds. What they leave out comes from the environment."""

    endpoint: str | None = None
    region: str | None = None
    access_key_id: SecretStr | None = None
    secret_access_key: SecretStr | None = None
    session_token: SecretStr | None = None
    kms_key_id: str | None = None
    azure: AzureStorage = AzureStorage()
    gcs: GcsStorage = GcsStorage()


class Settings(Document):
    warehouse: str = "warehouse"
    staging: str | None = None  # a schema, for the batches of the tables that a catalog names
    ledger: str | None = None
    engine: str = "embedded"
    plugins: Names = ()
    storage: StorageSettings = StorageSettings()
    retention: Duration = timedelta(days=30)  # long enough to notice a bad month-end, and roll it back
    alerts: dict[str, Route] = Field(default_factory=dict)
    openlineage: LineageSettings | None = None
    page: PageSettings = PageSettings()

    @model_validator(mode="after")
    def _receivers_have_own_names(self) -> Self:
        if self.openlineage and LINEAGE in self.alerts:
            raise ValueError(f"{LINEAGE} names the receiver of lineage. Give the one under alerts another name")
        return self


@dataclass(frozen=True)
class CheckFile:
    """A file of Python checks."""

    name: str  # as the contract has it
    path: str
    text: str


@dataclass(frozen=True)
class ResolvedContract:
    """A table's contract with its suites and its recipe, as read at one moment."""

    table: str
    contract: Contract
    suites: tuple[Suite, ...]
    fingerprint: str
    recipe: Any = None  # the JSON of its standing recipe
    code: tuple[CheckFile, ...] = ()


@dataclass(frozen=True)
class Layout:
    """A project's folder and settings, which together say where each file and table is."""

    root: Path
    settings: Settings
    sandbox: Path | None = None  # takes every table and the ledger, whatever the files say
    variables: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)  # override the environment

    @classmethod
    def find(cls, folder: Path, *, upwards: bool, sandbox: Path | None = None) -> Self:
        start = local_path(folder).resolve()
        for root in (start, *start.parents) if upwards else (start,):
            if (root / SETTINGS).is_file():
                return cls(root, parse_document(Settings, read_text(root / SETTINGS), root / SETTINGS), sandbox)
            if (root / CONTRACTS).is_dir():
                return cls(root, Settings(), sandbox)
        raise UsageError(
            f"No wap project in {start}{' or above it' if upwards else ''}: there is no {SETTINGS} or {CONTRACTS}/. "
            "Name one with --project DIR, or make one with: wap init"
        )

    @property
    def engine(self) -> str:
        return expand(self.settings.engine, self.root / SETTINGS, self.variables)

    @property
    def warehouse(self) -> Location:
        return self.sandbox or self._place(self.settings.warehouse, self.root / SETTINGS)

    @property
    def staging_schema(self) -> str | None:
        stated = self.settings.staging and expand(self.settings.staging, self.root / SETTINGS, self.variables)
        if stated and not re.fullmatch(rf"{NAME_PART}(\.{NAME_PART})?", stated):
            raise UsageError(
                f"{self.root / SETTINGS}: staging names a schema. Write it as catalog.schema, with backticks round a "
                "part that has other characters."
            )
        return stated or None

    @property
    def mirror(self) -> Location:
        return self.warehouse / "_wap" / "signals"

    def locate(self, stated: str) -> Location:
        place = locate(stated, self.root)
        return replace(place, access=self._access(place.service)) if isinstance(place, ObjectPath) else place

    def _place(self, stated: str, stated_in: Path) -> Location:
        text = self._expanded_place(stated, stated_in)
        try:
            return for_table(self.locate(text))
        except UsageError as error:
            raise type(error)(f"{stated_in}: {error}") from None

    def _expanded_place(self, stated: str, stated_in: Path) -> str:
        """Fills in variables. It refuses one in another tool's syntax, which would become the name of a folder."""
        if found := _OTHER_VARIABLE.search(stated):
            raise UsageError(f"{stated_in} has {found[0]}, which wap does not fill in. Write a variable as ${{NAME}}.")
        if not (text := expand(stated, stated_in, self.variables)).strip():
            raise UsageError(f"{stated_in} has an empty warehouse or location. Name a folder, or take the key out.")
        return text

    def _access(self, service: str) -> Access:
        """Returns the settings of one kind of store, so that the others' variables need not be set."""
        storage = self.settings.storage
        if service == AZURE:
            return AzureSettings(**self._filled_in(storage.azure))
        if service == GCS:
            stated = self._filled_in(storage.gcs)
            file = stated.get("credentials_file")
            return GcsSettings(stated.get("endpoint"), file and str(self.root / local_path(file)))
        return S3Settings(**self._filled_in(storage)) if service == S3 else None

    def _filled_in(self, section: Document) -> dict[str, str]:
        stated = {name: v.get_secret_value() if isinstance(v, SecretStr) else v for name, v in section}
        texts = {name: text for name, text in stated.items() if text and isinstance(text, str)}
        return {name: expand(text, self.root / SETTINGS, self.variables) for name, text in texts.items()}

    @property
    def ledger_url(self) -> str | None:
        """The ledger's URL, or None for SQLite inside the warehouse."""
        if self.sandbox or (stated := self.settings.ledger) is None:
            return None
        fill_in = self._expanded_place if stated.startswith("sqlite") else partial(expand, variables=self.variables)
        if not (found := _SQLITE.fullmatch(url := fill_in(stated, self.root / SETTINGS))):
            return url
        if found["host"] or is_uri(found["path"]):
            raise UsageError(
                f"{self.root / SETTINGS}: a SQLite ledger is a local file. Write it as sqlite:///RELATIVE/PATH or "
                "sqlite:////ABSOLUTE/PATH, or use postgresql://."
            )
        return f"{found['scheme']}/{local_path(found['path'])}{found['query']}" if found["path"] else url

    def staging(self, table: str) -> Location:
        return self.warehouse / "_wap" / "staging" / table

    def location(self, table: str, contract: Contract) -> Location:
        """Returns the location of a table that no catalog names."""
        if contract.location and not self.sandbox:
            return self._place(contract.location, self._contract_path(table))
        return for_table(self.warehouse / table)

    def places(self) -> list[Location]:
        """Lists the warehouse and the place of each table."""
        return [self.warehouse, *self.table_places().values()]

    def catalog_name(self, contract: Contract) -> str | None:
        return None if self.sandbox else contract.table

    def require_own_location(self, table: str) -> None:
        """Refuses tables that overlap: each would publish as the other, and a vacuum would clear a nested one."""
        self._require_known_places(table)
        places = self.table_places()
        own = places.pop(table, None)
        for name, other in places.items():
            if own and overlap(own, other):
                raise UsageError(f"{table} at {own} overlaps {name} at {other}. Give it a location of its own.")

    def _require_known_places(self, table: str) -> None:
        """Refuses a place that is misspelt. A variable may be unset, as where contracts are checked with no secrets."""
        for place in (lambda: self.warehouse, lambda: self.ledger_url, lambda: self._stated_location(table)):
            with suppress(UnsetVariable):
                place()

    def _stated_location(self, table: str) -> Location | None:
        return self.location(table, self.contract(table)) if table in self.table_names() else None

    def table_places(self) -> dict[str, Location]:
        """Returns each table's location. For a table in a catalog, its name there stands in for one."""
        places: dict[str, Location] = {}
        for name in self.table_names():
            with suppress(UsageError):  # reported when that table is used
                listed = self.catalog_name(contract := self.contract(name))
                places[name] = Path(listed.lower().replace("`", "")) if listed else self.location(name, contract)
        return places

    def table_names(self) -> list[str]:
        return sorted(self.contract_files())

    def contract_files(self) -> dict[str, list[Path]]:
        """Returns the files in `signal_tables/` and its subfolders, by the table that each is named after."""
        found: dict[str, list[Path]] = {}
        for path in _yaml_files(self.root / CONTRACTS, set()):
            found.setdefault(path.stem, []).append(path)
        return found

    def contract_file(self, table: str) -> Path:
        """Returns where the table's contract is, or where a new one goes."""
        return self._contract_path(table) if table in self.table_names() else self.root / CONTRACTS / f"{table}.yml"

    def contract(self, table: str) -> Contract:
        path = self._contract_path(table)
        return parse_document(Contract, read_text(path), path)

    def resolve(self, table: str, path: Path | None = None, *, with_recipe: bool = True) -> ResolvedContract:
        """Reads a table's contract, suites and recipe. `path` is a contract to read in place of the table's own."""
        path = path or self._contract_path(table)
        texts = [read_text(path)]
        contract = parse_document(Contract, texts[0], path)
        suites = []
        for name in contract.suites:
            suite_path = self._suite_path(name, path)
            texts.append(read_text(suite_path))
            suites.append(parse_suite(name, texts[-1], suite_path))
        recipe, contract = None, contract if with_recipe else contract.model_copy(update={"recipe": None})
        if contract.recipe:
            if not (recipe_path := self.recipe_path(contract.recipe)).is_file():
                raise UsageError(
                    f"{path} names the recipe {contract.recipe}, but there is no {recipe_path}. "
                    f"Make it with: wap clean {table} SOURCE --out FILE --save"
                )
            texts.append(read_text(recipe_path))
            recipe = parse_json(texts[-1], recipe_path)
        code = tuple(self._check_file(name, path) for name in contract.checks)
        texts += [each.text for each in code]
        fingerprint = hashlib.sha256("\0".join(texts).encode()).hexdigest()
        return ResolvedContract(table, contract, tuple(suites), fingerprint, recipe, code)

    def _check_file(self, name: str, named_in: Path) -> CheckFile:
        if (path := self.root / name).suffix != ".py" or not path.is_file():
            raise UsageError(
                f"{named_in} names {name} under checks, but there is no such Python file in {self.root}. "
                "Give its path from there, such as checks/orders.py."
            )
        return CheckFile(name, str(path), read_text(path))

    def recipe_path(self, name: str) -> Path:
        return self.root / RECIPES / f"{name.removeprefix(f'{RECIPES}/').removesuffix('.json')}.json"

    def _contract_path(self, table: str) -> Path:
        check_table_name(table)
        # By listing, so that `Orders` and `orders` are not two tables on a file system that ignores case.
        if table not in (known := self.contract_files()):
            raise UsageError(
                f"Table {table} has no contract: {self.root / CONTRACTS / table}.yml does not exist."
                + (did_you_mean(table, known) or f" Start one with: wap init --table {table}")
            )
        if len(paths := known[table]) > 1:
            raise UsageError(
                f"Table {table} has two contracts, {paths[0]} and {paths[1]}. A table is named after its file, "
                "whatever the folder. Rename or remove one."
            )
        return paths[0]

    def suite_files(self, name: str) -> list[Path]:
        """Lists the files that a suite's name could mean. wap reads the first."""
        stem = name.removesuffix(".json")
        stems = dict.fromkeys((stem.replace(".", "/"), stem))
        paths = (self.root / folder / f"{each}.json" for folder in SUITE_FOLDERS for each in stems)
        return [path for path in paths if path.is_file()]

    def _suite_path(self, name: str, named_in: Path) -> Path:
        if paths := self.suite_files(name):
            return paths[0]
        raise UsageError(
            f"{named_in} names the suite {name}, but there is no {name.removesuffix('.json').replace('.', '/')}.json "
            f"in {SUITE_FOLDERS[0]}/ or {SUITE_FOLDERS[1]}/. Save it there, or take it out of suites."
        )


def _yaml_files(folder: Path, visited: set[str]) -> Iterator[Path]:
    """Yields the YAML files at any depth, but no hidden ones: editors, notebooks and Kubernetes keep copies there."""
    if not folder.is_dir() or (real := os.path.realpath(folder)) in visited:  # a link may lead back up
        return
    visited.add(real)
    try:
        with os.scandir(folder) as listing:
            entries = sorted((entry.name, entry.is_dir()) for entry in listing if not entry.name.startswith("."))
    except OSError as error:
        raise UsageError(f"Cannot list the contracts in {folder}: {error.strerror}. Check its permissions.") from None
    for name, is_folder in entries:
        if is_folder:
            yield from _yaml_files(folder / name, visited)
        elif name.endswith((".yml", ".yaml")):
            yield folder / name


def check_table_name(table: str) -> None:
    if not _TABLE_NAME.fullmatch(table):
        raise UsageError(f"{table!r} cannot name a table. Use letters, digits, _, - and ., starting with a letter.")
