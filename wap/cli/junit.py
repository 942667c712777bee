"""Saves results as JUnit XML, which CI servers show as tests."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from typer import Option

from wap.core.errors import UsageError
from wap.core.printable import printable

if TYPE_CHECKING:
    from wap.core.model.report import Report
    from wap.features.onboarding.review import Validation

JUnit = Annotated[Path | None, Option("--junit", metavar="FILE.xml", help="Also save the results as JUnit XML.")]
_OUTCOMES = {"fail": "failure", "error": "error", "skipped": "skipped", "warn": "system-out"}
_COUNTS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


class Case(NamedTuple):
    suite: str
    name: str
    notes: Sequence[tuple[str, str]] = ()  # each an element, such as failure, with its text


def require_savable(path: Path | None) -> None:
    """Refuses a file that could not be written, or that is not for XML, before any work is done."""
    if path is None:
        return
    if path.suffix.lower() != ".xml" or path.is_dir():
        raise UsageError(f"Cannot save JUnit XML to {path}. Name an .xml file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)  # or a call that fails would leave the last one's results


def of_validations(results: Iterable["Validation"]) -> Iterator[Case]:
    for each in results:
        notes = (("failure", "\n".join(each.errors)), ("system-out", "\n".join(each.warnings)))
        yield Case("wap validate", each.table, [note for note in notes if note[1]])


def of_report(report: "Report") -> Iterator[Case]:
    """Yields a case for each check of each partition. A warning passes, with its message."""
    for partition in report.partitions:
        suite, seen = f"{report.table}: {partition.key}", dict[str, int]()
        for check in partition.checks:
            name = f"{check.check} of {check.column}" if check.column else check.check
            seen[name] = seen.get(name, 0) + 1
            notes = [(_OUTCOMES[check.status], check.message)] if check.status in _OUTCOMES else []
            yield Case(suite, name if seen[name] == 1 else f"{name} #{seen[name]}", notes)
        if partition.held_with:
            yield Case(suite, "published", [("failure", f"it is held with {', '.join(partition.held_with)}")])


def save(path: Path | None, cases: Iterable[Case]) -> None:
    if path is None:
        return
    from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

    root, suites = Element("testsuites", name="wap"), dict[str, Element]()
    for case in cases:
        if (suite := printable(case.suite)) not in suites:
            suites[suite] = SubElement(root, "testsuite", name=suite)
        element = SubElement(suites[suite], "testcase", classname=suite, name=printable(case.name))
        for tag, text in case.notes:
            lines = [printable(line) for line in text.split("\n")]  # XML cannot hold control characters
            SubElement(element, tag, {} if tag == "system-out" else {"message": lines[0]}).text = "\n".join(lines)
    for element in (root, *suites.values()):
        for name, tag in {"tests": "testcase", **_COUNTS}.items():
            element.set(name, str(sum(1 for _ in element.iter(tag))))
    indent(root)
    ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
