"""The call that searches for a cleaning recipe."""

import os
from pathlib import Path
from typing import Any

from wap.api.calls import Calls, Named
from wap.api.outcomes import storage_errors
from wap.features.cleaning import clean
from wap.features.cleaning.outcome import Cleaning

File = str | os.PathLike[str] | None


class CleaningCalls(Calls):
    @storage_errors
    def clean(
        self,
        data: Any,
        *,
        out: File = None,
        errors: File = None,
        save: bool = False,
        force: bool = False,
        partition: Named = None,
    ) -> Cleaning:
        """The best recipe. `out` gets its rows, `errors` the error profile, and `save` puts it in recipes/."""
        keeping = clean.Keeping(Path(out) if out else None, Path(errors) if errors else None, save, force)
        return clean.clean(self._context(data=data), data, partition, keeping)
