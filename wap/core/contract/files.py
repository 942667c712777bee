"""Writes contracts and suites into a project."""

from contextlib import ExitStack
from pathlib import Path

from wap.core.contract.project import CONTRACTS, Layout
from wap.core.errors import UsageError


def save(layout: Layout, files: dict[Path, str], *, force: bool) -> list[Path]:
    """Writes the files and returns those that changed. It replaces none until all have a temporary copy."""
    contents = {_place(layout, path): text.encode() for path, text in files.items()}
    changed = [path for path, content in contents.items() if not path.exists() or path.read_bytes() != content]
    for path in changed:
        for other in path.parent.glob("*"):
            if other != path and other.name.lower() in (path.name.lower(), f"{path.stem.lower()}.yaml"):
                raise UsageError(f"{other} exists, and {path.name} would clash with it. Rename or remove it.")
    if not force and (differing := [str(path) for path in changed if path.exists()]):
        raise UsageError(f"This would change {', '.join(differing)}. Nothing was written. Add --force to replace.")
    with ExitStack() as cleanup:
        pending = {path: path.with_name(f".{path.name}.new") for path in changed}
        for path, temporary in pending.items():
            path.parent.mkdir(exist_ok=True)
            cleanup.callback(temporary.unlink, missing_ok=True)
            temporary.write_bytes(contents[path])
        for path in reversed(changed):  # a suite before the contract that names it
            pending[path].replace(path)
    return changed


def _place(layout: Layout, path: Path) -> Path:
    """Returns where a file goes. A contract in a subfolder is replaced there, as a second file would clash with it."""
    if path.parent == CONTRACTS and (own := layout.contract_file(path.stem)).parent != layout.root / CONTRACTS:
        return own
    return layout.root / path
