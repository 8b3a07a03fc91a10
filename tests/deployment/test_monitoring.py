import json
import re
import subprocess
import urllib.parse
import urllib.request

import pytest
import yaml
from tests.support.commands import wait_until
from tests.support.promtool import find_promtool
from tests.support.streams import generate_posts
from tools.generate import ROOT

from deadpan.stack.programs import find_or_install_program
from deadpan.stack.server import Server, allocate_port

RULES = ROOT / "docker" / "prometheus"


def test_each_alert_has_a_passing_test_and_a_runbook_entry():
    if not (promtool := find_promtool()):
        pytest.skip("promtool is not on PATH")
    subprocess.run([promtool, "check", "config", "prometheus.yml"], cwd=RULES, check=True)
    subprocess.run([promtool, "test", "rules", "alerts_test.yml"], cwd=RULES, check=True)
    alerts = {rule["alert"] for rule in yaml.safe_load((RULES / "alerts.yml").read_text())["groups"][0]["rules"]}
    assert alerts == set(re.findall(r"alertname: (\w+)", (RULES / "alerts_test.yml").read_text()))
    assert alerts == set(re.findall(r"^## (\w+)", (ROOT / "docs" / "runbook.md").read_text(), re.MULTILINE))


def test_every_panel_has_data_from_a_real_worker_and_triton(streams, stack, tiny_triton):
    worker, address = streams.start_worker().wait_until_ready(), f"127.0.0.1:{allocate_port()}"
    targets = [{"targets": [f"127.0.0.1:{worker.port}", tiny_triton.metrics_address]}]
    config = {
        "global": {"scrape_interval": "500ms"},
        "scrape_configs": [{"job_name": "all", "static_configs": targets}],
    }
    (stack.directory / "prometheus.yml").write_text(json.dumps(config))
    command = [find_or_install_program("prometheus", "prometheus"), f"--web.listen-address={address}"]
    stack.launch(Server("prometheus", command, stack.directory, "Server is ready"))

    def has_data(query):
        parameters = urllib.parse.urlencode({"query": query.replace("$__rate_interval", "1m")})
        with urllib.request.urlopen(f"http://{address}/api/v1/query?{parameters}") as response:
            return any(series["value"][1] != "NaN" for series in json.load(response)["data"]["result"])

    panels = json.loads((ROOT / "docker" / "grafana" / "dashboards" / "deadpan.json").read_text())["panels"]
    empty_queries = {
        target["expr"] for panel in panels if "GPU" not in panel["title"] for target in panel.get("targets", ())
    }
    assert len(empty_queries) >= 18

    def all_queries_have_data():
        streams.send(
            [*generate_posts(20), (b"bad", b"{"), {"id": "with-media", "text": "look", "media": [{"path": "a"}]}]
        )
        empty_queries.difference_update([query for query in empty_queries if has_data(query)])
        return not empty_queries

    try:
        wait_until(all_queries_have_data, 40)
    finally:
        assert not empty_queries
