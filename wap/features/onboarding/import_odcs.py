"""Imports an Open Data Contract Standard file as contracts and suites that are known to be valid."""

from collections.abc import Callable
from pathlib import Path

from wap.core.contract.documents import parse_json, parse_yaml, read_text
from wap.core.contract.files import save
from wap.core.contract.project import Layout, ResolvedContract
from wap.core.errors import UsageError
from wap.features.onboarding.odcs import Import, convert
from wap.gate.context import TableContext
from wap.gate.validate import problems


def import_odcs(
    layout: Layout, ctx: Callable[[str], TableContext], file: Path, table: str | None, *, force: bool
) -> tuple[list[Path], Import]:
    """Writes the contracts and suites. Returns the files that it made, and what became of each field."""

    def vet(resolved: ResolvedContract) -> str | None:
        return next((problem for _, problem in problems(ctx(resolved.table), resolved, {}, on_engine=True)), None)

    document = (parse_json if file.suffix == ".json" else parse_yaml)(read_text(file), file)
    try:
        result = convert(document, file, layout, vet, table)
        return save(layout, result.files, force=force), result
    except OSError as error:
        raise UsageError(f"Cannot write {error.filename}: {error.strerror}. Mend that, then import again.") from None
