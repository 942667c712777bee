"""Finds a project's settings, contracts, suites and tables."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import SecretStr

from wap.core.contract.documents import Document, parse_json, read_text
from wap.core.contract.inheritance import with_extended
from wap.core.contract.layers import Layer, map_texts
from wap.core.contract.model import NAME_PART, Contract, catalog_name, name_parts
from wap.core.contract.overlaps import Overlaps
from wap.core.contract.settings import ENV_VARIABLE, Settings, default_layers, settings_layers
from wap.core.contract.suite import Suite, parse_suite
from wap.core.contract.variables import expand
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
)

SETTINGS, CONTRACTS, RECIPES = Path("conf/wap.yml"), Path("signal_tables"), Path("recipes")
SUITE_FOLDERS = (Path("expectations"), Path("gx/expectations"), Path("great_expectations/expectations"))
_TABLE_NAME = re.compile(r"[^\W_][\w.-]{0,127}")
_OTHER_VARIABLE = re.compile(r"(?<![^/])\$(\w+|\(\w+\))|\{\{.*?\}\}|%[A-Z_]{3,}%")
_PLACE_WORDS = re.compile(r"location|table|extends|\\")  # YAML can spell a key with escapes
_UNSTATED = Contract()
T = TypeVar("T")
_SQLITE = re.compile(r"(?P<scheme>sqlite[+\w]*://)(?P<host>[^/]*)/(?P<path>[^?]*)(?P<query>.*)", re.DOTALL)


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
    env: str | None = None
    _inherited: set[Path] = field(default_factory=set, repr=False, compare=False)  # the files tried for `extends`
    _memo: dict[object, Any] | None = field(default=None, repr=False, compare=False)

    @classmethod
    def find(
        cls,
        folder: Path,
        *,
        upwards: bool,
        sandbox: Path | None = None,
        env: str | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> Self:
        start, env = local_path(folder).resolve(), (os.environ.get(ENV_VARIABLE) if env is None else env) or None
        for root in (start, *start.parents) if upwards else (start,):
            if (root / SETTINGS).is_file() or (root / CONTRACTS).is_dir():
                settings = Settings.of_layers(settings_layers(root / SETTINGS, env), variables or {})
                return cls(root, settings, sandbox, dict(variables or {}), env)
        raise UsageError(
            f"No wap project in {start}{' or above it' if upwards else ''}: there is no {SETTINGS} or {CONTRACTS}/. "
            "Name one with --project DIR, or make one with: wap init"
        )

    def at_one_moment(self) -> Self:
        """Returns a copy that lists and reads the contracts only once, for a call that goes through all of them."""
        return replace(self, _memo={})

    def _once(self, key: object, work: Callable[[], T]) -> T:
        if self._memo is None:
            return work()
        if key not in self._memo:
            self._memo[key] = work()
        found: T = self._memo[key]
        return found

    def require_valid_environments(self) -> None:
        """Refuses a fault in the settings of any environment. Its variables need not be set."""
        for env in (None, *(self.settings.environments or ())):
            default_layers(layers := settings_layers(self.root / SETTINGS, env))
            with suppress(UnsetVariable):
                other = replace(self, settings=Settings.of_layers(layers, self.variables), env=env, _memo=None)
                other._require_known_places(None)

    def _setting(self, stated: str, *place: str) -> str:
        return expand(stated, self.settings.origin(*place), self.variables)

    @property
    def engine(self) -> str:
        return self._setting(self.settings.engine, "engine")

    @property
    def warehouse(self) -> Location:
        return self.sandbox or self._place(self.settings.warehouse, self.settings.origin("warehouse"))

    @property
    def staging_schema(self) -> str | None:
        stated = self.settings.staging and self._setting(self.settings.staging, "staging")
        if stated and not re.fullmatch(rf"{NAME_PART}(\.{NAME_PART})?", stated):
            raise UsageError(
                f"{self.settings.origin('staging')}: staging names a schema. Write it as catalog.schema, with "
                "backticks round a part that has other characters."
            )
        return stated or None

    @property
    def mirror(self) -> Location:
        return self.warehouse / "_wap" / "signals"

    def locate(self, stated: str) -> Location:
        place = locate(stated, self.root)
        return replace(place, access=self._access(place.service)) if isinstance(place, ObjectPath) else place

    def _place(self, stated: str, stated_in: object) -> Location:
        text = self._expanded_place(stated, stated_in)
        try:
            return for_table(self.locate(text))
        except UsageError as error:
            raise type(error)(f"{stated_in}: {error}") from None

    def _expanded_place(self, stated: str, stated_in: object) -> str:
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
            return AzureSettings(**self._filled_in(storage.azure, ("storage", "azure")))
        if service == GCS:
            stated = self._filled_in(storage.gcs, ("storage", "gcs"))
            file = stated.get("credentials_file")
            return GcsSettings(stated.get("endpoint"), file and str(self.root / local_path(file)))
        return S3Settings(**self._filled_in(storage, ("storage",))) if service == S3 else None

    def _filled_in(self, section: Document, place: tuple[str, ...]) -> dict[str, str]:
        stated = {name: v.get_secret_value() if isinstance(v, SecretStr) else v for name, v in section}
        texts = {name: text for name, text in stated.items() if text and isinstance(text, str)}
        return {name: self._setting(text, *place, name) for name, text in texts.items()}

    @property
    def ledger_url(self) -> str | None:
        """The ledger's URL, or None for SQLite inside the warehouse."""
        if self.sandbox or (stated := self.settings.ledger) is None:
            return None
        fill_in = self._expanded_place if stated.startswith("sqlite") else partial(expand, variables=self.variables)
        if not (found := _SQLITE.fullmatch(url := fill_in(stated, origin := self.settings.origin("ledger")))):
            return url
        if found["host"] or is_uri(found["path"]):
            raise UsageError(
                f"{origin}: a SQLite ledger is a local file. Write it as sqlite:///RELATIVE/PATH or "
                "sqlite:////ABSOLUTE/PATH, or use postgresql://."
            )
        return f"{found['scheme']}/{local_path(found['path'])}{found['query']}" if found["path"] else url

    def staging(self, table: str) -> Location:
        return self.warehouse / "_wap" / "staging" / table

    def location(self, table: str, contract: Contract) -> Location:
        """Returns the location of a table that no catalog names."""
        if contract.location and not self.sandbox:
            return self._place(contract.location, contract.origin("location"))
        return for_table(self.warehouse / table)

    def places(self) -> list[Location]:
        """Lists the warehouse and the place of each table."""
        return [self.warehouse, *self.table_places().values()]

    def catalog_name(self, contract: Contract) -> str | None:
        """Returns the name that a catalog has for the table, if any: Spark's, or one under `catalogs`."""
        if self.sandbox or not contract.table:
            return None
        try:
            return catalog_name(expand(contract.table, contract.origin("table"), self.variables))
        except ValueError as error:
            raise UsageError(f"{contract.origin('table')}: table, with its variables filled in: {error}.") from None

    def spark_name(self, contract: Contract) -> str | None:
        """Returns the table's name if it is in Spark's catalog, which only Spark can ask."""
        listed = self.catalog_name(contract)
        if listed is None or name_parts(listed)[0] in self.settings.catalogs:
            return None
        if name_parts(listed)[3:]:
            raise UsageError(
                f"{contract.origin('table')}: write table as catalog.schema.table. Only a catalog under catalogs in "
                f"{SETTINGS} has names of more parts."
            )
        return listed

    def catalog_settings(self, catalog: str) -> dict[str, Any]:
        """Returns PyIceberg's settings for a catalog, with their variables filled in."""
        place = ("catalogs", catalog, "iceberg")
        stated = self.settings.catalogs[catalog].iceberg
        return dict(map_texts(stated, lambda text, own: self._setting(text, *place, *map(str, own))))

    def require_own_location(self, table: str) -> None:
        """Refuses tables that overlap: each would publish as the other, and a vacuum would clear a nested one."""
        self._require_known_places(table)
        overlaps = self._once("overlaps", lambda: Overlaps(self.table_places()))
        if name := overlaps.first_with(table):
            own, other = overlaps.places[table], overlaps.places[name]
            raise UsageError(f"{table} at {own} overlaps {name} at {other}. Give it a location of its own.")

    def _require_known_places(self, table: str | None) -> None:
        """Refuses a place that is misspelt. A variable may be unset, as where contracts are checked with no secrets."""
        places: list[Callable[[], object]] = [lambda: self.warehouse, lambda: self.ledger_url]
        if table and table in self.contract_files():
            places.append(lambda: self._place_of(table, self.contract(table)))
        for place in places:
            with suppress(UnsetVariable):
                place()

    def _place_of(self, table: str, contract: Contract) -> Location:
        listed = self.spark_name(contract) or self.catalog_name(contract)
        return Path(listed.lower().replace("`", "")) if listed else self.location(table, contract)

    def table_places(self) -> dict[str, Location]:
        """Returns each table's location. For a table in a catalog, its name there stands in for one."""
        layout, places = self.at_one_moment() if self._memo is None else self, {}
        for name in layout.table_names():
            with suppress(UsageError):  # reported when that table is used
                places[name] = layout._place_of(name, layout.contract(name) if layout._may_move(name) else _UNSTATED)
        return places

    def _may_move(self, table: str) -> bool:
        """Tells whether the contract could state a place. Each run asks this of every table, so it parses nothing."""
        by_default = any(layer.content.keys() & {"location", "table"} for layer in self._defaults())
        return by_default or bool(_PLACE_WORDS.search(read_text(self._contract_path(table))))

    def table_names(self) -> list[str]:
        return self._once("names", lambda: sorted(self.contract_files()))

    def contract_files(self) -> dict[str, list[Path]]:
        """Returns the files in `signal_tables/` and its subfolders, by the table that each is named after."""
        return self._once("files", self._list_contracts)

    def _list_contracts(self) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for path in _yaml_files(self.root / CONTRACTS, set()):
            if not path.name.startswith("_"):  # it is there to be extended
                found.setdefault(path.stem, []).append(path)
        return found

    def shared_files(self) -> list[Path]:
        """Returns the other files that the contracts read so far depend on."""
        return sorted({self.root / SETTINGS, *self._inherited.copy()})

    def contract_file(self, table: str) -> Path:
        """Returns where the table's contract is, or where a new one goes."""
        return self._contract_path(table) if table in self.contract_files() else self.root / CONTRACTS / f"{table}.yml"

    def contract(self, table: str) -> Contract:
        return self._once(("contract", table), lambda: self._read_contract(self._contract_path(table)))

    def _read_contract(self, path: Path) -> Contract:
        return self.parse_contract(read_text(path), path)

    def parse_contract(self, text: str, path: Path) -> Contract:
        """Reads a contract's text, over the project's defaults and the files that it extends."""
        own = with_extended(Layer.parse(path, text), self.root, self.variables, self._inherited.add)
        return Contract.of_layers([*self._defaults(), *own], self.variables)

    def _defaults(self) -> list[Layer]:
        """Reads the defaults anew. Unlike the other settings they are a part of each contract, which may change."""
        return self._once("defaults", lambda: default_layers(settings_layers(self.root / SETTINGS, self.env)))

    def resolve(self, table: str, path: Path | None = None, *, with_recipe: bool = True) -> ResolvedContract:
        """Reads a table's contract, suites and recipe. `path` is a contract to read in place of the table's own."""
        contract = self._read_contract(path) if path else self.contract(table)
        texts, suites = [contract.layers[-1].text, *self._beyond_its_text(contract)], []
        for position, name in enumerate(contract.suites):
            suite_path = self._suite_path(name, contract.origin("suites", position))
            texts.append(read_text(suite_path))
            suites.append(parse_suite(name, texts[-1], suite_path))
        recipe, contract = None, contract if with_recipe else contract.model_copy(update={"recipe": None})
        if contract.recipe:
            if not (recipe_path := self.recipe_path(contract.recipe)).is_file():
                raise UsageError(
                    f"{contract.origin('recipe')} names the recipe {contract.recipe}, but there is no {recipe_path}. "
                    f"Make it with: wap clean {table} SOURCE --out FILE --save"
                )
            texts.append(read_text(recipe_path))
            recipe = parse_json(texts[-1], recipe_path)
        code = tuple(self._check_file(name, contract.origin("checks")) for name in contract.checks)
        texts += [each.text for each in code]
        fingerprint = hashlib.sha256("\0".join(texts).encode()).hexdigest()
        return ResolvedContract(table, contract, tuple(suites), fingerprint, recipe, code)

    def _beyond_its_text(self, contract: Contract) -> list[str]:
        """Returns what a contract comes to, for its fingerprint. It is nothing where its own text says it all."""
        content = dict(contract.content)
        if contract.table:
            with suppress(UnsetVariable):
                content["table"] = expand(contract.table, contract.origin("table"), self.variables)
        own = map_texts(contract.layers[-1].content, lambda text, _: text)
        return [] if repr(content) == repr(own) else [repr(content)]

    def _check_file(self, name: str, named_in: object) -> CheckFile:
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

    def _suite_path(self, name: str, named_in: object) -> Path:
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
