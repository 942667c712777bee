"""Works out the change to a table's intake that would fit a source's new shape."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from wap.core.contract.imputation import IMPUTED
from wap.core.model.report import Kind
from wap.core.model.shape import Shape
from wap.core.sql.types import find_field, type_name
from wap.features.diagnosis.case import Case
from wap.features.diagnosis.renames import renamings
from wap.features.diagnosis.schema import retyping
from wap.recipe import Add, Recipe, Rename
from wap.recipe.intake import Adaptation


@dataclass(frozen=True)
class ProposedAdaptation:
    adaptation: Adaptation = field(default_factory=Adaptation)
    objection: str | None = None
    caution: str | None = None


def propose_adaptation(case: Case, shape: Shape, dates: Collection[Sequence[str]]) -> ProposedAdaptation:
    """Returns the adaptation. `dates` has, for each column that did not cast, the patterns that would read it all."""
    parts = [*_names(case), *_types(case, shape), *map(_dates, dates)]
    mapping = Recipe(tuple(operation for part in parts for operation in part.adaptation.mapping))
    adaptation = Adaptation(mapping, tuple(dict.fromkeys(each for part in parts for each in part.adaptation.dates)))
    objection = next((part.objection for part in parts if part.objection), None)
    return ProposedAdaptation(adaptation, objection, "; ".join(part.caution for part in parts if part.caution) or None)


def _names(case: Case) -> Iterator[ProposedAdaptation]:
    found, contract = renamings(case), case.contract
    for each in found:
        doubt = f"{each.sent} may not be {each.old}: {each.against[0]}" if each.against else None
        advice = f"{doubt}. If it is, begin the contract's recipe with that rename" if each.is_a_guess else None
        if contract.is_sensitive(each.sent) and not contract.is_sensitive(each.old):
            advice = f"{each.sent} is sensitive, and {each.old} is not. List {each.old} under sensitive"
        slight = f"only its profile says that {each.sent} is {each.old}" if each.is_by_profile else None
        yield ProposedAdaptation(Adaptation(Recipe.of(Rename(column=each.sent, to=each.old))), advice, doubt or slight)
    needed = {name.lower() for name in (*contract.columns, *contract.key)}
    for lost in (f for f in case.expected if not find_field(case.schema, f.name)):
        if lost.name != IMPUTED and all(lost.name != each.old for each in found):
            objection = f"the contract requires {lost.name}" if lost.name.lower() in needed else None
            caution = f"{lost.name} would be null from now on, though the source may have lost it by a fault"
            yield ProposedAdaptation(
                Adaptation(Recipe.of(Add(column=lost.name, type=type_name(lost.type)))), objection, caution
            )


def _types(case: Case, shape: Shape) -> Iterator[ProposedAdaptation]:
    sent = {each.known_as: each.type for each in shape.columns}
    for check in (each for each in case.checks if each.holds and each.column):
        if check.kind is Kind.SCHEMA and (fix := retyping(case, check)):
            yield ProposedAdaptation(Adaptation(fix.recipe), fix.objection)
        elif check.kind is Kind.CAST and _has_outgrown(case.schema.field(check.column), sent.get(check.column or "")):
            yield ProposedAdaptation(
                objection=f"{check.column} has widened to {sent[check.column or '']}, and no recipe can fit that into "
                "the table. State a wider type under columns, as the hold advises, and send the rows again. Or "
                "rewrite the table with that type, and run wap recheck"
            )


def _has_outgrown(staged: pa.Field, sent: str | None) -> bool:
    return sent not in (None, "string", type_name(staged.type))


def _dates(patterns: Sequence[str]) -> ProposedAdaptation:
    if patterns[1:]:
        return ProposedAdaptation(
            objection=f"its dates may be {' or '.join(patterns)}. State which under format in the contract"
        )
    # A source that has shown its order keeps it, however it writes the year.
    other = patterns[0].replace("%Y", "%y") if "%Y" in patterns[0] else patterns[0].replace("%y", "%Y")
    return ProposedAdaptation(Adaptation(dates=(patterns[0], other)))
