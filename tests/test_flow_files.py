"""Reading, checking, trying and saving flows through the API."""

import json
from concurrent.futures import ThreadPoolExecutor

from console import Api
from harness import eventually

CONTENT = "/flow-files/content"
HOOK = """\ufeffid: hook   # é, as typed\r
triggers:\r
  - {type: webhook, key: a-long-webhook-key}\r
pipeline:\r
  - {type: csv, path: out/one.csv}\r
"""
GREET = "id: greet\nnamespace: team\ntasks:\n  - {id: say, type: log, message: hello}\n"
PYTHON = """from headrace import flow, task
from words import WORD

@task
def say():
    return {"word": WORD, "password": "in-python"}

@flow
def speak():
    say()
"""


def save(api, file, source, version=None):
    return api.request("PUT", CONTENT, {"file": file, "source": source, "version": version})


def check(api, source, **keys):
    return api("POST", "/flow-files/check", {"source": source, **keys})


def test_a_saved_flow_runs_at_once_and_no_edit_or_secret_is_lost(project, tmp_path_factory):
    service = project.serve()
    api, name, path = (
        Api(service, project),
        "flows/in/hook.yaml",
        project.root / "flows/in/hook.yaml",
    )
    first = save(api, name, HOOK).json
    assert path.read_bytes() == HOOK.encode()
    assert (first["flow"], first["revision"]) == ("hook", 1)
    posted = service.post({"n": 1}, {"Authorization": "Bearer a-long-webhook-key"}, "hook")
    assert posted.status < 300, posted.text

    path.chmod(0o640)
    read = api.reader()("GET", CONTENT, file=name)
    assert read["source"] == first["source"] and "a-long" not in json.dumps(read)
    edited = read["source"].replace("one.csv", "two.csv")
    with ThreadPoolExecutor() as pool:
        rivals = [edited, f"{edited}# mine\r\n"]
        answers = [*pool.map(lambda text: save(api, name, text, read["version"]), rivals)]
    assert sorted(each.status for each in answers) == [200, 409]
    assert path.read_bytes().startswith(HOOK.replace("one.csv", "two.csv").encode())
    assert path.stat().st_mode & 0o777 == 0o640
    assert save(api, name, edited).status == 409

    version = next(each.json["version"] for each in answers if each.status == 200)
    path.write_bytes(on_disk := HOOK.replace("a-long", "another").encode())
    assert save(api, name, edited, version).status == 409
    assert api.request("DELETE", CONTENT, file=name, version=version).status == 409
    version = api("GET", CONTENT, file=name)["version"]
    refused = save(api, name, "id: hook\ntasks:\n  - {id: a, type: lgo}\n", version)
    assert refused.status == 422 and refused.json["error"].startswith(f"{name}:3: unknown task")
    assert path.read_bytes() == on_disk

    def authors():
        return [each["author"] for each in api("GET", "/revisions/hook")["results"]]

    eventually(lambda: authors() == [None, "admin", "admin"])
    oldest = api.reader()("GET", "/revisions/hook/1")["source"]
    assert "a-long" not in oldest
    assert save(api, name, oldest, version).json["revision"] == 4
    assert "key: a-long-webhook-key" in path.read_text()
    assert api("GET", "/graphs/hook", revision=2)["nodes"][1]["detail"] == "out/two.csv"
    assert "has the id 'hook' too" in save(api, "flows/twin.yaml", HOOK).json["error"]

    api("POST", "/flow-files/rename", {"file": name, "to": "flows/hook.yml"})
    listed = api("GET", "/flow-files")["results"]
    assert listed == [{"file": "flows/hook.yml", "flow": "hook", "kind": "pipeline", "error": None}]
    api("DELETE", CONTENT, file="flows/hook.yml")
    assert api.request("GET", "/graphs/hook").status == 404
    assert not [each for each in (project.root / "flows").rglob("*") if each.is_file()]

    outside = tmp_path_factory.mktemp("outside")
    (project.root / "flows/link").symlink_to(outside)
    wrong = ["headrace.yaml", "flows/../a.yaml", "flows/link/a.yaml", f"{outside}/a.yaml"]
    for file in (
        *wrong,
        "flows/.a.yaml",
        "flows/a.txt",
        "flows/a\0.yaml",
        f"flows/{'a' * 300}.yaml",
    ):
        assert save(api, file, GREET).status == 422, file
        assert api.request("GET", CONTENT, file=file).status == 422, file
    assert not [*outside.iterdir()]


def test_unsaved_text_is_checked_and_tried(project):
    project.write("headrace.yaml", "connections: {lake: 'duckdb:///lake.db'}")
    api = Api(project.serve(), project)
    flow = "id: a\ntriggers: [{type: webhook, public: true}]\ncolumns: {n: integer}\npipeline:\n"
    (typo,) = check(api, flow + "  - {type: csv, path: é.csv, heder: true}\n")["problems"]
    assert (typo["line"], typo["column"], typo["endColumn"]) == (5, 30, 41)
    assert typo["message"] == "unknown key 'heder'; did you mean 'header'?"

    lacking = flow + "  - {type: mysql, connection: shop, table: t}\n"
    lacking += "  - {type: http, send: json, url: \"http://localhost/{{ secret('NOT_SET') }}\"}\n"
    review = check(api, lacking)
    assert [(e["connection"], e["secret"]) for e in review["problems"]] == [
        ("shop", None),
        (None, "NOT_SET"),
    ]
    assert review["connections"] == [{"name": "shop", "present": False, "kind": "mysql"}]
    assert [each["name"] for each in review["graph"]["nodes"]][-2:] == ["mysql", "http"]
    assert "Add it on the Connections page" in save(api, "flows/a.yaml", lacking).json["error"]

    # A password that was only typed must not be starred out of later messages.
    check(api, flow + "  - {type: mysql, connection: 'mysql://a:unknown@localhost/b', table: t}\n")
    assert "unknown key" in check(api, "id: a\nnope: 1")["problems"][0]["message"]

    given = "records: [{n: 9007199254740993}, {n: many}]"
    body = {"source": flow + "  - {type: csv, path: a.csv}\n", "given": given}
    tried = api("POST", "/flow-files/dry-run", body)
    assert tried["sinks"][0]["rows"] == [["9007199254740993"]]
    assert [(each["record"], each["field"]) for each in tried["deadLetters"]] == [(2, "n")]
    assert not (project.root / "a.csv").exists()

    broken = check(api, PYTHON, file="flows/speak.py")["problems"][0]
    assert broken["line"] == 2 and "words" in broken["message"]
    assert save(api, "flows/words.py", "WORD = 'hi'\n").json["flow"] is None
    assert save(api, "flows/speak.py", PYTHON).json["flow"] == "speak"
    source = api("GET", "/revisions/speak/1")["source"]
    assert source == api("GET", CONTENT, file="flows/speak.py")["source"] != PYTHON

    sink = api("GET", "/plugins/mysql%20sink")
    assert {each["key"]: each["default"] for each in sink["keys"]}["table"] == "required"
    assert api("GET", "/schema")["$defs"]["MySqlSink"]["title"] == sink["title"]

    local = project.write(
        "elsewhere/a.yaml", flow + "  - {type: duckdb, connection: lake, table: t}"
    )
    project.write("elsewhere/b.yaml", lacking)
    checked = api.command("check", local.parent)
    assert checked.returncode == 2 and "a.yaml: a is valid\n  duckdb -> " in checked.stdout
    assert "b.yaml:5: connection: headrace.yaml has no connection 'shop'" in checked.stderr


def test_kestras_routes_for_flows(project):
    api, address = Api(project.serve(), project), "/main/flows/team/greet"
    valid, invalid = api("POST", "/main/flows/validate", f"{GREET}---\nid: b\ntasks: 1\n")
    assert (valid["flow"], valid["namespace"], valid["constraints"]) == ("greet", "team", None)
    assert invalid["index"] == 1 and invalid["constraints"].startswith("b:2: tasks")
    assert api.request("PUT", address, GREET).status == 404

    created = api("POST", "/main/flows", GREET)
    assert (created["id"], created["revision"], created["source"]) == ("greet", 1, GREET)
    assert (project.root / "flows/team.greet.yaml").read_text() == GREET
    assert api.request("POST", "/flows", GREET).status == 422
    assert api.request("PUT", address, GREET.replace("greet", "other")).status == 422
    assert api("PUT", address, GREET.replace("hello", "bye"))["revision"] == 2
    assert api("GET", address)["tasks"] == [{"id": "say", "type": "log", "message": "bye"}]
    assert api("GET", address, source="true", revision=1)["source"] == GREET

    assert api.request("DELETE", address).status == 204
    assert api.request("GET", address).status == 404
    assert api("GET", address, allowDeleted="true")["deleted"]
