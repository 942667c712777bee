"""Decides which values may not be shown: the sensitive ones, and those in other columns that look like them."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa
from pyarrow import types as kinds

from wap.core.contract.paths import WHOLE, Path, below, paths_in
from wap.core.model.cells import as_text
from wap.core.model.report import HIDDEN
from wap.core.privacy.forms import PERSONAL, Personal, form_of, leaves
from wap.core.sql.values import python_values

Samples = Callable[[], Sequence[pa.Table]]
_QUOTED = re.compile(r"""(?<!\w)(?:'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)")""")


@dataclass(frozen=True)
class _Known:
    values: frozenset[Any]
    forms: frozenset[str]

    @classmethod
    def of(cls, values: Iterable[Any]) -> "_Known":
        distinct = frozenset(values)
        return cls(distinct, frozenset(filter(None, map(form_of, distinct))))


class Secrets:
    """A table's sensitive values, learnt from samples of the table and of the batch that are read on first use.

    A *stray* is a value outside the sensitive columns that has the form of theirs, as after a swap of two columns.
    """

    def __init__(self, sensitive: Sequence[str] = (), published: Samples = tuple, sent: Samples = tuple) -> None:
        self.sensitive, self._read_published, self._read_sent = tuple(sensitive), published, sent
        self._usual: dict[str, tuple[_Known, frozenset[str]]] = {}

    def __bool__(self) -> bool:
        return bool(self.sensitive)

    def is_stray(self, column: str, value: Any) -> bool:
        """Tells whether a plain value of a column that is not sensitive must be hidden all the same."""
        if not self:
            return False
        if self.personal_kind(value):
            return True
        if (form := form_of(value)) not in self._secret.forms:
            return False
        published, usual_forms = self._usual_in(column)
        if value in published.values:
            return False
        # Text can be told from a column's own values one by one, where numbers and times can only by their form.
        is_new_text = isinstance(value, str) and bool(published.values)
        return is_new_text or form not in usual_forms or (isinstance(value, str) and value in self._secret.values)

    def is_tainted(self, column: str, values: Iterable[Any]) -> bool:
        """Tells whether some of these values are strays that are plainly out of place, so that none should be shown."""
        return bool(self) and any(
            self.is_stray(column, value)
            and (self.personal_kind(value) or form_of(value) not in self._usual_in(column)[1])
            for value in set(leaves(list(values)))
        )

    def personal_kind(self, value: Any) -> Personal | None:
        if not (self and isinstance(value, str)):
            return None
        return next((kind for kind in PERSONAL if re.search(kind.pattern, value) and kind in self.guarded), None)

    def masked(self, column: pa.Field, value: Any, paths: Collection[Path]) -> Any:
        """Returns a column's value with a mask for its parts at `paths`, and for each stray in the rest."""
        return self._masked(column.name, column.type, value, paths) if self or paths else value

    def redacted(self, text: str) -> str:
        """Returns a message with a mask for each personal value in it, and for each quoted sensitive one."""
        if not self:
            return text
        for kind in PERSONAL:
            if re.search(kind.pattern, text) and kind in self.guarded:
                text = re.sub(kind.pattern, HIDDEN, text)
        return _QUOTED.sub(lambda found: HIDDEN if (found[1] or found[2]) in self._secret.values else found[0], text)

    def redacted_error(self, text: str) -> str:
        """Redacts an error. As it may quote any value of a source, quoted values are also hidden by their form."""

        def judged(quoted: re.Match[str]) -> str:
            value = quoted[1] or quoted[2] or ""
            return HIDDEN if form_of(value) in self._secret.forms or "@" in value else quoted[0]

        return _QUOTED.sub(judged, self.redacted(text)) if self else text

    @cached_property
    def kinds(self) -> Sequence[Personal]:
        """The kinds of personal value that the sensitive columns have, going by their names or their values."""
        texts = "\n".join(value for value in self._secret.values if isinstance(value, str))
        names = " ".join(self.sensitive).lower()
        return [kind for kind in PERSONAL if re.search(kind.column, names) or re.search(kind.pattern, texts)]

    @cached_property
    def guarded(self) -> Sequence[Personal]:
        """The kinds that are hidden in every column: all of them, until published values can reveal a swap."""
        return self.kinds if any(True for _ in self._sensitive_values(self._published)) else PERSONAL

    def published_values(self, column: str) -> Collection[Any]:
        return self._usual_in(column)[0].values

    @cached_property
    def _published(self) -> Sequence[pa.Table]:
        return self._read_published()

    @cached_property
    def _sent(self) -> Sequence[pa.Table]:
        return self._read_sent()

    @cached_property
    def _secret(self) -> _Known:
        return _Known.of(self._sensitive_values([*self._published, *self._sent]))

    def _sensitive_values(self, samples: Sequence[pa.Table]) -> Iterator[Any]:
        return (value for path in self.sensitive for value in _values_of(samples, path))

    def _usual_in(self, column: str) -> tuple[_Known, frozenset[str]]:
        """Returns a column's published values and its usual forms. With none, that is the form of most sent values."""
        if column not in self._usual:
            published = _Known.of(_values_of(self._published, column))
            forms = published.forms
            if not published.values:
                sent = [form_of(value) or "" for value in _values_of(self._sent, column)]
                forms = frozenset(form for form in set(sent) if 2 * sent.count(form) > len(sent))
            self._usual[column] = published, forms
        return self._usual[column]

    def _masked(self, column: str, type_: pa.DataType | None, value: Any, paths: Collection[Path]) -> Any:
        """Masks a value, which may be as JSON stored it, or not of `type_`. `type_` tells a map from a struct."""
        if WHOLE in paths:
            return HIDDEN
        if type_ is not None and kinds.is_map(type_) and isinstance(value, Mapping | list):
            return [
                (self._masked(column, None, key, ()), self._masked(column, type_.item_type, item, paths))
                for key, item in (value.items() if isinstance(value, Mapping) else value)
            ]
        if isinstance(value, Mapping):
            inner = {field.name: field.type for field in type_} if type_ and kinds.is_struct(type_) else {}
            return {
                name: self._masked(f"{column}.{name}", inner.get(name), item, below(paths, name))
                for name, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [self._masked(column, getattr(type_, "value_type", None), item, paths) for item in value]
        return HIDDEN if value is not None and (paths or self.is_stray(column, value)) else value


def _values_of(samples: Sequence[pa.Table], name: str) -> Iterator[Any]:
    """Yields the plain values of a column, or of the field at a dotted path."""
    for sample in samples:
        for field, column in zip(sample.schema, sample.columns, strict=True):
            if paths := paths_in(field, [name]):
                yield from (leaf for value in python_values(column) for leaf in _at(value, paths))


def _at(value: Any, paths: Collection[Path]) -> Iterator[Any]:
    """Yields the plain values at or below `paths`."""
    if WHOLE in paths:
        yield from leaves(value)
    elif isinstance(value, Mapping):
        for name, item in value.items():
            yield from _at(item, below(paths, name))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _at(item, paths)


def masked_type(type_: pa.DataType, paths: Collection[Path]) -> pa.DataType:
    """Returns the type that holds a masked value, in which each sensitive part is text."""
    if WHOLE in paths:
        return pa.string()
    if not paths:
        return type_
    if kinds.is_struct(type_):
        return pa.struct([field.with_type(masked_type(field.type, below(paths, field.name))) for field in type_])
    if kinds.is_map(type_):
        return pa.map_(type_.key_type, masked_type(type_.item_type, paths))
    return pa.list_(masked_type(type_.value_type, paths))


def fitted(value: Any, type_: pa.DataType) -> Any:
    """Returns a masked value as the type can hold it, with null for each mask where the type is not text."""
    if value is None or kinds.is_string(type_):
        return value if value is None or isinstance(value, str) else as_text(value)
    if isinstance(value, str):
        return None
    if kinds.is_struct(type_):
        return {field.name: fitted(value[field.name], field.type) for field in type_}
    if kinds.is_map(type_):
        entries = ((fitted(key, type_.key_type), fitted(item, type_.item_type)) for key, item in value)
        return [entry for entry in entries if entry[0] is not None]
    return [fitted(item, type_.value_type) for item in value] if isinstance(value, list) else value
