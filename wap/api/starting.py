"""The methods that set up a contract, or take over an existing table."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wap.api.calls import Calls, File, Named, notifies_receivers, storage_errors
from wap.core.errors import UsageError
from wap.core.model.report import Report
from wap.features.reading.query_source import as_rows

if TYPE_CHECKING:
    from wap.features.cleaning.propose_updates import Updates
    from wap.features.onboarding.backtest_report import Backtest
    from wap.features.onboarding.stated_values import StatedValue

log = logging.getLogger(__name__)


class StartingCalls(Calls):
    def validate(self, *, parameters: Named = None) -> int:
        """Checks the contract and its suites, and returns the number of checks. Raises `UsageError` for a fault."""
        from wap.features.onboarding.review import review

        found = review(self._context(), parameters or {})
        for warning in found.warnings:
            log.warning("%s", warning)
        if found.errors:
            raise UsageError("\n".join(found.errors))
        return found.checks

    def stated_values(self) -> "list[StatedValue]":
        """Returns each value of the contract, inherited or its own, with its file and line. It has no secret."""
        from wap.features.onboarding.stated_values import stated_values

        ctx = self._context()
        return stated_values(ctx.contract, ctx.layout.root, ctx.layout.variables)

    @notifies_receivers
    def adopt(self) -> Report:
        """Takes over an existing table: profiles and signals each partition that has no signal, unchecked."""
        from wap.features.onboarding import adopt

        return adopt.adopt(self._context())

    @notifies_receivers
    def shadow(self, *, again: bool = False, parameters: Named = None) -> Report:
        """Audits what others wrote since the last call, and holds nothing. `again` also audits earlier failures."""
        from wap.features.onboarding import shadow

        return shadow.shadow(self._context(), parameters or {}, again=again)

    @storage_errors
    def backtest(
        self, data: Any = None, *, contract: File = None, last: int | None = None, parameters: Named = None
    ) -> "Backtest":
        """Shows what the contract would have held of `data`, or else of the table's own rows. It stores nothing.

        `contract` is a file to try in place of the table's contract. `last` keeps to that many of the latest
        partitions.
        """
        from wap.features.onboarding import backtest

        ctx = self._context(data=data)
        if contract is not None:
            ctx = ctx.with_contract(ctx.layout.resolve(self.name, Path(contract)))
        with as_rows(ctx, data) as rows:
            return backtest.backtest(ctx, rows, last, parameters or {})

    @storage_errors
    def updates(self) -> "Updates":
        """Proposes new limits and value sets where the latest partition no longer fits them. It changes nothing."""
        from wap.features.cleaning.propose_updates import proposed_updates

        return proposed_updates(self._context())
