"""The blueprints as files, in `headrace init`, in the API and in the console."""

import json
import re
import shlex
from pathlib import Path

import pytest
from playwright.sync_api import expect

from console import Api, browser, photograph
from headrace.config.errors import Halt, Invalid
from headrace.config.expressions import template
from headrace.config.model import templates_in
from headrace.service.blueprints import EXAMPLES, all_blueprints
from headrace.service.cli import build_parser
from headrace.service.commands import init
from headrace.service.project import Project, document_of
from headrace.service.trials import suites
from headrace.service.trials.given import read_given
from headrace.testing.trials import Trial

BLUEPRINTS = all_blueprints()
each_blueprint = pytest.mark.parametrize("blueprint", BLUEPRINTS.values(), ids=BLUEPRINTS)


def files_of(root):
    return {str(p.relative_to(root)): p.read_bytes() for p in root.rglob("*") if p.is_file()}


@each_blueprint
def test_its_own_tests_pass_with_nothing_set_up(project, blueprint):
    project.write("flow.schema.json", "{}")  # which is slow to make
    init.add_blueprints(project.root, [blueprint.id])
    Trial(project.root).run_tests()
    first = next(suites.tests_in(project.root / blueprint.test_file, project.root))
    assert read_given(blueprint.given) == first.case.given


@each_blueprint
def test_its_description_agrees_with_its_flow(blueprint):
    about, data = blueprint.about, document_of(blueprint.plan).data
    assert blueprint.plan.flow.name == blueprint.flow
    named = set(re.findall(r'"connection": "(\w+)"', json.dumps(data)))
    assert named == {each.name for each in about.connections}
    secrets = {name for _, text in templates_in(data) for name in template(text).secrets}
    assert secrets == {each.name for each in about.secrets}
    said = about.model_dump_json()
    assert set(re.findall(r"samples/[\w-]+\.\w+", said)) | set(about.arrivals) <= {*blueprint.files}
    for step in about.steps:
        if step.command and step.command.startswith("headrace "):
            arguments = build_parser().parse_args(shlex.split(step.command)[1:])
            assert vars(arguments).get("flow") in (None, blueprint.flow)


def test_all_of_them_fit_into_one_project(project):
    names = [name for each in BLUEPRINTS.values() for name in each.files]
    assert len(names) == len(set(names))
    needed = {(c.name, c.kind) for each in BLUEPRINTS.values() for c in each.about.connections}
    project.write("headrace.yaml", json.dumps({"connections": {n: EXAMPLES[k] for n, k in needed}}))
    init.add_blueprints(project.root, list(BLUEPRINTS))
    flows = Project(project.root, unset_secrets=set()).load_all()
    assert (len(flows.plans), flows.errors) == (len(BLUEPRINTS), {})


def test_the_manual_lists_them():
    manual = (Path(__file__).parent.parent / "docs/blueprints.md").read_text()
    listed = re.findall(r"(?m)^\| \[`(.*?)`\]\S+ \| (.*?) \|", manual)
    assert listed == [(id, each.about.title) for id, each in BLUEPRINTS.items()]


def test_init_lists_them_and_says_what_to_set_up(project):
    listed = project.cli("init", "--list").stdout
    assert re.findall(r"(?m)^([a-z][a-z0-9-]+)  ", listed) == list(BLUEPRINTS)
    assert re.search(r"(?m)^shop-webhooks .* mysql, secrets$", listed)
    assert files_of(project.root) == {}

    said = project.cli("init", "new one", "--blueprint", "shop-webhooks").stdout
    for part in ("cd 'new one'", 'shop: "mysql://', "set MYSQL_PASSWORD", "set SHOPIFY_SECRET"):
        assert part in said
    assert (project.root / "new one/flows/shopify.yaml").read_text().startswith("# yaml-language")


def test_adding_one_changes_no_file_and_asks_only_for_what_is_missing(project, capsys):
    project.write("headrace.yaml", "connections: {events: 'kafka://127.0.0.1:1'}")
    project.write("samples/shop-orders.jsonl", "mine")
    project.flow({"type": "log"})
    before = files_of(project.root)
    init.add_blueprints(project.root, ["kafka-to-mysql"])
    assert before.items() < files_of(project.root).items()
    said = capsys.readouterr().out
    assert "connection `shop`" in said and "connection `events`" not in said


def test_a_sample_is_not_dropped_where_another_flow_may_look(project, capsys):
    project.flow({"type": "log"}, triggers=[{"type": "file", "path": "incoming/*"}])
    (project.root / "incoming").mkdir()
    init.add_blueprints(project.root, ["clean-csv", "validate-and-route"])
    assert "left out the sample" in capsys.readouterr().out
    assert files_of(project.root / "incoming") == {}
    assert (project.root / "signups/sample.csv").exists()


@pytest.mark.parametrize(
    ("file", "text", "id", "message"),
    [
        ("flows/a.yaml", "id: hello", "hello", "already has a flow 'hello'"),
        ("flows/hello.yaml", "id: mine", "hello", "already has a file flows/hello.yaml"),
        ("flows/a.yaml", "id: mine", "kafka-to-mysq", "did you mean 'kafka-to-mysql'"),
        ("flows/a.yaml", "id: mine", "../hello", "there is no blueprint"),
    ],
)
def test_a_refusal_leaves_the_project_as_it_was(project, file, text, id, message):
    project.write(file, text)
    with pytest.raises(Invalid, match=message):
        init.add_blueprints(project.root, ["approval", id])
    assert list(files_of(project.root)) == [file]


def test_a_file_in_place_of_a_folder_is_named_and_no_flow_is_added(project):
    project.write("tests", "")
    with pytest.raises(Halt, match=r"cannot create .*tests/hello\.yaml"):
        init.add_blueprints(project.root, ["hello"])
    assert files_of(project.root / "flows") == {}


def check_the_api(api, project):
    def ids(**query):
        return [each["id"] for each in api.reader()("GET", "/blueprints", **query)["results"]]

    first = api("GET", "/blueprints", limit=10)
    assert ids(limit=10) + ids(cursor=first["next"]) == list(BLUEPRINTS)
    assert first["results"][0]["runsAtOnce"]
    assert ids(search="AVRO registry", tag="cdc") == ["debezium-replica"]
    for id in BLUEPRINTS:
        assert api.reader()("GET", f"/blueprints/{id}")["graph"]["nodes"]
    assert api.request("GET", "/blueprints/..%2Fhello").status == 404

    path = "/blueprints/validate-and-route/files"
    assert api.reader().request("POST", path, {}).status == 403
    assert api.request("POST", path, {"flow": "../x"}).status == 422
    project.write("lookups/regions.csv", "mine")
    assert api("POST", path, {"flow": "crm.leads"})["created"] == [
        "signups/sample.csv",
        "tests/crm.leads.yaml",
    ]
    assert api("POST", path, {"flow": "crm.leads"})["created"] == []
    assert (project.root / "lookups/regions.csv").read_text() == "mine"
    assert (project.root / "tests/crm.leads.yaml").read_text().startswith('flow: "crm.leads"\n')


def test_a_newcomer_finds_one_in_an_empty_project(project):
    api = Api(project.serve(), project)
    check_the_api(api, project)
    with browser(api, "/blueprints") as page:
        cards = page.get_by_role("heading", level=3)
        expect(cards).to_have_count(len(BLUEPRINTS))
        photograph(page, "blueprints")
        page.get_by_role("button", name="webhook").press("Enter")
        expect(cards).to_have_count(3)
        page.get_by_label("Search blueprints").fill("no such thing")
        expect(page.get_by_text("No blueprint matches")).to_be_visible()
        page.get_by_label("Search blueprints").fill("shopify")
        expect(cards).to_have_count(1)
        cards.get_by_role("link").press("Enter")

        expect(page.get_by_label("flows/shopify.yaml").last).to_contain_text("scheme: shopify")
        photograph(page, "blueprint")
        page.get_by_role("tab", name="samples/shopify-order.json").click()
        expect(page.get_by_role("tabpanel")).to_contain_text("820982911946154508")
        page.get_by_role("button", name="Set SHOPIFY_SECRET").click()
        page.get_by_role("dialog").get_by_label("Value").fill("signing-key")
        page.keyboard.press("Enter")
        expect(page.get_by_text("Present")).to_have_count(1)
        expect(page.get_by_role("button", name="Add shop")).to_be_enabled()
