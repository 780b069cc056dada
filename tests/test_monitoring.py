"""Traces as a collector gets them, and the dashboard and alert rules on a real Prometheus."""

import json
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
import yaml
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from harness import PUBLIC_HOOK, eventually, unique
from headrace.engine.tracing import SpanId
from prometheus import Prometheus
from receiver import Receiver
from servers import free_port

MONITORING = Path(__file__).parent.parent / "examples/monitoring"
CSV = {"id": "out", "type": "csv", "path": "out.csv"}
ERROR = 2


def sender(digit, flags="01"):
    return f"00-{digit * 32}-{digit * 16}-{flags}"


@pytest.fixture
def collector(project):
    with Receiver() as receiver:
        project.env["LOGIN"] = "marker-secret"
        tracing = {"endpoint": receiver.url, "headers": {"x-key": "{{ secret('LOGIN') }}"}}
        project.write("headrace.yaml", json.dumps({"tracing": tracing}))
        yield receiver


def spans(collector):
    sent = [each for each in collector.requests if each.path.endswith("/v1/traces")]
    assert all(each.headers["x-key"] == "marker-secret" for each in sent)
    assert not any(b"marker-secret" in each.body for each in sent)
    parsed = (ExportTraceServiceRequest.FromString(each.body) for each in sent)
    scopes = (scope for each in parsed for own in each.resource_spans for scope in own.scope_spans)
    return [span for scope in scopes for span in scope.spans]


def tree(found, digit):
    """The names of the spans below a sender's."""

    def below(id):
        own = (each for each in found if each.parent_span_id == id)
        return {each.name: below(each.span_id) for each in own if each.trace_id.hex() == digit * 32}

    return below(bytes.fromhex(digit * 16))


def test_a_run_continues_its_senders_trace_and_passes_it_on(project, collector, kafka):
    project.write("in.csv", "n\n1\n")
    project.tasks({"id": "inner", "type": "log", "message": "x"}, id="child")
    project.tasks(
        {"id": "call", "type": "httpRequest", "uri": f"{collector.url}/call"},
        {
            "id": "script",
            "type": "shellCommands",
            "commands": [f"echo $TRACEPARENT > {project.root}/env"],
        },
        {
            "id": "group",
            "type": "sequential",
            "tasks": [{"id": "sub", "type": "subflow", "flowId": "child"}],
        },
        {"id": "load", "type": "pipeline", "stages": [{"type": "file", "path": "in.csv"}, CSV]},
        {"id": "bad", "type": "fail", "errorMessage": "no {{ secret('LOGIN') }}"},
        triggers=[PUBLIC_HOOK],
    )
    topic = kafka.topic()
    project.tasks(
        {"id": "say", "type": "log", "message": "x"}, id="records", triggers=[kafka.trigger(topic)]
    )
    headers = [("traceparent", sender("b").encode())]
    kafka.producing(lambda producer: producer.send_and_wait(topic, b"{}", headers=headers))
    service = project.serve()
    service.post({}, {"Traceparent": sender("a")})
    eventually(lambda: tree(spans(collector), "a") and tree(spans(collector), "b"))
    service.stop()
    found = spans(collector)
    assert tree(found, "b") == {"run records": {"task say": {}}}
    assert tree(found, "a") == {
        "run flow": {
            "task call": {},
            "task script": {},
            "task group": {"task sub": {"run child": {"task inner": {}}}},
            "task load": {"batch flow:load": {"decode": {}, "write out": {}, "commit out": {}}},
            "task bad": {},
        }
    }
    named = {each.name: each for each in found}
    assert (named["task bad"].status.code, named["task bad"].status.message) == (
        ERROR,
        "bad: no ***",
    )
    assert all(each.start_time_unix_nano <= each.end_time_unix_nano for each in found)
    (call,) = (each for each in collector.requests if each.path.endswith("/call"))
    given = {
        "call": call.headers["traceparent"],
        "script": (project.root / "env").read_text().strip(),
    }
    for task, traceparent in given.items():
        assert traceparent == f"00-{'a' * 32}-{named[f'task {task}'].span_id.hex()}-01"


def test_a_batch_continues_the_traces_of_its_records(project, collector, kafka):
    topic = kafka.topic()

    async def produce(producer):
        for given in (sender("1"), sender("2"), sender("3", "00"), "broken", None):
            await producer.send(
                topic, b'{"n":1}', headers=[("traceparent", given and given.encode())]
            )

    kafka.producing(produce)
    sql = {"type": "sql", "query": "select n + 1 as n from rows"}
    project.flow(sql, CSV, triggers=[kafka.trigger(topic), PUBLIC_HOOK])
    service = project.serve()
    eventually(lambda: len(project.csv("out.csv")) == 5)
    service.post({"n": 1}, {"traceparent": sender("4")})
    eventually(lambda: len(project.csv("out.csv")) == 6)
    service.stop()
    found = spans(collector)
    steps = {"decode": {}, "sql": {}, "write out": {}, "commit out": {}}
    assert tree(found, "4") == {"batch flow": steps}
    assert [tree(found, digit) for digit in "123"] == [{"deliver flow": {}}] * 2 + [{}]
    (batch,) = (each for each in found if each.name == "batch flow" and not each.parent_span_id)
    assert [each.trace_id.hex()[0] for each in batch.links] == ["1", "2"]
    assert {each.key: each.value.int_value for each in batch.attributes}["headrace.written"] == 5


def test_tracing_is_off_unless_configured_and_a_missing_collector_fails_nothing(project):
    project.tasks({"id": "say", "type": "log", "message": "x"})
    project.env["PYTHONPROFILEIMPORTTIME"] = "1"
    assert "opentelemetry" not in project.cli("run", "flow").stderr
    project.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{free_port()}"
    done = project.cli("run", "flow")
    assert (done.returncode, "opentelemetry" in done.stderr) == (0, True)


def test_only_a_well_formed_traceparent_is_continued():
    assert str(SpanId.parse(f"01{sender('c', '03')[2:]}-more")) == sender("c")
    bad = [
        sender("0"),
        sender("A"),
        f"ff{sender('c')[2:]}",
        f"{sender('c')}-more",
        sender("c")[:-1],
    ]
    assert [SpanId.parse(each) for each in bad] == [None] * len(bad)


# For each rule: a series that must raise it within the hour, and one that must not.
SERIES = {
    "HeadraceDown": ('up{job="headrace"}', "0x60", "1x60"),
    "HeadraceFlowDegraded": ("headrace_flow_up", "0x60", "1x57 0x2"),
    "HeadraceDeadLetters": ("headrace_records_dead_total", "0x55 1x5", "7x60"),
    "HeadraceLagGrowing": ("headrace_lag", "0+100x60", "9000-100x60"),
    "HeadraceFilesHeld": ("headrace_files_held", "1x60", "0x60"),
    "HeadraceWebhooksRefused": (
        'headrace_webhook_requests_total{status="429"}',
        "_x55 1x5",
        "1x60",
    ),
    "HeadraceRunFailed": ('headrace_runs_total{state="FAILED"}', "_x55 1x5", "1x60"),
    "HeadraceRunsPilingUp": ("headrace_runs_queued", "0+5x60", "50x60"),
    "HeadraceOverloaded": ('headrace_event_loop_delay_seconds_bucket{le="1"}', "0+9x60", "0x60"),
}


def promtool(*words):
    done = subprocess.run([Prometheus.promtool, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_alert_rule_fires_only_when_it_should(tmp_path):
    promtool("check", "config", MONITORING / "prometheus.yml")
    (group,) = yaml.safe_load((MONITORING / "alerts.yml").read_text())["groups"]
    assert [each["alert"] for each in group["rules"]] == list(SERIES)
    tests = []
    for alert, (series, *histories) in SERIES.items():
        for values, fires in zip(histories, (1, 0), strict=True):
            names = {series, series.replace('le="1"', 'le="+Inf"')}
            firing = f'count(ALERTS{{alertname="{alert}", alertstate="firing"}}) or vector(0)'
            check = {"expr": firing, "eval_time": "59m", "exp_samples": [{"value": fires}]}
            given = [{"series": name, "values": values} for name in names]
            tests.append({"interval": "1m", "input_series": given, "promql_expr_test": [check]})
    suite = {"rule_files": [str(MONITORING / "alerts.yml")], "tests": tests}
    (tmp_path / "suite.yml").write_text(yaml.safe_dump(suite))
    promtool("test", "rules", tmp_path / "suite.yml")


@pytest.fixture
def prometheus():
    server = Prometheus(unique("scratch"), scratch=True)
    yield server
    server.stop()
    shutil.rmtree(server.folder, ignore_errors=True)


def test_prometheus_scrapes_what_every_panel_and_rule_needs(project, prometheus):
    project.flow(CSV, columns={"n": "integer"})
    project.tasks({"id": "bad", "type": "fail"}, id="job", triggers=[PUBLIC_HOOK])
    service = project.serve()
    settings = yaml.safe_load((MONITORING / "prometheus.yml").read_text())
    (job,) = settings["scrape_configs"]
    job |= {"scrape_interval": "250ms", "static_configs": [{"targets": [service.url[7:]]}]}
    settings |= {"global": {"evaluation_interval": "250ms"}}
    shutil.copy(MONITORING / "alerts.yml", project.root)
    prometheus.configuration = project.write("prometheus.yml", yaml.safe_dump(settings))
    prometheus.start()

    def query(expression):
        for name, value in {"$flow": ".*", "$__rate_interval": "1m", "$__range": "1h"}.items():
            expression = expression.replace(name, value)
        address = f"{prometheus.url}/api/v1/query?{urlencode({'query': expression})}"
        with build_opener(ProxyHandler({})).open(address) as answer:
            return json.load(answer)["data"]["result"]

    eventually(lambda: query("headrace_records_dead_total"))
    service.post([{"n": 1}, {"n": "bad"}])
    service.post({}, flow="job")
    expected = {"HeadraceDeadLetters", "HeadraceRunFailed"}
    firing = 'ALERTS{alertstate="firing"}'
    eventually(lambda: {each["metric"]["alertname"] for each in query(firing)} == expected)
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    for target in (each for panel in panels for each in panel["targets"]):
        eventually(lambda target=target: query(target["expr"]))
    metrics = service.request("/metrics").text
    for series, *_ in list(SERIES.values())[1:]:
        assert f"# TYPE {series.partition('{')[0].removesuffix('_bucket')} " in metrics
