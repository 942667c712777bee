"""Finds the layers of a contract: the project's defaults, the files that it extends, and its own."""

from collections.abc import Callable, Mapping
from pathlib import Path

from wap.core.contract.documents import as_list, read_text
from wap.core.contract.layers import Layer
from wap.core.contract.variables import expand
from wap.core.errors import UsageError, did_you_mean

_MOST_LEVELS = 20  # of files that extend each other; a real project has two or three


def with_extended(own: Layer, root: Path, variables: Mapping[str, str], note: Callable[[Path], None]) -> list[Layer]:
    """Returns the files that a contract extends at any remove, and then itself. `note` is told each path it tries."""
    found: dict[Path, Layer] = {}

    def visit(layer: Layer, chain: tuple[Path, ...]) -> None:
        origin, stated = layer.origin("extends"), layer.content.get("extends")
        for name in () if stated is None else as_list(stated):
            if not (isinstance(name, str) and name and name.isprintable()):
                raise UsageError(f"{origin}: extends names a file, such as shared/daily.yml, or has a list of them.")
            path = _find(expand(name, origin, variables), layer, root, note)
            if path in chain:
                circle = " extends ".join(each.name for each in (*chain[chain.index(path) :], path))
                raise UsageError(f"{origin}: extends goes round in a circle, as {circle}. Take one of them out.")
            if len(chain) > _MOST_LEVELS:
                raise UsageError(f"{origin}: extends goes past the limit of {_MOST_LEVELS} files deep. Merge some.")
            if path not in found:
                visit(Layer.parse(path, read_text(path)), (*chain, path))
        found[chain[-1]] = layer

    if "extends" not in own.content:
        return [own]
    visit(own, (own.path.resolve(),))
    return list(found.values())


def _find(name: str, layer: Layer, root: Path, note: Callable[[Path], None]) -> Path:
    """Returns the file that a name means: one beside the file that states it, or one from the project's folder."""
    tried = list(dict.fromkeys((folder / name).resolve() for folder in (layer.path.parent, root)))
    for path in tried:
        note(path)
    match [path for path in tried if path.is_file()]:
        case [path]:
            return path
        case [beside, other]:
            raise UsageError(f"{layer.origin('extends')}: {name} could be {beside} or {other}. Rename one.")
    near = [each.name for path in tried for each in path.parent.glob("*.y*ml")]
    advice = did_you_mean(Path(name).name, near) or " Give its path from this file's folder, or from the project's."
    raise UsageError(f"{layer.origin('extends')}: it extends {name}, but there is no such file.{advice}")
