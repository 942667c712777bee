"""Commands and calls take the same things in the same ways."""

import json
import os
import pwd
import re
from datetime import datetime, time

import pytest
from typer.main import get_command

import wap
from tests.playground import D1, D2, orders
from wap.cli import app
from wap.cli.help import DAILY, TOPICS
from wap.core.errors import as_wap_error
from wap.gate.arguments import parse_time

BY_ANN = {"by": "Ann", "reason": "junk"}


@pytest.fixture
def held(embedded):
    """The source and the batch of a held 2 March, beside a published 1 March."""
    embedded.contract(rules={"positive": "amount > 0"})
    embedded.send(orders({D1: [1]}))
    source = embedded.csv(orders({D2: [2]}, amount=-1))
    return source, embedded.wap("run", "orders", source).json["batch"]


def test_failing_rows_are_never_saved_over_their_source(embedded, held):
    source, batch = held
    before = (embedded.root / source).read_text()
    refused = embedded.wap("rows", "orders", batch, "--out", str(embedded.root / source))
    assert (refused.status, (embedded.root / source).read_text()) == (2, before)


def test_incidents_need_no_table_and_a_discard_is_in_the_history(embedded, held):
    assert [each["table"] for each in embedded.wap("incidents").json] == ["orders"]
    assert "wap explain orders 1" in embedded.wap("incidents", as_json=False).out
    embedded.table().discard(held[1], **BY_ANN)
    last = embedded.table().history(partition={"day": D2})[-1]
    assert (last.event, last.note) == ("discarded", f"Ann (account {pwd.getpwuid(os.geteuid()).pw_name}): junk")


@pytest.mark.usefixtures("held")
def test_python_takes_spans_and_partitions_as_the_command_does(embedded):
    table, project = embedded.table(), wap.open(embedded.root)
    table.mute(until="7d", **BY_ANN)
    assert len(table.read(partition={"day": D1})) == len(table.wait(partition={"day": D1}, timeout="5m")) == 1
    assert embedded.wap("wait", "orders", "--partition", f"day={D2}", "--timeout", "1ms").status == 1
    with pytest.raises(wap.UsageError, match="named by a dict"):
        table.wait(partition=f"day={D1}")
    results = (table.status(), *table.mutes(), *project.watch(), project.gc(dry_run=True))
    assert len(json.loads(json.dumps([each.to_json() for each in results]))) == 4


def test_help_names_arguments_as_the_docs_do(embedded):
    text = embedded.wap("run", "--help", as_json=False).out
    assert "run TABLE SOURCE... [OPTIONS]" in text and "<str>" not in text


def test_help_leads_with_ten_commands_and_sets_each_other_apart_from_a_neighbour(embedded):
    text = embedded.wap("--help", as_json=False).out
    daily = TOPICS[DAILY].split()
    assert len(daily) == 10 and re.findall(r"(?m)^  ([a-z-]+)  ", text)[:10] == daily
    commands = get_command(app).commands
    named = {name: set(re.findall(r"`([a-z-]+)`", each.help.partition("\n")[0])) for name, each in commands.items()}
    assert [name for name in commands.keys() - daily if not named[name] - {name}] == []
    assert set().union(*named.values()) <= commands.keys()


def test_help_gives_the_status_that_a_bug_in_wap_exits_with(embedded):
    text = " ".join(embedded.wap("--help", as_json=False).out.split())
    meaning = next(part for part in text.split("; ") if "a bug in wap" in part)
    assert meaning.startswith(f"{as_wap_error(KeyError('day')).exit_status}, ")


def test_a_compact_hour_is_that_hour_and_a_time_past_the_calendar_is_refused():
    assert parse_time("2024030107", time.max) == datetime(2024, 3, 1, 7)
    with pytest.raises(wap.UsageError, match="is no time"):
        parse_time("9999-12-31T23:00-05:00", time())
