"""Each blueprint is added to a project and run as it is, against real servers."""

import gzip
import hmac
import io
import json
import os
import subprocess
import time
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow.parquet
import pytest

from change_events import INT, TEXT, Table, decimal, send, unscaled
from console import Api
from duckdb_file import DuckDbFile
from harness import eventually
from headrace.service.blueprints import all_blueprints
from headrace.service.commands.init import add_blueprints
from receiver import Receiver
from schema_registry import registry  # noqa: F401
from test_mail import certificate, smtp  # noqa: F401

MORNING = datetime(2027, 1, 4, 9, 15, tzinfo=UTC)
USUAL_ADDRESS = "http://127.0.0.1:8080"
RUN = set()


def runs(*ids):
    """The test's project starts with these blueprints."""

    def mark(test):
        RUN.update(ids)
        test.blueprints = ids
        return pytest.mark.usefixtures("added")(test)

    return mark


@pytest.fixture
def added(request, project):
    project.write("flow.schema.json", "{}")  # which is slow to make
    add_blueprints(project.root, request.function.blueprints)


def test_every_blueprint_is_run():
    assert set(all_blueprints()) == RUN


def connect(project, **connections):
    project.write("headrace.yaml", json.dumps({"connections": connections}))


def sample(project, name):
    return (project.root / "samples" / name).read_bytes()


def topics(kafka, *names):
    """The blueprints choose their names, so an interrupted test may have left them behind."""
    kafka.admin(lambda admin: admin.delete_topics(list(names)))
    return [kafka.topic(name=name) for name in names]


@runs("clean-csv")
def test_a_folder_becomes_a_clean_file(project):
    project.run("orders")
    assert (project.root / "out/orders.csv").read_text().splitlines() == [
        "order_id,item,country,price,quantity,total",
        "1,Tea,DE,4.50,2,9.00",
        "2,Cup,FR,12.00,1,12.00",
    ]


@runs("demo-stream")
def test_the_demo_makes_its_own_rows(project):
    written = sum(project.run("demo").totals["sales"].written for _ in range(2))
    sql = (
        "select count(distinct order_id), bool_and(total = price * quantity and total > 0) from "
        "sales"
    )
    assert DuckDbFile(project.root / "data/demo.duckdb").run(sql) == [(written, True)]


@runs("hello")
def test_hello_greets(project):
    assert project.execute("hello").log == ["Hello, world"]


@runs("validate-and-route")
def test_sign_ups_are_checked_and_routed(project):
    project.run("signups")
    found = {
        name: [(row["company"], row["region"]) for row in project.csv(f"out/signups-{name}.csv")]
        for name in ("sales", "self-service")
    }
    assert found == {
        "sales": [("North Mill", "Europe")],
        "self-service": [("Harbour Tea", "Asia"), ("South Ferry", "Other")],
    }
    (letter,) = project.letters()
    assert "not an email address" in letter.reason


@runs("approval")
def test_a_large_refund_is_booked_once_it_is_approved(project):
    project.execute("refund", order="O'Brien", amount="12.50")
    api = Api(project.serve(), project)
    for approved, state in [("true", "SUCCESS"), ("false", "CANCELLED")]:
        id = api("POST", "/flows/refund/executions", {"order": approved})["id"]
        eventually(lambda: project.runs("refund", "PAUSED"))
        api("POST", f"/executions/{id}/resume", {"approved": approved})
        eventually(lambda state=state, id=id: project.execution(id).state == state)
    api.service.stop()
    booked = DuckDbFile(project.root / "data/refunds.duckdb")
    assert booked.run("select order_id, amount from refunds order by amount") == [
        ("O'Brien", Decimal("12.50")),
        ("true", 250),
    ]


@runs("python-flow")
def test_the_python_flow_adds_up_each_country(project):
    assert project.execute("revenue").log == ["3 countries"]
    found = {row["country"]: row["revenue"] for row in project.csv("out/revenue.csv")}
    assert found == {"DE": "20.00", "FR": "12.00", "SE": "30.00"}


@runs("kafka-to-mysql")
def test_a_topic_is_upserted(project, kafka, mysql):
    connect(project, events=kafka.url, shop=mysql.url)
    (topic,) = topics(kafka, "shop-orders")
    kafka.send(topic, sample(project, "shop-orders.jsonl").splitlines())
    kafka.send(topic, [{"order_id": 1003}, None], keys=[1003, 1003])
    project.run("kafka-orders")
    assert mysql.run("select order_id, status, total, placed_at from orders order by 1") == [
        (1001, "shipped", 21, datetime(2027, 1, 4, 9, 15)),
        (1002, "placed", Decimal("4.50"), datetime(2027, 1, 4, 9, 20)),
    ]


@runs("avro-to-postgres")
def test_avro_keeps_its_types(project, kafka, postgres, registry):  # noqa: F811
    connect(project, events=registry.connection(kafka), warehouse=postgres.url)
    old = json.loads(sample(project, "payment.avsc"))
    new = old | {"fields": [*old["fields"], {"name": "card", "type": "string", "default": ""}]}
    paid = {"amount": Decimal("19.90"), "currency": "EUR", "paid_at": MORNING}
    payments = [{"payment_id": 1, **paid}, {"payment_id": 2, **paid, "card": "debit"}]
    kafka.send(*topics(kafka, "payments"), map(registry.avro, (old, new), payments))
    project.run("payments")
    rows = postgres.records("payments")
    assert all(isinstance(row.pop("sent_at"), datetime) for row in rows)
    assert rows == [{"card": None} | each for each in payments]


@runs("topics-to-tables")
def test_thirty_topics_get_thirty_tables(project, kafka, mysql):
    connect(project, events=kafka.url, shop=mysql.url)
    others = [f"t{number}" for number in range(29)]
    customers, *rest = topics(kafka, *(f"erp.{name}" for name in ("customers", *others)))

    async def produce(producer):
        for line in sample(project, "erp-customers.tsv").splitlines():
            key, value = line.split(b"\t")
            await producer.send(customers, value, key)
        for topic, name in zip(rest, others, strict=True):
            await producer.send(topic, b'{"n": 1}', json.dumps({name: 7}).encode())

    kafka.producing(produce)
    project.run("erp")
    assert mysql.run("select id, city from erp_customers order by id") == [(1, "Oulu"), (2, "Kobe")]
    every = " union all ".join(f"select {name}, n from erp_{name}" for name in others)
    assert mysql.run(every) == [(7, 1)] * 29


@runs("debezium-replica")
def test_change_events_make_a_replica(project, kafka, postgres):
    connect(project, events=kafka.url, warehouse=postgres.url)
    prefix = json.loads(sample(project, "debezium-connector.json"))["config"]["topic.prefix"]
    table = Table("products", id=INT, title=TEXT, price=decimal(10, 2))
    events = [
        table.event("r", 1, "Tea", unscaled(450)),
        table.event("c", 2, "Cup", unscaled(1200)),
        table.event("u", 1, "Green tea", unscaled(475)),
        table.event("d", 2),
        table.tombstone(2),
    ]
    send(kafka, *topics(kafka, f"{prefix}.public.products"), events)
    project.run("replica")
    assert postgres.run("select * from products") == [(1, "Green tea", Decimal("4.75"))]


@runs("kafka-to-parquet")
def test_a_topic_is_archived_by_day(project, kafka, s3):
    connect(project, events=kafka.url, lake=s3.connection)
    kafka.send(*topics(kafka, "page-views"), sample(project, "page-views.jsonl").splitlines())
    project.run("page-views")
    days = {
        name.rpartition("/views-000001-")[0]: pyarrow.parquet.read_table(io.BytesIO(s3.get(name)))
        for name in s3.names()
    }
    assert {day: table["page"].to_pylist() for day, table in days.items()} == {
        "page-views/date=2027-01-04": ["/", "/tea"],
        "page-views/date=2027-01-05": ["/cups"],
    }
    assert days["page-views/date=2027-01-04"]["viewed_at"][0].as_py() == MORNING


@runs("nightly-export")
def test_a_topic_is_exported_with_each_last_state(project, kafka):
    connect(project, events=kafka.url)
    kafka.send(*topics(kafka, "accounts"), sample(project, "accounts.jsonl").splitlines())
    assert "Exported 2 accounts" in project.execute("export-accounts").log
    (file,) = project.root.glob("out/accounts-????-??-??.csv")
    assert file.read_text() == "account_id,name,balance\n1,North Mill,99.75\n2,Harbour Tea,80.25\n"


@runs("mqtt-sensors")
def test_readings_are_stored_once(project, mqtt, postgres):
    connect(project, plant=mqtt.url, warehouse=postgres.url)
    project.run("sensors")
    readings = sample(project, "readings.jsonl").splitlines()
    mqtt.root = "plant"
    mqtt.publish([*readings, readings[0]], "oven-1/temperature")
    project.run("sensors")
    assert postgres.run("select reading_id, measured_at from readings order by 1")[0] == (
        1,
        MORNING,
    )
    assert postgres.count("readings") == 3
    assert postgres.run("select machine, celsius from latest_readings") == [("oven-1", 182.25)]


@runs("sftp-snapshot")
def test_a_spreadsheet_replaces_the_table(project, sftp, mysql):
    connect(project, partner=sftp.connection, shop=mysql.url)
    mysql.run(
        "create table partner_prices (sku varchar(40) primary key, name text, price decimal(10,2));"
        "insert into partner_prices values ('00731', 'Tea', 4), ('00999', 'Sieve', 2)"
    )
    sftp.put("prices/january.xlsx", sample(project, "prices.xlsx"))
    project.run("partner-prices")
    assert mysql.run("select * from partner_prices order by sku") == [
        ("00731", "Tea", Decimal("4.50")),
        ("00732", "Cup", 12),
        ("00733", "Pot", Decimal("29.90")),
    ]
    assert sftp.names() == ["prices/loaded/january.xlsx"]


@runs("s3-to-table")
def test_objects_are_loaded_with_their_names(project, s3, postgres):
    connect(project, lake=s3.connection, warehouse=postgres.url)
    clicks = sample(project, "clicks.jsonl")
    s3.put("clicks/2027/01/04/a.jsonl", clicks)
    s3.put("clicks/b.jsonl.gz", gzip.compress(clicks))
    project.run("clicks")
    sql = "select source_file, source_line from clicks where campaign = 'winter' order by 1"
    assert postgres.run(sql) == [("a.jsonl", 3), ("b.jsonl.gz", 3)]
    assert postgres.run("select count(*), min(clicked_at) from clicks") == [(6, MORNING)]


@runs("incremental-copy")
def test_only_changed_rows_are_copied_again(project, mysql, postgres):
    connect(project, shop=mysql.url, warehouse=postgres.url)
    mysql.run(sample(project, "customers.sql").decode())
    assert project.run("copy-customers").totals["copy"].written == 2
    mysql.run("update customers set credit = 7.25, updated_at = '2025-02-01' where id = 1")
    assert project.run("copy-customers").totals["copy"].written == 1
    assert postgres.run("select id, credit from customers order by id") == [
        (1, Decimal("7.25")),
        (2, None),
    ]


@runs("paged-api")
def test_every_page_is_fetched(project, postgres, monkeypatch):
    connect(project, warehouse=postgres.url)
    pages = {
        "/api/tickets?limit=100": sample(project, "tickets-page.json").decode(),
        "/api/tickets?limit=100&after=c2": '{"data": [{"id": 3}], "meta": {"next": null}}',
    }
    with Receiver() as api:
        api.answer = lambda asked: (200, {"Content-Type": "application/json"}, pages[asked.path])
        monkeypatch.setenv("HELPDESK_URL", f"{api.url}/api")
        monkeypatch.setenv("HELPDESK_TOKEN", "desk-token")
        project.run("tickets")
    assert [each.headers["Authorization"] for each in api.requests] == ["Bearer desk-token"] * 2
    assert postgres.run("select id, team from tickets order by id") == [
        (1, "repairs"),
        (2, None),
        (3, None),
    ]


@runs("mail-report")
def test_the_week_is_mailed(project, postgres, smtp, certificate, monkeypatch):  # noqa: F811
    connect(project, warehouse=postgres.url)
    postgres.run(sample(project, "sales.sql").decode())
    box = smtp("SMTP_TLS")
    login = {"HOST": "127.0.0.1", "PORT": box.port, "USER": "mailer", "PASSWORD": "mail-pass-1"}
    for name, value in login.items():
        monkeypatch.setenv(f"SMTP_{name}", str(value))
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert project.execute("weekly-report").state == "SUCCESS"
    (attachment,) = box.message().iter_attachments()
    assert (box.message()["To"], box.logins) == ("sales@example.com", [b"mailer"])
    assert attachment.get_payload(decode=True).split() == [
        b"country,orders,revenue",
        b"DE,2,49.90",
        b"FR,1,12.00",
    ]


@runs("slack-alerts")
def test_slack_hears_of_failures_and_dead_letters(project):
    project.tasks({"type": "fail", "errorMessage": "no <!channel>"}, id="nightly")
    drop = {"type": "file", "path": "in/*.jsonl", "ready": "renamed"}
    project.flow({"type": "csv", "path": "out.csv"}, id="loader", triggers=[drop])
    (project.root / "in").mkdir()
    with Receiver() as slack:
        project.env["SLACK_WEBHOOK"] = f"{slack.url}/hook"
        api = Api(project.serve(), project)
        project.write("in/a.jsonl", "{broken\n")
        api("POST", "/flows/nightly/executions", {})
        eventually(lambda: len(slack.accepted) == 2)
    letter, failure = sorted(json.loads(each.body)["text"] for each in slack.accepted)
    assert letter.startswith("*Headrace:* loader") and "dead letter" in letter
    assert failure.startswith("*Headrace:* nightly failed") and "&lt;!channel&gt;" in failure


@runs("shop-webhooks", "github-webhooks", "stripe-webhooks")
def test_signed_webhooks_reach_their_tables(project, mysql, postgres):
    connect(project, shop=mysql.url, warehouse=postgres.url)
    project.env |= {f"{name}_SECRET": "signing-key" for name in ("SHOPIFY", "GITHUB", "STRIPE")}
    service = project.serve()
    for id in ("shop-webhooks", "github-webhooks"):
        command, _, path = all_blueprints()[id].about.steps[-1].command.partition(USUAL_ADDRESS)
        assert path.startswith("/hooks/")
        done = subprocess.run(
            ["sh", "-c", command + service.url + path],
            cwd=project.root,
            env={"PATH": os.environ["PATH"], **project.env},
            capture_output=True,
        )
        assert json.loads(done.stdout) == {"stored": True}
    event, now = sample(project, "stripe-event.json"), int(time.time())
    digest = hmac.digest(b"signing-key", b"%d.%s" % (now, event), "sha256").hex()
    assert service.post(event, {"Stripe-Signature": f"t={now},v1={digest}"}, "stripe").status == 202
    assert {service.post(event, flow=f).status for f in ("shopify", "github", "stripe")} == {401}
    eventually(lambda: mysql.count("shopify_orders") and postgres.count("stripe_payments"))
    assert service.stop() == 0

    order = 820982911946154508
    assert mysql.run("select order_id, total_price, country from shopify_orders") == [
        (order, 21, "FI")
    ]
    assert mysql.run("select order_id, sku, quantity from shopify_order_lines order by sku") == [
        (order, "CUP-1", 1),
        (order, "TEA-1", 2),
    ]
    assert postgres.run("select id, data->'object'->>'id' from stripe_events") == [
        ("evt_sample1", "pi_sample1")
    ]
    assert postgres.run("select * from stripe_payments") == [
        ("pi_sample1", "cus_sample1", 2100, "EUR", MORNING)
    ]
    github = DuckDbFile(project.root / "data/github.duckdb")
    assert github.run("select event, action, repository, title from events") == [
        ("issues", "opened", "example/kettle", "The kettle does not boil")
    ]
