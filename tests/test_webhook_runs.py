"""Webhooks that start flows of tasks."""

import gzip
import hmac
import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from decimal import Decimal
from http.client import HTTPException

import pytest

from harness import PUBLIC_HOOK, Project, eventually
from headrace.config.errors import Invalid
from headrace.service.project import Project as LoadedProject

HOOK = {"id": "hook", "type": "io.kestra.plugin.core.trigger.Webhook", "key": "open/sesame"}
LOG = {"type": "log", "message": "hello"}
BEARER = {"Authorization": "Bearer open/sesame"}


def url(flow, key="open%2Fsesame", tenant=""):
    return f"/api/v1{tenant}/executions/webhook/shop/{flow}/{key}"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """One service, with a flow for each kind of webhook."""
    project = Project(tmp_path_factory.mktemp("shop"))

    def flow(id, *triggers, task=LOG, **keys):
        project.tasks(task, id=id, namespace="shop", triggers=list(triggers), **keys)

    flow("plain", HOOK | {"maxBodySize": "1MB"})
    signed = {"id": "signed", "type": "webhook", "signature": {"secret": "hush"}}
    flow("many", HOOK, HOOK | {"id": "other", "key": "other"}, signed)
    wanted = {"type": "expression", "expression": "{{ trigger.body.n != 0 }}"}
    picky = {"conditions": [wanted], "inputs": {"n": "{{ trigger.body.n }}"}}
    flow("picky", HOOK | picky, inputs=[{"id": "n", "type": "INT"}])
    flow("keyed", HOOK | {"idempotency": {"field": "id"}})
    twice = {"type": "return", "format": "{{ trigger.body.n * 2 }}"}
    outputs = [{"id": "twice", "type": "INT", "value": "{{ outputs.t1.value }}"}]
    returning = {"wait": True, "returnOutputs": True, "responseContentType": "text/plain"}
    hooks = HOOK | {"wait": True}, HOOK | returning | {"id": "other", "key": "other"}
    flow("waits", *hooks, task=twice, outputs=outputs)
    project.flow({"type": "csv", "path": "a.csv"}, id="rows", namespace="shop", triggers=[HOOK])
    project.service = project.serve()
    yield project
    project.close()


def event(shop, answer):
    assert answer.status == 200, answer.text
    return shop.execution(answer.json["id"]).run.trigger


@pytest.mark.parametrize(("method", "tenant"), [("GET", ""), ("POST", "/main"), ("PUT", "")])
def test_kestras_url_starts_a_run_and_answers_with_it(shop, method, tenant):
    answer = shop.service.request(url("plain", tenant=tenant) + "?a=1&a=%C3%A9&b=", method=method)
    run = answer.json
    assert (run["namespace"], run["flowId"], run["flowRevision"]) == ("shop", "plain", 1)
    assert run["state"]["current"] == "CREATED"
    assert event(shop, answer)["parameters"] == {"a": ["1", "é"], "b": [""]}
    eventually(lambda: shop.execution(run["id"]).state == "SUCCESS")


@pytest.mark.parametrize(
    ("body", "headers", "expected"),
    [
        (b'{"a": 0.10000000000000000001}', {}, {"a": Decimal("0.10000000000000000001")}),
        (
            gzip.compress(b" [123456789012345678901234]", mtime=0),
            {"Content-Encoding": "gzip"},
            [123456789012345678901234],
        ),
        (b'{"a": ', {}, '{"a": '),
        (b"12", {}, "12"),
        (b"\xe9", {"Content-Type": "text/plain; charset=latin-1"}, "é"),
        (b"{{ secret('PATH') }}" * 5000, {}, "{{ secret('PATH') }}" * 5000),
        (b"", {}, None),
    ],
    ids=["decimal", "gzip", "broken", "number", "charset", "large", "empty"],
)
def test_a_body_is_json_or_else_text(shop, body, headers, expected):
    answer = shop.service.post(body, BEARER | headers, "shop.plain")
    assert event(shop, answer)["body"] == expected


@pytest.mark.parametrize("charset", ["none", "punycode"])
def test_a_body_in_no_real_charset_is_refused(shop, charset):
    headers = {"Content-Type": f"text/plain; charset={charset}"}
    assert shop.service.request(url("plain"), b"a-", headers).status == 400


def test_credentials_are_neither_stored_nor_logged(shop):
    secret = {"Cookie": "a=sesame", "X-Token": HOOK["key"], "X-Original-Uri": url("plain")} | BEARER
    answer = shop.service.request(url("plain"), b"{}", secret | {"X-Event": "push"})
    assert event(shop, answer)["headers"]["X-Event"] == ["push"]
    assert "sesame" not in repr(shop.execution(answer.json["id"])) + shop.service.log


@pytest.mark.parametrize(
    ("path", "body", "method", "status"),
    [
        (url("plain", "wrong"), b"{}", "POST", 404),
        (url("missing"), b"{}", "POST", 404),
        (url("rows"), b"{}", "POST", 404),
        (url("plain"), None, "HEAD", 405),
        ("/hooks/shop.plain", b"{}", "POST", 401),
        (url("plain"), b"\xff", "POST", 400),
        (url("plain") + "?a=%ff", b"", "POST", 400),
        (url("plain"), b"[" * 101 + b"]" * 101, "POST", 400),
        (url("plain"), bytes(1_000_001), "POST", 413),
        (url("picky"), b'{"n": 0}', "POST", 204),
    ],
    ids=lambda value: value if isinstance(value, int) else "",
)
def test_a_request_that_is_not_taken_starts_nothing(shop, path, body, method, status):
    before = len(shop.runs())
    assert shop.service.request(path, body, method=method).status == status
    assert len(shop.runs()) == before


def test_a_wrong_input_is_named_to_the_sender(shop):
    wrong = shop.service.request(url("picky"), b'{"n": "many"}')
    assert (wrong.status, shop.runs("shop.picky")) == (422, [])
    assert "'n'" in wrong.json["error"]
    right = shop.service.request(url("picky"), b'{"n": 2}')
    assert shop.execution(right.json["id"]).run.inputs == {"n": 2}


def test_the_credentials_choose_among_webhooks(shop):
    signature = {"X-Signature": hmac.digest(b"hush", b"{}", "sha256").hex()}
    once = {"Idempotency-Key": "same"}
    answers = [
        shop.service.post({}, BEARER | once, "shop.many"),
        shop.service.request(url("many", "other"), b"{}", once),
        shop.service.post({}, signature | once, "shop.many"),
    ]
    assert [each.trigger_id for each in shop.runs("shop.many")] == ["hook", "other", "signed"]
    assert "X-Signature" not in event(shop, answers[2])["headers"]
    assert shop.service.post({"a": 1}, signature, "shop.many").status == 401


def test_a_repeat_is_answered_with_the_first_run(shop):
    def post(body, headers=None, query=""):
        return shop.service.request(url("keyed") + query, body, headers)

    with ThreadPoolExecutor(8) as senders:
        answers = [*senders.map(post, [b'{"id": 7, "try": %d}' % n for n in range(8)])]
    assert len({each.json["id"] for each in answers}) == 1
    assert sum("duplicate" in each.json for each in answers) == 7
    assert post(b"id=a").json["id"] == post(b"id=a&b=1").json["id"]
    once = {"Idempotency-Key": "k"}
    assert post(b"a", once).json["id"] == post(b"a", once).json["id"]
    assert (post(b"b", once).status, post(b"a", once, "?b").status) == (422, 422)
    assert len(shop.runs("shop.keyed")) == 3


def test_a_caller_can_wait_for_the_end_or_the_outputs(shop):
    ended = shop.service.request(url("waits"), b'{"n": 2}').json
    assert (ended["state"]["current"], ended["outputs"]) == ("SUCCESS", {"twice": 4})
    for _ in range(2):
        outputs = shop.service.request(url("waits", "other"), b'{"n": 3}', {"Idempotency-Key": "k"})
        assert (outputs.json, outputs.headers.get_content_type()) == ({"twice": 6}, "text/plain")
    failed = shop.service.request(url("waits", "other"), b"{}")
    assert (failed.status, failed.json["state"]["current"]) == (500, "FAILED")


def test_a_waiting_caller_is_told_of_its_run_when_the_service_stops(project):
    project.tasks({"type": "sleep", "duration": "1h"}, triggers=[PUBLIC_HOOK | {"wait": True}])
    service = project.serve()
    with ThreadPoolExecutor(1) as caller:
        waiting = caller.submit(service.post, {})
        (run,) = eventually(lambda: project.runs("flow", "RUNNING"))
        assert service.stop() == 0
    assert (waiting.result().status, waiting.result().json["id"]) == (202, run.id)


def test_a_full_queue_refuses_requests(project):
    project.write("headrace.yaml", "inboxSize: 10KB")
    sleep = {"type": "sleep", "duration": "1h"}
    project.tasks(sleep, triggers=[PUBLIC_HOOK], concurrency={"limit": 1})
    service = project.serve()
    answers = [service.post({"a": "x" * 2000}) for _ in range(12)]
    assert (answers[-1].status, answers[-1].headers["Retry-After"]) == (429, "5")
    assert len(project.runs()) == sum(each.status == 200 for each in answers)


def test_a_run_that_cannot_be_stored_is_not_acknowledged(project):
    project.tasks(LOG, triggers=[PUBLIC_HOOK])
    service = project.serve()
    with closing(sqlite3.connect(project.root / ".headrace/state.db", timeout=60)) as database:
        database.execute("ALTER TABLE run_keys RENAME TO elsewhere")
        assert service.post({}, {"Idempotency-Key": "k"}).status == 503
        database.execute("ALTER TABLE elsewhere RENAME TO run_keys")
    eventually(lambda: service.post({}, {"Idempotency-Key": "k"}).status == 200)
    assert len(project.runs()) == 1


def test_acknowledged_runs_survive_a_kill(project):
    project.tasks(LOG, LOG, triggers=[PUBLIC_HOOK])
    service, acknowledged = project.serve(), set()

    def send():
        with suppress(OSError, HTTPException):
            while True:
                acknowledged.add(service.post({}).json["id"])

    with ThreadPoolExecutor(4) as senders:
        for _ in range(4):
            senders.submit(send)
        try:
            eventually(lambda: len(acknowledged) > 200)
        finally:
            service.kill()
    project.serve()
    eventually(lambda: acknowledged <= {each.id for each in project.runs("flow", "SUCCESS")})


def test_posted_text_reaches_mysql_as_that_text(project, mysql):
    mysql.run("CREATE TABLE t (a TEXT, b TEXT)")
    sql = "INSERT INTO t VALUES ('{{ trigger.body.name }}', {{ trigger.body.name }})"
    query = {"type": "mysqlQuery", "connection": mysql.url, "sql": sql}
    project.tasks(query, triggers=[PUBLIC_HOOK | {"wait": True}])
    assert project.serve().post({"name": "O'Brien; --"}).status == 200
    assert mysql.run("SELECT * FROM t") == [("O'Brien; --", "O'Brien; --")]


def test_requests_that_a_pipeline_left_are_kept_and_reported(project):
    project.write("out", "a file, where the sink needs a folder")
    project.flow({"type": "csv", "path": "out/a.csv"})
    service = project.serve()
    assert service.post({"a": 1}).status == 202
    project.tasks(LOG, triggers=[PUBLIC_HOOK])
    eventually(lambda: "1 events wait in the inbox of 'flow'" in service.log)
    (project.root / "out").unlink()
    project.flow({"type": "csv", "path": "out/a.csv"})
    assert eventually(lambda: project.csv("out/a.csv")) == [{"a": "1"}]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"triggers": [HOOK | {"format": "csv"}]}, "'format' is for the webhook of a flow that"),
        ({"triggers": [HOOK | {"metadata": {"a": "header.A"}}]}, "'metadata' is for"),
        ({"triggers": [HOOK | {"returnOutputs": True}]}, "add wait: true"),
        ({"triggers": [HOOK, HOOK | {"id": "b"}]}, "'hook' would take the same requests"),
        ({"triggers": [HOOK, PUBLIC_HOOK]}, "'hook' would take the same requests"),
        (
            {"triggers": [HOOK | {"wait": True}], "pipeline": [{"type": "csv", "path": "a"}]},
            "'wait' is for",
        ),
    ],
)
def test_keys_that_cannot_work_are_refused(project, keys, cause):
    flow = {"id": "flow"} | ({} if "pipeline" in keys else {"tasks": [LOG | {"id": "a"}]}) | keys
    with pytest.raises(Invalid, match=cause):
        LoadedProject(project.root).load(project.write("flows/flow.json", json.dumps(flow)))
