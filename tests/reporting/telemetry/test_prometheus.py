import json
import re
import subprocess

import pytest

from tests.playground import D1, D2, REPOSITORY, orders
from tests.services.prometheus import running_prometheus
from tests.web.world import TOKEN, serving

pytestmark = pytest.mark.slow
OWNER = 'sales "north"\\\n'


def test_prometheus_scrapes_the_metrics_and_answers_every_query_of_the_dashboard(embedded, inbox, tmp_path_factory):
    embedded.contract(rules={"positive": "amount > 0"}, owner=OWNER)
    embedded.file("conf/wap.yml", json.dumps({"alerts": {"hook": {"webhook": inbox.url}}}))
    dashboard = json.loads((REPOSITORY / "conf/grafana-dashboard.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    listed = (each["query"] for each in dashboard["templating"]["list"] if each["type"] == "query")
    queries += [
        re.sub(r"label_values\((.*), (\w+)\)", r'count by (\2) (\1) unless {\2="", job="wap"}', q) for q in listed
    ]

    with (
        serving(embedded.root, "--no-watch") as page,
        running_prometheus(tmp_path_factory.mktemp("series"), page.port, TOKEN) as server,
    ):
        server.wait_for("wap_publications_total == 0")
        embedded.send(orders({D1: [1, 2]}))
        embedded.send(orders({D2: [3]}, amount=-5))
        server.wait_for('wap_open_incidents{kind="held"} == 1')

        answers = {query: server.query(re.sub(r"\$(table|owner)", "(?s).*", query)) for query in queries}
        assert [query for query, answer in answers.items() if not answer] == []
        assert server.query("sum by (owner) (wap_table_info)") == [({"owner": OWNER}, 1)]
        assert server.query("sum(wap_published_rows_total)") == [({}, 2)]
        assert server.query('increase(wap_audited_partitions_total{verdict="fail"}[1h]) > 0')

    text = embedded.wap("metrics", as_json=False).out
    checked = subprocess.run(["promtool", "check", "metrics"], input=text, text=True, capture_output=True)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")
    assert set(re.findall(r"TYPE (\w+)", text)) == set(re.findall(r"wap_\w+", " ".join(queries)))
