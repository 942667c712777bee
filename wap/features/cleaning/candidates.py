"""Lists the operations worth trying on a column: those that suit its errors, its type and the contract."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import combinations

from pyarrow import types as kinds

from wap.core.contract.model import Contract
from wap.core.sql.types import is_number, is_time
from wap.features.cleaning.detection import Findings
from wap.features.cleaning.errors import Errors, Kind, Unknown
from wap.features.cleaning.quality import Quality
from wap.features.cleaning.sample import Series, text_of
from wap.features.cleaning.simulation import breached
from wap.recipe import Blank, Impute, Limit, Normalise, Operation, Split, Vote
from wap.recipe.values import MAX_SPELLINGS

_GROUPING_COLUMNS = 3  # columns that are tried as a vote's or an imputation's groups
_ODDS = (2, 4)
_LISTED = 20  # texts or numbers in one step


def candidates(findings: Findings, quality: Quality, name: str) -> list[Operation]:
    series, errors = findings.profile.sample.columns[name], quality.errors[name]
    if not errors or not _may_change(findings, name):
        return []
    found = list(_parsing_steps(findings, series, errors))
    if name.lower() not in map(str.lower, findings.contract.key):  # a guess at a key would make it another row
        found += [findings.weighings[name]] if name in findings.weighings else []
        found += [*_votes(findings, series, errors), *_spellings(series, errors)]
        found += [*_limits(findings, series), *_imputations(findings.contract, quality, series)]
    return list(dict.fromkeys(found))


def _may_change(findings: Findings, name: str) -> bool:
    return name not in findings.profile.sample.partition_by and not findings.contract.is_kept(name)


def _parsing_steps(findings: Findings, series: Series, errors: Errors) -> Iterator[Operation]:
    names = list(findings.profile.sample.columns)
    for into in sorted({error.by[0] for error in errors.values() if error.kind is Kind.MISPLACED}):
        exposes = series.hidden and not findings.contract.is_sensitive(into)
        if names.index(into) > names.index(series.name) and _may_change(findings, into) and not exposes:
            yield Split(column=series.name, into=into)
    if series.hidden:
        return
    if markers := {series.cells[row] for row, error in errors.items() if error.kind is Kind.DISGUISED}:
        texts = sorted({text.strip(" ") for cell in markers if (text := text_of(cell))})
        numbers = sorted(int(cell) for cell in markers if text_of(cell) is None)
        yield Blank(column=series.name, texts=tuple(texts[:_LISTED]), numbers=tuple(numbers))
    if extract := findings.extractions[series.name]:
        yield extract


def _votes(findings: Findings, series: Series, errors: Errors) -> Iterator[Operation]:
    """Yields votes within groups. A vote over a whole column would take a later batch's new category for a typo."""
    voted = (error for error in errors.values() if error.kind not in (Kind.MISPLACED, Kind.RIVAL))
    pointing = Counter(by for error in voted for by in error.by if (by, series.name) in findings.conflicts.explaining)
    # Columns that point out about as many errors are ranked by how firmly they determine this one.
    firm = [each.by.name for each in findings.conflicts.of[series.name] if each.by.name in pointing]
    grouping = list(dict.fromkeys([*firm[:1], *(by for by, _ in pointing.most_common(_GROUPING_COLUMNS))]))[
        :_GROUPING_COLUMNS
    ]
    groups: list[Sequence[str]] = [*([by] for by in grouping), *combinations(grouping, 2)]
    groups += [(by, other) for by in grouping for other in findings.conflicts.explaining[by, series.name][:2]]
    for by in groups:
        for typos in (True, False):
            yield from (Vote(column=series.name, by=tuple(by), odds=odds, typos=typos) for odds in _ODDS)


def _spellings(series: Series, errors: Errors) -> Iterator[Operation]:
    pairs = Counter((series.cells[row], error.meant) for row, error in errors.items() if error.kind is Kind.TYPO)
    if not pairs:
        return
    for case in (None, "lower", "upper"):
        yield Normalise(column=series.name, trim=True, case=case)
    # A table of spellings is right only for a text that always means the same.
    always = [pair for pair, count in pairs.most_common() if 2 * count > series.counts[pair[0]]]
    if always and not series.hidden:
        yield Normalise(column=series.name, spellings=tuple(sorted(always[:MAX_SPELLINGS])))


def _limits(findings: Findings, series: Series) -> Iterator[Operation]:
    """Yields limits for only the sides that are broken, so that a first breach of another still holds its partition."""
    if not is_number(series.type):
        return
    stated = findings.stated[series.name].limits
    meant = (error.meant for error in findings.profile.cells[series.name].values() if error.kind is Kind.UNCAST)
    values = [*series.values, *(value for value in meant if value not in (None, Unknown.VALUE))]
    limits = {side: at for side, at in stated.items() if any(breached({side: at}, v) is not None for v in values)}
    if not limits:
        return
    fits = not kinds.is_integer(series.type) or not any(bound % 1 for bound in limits.values())
    for to in ("null", "nearest")[: 1 + fits]:
        with suppress(ValueError):  # limits that leave no value, or no nearest one
            yield Limit.model_validate({"column": series.name, "to": to, **limits})


def _imputations(contract: Contract, quality: Quality, series: Series) -> Iterator[Operation]:
    if (allowed := contract.imputation(series.name)) is None:
        return
    is_ordered = is_number(series.type) or is_time(series.type)
    if allowed.by != "best":
        yield from [Impute(column=series.name)] * (is_ordered or allowed.by != "median")
        return
    for within in ((), *((by,) for by in quality.peers(series.name)[:_GROUPING_COLUMNS])):
        yield from [Impute(column=series.name, by="median", within=within)] * is_ordered
        yield Impute(column=series.name, by="mode", within=within)
