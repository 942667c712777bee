"""A project folder: where its settings, contracts, suites and tables are."""

import hashlib
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from pydantic import Field, SecretStr, model_validator

from wap.contract.documents import Document, Names, expand, parse_document, parse_json, read_text
from wap.contract.durations import Duration
from wap.contract.model import Contract
from wap.contract.receivers import LINEAGE, LineageSettings, Route
from wap.contract.suite import Suite, parse_suite
from wap.errors import UsageError, did_you_mean
from wap.location import Access, Location, ObjectPath, locate, overlap

SETTINGS, CONTRACTS, RECIPES = Path("conf/wap.yml"), Path("signal_tables"), Path("recipes")
SUITE_FOLDERS = (Path("expectations"), Path("gx/expectations"), Path("great_expectations/expectations"))
_TABLE_NAME = re.compile(r"[^\W_][\w.-]{0,127}")


class StorageSettings(Document):
    """For S3. What it leaves out comes from the environment."""

    endpoint: str | None = None
    region: str | None = None
    access_key_id: SecretStr | None = None
    secret_access_key: SecretStr | None = None
    session_token: SecretStr | None = None


class Settings(Document):
    warehouse: str = "warehouse"
    ledger: str | None = None
    engine: str = "embedded"
    plugins: Names = ()
    storage: StorageSettings = StorageSettings()
    retention: Duration = timedelta(days=30)  # long enough to notice a bad month-end, and roll it back
    alerts: dict[str, Route] = Field(default_factory=dict)
    openlineage: LineageSettings | None = None

    @model_validator(mode="after")
    def _receivers_have_own_names(self) -> Self:
        if self.openlineage and LINEAGE in self.alerts:
            raise ValueError(f"{LINEAGE} names the receiver of lineage. Give the one under alerts another name")
        return self


@dataclass(frozen=True)
class Terms:
    """All that a table is judged by, as read at one moment."""

    table: str
    contract: Contract
    suites: tuple[Suite, ...]
    fingerprint: str
    recipe: Any = None  # the JSON of its standing recipe


@dataclass(frozen=True)
class Layout:
    root: Path
    settings: Settings
    sandbox: Path | None = None  # takes every table and the ledger, whatever the files say
    variables: Mapping[str, str] = field(default_factory=dict, repr=False, hash=False)  # ahead of the environment

    @classmethod
    def find(cls, folder: Path, *, upwards: bool, sandbox: Path | None = None) -> Self:
        start = folder.resolve()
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
        return self.sandbox or self.locate(expand(self.settings.warehouse, self.root / SETTINGS, self.variables))

    @property
    def mirror(self) -> Location:
        return self.warehouse / "_wap" / "signals"

    def locate(self, stated: str) -> Location:
        place = locate(stated, self.root, Access())
        return replace(place, access=self._access) if isinstance(place, ObjectPath) else place

    @cached_property
    def _access(self) -> Access:
        stated = {n: v.get_secret_value() if isinstance(v, SecretStr) else v for n, v in self.settings.storage if v}
        return Access(**{name: expand(text, self.root / SETTINGS, self.variables) for name, text in stated.items()})

    @property
    def ledger_url(self) -> str | None:
        """None stands for SQLite inside the warehouse."""
        stated = self.settings.ledger
        return None if self.sandbox or stated is None else expand(stated, self.root / SETTINGS, self.variables)

    def staging(self, table: str) -> Location:
        return self.warehouse / "_wap" / "staging" / table

    def location(self, table: str, contract: Contract) -> Location:
        """Of a table that no catalog names."""
        if contract.location and not self.sandbox:
            return self.locate(expand(contract.location, self._contract_path(table), self.variables))
        return self.warehouse / table

    def places(self) -> list[Location]:
        """The warehouse, and each table that a contract puts elsewhere."""
        return [self.warehouse, *self.table_places().values()]

    def catalog_name(self, contract: Contract) -> str | None:
        return None if self.sandbox else contract.table

    def require_own_location(self, table: str) -> None:
        """Two contracts on one table would each publish under the other's name, and a vacuum clears what is nested."""
        places = self.table_places()
        own = places.pop(table, None)
        for name, other in places.items():
            if own and overlap(own, other):
                raise UsageError(f"{table} at {own} overlaps {name} at {other}. Give it a location of its own.")

    def table_places(self) -> dict[str, Location]:
        """A name in a catalog stands for its own place."""
        places: dict[str, Location] = {}
        for name in self.table_names():
            with suppress(UsageError):  # reported when that table is used
                in_catalog = self.catalog_name(contract := self.contract(name))
                places[name] = (
                    Path(in_catalog.lower().replace("`", "")) if in_catalog else self.location(name, contract)
                )
        return places

    def table_names(self) -> list[str]:
        return sorted({path.stem for pattern in ("*.yml", "*.yaml") for path in (self.root / CONTRACTS).glob(pattern)})

    def contract(self, table: str) -> Contract:
        path = self._contract_path(table)
        return parse_document(Contract, read_text(path), path)

    def terms(self, table: str, path: Path | None = None, *, with_recipe: bool = True) -> Terms:
        """`path` is a contract to read in place of the table's own."""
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
        return Terms(table, contract, tuple(suites), hashlib.sha256("\0".join(texts).encode()).hexdigest(), recipe)

    def recipe_path(self, name: str) -> Path:
        return self.root / RECIPES / f"{name.removeprefix(f'{RECIPES}/').removesuffix('.json')}.json"

    def _contract_path(self, table: str) -> Path:
        check_table_name(table)
        # By listing, so that `Orders` and `orders` are not two tables on a file system that ignores case.
        if table not in (known := self.table_names()):
            raise UsageError(
                f"Table {table} has no contract: {self.root / CONTRACTS / table}.yml does not exist."
                + (did_you_mean(table, known) or f" Start one with: wap init --table {table}")
            )
        paths = [path for end in ("yml", "yaml") if (path := self.root / CONTRACTS / f"{table}.{end}").exists()]
        if len(paths) > 1:
            raise UsageError(f"Table {table} has two contracts, {paths[0]} and {paths[1]}. Remove one.")
        return paths[0]

    def suite_files(self, name: str) -> list[Path]:
        """The first is the one that counts."""
        stem = name.removesuffix(".json")
        paths = (
            self.root / f / f"{s}.json" for f in SUITE_FOLDERS for s in dict.fromkeys((stem.replace(".", "/"), stem))
        )
        return [path for path in paths if path.is_file()]

    def _suite_path(self, name: str, named_in: Path) -> Path:
        stem = name.removesuffix(".json")
        for path in self.suite_files(name):
            return path
        raise UsageError(
            f"{named_in} names the suite {name}, but there is no {stem.replace('.', '/')}.json in "
            f"{SUITE_FOLDERS[0]}/ or {SUITE_FOLDERS[1]}/. Save it there, or take it out of suites."
        )


def check_table_name(table: str) -> None:
    if not _TABLE_NAME.fullmatch(table):
        raise UsageError(f"{table!r} cannot name a table. Use letters, digits, _, - and ., starting with a letter.")
