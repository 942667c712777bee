"""Lists what a table's contract comes to, and where each value is stated."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wap.core.contract.documents import Place
from wap.core.contract.layers import Origin, is_under, leaves, map_texts
from wap.core.contract.model import NAMES_AND_SQL, Contract
from wap.core.contract.variables import VARIABLE, without_secrets
from wap.core.model.report import plain

_FREE_FORM = ("parameters", "source")  # a variable here could hold anything, and wap shows it nowhere else


@dataclass(frozen=True)
class StatedValue:
    key: str  # such as rules.positive.mostly
    value: Any
    file: str  # from the project's folder
    line: int
    variables: tuple[str, ...]  # those that it is made from

    def to_json(self) -> dict[str, Any]:
        return dict(plain(vars(self)))


def stated_values(contract: Contract, root: Path, variables: Mapping[str, str]) -> list[StatedValue]:
    """Returns each value that the contract or one of its layers states, with no secret in it."""

    def stated(place: Place, value: Any) -> StatedValue:
        used: list[str] = []

        def shown(text: str, inner: Place) -> str:
            if is_under(inner, NAMES_AND_SQL):
                return text
            used.extend(name for name, _ in VARIABLE.findall(text))
            return without_secrets(text, variables, fill_in=not is_under(inner, _FREE_FORM))

        origin, safe = contract.origin(*place), map_texts(value, shown, place)
        assert isinstance(origin, Origin)
        file = origin.path.relative_to(root) if origin.path.is_relative_to(root) else origin.path
        return StatedValue(".".join(map(str, place)), safe, str(file), origin.line, tuple(dict.fromkeys(used)))

    return [stated(place, value) for place, value in leaves(Contract.merged(contract.layers))]
