"""The calls for the first day with a contract or a table."""

from pathlib import Path
from typing import Any

from wap.api.calls import Calls, File, Named, notifies_receivers, storage_errors
from wap.core.model.report import Report
from wap.features.cleaning.propose_updates import Updates, proposed_updates
from wap.features.onboarding import adopt, backtest, shadow
from wap.features.onboarding.backtest_report import Backtest
from wap.gate import validate


class StartingCalls(Calls):
    def validate(self, *, parameters: Named = None) -> int:
        """Raises `UsageError` for a broken contract or suite, and otherwise returns the number of checks."""
        return validate.validate(self._context(), parameters or {}, on_engine=True)

    @notifies_receivers
    def adopt(self) -> Report:
        """Profiles and signals, as they stand, the partitions of the Delta table that have no signal."""
        return adopt.adopt(self._context())

    @notifies_receivers
    def shadow(self, *, again: bool = False, parameters: Named = None) -> Report:
        """Audits what others have written since the last call, and holds nothing. `again` adds those that failed."""
        return shadow.shadow(self._context(), parameters or {}, again=again)

    @storage_errors
    def backtest(
        self, data: Any = None, *, contract: File = None, last: int | None = None, parameters: Named = None
    ) -> Backtest:
        """What the contract, or the one in the file `contract`, would have held of `data` or else of the table."""
        ctx = self._context(data=data)
        if contract is not None:
            ctx = ctx.under(ctx.layout.resolve(self.name, Path(contract)))
        return backtest.backtest(ctx, data, last, parameters or {})

    @storage_errors
    def updates(self) -> Updates:
        """New limits and values for the assertions that the latest partition has moved past. Nothing is changed."""
        return proposed_updates(self._context())
