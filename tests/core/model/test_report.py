"""The kind that is inferred for a result which an earlier release stored without one."""

import pytest

from wap.core.model.report import CheckResult, Kind


@pytest.mark.parametrize(
    ("name", "cause", "evidence", "kind"),
    [
        ("anomaly", "unknown", {"metric": "rows"}, Kind.ANOMALY),  # more rows than usual
        ("anomaly", None, {}, Kind.ANOMALY),
        ("recipe", "rule_violation", {"usual": None}, Kind.RECIPE),  # a quarantine step
        ("recipe", "rule_violation", {}, Kind.RULE),
        ("joining", "schema_change", {}, Kind.JOINING),
        ("joining", "unknown", {}, Kind.RULE),
        ("references", "rule_violation", {}, Kind.REFERENCES),
        ("table constraint", "rule_violation", {}, Kind.CONSTRAINT),
        ("cast", "unknown", {}, Kind.CAST),
        ("positive", "rule_violation", {}, Kind.RULE),
        ("expect_column_to_exist", None, {}, Kind.EXPECTATION),
    ],
)
def test_a_stored_result_gets_its_kind_and_keeps_its_name(name, cause, evidence, kind):
    stored = {"check": name, "column": None, "status": "fail", "message": "", "cause": cause, "evidence": evidence}
    result = CheckResult.from_json(stored)
    assert (result.kind, result.check) == (kind, name)
