"""`Project`, and `open`, which finds one."""

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wap.adapters.engines import Engine, open_engine
from wap.adapters.ledger.database import Database, ledger_url
from wap.adapters.sources import is_dataframe
from wap.api.calls import File, Named, Names, notifying_receivers, storage_errors, unless_held
from wap.api.table import Table
from wap.api.wiring import EXTENSIONS
from wap.core.contract.project import Layout
from wap.core.errors import UsageError
from wap.core.model.publication import Decision
from wap.core.model.report import Report
from wap.features.reading.query_source import as_rows
from wap.gate import pipeline
from wap.gate.arguments import parse_length
from wap.gate.audit import group
from wap.gate.context import TableContext
from wap.gate.pipeline import Job
from wap.gate.publish import gc
from wap.gate.write.write import WriteOptions

if TYPE_CHECKING:
    from wap.api.watch import Watched
    from wap.features.onboarding.odcs import Import
    from wap.features.onboarding.review import Validation
    from wap.features.onboarding.suggest.suggest import Suggestion
    from wap.features.reading.quality.questions import Questionnaire


def open(
    project: File = None,
    *,
    engine: str | None = None,
    env: str | None = None,
    variables: Mapping[str, str] | None = None,
) -> "Project":
    """Opens the project in the folder `project`, or else the nearest one from the working folder upwards.

    `engine` is embedded or spark, and overrides the settings. `env` names one of their `environments`, and is WAP_ENV
    by default. `variables` fill in ${VAR} in the project's files. They take precedence over the process's own, which
    all of its projects share.
    """
    return Project(Layout.find(Path(project or "."), upwards=project is None, env=env, variables=variables), engine)


class Project:
    """A folder with wap's settings and the contracts of its tables. Get it with `wap.open()`."""

    def __init__(self, layout: Layout, engine: str | None = None) -> None:
        self._layout = layout
        self._engine = cache(lambda: open_engine(engine or layout.engine, places=layout.places))
        self._database = cache(lambda: Database(ledger_url(layout)))

    @property
    def root(self) -> Path:
        """The project's folder."""
        return self._layout.root

    @property
    def layout(self) -> Layout:
        """The project's settings and places. It is for wap's own page, and is not a public interface."""
        return self._layout

    @property
    def env(self) -> str | None:
        """The name of the environment whose settings are in force."""
        return self._layout.env

    def table(self, name: str) -> Table:
        """Returns the table with this name. Raises `UsageError` if its contract is missing or broken."""
        self._layout.contract(name)
        return Table(name, self.context)

    def table_names(self) -> list[str]:
        """Returns the names of the tables that have a contract."""
        return self._layout.table_names()

    def contract_files(self) -> dict[str, list[Path]]:
        """Returns each table's contract file. A table that has two is refused when it is used."""
        return self._layout.contract_files()

    def shared_files(self) -> list[Path]:
        """Returns the settings file, and each file that the contracts read so far extend."""
        return self._layout.shared_files()

    def validate(self, *tables: str, parameters: Named = None) -> "list[Validation]":
        """Checks the settings, and then each table's contract and suites. By default it covers every table.

        A table's faults are in its result. A fault in the settings raises `UsageError`.
        """
        from wap.features.onboarding.review import review

        layout = self._layout.at_one_moment()
        layout.require_valid_environments()
        names = tables or layout.table_names()
        return [review(replace(self.context(name), layout=layout), parameters or {}) for name in names]

    def import_odcs(
        self, file: str | os.PathLike[str], *, table: str | None = None, force: bool = False
    ) -> tuple[list[Path], "Import"]:
        """Creates contracts from an ODCS 3 file. Returns the new files, and what could not be carried over."""
        from wap.features.onboarding.import_odcs import import_odcs

        return import_odcs(self._layout, self.context, Path(file), table, force=force)

    @storage_errors
    def suggest(
        self,
        table: str,
        data: Any = None,
        *,
        partition_by: Names = (),
        sensitive: Names = (),
        force: bool = False,
        dry_run: bool = False,
    ) -> "Suggestion":
        """Drafts a contract and a suite that `data` passes. Without `data`, it uses the rows of the table."""
        from wap.features.onboarding.suggest.suggest import suggest

        ctx = self.context(table, open_engine("spark", data.sparkSession) if is_dataframe(data) else None)
        keys, hidden = ([names] if isinstance(names, str) else names for names in (partition_by, sensitive))
        with as_rows(ctx, data) as rows:
            return suggest(ctx, rows, keys, hidden, force=force, dry_run=dry_run)

    @storage_errors
    def run_group(
        self,
        data: Mapping[str, Any],
        *,
        partition: Named = None,
        batch_id: str | None = None,
        mode: str | None = None,
        complete: bool = False,
        parameters: Named = None,
    ) -> list[Report]:
        """Writes and audits several tables, and publishes them only if all pass. Otherwise it raises `Held`.

        `data` maps each table's name to its rows. The options are as for `Table.run`.
        """
        contexts = self._as_group({table: self.table(table)._context(data=rows) for table, rows in data.items()})
        options = WriteOptions(partition, batch_id, mode, complete)
        with notifying_receivers(lambda: contexts), ExitStack() as stack:
            jobs = [Job(ctx, stack.enter_context(as_rows(ctx, data[ctx.name], partition))) for ctx in contexts]
            return unless_held(_in_order(data, pipeline.run(jobs, options, parameters or {})))

    @storage_errors
    def publish_group(self, batches: Mapping[str, str], *, by: str = "", reason: str = "") -> list[Report]:
        """Publishes a staged batch of each table, or nothing if any partition is held.

        `batches` maps each table's name to a batch's id. Give `by` and `reason` to override all that is held.
        """
        contexts = self._as_group({table: self.table(table)._context() for table in batches})
        members = [(ctx, ctx.ledger.batch(batches[ctx.name])) for ctx in contexts]
        decision = Decision(by, reason) if by or reason else None
        with notifying_receivers(lambda: contexts):
            return _in_order(batches, pipeline.publish_group(members, decision))

    @storage_errors
    def gc(self, *tables: str, retention: str | timedelta | None = None, dry_run: bool = False) -> "gc.Collected":
        """Removes batches past their retention, and what interrupted calls left. By default it covers every table."""
        window = None if retention is None else parse_length("retention", retention)
        return gc.collect([self.context(table) for table in tables or self.table_names()], window, dry_run=dry_run)

    def save_questions(self, name: str, *questions: str, analysis: str | None = None, force: bool = False) -> Path:
        """Saves quality questions for `Table.ask(saved=name)`, and returns their file."""
        from wap.features.reading import questionnaires

        return questionnaires.save_questionnaire(self._layout, name, questions, analysis, force=force)

    def saved_questions(self) -> "dict[str, Questionnaire]":
        """Returns the saved quality questions, by name."""
        from wap.features.reading import questionnaires

        return questionnaires.questionnaires(self._layout)

    def watch(self, *tables: str) -> "list[Watched]":
        """Opens incidents for late data, runs the repairs that the policy allows, and sends pending alerts.

        It covers every table by default, and returns a summary for each.
        """
        from wap.api.watch import watch

        names = [self.table(name).name for name in tables] or self.table_names()
        return [watch(self.context(name)) for name in names]

    def _as_group(self, contexts: dict[str, TableContext]) -> list[TableContext]:
        if len(contexts) < 2:
            raise UsageError("A group has two tables or more. For one, use run or publish.")
        for ctx in contexts.values():
            ctx.beside.update(contexts)
        return group.in_reference_order(list(contexts.values()))

    def context(self, table: str, engine: Engine | None = None) -> TableContext:
        """Returns a table's context. It is for wap's own command and page, and is not a public interface."""
        return TableContext(self._layout, table, engine or self._engine(), self._database, EXTENSIONS)


def _in_order(order: Collection[str], reports: Sequence[Report]) -> list[Report]:
    return [report for table in order for report in reports if report.table == table]
