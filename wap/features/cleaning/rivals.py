"""Finds the values that lose to what other sources report for the same thing, and the step that replaces them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from wap.core.column_names import is_source
from wap.core.sql.types import is_number
from wap.features.cleaning.errors import Error, Errors, Kind, Unknown
from wap.features.cleaning.labels import ColumnLabels, Labels
from wap.features.cleaning.reports import Reports
from wap.features.cleaning.sample import Codes, Sample, Series
from wap.features.cleaning.simulation import Edits, groups_of, weighed
from wap.features.cleaning.trust import Claims, Floats
from wap.recipe import Weigh

_POINTS = 100  # of a step's weights, for each unit of log odds
_LEADS = (100, 150, 200, 300, 450, 700)  # the first that is precise enough is taken
_PRECISE = 0.95  # of a step's changes are expected to be right
_CONFIRMED = 2  # labels that show a rival value to be wrong, where nothing else says that there is one right value
_REFUTED = 0.25  # of the labelled rival values, at most, are right
_FEW_VALUES = 10  # among so few, as among grades, sources that differ may each have their own opinion
_PER_THING = 3  # reports on average, without which no majority shows whom to trust
_AMOUNT = re.compile(r"\s*[-+$€£¥₹]?\s*\d[\d.,]*\s*[^\d\s]{0,5}\s*")


@dataclass(frozen=True)
class Rivalry:
    """The outcome for one column."""

    errors: Errors  # all of the column's
    step: Weigh | None = None
    is_open: bool = False  # nothing tells yet which sources to trust


def settle(sample: Sample, reports: Reports, errors: Mapping[str, Errors], labels: Labels) -> dict[str, Rivalry]:
    """Adds the rival values to the disputed columns' errors. They are only suspected, unless a step replaces them."""
    claims = {each.name: Claims(reports, each, labels.of(each.name)) for each in reports.disputed}
    copying = np.sum([each.copying for each in claims.values()], axis=0)
    # A label that calls a source's gap wrong speaks for all that the sources report.
    gaps_are_wrong = any(each.cells[row] is None for each in reports.disputed for row in labels.of(each.name).wrong)
    disputes = {
        name: _Dispute(reports, sample.columns[name], own, errors[name], labels.of(name), gaps_are_wrong)
        for name, own in claims.items()
    }
    return {name: each.settled(sample, copying) for name, each in disputes.items()}


@dataclass(frozen=True)
class _Dispute:
    reports: Reports
    series: Series
    claims: Claims
    errors: Errors
    labels: ColumnLabels
    gaps_are_wrong: bool

    def settled(self, sample: Sample, copying: Codes) -> Rivalry:
        claims, errors = self.claims, self.errors
        suspected = Error(Kind.RIVAL, False, by=(*self.reports.by, self.reports.source.name))
        if (weights := claims.weights(copying)) is None or not (chosen := self._chosen(sample, weights)):
            return Rivalry(
                dict.fromkeys(map(int, claims.rows[claims.outvoted]), suspected) | errors, None, weights is None
            )
        step, edits = chosen
        found = dict.fromkeys(map(int, claims.rows[claims.loses(claims.scores(weights))]), suspected)
        found |= {row: error for row, error in errors.items() if error.kind is not Kind.DEPENDENCY}  # a plain vote's
        for row, meant in edits.items():
            is_parsed_first = row in errors and errors[row].kind in (Kind.MISSING, Kind.DISGUISED, Kind.UNCAST)
            found[row] = replace(errors[row] if is_parsed_first else suspected, sure=True, meant=meant)
        return Rivalry(found, step)

    def _chosen(self, sample: Sample, weights: Floats) -> tuple[Weigh, Edits] | None:
        """Returns the boldest step that is precise enough and changes no cell that is labelled right, and its edits."""
        source, by, cells, labels = self.reports.source, self.reports.by, self.series.cells, self.labels
        fill = self.gaps_are_wrong and not any(cells[row] is None for row in labels.right)
        listed = sorted((str(name), round(_POINTS * each)) for name, each in zip(source.values, weights, strict=True))
        groups = list(groups_of(sample, [sample.columns[name].cells for name in by]))
        chances = self.claims.top(self.claims.chances(self.claims.scores(weights)))
        for lead in _LEADS:
            step = Weigh(
                column=self.series.name, by=by, source=source.name, weights=tuple(listed), lead=lead, fill=fill
            )
            edits = weighed(step, cells, source.cells, groups)
            if not edits or (lead == _LEADS[0] and not self._has_one_truth(edits)):
                return None
            if labels.right.isdisjoint(edits) and chances[self.reports.things[list(edits)]].mean() >= _PRECISE:
                return step, edits
        return None

    def _has_one_truth(self, edits: Edits) -> bool:
        """Tells whether a thing has one right value. Shops' prices and judges' marks differ too, and all are right."""
        series, claims, wrong = self.series, self.claims, self.labels.wrong
        rivals = (row for row in wrong if row in edits and wrong[row] in (Unknown.VALUE, edits[row]))
        confirmed = sum(row not in self.errors or self.errors[row].kind is Kind.DEPENDENCY for row in rivals)
        refuted = len(self.labels.right.intersection(edits))
        if refuted > max(_REFUTED * (confirmed + refuted), 1):
            return False
        if confirmed >= _CONFIRMED:
            return True
        amounts = sum(count for text, count in series.texts.items() if _AMOUNT.fullmatch(text))
        is_amount = is_number(series.type) or 2 * amounts >= series.counts.total()
        is_fact = is_source(self.reports.source.name) and not is_amount and len(series.values) >= _FEW_VALUES
        return is_fact and len(claims.rows) >= _PER_THING * len(np.unique(claims.thing)) and claims.sources_differ
