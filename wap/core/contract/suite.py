"""Reads a Great Expectations suite file, as 1.x or 0.18 saves it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from wap.core.contract.documents import parse_json
from wap.core.errors import UsageError

_SEVERITIES = ("critical", "warning", "info")
_RENAMED = {  # since 0.18
    "expect_column_pair_values_A_to_be_greater_than_B": "expect_column_pair_values_a_to_be_greater_than_b",
    "expect_multicolumn_values_to_be_unique": "expect_select_column_values_to_be_unique_within_record",
}


@dataclass(frozen=True)
class Expectation:
    type: str
    kwargs: Mapping[str, Any]
    severity: str
    place: str  # its file and its number there, for messages


@dataclass(frozen=True)
class Suite:
    name: str
    expectations: tuple[Expectation, ...]
    parameters: Mapping[str, Any]


def parse_suite(name: str, text: str, path: Path) -> Suite:
    if not text.strip():
        raise UsageError(f"{path} is empty. Save the suite again, or take {name} out of the contract's suites.")
    content = parse_json(text, path)
    if not isinstance(content, dict) or not isinstance(content.get("expectations"), list):
        raise UsageError(f'{path} has no "expectations" list. Save the suite from Great Expectations again.')
    numbered = enumerate(content["expectations"], start=1)
    expectations = tuple(_expectation(stated, f"{path}, expectation {number}") for number, stated in numbered)
    parameters = content.get("suite_parameters") or content.get("evaluation_parameters") or {}
    if not isinstance(parameters, dict):
        raise UsageError(f'{path}: "suite_parameters" must map names to values. Mend the file.')
    return Suite(name, expectations, parameters)


def _expectation(stated: Any, place: str) -> Expectation:
    fields = stated if isinstance(stated, dict) else {}
    type_, kwargs = fields.get("type") or fields.get("expectation_type"), fields.get("kwargs", {})
    if not isinstance(type_, str) or not isinstance(kwargs, dict):
        raise UsageError(f'{place}: it needs a "type" and a mapping of "kwargs". Mend the file.')
    severity = str(fields.get("severity") or kwargs.get("severity") or "critical").lower()
    if severity not in _SEVERITIES:
        raise UsageError(f"{place}: the severity {severity} is unknown. Use one of {', '.join(_SEVERITIES)}.")
    return Expectation(_RENAMED.get(type_, type_), kwargs, severity, place)
