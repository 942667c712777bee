"""Defaults, environments, `extends` and variables."""

import hashlib
import pickle
from operator import attrgetter

import pytest

import wap
from tests.playground import D1, D2, orders
from wap.web.site import Site
from wap.web.worker_pool import Work, WorkerPool

SETTINGS = """\
warehouse: dev
defaults:
  owner: data-eng
  anomalies: false
  rules:
    positive: "amount > 0"
    small: {check: "amount < 100", on_fail: warn}
environments:
  prod:
    warehouse: ${LAKE}/prod
    defaults:
      rules:
        small: {on_fail: hold}
"""
DAILY = "partition_by: [day]\ncolumns: {day: date, id: bigint}\nkey: [id]\n"
ORDERS = 'extends: ../_daily.yml\ncolumns: {zip: string, amount: "decimal(10,2)"}\n'


@pytest.fixture
def team(embedded, monkeypatch):
    monkeypatch.setenv("LAKE", "lake")
    (embedded.root / "signal_tables/orders.yml").unlink()
    embedded.file("conf/wap.yml", SETTINGS)
    embedded.file("signal_tables/_daily.yml", DAILY)
    embedded.file("signal_tables/sales/orders.yml", ORDERS)
    return embedded


def shown(play, *options):
    values = play.wap("validate", "orders", "--show", *options).json["values"]
    return {each["key"]: (each["value"], f"{each['file']}:{each['line']}") for each in values}


def fingerprint(play, **options):
    return wap.open(play.root, **options).context("orders").resolved.fingerprint


def test_each_environment_has_its_own_tables_and_rules(team, monkeypatch):
    large = team.csv(["2024-03-01,1,a,5", "2024-03-02,2,a,500"])
    assert team.wap("run", "orders", large).verdicts == ["pass", "warn"]
    held = team.wap("--env", "prod", "run", "orders", large, as_json=False)
    assert (held.status, "Add --env prod to each of these commands" in held.err) == (1, True)

    monkeypatch.setenv("WAP_ENV", "prod")
    assert list(team.signals()) == [str(D1)]
    assert team.table().location == team.root / "lake/prod/orders"
    assert len(wap.open(team.root, env="").table("orders").signals()) == 2
    sent_to_a_server = pickle.loads(pickle.dumps(wap.open(team.root).context("orders").layout))
    monkeypatch.delenv("WAP_ENV")
    assert sent_to_a_server.contract("orders").rules["small"].on_fail == "hold"


def test_the_pages_other_processes_get_its_environment(team, monkeypatch):
    def serve(project, *_, **__):
        print(WorkerPool(project.layout, None).do(Work("question", ""), attrgetter("env")))

    monkeypatch.setenv("WAP_ENV", "")
    monkeypatch.setattr("wap.web.server.serve", serve)
    assert team.wap("serve", "--env", "prod", as_json=False).out.strip() == "prod"


def test_a_later_layer_wins_and_each_value_names_its_line(team):
    team.file("signal_tables/sales/orders.yml", ORDERS + "key: [zip]\nowner: null\nrules:\n  positive: {mostly: 0.5}\n")
    assert shown(team, "--env", "prod") == {
        "anomalies": (False, "conf/wap.yml:4"),
        "rules.positive.check": ("amount > 0", "conf/wap.yml:6"),
        "rules.positive.mostly": (0.5, "signal_tables/sales/orders.yml:6"),
        "rules.small.check": ("amount < 100", "conf/wap.yml:7"),
        "rules.small.on_fail": ("hold", "conf/wap.yml:13"),
        "partition_by": (["day"], "signal_tables/_daily.yml:1"),
        "columns.day": ("date", "signal_tables/_daily.yml:2"),
        "columns.id": ("bigint", "signal_tables/_daily.yml:2"),
        "columns.zip": ("string", "signal_tables/sales/orders.yml:2"),
        "columns.amount": ("decimal(10,2)", "signal_tables/sales/orders.yml:2"),
        "key": (["zip"], "signal_tables/sales/orders.yml:3"),
        "extends": ("../_daily.yml", "signal_tables/sales/orders.yml:1"),
    }
    assert "signal_tables/_daily.yml:1" in team.wap("validate", "orders", "--show", as_json=False).out


def test_settings_over_anomalies_false_turn_the_checks_on(team):
    team.file("signal_tables/sales/orders.yml", ORDERS + "anomalies: {z: 4}")
    assert wap.open(team.root).context("orders").contract.anomalies.enabled


def test_variables_fill_in_any_setting_and_no_secret_is_shown(team, monkeypatch):
    values = {"CATALOG": "main", "SHARE": "0.9", "KEEP": "7d", "MOST": "12345", "API_TOKEN": "hunter2", "TIER": "gold"}
    for name, value in {**values, "DROP": "https://ann:hunter2@files/in?sig=hunter2"}.items():
        monkeypatch.setenv(name, value)
    team.file("conf/wap.yml", "retention: ${KEEP}\nalerts: {a: {slack: '${UNSET}', severity: '${LEVEL:-info}'}}")
    team.contract(
        "items",
        tier="${TIER}",
        owner="${API_TOKEN}",
        consumers=["${DROP}"],
        parameters={"most": "${MOST}"},
        rules={"text": {"check": "zip <> '${TIER}'", "mostly": "${SHARE}"}},
    )
    team.file(
        "conf/wap.yml", f"{(team.root / 'conf/wap.yml').read_text()}\ndefaults:\n  table: ${{CATALOG}}.sales.items"
    )
    (team.root / "signal_tables/sales/orders.yml").unlink()
    ctx = wap.open(team.root).context("items")
    contract, settings = ctx.contract, ctx.layout.settings
    assert (settings.retention.days, settings.alerts["a"].severity) == (7, "info")
    assert (contract.tier, contract.parameters, str(ctx.table)) == ("gold", {"most": 12345}, "main.sales.items")
    assert (contract.rules["text"].check, contract.rules["text"].mostly) == ("zip <> '${TIER}'", 0.9)
    for as_json in (True, False):
        out = team.wap("validate", "items", "--show", as_json=as_json).out
        assert "main.sales.items" in out and "${MOST}" in out and "hunter2" not in out and "12345" not in out

    monkeypatch.setenv("CATALOG", "a; DROP")
    assert "wap.yml, line 4: table" in team.wap("validate", "items").err
    monkeypatch.delenv("CATALOG")
    assert team.wap("validate", "items").status == 0
    assert "wap.yml, line 4 uses ${CATALOG}, which is not set" in team.wap("signals", "items").err


def test_a_fingerprint_follows_every_layer_and_nothing_else(team, monkeypatch):
    plain = team.file("signal_tables/sales/orders.yml", DAILY + "location: ${LAKE}/o\nsuites: [orders]")
    team.suite(("expect_column_to_exist", {"column": "id"}))
    team.file("conf/wap.yml", "environments: {prod: {warehouse: prod}}")
    texts = f"{plain.read_text()}\0{(team.root / 'expectations/orders.json').read_text()}"
    assert fingerprint(team) == fingerprint(team, env="prod") == hashlib.sha256(texts.encode()).hexdigest()

    team.file("conf/wap.yml", SETTINGS)
    team.file("signal_tables/sales/orders.yml", ORDERS + "tier: ${TIER:-gold}\ntable: ${CATALOG:-a}.orders")
    seen = [fingerprint(team), fingerprint(team, env="prod")]
    seen += [fingerprint(team, variables={name: "bronze"}) for name in ("TIER", "CATALOG")]
    team.file("conf/wap.yml", SETTINGS + "retention: 7d")
    assert fingerprint(team) == seen[0]
    team.file("signal_tables/_daily.yml", DAILY.replace("[id]", "[zip]"))
    assert len({*seen, fingerprint(team)}) == 5


def test_a_running_process_follows_a_change_to_what_a_contract_inherits(team):
    table, site = team.table(), Site(wap.open(team.root))
    batch = table.write(orders({D1: [1], D2: [2]}))
    assert table.audit(batch).passed and site.entries()["orders"].contract.key == ("id",)

    team.file("conf/wap.yml", SETTINGS.replace("amount > 0", "id > 1"))
    assert [str(each.key) for each in table.publish(batch).held] == ["day=2024-03-01"]
    assert site.entries()["orders"].contract.rules["positive"].check == "id > 1"
    team.file("signal_tables/_daily.yml", DAILY.replace("[id]", "[zip]"))
    assert site.entries()["orders"].contract.key == ("zip",)


def test_a_draft_keeps_what_its_table_inherits(team):
    team.file("conf/wap.yml", "defaults: {partition_by: [day], suites: [shared]}")
    team.suite(("expect_column_to_exist", {"column": "id"}), name="shared")
    assert team.wap("suggest", "items", team.csv(orders({D1: [1, 2], D2: [3]}))).json["partitions"] == 2
    assert wap.open(team.root).context("items").contract.suites == ("shared", "items")


FAULTS = [
    ("conf/wap.yml", SETTINGS.replace("owner:", "onwer:"), "wap.yml, line 3: unknown key defaults.onwer. Did you"),
    ("conf/wap.yml", SETTINGS.replace("amount > 0", "amount >"), "wap.yml, line 6: rules.positive.check"),
    ("conf/wap.yml", SETTINGS.replace("on_fail: warn", "on_fial: warn"), "line 7: unknown key rules.small.on_fial. Di"),
    ("conf/wap.yml", SETTINGS.replace("warehouse: $", "warehous: $"), "wap.yml, line 10: unknown key warehous. Did"),
    ("conf/wap.yml", SETTINGS.replace("${LAKE}", "$LAKE"), "wap.yml, line 10 has $LAKE"),
    ("conf/wap.yml", SETTINGS + "    environments: {}", "wap.yml, line 14: an environment cannot have"),
    ("conf/wap.yml", "defaults: [a]", "wap.yml, line 1: defaults"),
    ("conf/wap.yml", "defaults:\n  extends: a.yml", "line 2: defaults cannot extend"),
    ("conf/wap.yml", "defaults:\n  suites: [gone]", "wap.yml, line 2 names the suite gone"),
    ("conf/wap.yml", "defaults:\n  references: {id: gone.id}", "wap.yml, line 2: The contract of orders, reference"),
    ("conf/wap.yml", "defaults:\n  tier: ${WAP_TEST_UNSET}", "wap.yml, line 2 uses ${WAP_TEST_UNSET}"),
    ("conf/wap.yml", "defaults:\n  deadline: 2h", "daily. deadline is from /"),
    ("signal_tables/sales/orders.yml", ORDERS + "sensitive: [day]", "orders.yml, line 3: day cannot be sensitive"),
    ("signal_tables/_daily.yml", DAILY + "mode: upsert", "_daily.yml, line 4: mode"),
    ("signal_tables/_daily.yml", "key: [id\nmode: x", "_daily.yml, line 2"),
    ("signal_tables/_daily.yml", "extends: sales/orders.yml", "orders.yml extends _daily.yml extends orders.yml"),
    ("signal_tables/sales/orders.yml", "\nextends: ../_dayly.yml", "line 2: it extends ../_dayly.yml, but there is no"),
    ("signal_tables/sales/orders.yml", '\nextends: "a\\0"', "line 2: extends names a file"),
    ("signal_tables/sales/orders.yml", "extends: {a: b}", "line 1: extends names a file"),
    ("signal_tables/sales/orders.yml", ORDERS + "rules:\n  gone: null", "orders.yml, line 4: rules.gone"),
]


@pytest.mark.parametrize(("file", "text", "named"), FAULTS, ids=[named for *_, named in FAULTS])
def test_a_fault_is_named_by_the_file_and_the_line_that_have_it(team, file, text, named):
    team.file(file, text)
    result = team.wap("validate")
    assert (result.status, result.err.count(named)) == (2, 1), result.err


def test_an_unknown_environment_is_refused(team, monkeypatch):
    assert "Did you mean prod?" in team.wap("status", "--env", "prd").err
    assert "--env is empty" in team.wap("status", "--env", "").err
    assert "Add --env prod" in team.wap("view", "invoices", "--dialect", "spark", "--env", "prod").err
    team.file("conf/wap.yml", "")
    monkeypatch.setenv("WAP_ENV", "prod")
    assert "has no environment 'prod'" in team.wap("status").err


def test_two_warehouses_cannot_share_a_ledger(team):
    team.file("conf/wap.yml", f"ledger: sqlite:///one.db\n{SETTINGS}")
    team.send(orders({D1: [1]}))
    for call in (["signals", "orders", "--env", "prod"], ["validate"]):
        assert "line 10: prod has the same ledger as a call with no environment" in team.wap(*call).err
    assert list(team.signals()) == [str(D1)]

    def status(first, second):
        stated = f"a: {{warehouse: a, ledger: {first}}}, b: {{warehouse: b, ledger: {second}}}"
        team.file("conf/wap.yml", f"environments: {{{stated}}}")
        return team.wap("validate").status

    assert status("'postgresql://a:${PASSWORD}@db/wap'", "postgresql://b@db/wap") == 2
    assert status("postgresql://db/a", "postgresql://db/b") == status("null", "null") == 0
    assert status("'${LEDGER}'", "'${LEDGER}'") == 0


def test_a_file_to_extend_is_found_from_the_project_too_unless_it_could_be_either(team):
    team.file("shared/daily.yml", "extends: [tier.yml]\nkey: [zip]")
    team.file("shared/tier.yml", "tier: gold\nkey: [id]")
    team.file("signal_tables/sales/orders.yml", "extends: shared/daily.yml")
    assert {"key": (["zip"], "shared/daily.yml:2"), "tier": ("gold", "shared/tier.yml:1")}.items() <= dict(
        shown(team)
    ).items()
    team.file("tier.yml", "tier: bronze")
    assert "tier.yml could be" in team.wap("validate").err


def test_an_inherited_place_cannot_be_shared(team):
    team.file("signal_tables/_daily.yml", DAILY + "location: dev/items/inner")
    team.file("signal_tables/items.yml", "")
    assert team.wap("validate").err.count("overlaps") == 2
