"""A draft, and the text of its two files."""

import io
import json
import uuid
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from wap.core.contract.model import Contract
from wap.core.contract.project import ResolvedContract
from wap.core.contract.suite import Suite, parse_suite
from wap.core.printable import printable
from wap.features.onboarding.suggest.expectations import Saved

_LINE_CHARACTERS = 2**30  # a folded line of SQL is hard to read and to edit
_HAS_ROWS = {"type": "expect_table_row_count_to_be_between", "kwargs": {"min_value": 1}, "severity": "critical"}


@dataclass(frozen=True)
class Addition:
    """A value for one key of the contract. It joins what the key has, unless it `replaces` that."""

    key: str
    value: list[str] | dict[str, Any]
    comment: str
    replaces: bool = False


@dataclass(frozen=True)
class Draft:
    table: str
    contract_path: Path
    suite_path: Path
    stated: str  # the contract that the table has, which keeps its keys and its comments
    other_suites: tuple[Suite, ...]
    parse: Callable[[str, Path], Contract]  # reads a contract's text, with all that it inherits
    additions: tuple[Addition, ...] = ()
    expectations: tuple[Saved, ...] = ()

    def plus(self, *additions: Addition) -> Self:
        return replace(self, additions=(*self.additions, *additions))

    def without(self, positions: Collection[int]) -> Self:
        return replace(self, expectations=tuple(e for i, e in enumerate(self.expectations) if i not in positions))

    @property
    def files(self) -> dict[Path, str]:
        return {self.contract_path: self._contract_text(), self.suite_path: self._suite_text()}

    @property
    def resolved(self) -> ResolvedContract:
        """The contract and its suites, its own last. They are parsed from the text, so what is judged is written."""
        contract = self.parse(self._contract_text(), self.contract_path)
        suite = parse_suite(self.suite_path.stem, self._suite_text(), self.suite_path)
        return ResolvedContract(self.table, contract, (*self.other_suites, suite), "")

    def _contract_text(self) -> str:
        yaml, text = YAML(pure=True), io.StringIO()
        yaml.width, yaml.preserve_quotes = _LINE_CHARACTERS, True
        document = yaml.load(self.stated) or CommentedMap()
        document.fa.set_block_style()
        inherited = self.parse(self.stated, self.contract_path).content
        for each in self.additions:
            if isinstance(each.value, list) and each.key not in document and inherited.get(each.key):
                document[each.key] = _node(inherited[each.key])  # a list of its own would replace that
            had, value = None if each.replaces else document.get(each.key), _node(each.value)
            if isinstance(had, dict):
                had.update(value)
            elif isinstance(had, list):
                had.extend(value)
            else:
                document[each.key] = _node([had, *value]) if isinstance(had, str) else value
            document.yaml_set_comment_before_after_key(each.key, before=printable(each.comment))
        yaml.dump(document, text)
        return text.getvalue()

    def _suite_text(self) -> str:
        name = self.suite_path.stem
        # Great Expectations finds what it saved by id. These are derived, so that the same draft is the same file.
        saved = [{**each, "id": _id(name, each), "meta": {}} for each in self.expectations or [_HAS_ROWS]]
        suite = {"name": name, "id": _id(name), "expectations": saved, "meta": {}, "notes": "Drafted by wap suggest."}
        return json.dumps(suite, indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def _id(*parts: object) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, json.dumps(parts)))


def _node(value: Any) -> Any:
    if isinstance(value, dict):
        return CommentedMap({_node(key): _node(item) for key, item in value.items()})
    if isinstance(value, list):
        items = CommentedSeq(map(_node, value))
        items.fa.set_flow_style()
        return items
    return DoubleQuotedScalarString(value) if isinstance(value, str) and not value.isidentifier() else value
