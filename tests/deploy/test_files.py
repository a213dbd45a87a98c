"""What can be checked of the deployment files without Docker or Grafana."""

import json
import re
import runpy
from itertools import combinations

import pytest
import yaml
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models.dashboard import Dashboard

from tests.broker.service import ROOT
from tests.deploy.stack import DOCKERFILE, SERVICES, program, run

DEPLOY = ROOT / "deploy"
DASHBOARD_FILE = DEPLOY / "grafana" / "dashboards" / "stream-nb.json"
DASHBOARD = json.loads(DASHBOARD_FILE.read_text())
ALERT_TESTS = ROOT / "tests" / "deploy" / "alerts_test.yml"


def dashboard_queries():
    """Each query, with the title of its panel or annotation."""
    for panel in DASHBOARD["panels"]:
        yield from ((panel["title"], target["expr"]) for target in panel.get("targets", []))
    yield from ((note["name"], note["expr"]) for note in DASHBOARD["annotations"]["list"])


def read(path):
    return yaml.safe_load(path.read_text())


def test_promtool_accepts_the_settings_and_the_alerts_pass_their_tests():
    run(program("promtool"), "check", "config", DEPLOY / "prometheus" / "prometheus.yml")
    run(program("promtool"), "test", "rules", ALERT_TESTS)


def test_every_alert_is_seen_to_fire_and_is_documented():
    [group] = read(DEPLOY / "prometheus" / "alerts.yml")["groups"]
    alerts = {rule["alert"] for rule in group["rules"] if "alert" in rule}
    cases = [case for test in read(ALERT_TESTS)["tests"] for case in test["alert_rule_test"]]
    assert {case["alertname"] for case in cases if case["exp_alerts"]} == alerts
    assert set(re.findall(r"StreamNb\w+", (ROOT / "docs" / "operations.md").read_text())) == alerts


def test_the_dashboard_is_what_its_script_writes():
    assert runpy.run_path(DEPLOY / "grafana" / "dashboard.py")["render"]() == (
        DASHBOARD_FILE.read_text()
    )


def test_every_documented_metric_is_on_the_dashboard_or_in_an_alert():
    metric = re.compile(r"stream_nb_\w+")
    used = str(list(dashboard_queries())) + (DEPLOY / "prometheus" / "alerts.yml").read_text()
    shown = {re.sub("_(bucket|sum|count)$", "", name) for name in metric.findall(used)}
    rows = re.findall(r"^\| (`stream_nb_.*?)\|", (ROOT / "docs/metrics.md").read_text(), re.M)
    assert set(metric.findall(str(rows))) - shown == set()


def test_grafanas_sdk_reads_the_dashboard_and_drops_nothing():
    register_default_plugins()
    assert json.loads(json.dumps(Dashboard.from_json(DASHBOARD), cls=JSONEncoder)) == DASHBOARD


def test_panels_fill_their_rows_and_never_overlap():
    places = [panel["gridPos"] for panel in DASHBOARD["panels"]]
    cells = [
        {(p["x"] + x, p["y"] + y) for x in range(p["w"]) for y in range(p["h"])} for p in places
    ]
    assert not any(one & other for one, other in combinations(cells, 2))
    assert sum(map(len, cells)) == 24 * max(p["y"] + p["h"] for p in places)


@pytest.fixture(scope="module")
def composed():
    command = program("docker-compose"), "config", "--format", "json"
    return json.loads(run(*command, cwd=ROOT))["services"]


def test_compose_binds_only_loopback_and_lets_workers_scale(composed):
    ports = [port for service in composed.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    assert not any("published" in port for port in composed["worker"]["ports"])
    assert "container_name" not in composed["worker"]


def test_the_services_find_each_other_and_their_files(composed):
    [job] = read(DEPLOY / "prometheus" / "prometheus.yml")["scrape_configs"]
    [discovery] = job["dns_sd_configs"]
    assert composed[discovery["names"][0]]["ports"][0]["target"] == discovery["port"]
    provisioning = DEPLOY / "grafana" / "provisioning"
    [source] = read(provisioning / "datasources" / "prometheus.yml")["datasources"]
    assert source["url"] == f"http://prometheus:{composed['prometheus']['ports'][0]['target']}"
    [provider] = read(provisioning / "dashboards" / "stream-nb.yml")["providers"]
    mounts = {volume["target"]: volume["source"] for volume in composed["grafana"]["volumes"]}
    assert mounts[provider["options"]["path"]] == str(DASHBOARD_FILE.parent)
    volumes = [volume for service in SERVICES.values() for volume in service["volumes"]]
    assert all((ROOT / v.partition(":")[0]).exists() for v in volumes if v.startswith("."))


def test_compose_names_the_kafka_that_the_tests_run():
    version = SERVICES["kafka"]["image"].rpartition(":")[2]
    assert f"<kafka.version>{version}<" in (ROOT / "tests" / "broker" / "pom.xml").read_text()


def test_the_image_is_built_from_files_that_exist_and_runs_unprivileged():
    included = re.findall("^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert [name for name in included if not (ROOT / name).exists()] == []
    assert int(re.findall(r"^USER (\d+)", DOCKERFILE, re.MULTILINE)[-1]) > 0
