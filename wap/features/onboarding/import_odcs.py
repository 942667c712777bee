"""Import: an Open Data Contract Standard file becomes contracts and suites that are known to be valid."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from wap.core.contract.documents import parse_json, parse_yaml, read_text
from wap.core.contract.files import save
from wap.core.contract.project import Layout, ResolvedContract
from wap.core.errors import UsageError
from wap.features.onboarding.odcs import Destination, Import, convert, is_free
from wap.gate.context import TableContext
from wap.gate.validate import problems


def import_odcs(
    layout: Layout, ctx: Callable[[str], TableContext], file: Path, table: str | None, *, force: bool
) -> tuple[list[Path], Import]:
    """Returns the files that it made, and what became of each field."""

    def vet(terms: ResolvedContract) -> str | None:
        return next((problem for _, problem in problems(ctx(terms.table), terms, {}, on_engine=True)), None)

    document = (parse_json if file.suffix == ".json" else parse_yaml)(read_text(file), file)
    try:
        result = convert(document, file, Destination(layout.table_names(), vet, partial(is_free, layout)), table)
        return save(layout, result.files, force=force), result
    except OSError as error:
        raise UsageError(f"Cannot write {error.filename}: {error.strerror}. Mend that, then import again.") from None
