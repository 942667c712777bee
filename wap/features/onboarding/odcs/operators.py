"""The operators that compare a quality rule's number."""

from dataclasses import dataclass
from typing import Any, Self

from wap.core.sql.text import all_of, literal
from wap.features.onboarding.odcs.fields import Part, Uncarried
from wap.features.onboarding.odcs.types import number

_SIGNS = {
    "mustBe": "=",
    "mustNotBe": "<>",
    "mustBeGreaterThan": ">",
    "mustBeGreaterOrEqualTo": ">=",
    "mustBeLessThan": "<",
    "mustBeLessOrEqualTo": "<=",
}
OPERATORS = (*_SIGNS, "mustBeBetween", "mustNotBeBetween")


@dataclass(frozen=True)
class Limits:
    """The comparisons that must all hold. ODCS leaves the ends out of "between", so they are in "not between"."""

    signs: tuple[tuple[str, Any], ...] = ()
    outside: tuple[float, float] | None = None

    @classmethod
    def of(cls, rule: Part, *, flags: bool = False) -> Self:
        """Reads a rule's operators. With `flags`, true and false can be compared too."""
        stated = [(sign, rule.get(key)) for key, sign in _SIGNS.items() if key in rule]
        signs = [(sign, limit if flags and isinstance(limit, bool) else number(limit)) for sign, limit in stated]
        if between := _ends(rule, "mustBeBetween"):
            signs += zip("><", between, strict=True)
        limits = cls(tuple(signs), _ends(rule, "mustNotBeBetween"))
        if limits == cls():
            raise Uncarried("it has no operator, such as mustBe")
        return limits

    @property
    def ceiling(self) -> tuple[float, bool] | None:
        """The upper limit and whether the limit itself fails, where a count need only stay low."""
        match self.signs, self.outside:
            case ([("<" | "<=" as sign, limit)], None):
                return limit, sign == "<"
            case ([("=", 0)], None):
                return 0, False
        return None

    def allow_none(self, *, percent: bool) -> bool:
        """Tells whether only a count of zero passes."""
        return self.ceiling == (0, False) or (self.ceiling == (1, True) and not percent)

    def sql(self, value: str, scale: str = "") -> str:
        tests = [f"{value} {sign} {literal(limit)}{scale}" for sign, limit in self.signs]
        if self.outside:
            low, high = map(literal, self.outside)
            tests.append(f"{value} <= {low}{scale} OR {value} >= {high}{scale}")
        return all_of(tests)


def _ends(rule: Part, key: str) -> tuple[float, float] | None:
    if (ends := rule.get(key, list)) is None:
        return None
    if len(ends) != 2 or number(ends[0]) >= number(ends[1]):
        raise Uncarried(f"{key} must be two numbers, the smaller first")
    return ends[0], ends[1]
