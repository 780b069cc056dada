"""Changing one entry of headrace.yaml, and where its passwords go."""

import json
import random

import pytest

from headrace.config import secrets
from headrace.config.document import Document
from headrace.config.errors import Invalid
from headrace.config.settings import load_settings
from headrace.service.connections import saving
from headrace.service.connections.entries import SettingsFile
from headrace.service.connections.forms import KEPT, shown
from headrace.service.connections.splicing import spliced
from headrace.service.project import Project
from headrace.state import secrets as store
from headrace.state.sealing import seal, unseal

PASSWORD = "hunter2x"
AWKWARD = "p@ss/w?rd#% \"'\\ {{ x }} é\n"
JAAS = f'a.PlainLoginModule required username="u" password="{PASSWORD}";'


class Editor:
    def __init__(self, project):
        self.root, self.path = project.root, project.root / "headrace.yaml"
        self._project = Project(project.root, set())

    def start_with(self, **connections):
        self.path.write_text(json.dumps({"connections": connections}))

    def read(self, name="c"):
        entry = (file := SettingsFile(self._project)).entry(name)
        return shown(entry.written, not entry.problem), file.version_of(entry)

    def add(self, name="c", **keys):
        saving.save(self._project, name, keys, None)

    def edit(self, name="c", **changes):
        keys, version = self.read(name)
        saving.save(self._project, name, keys | changes, version)

    def delete(self, name="c"):
        saving.delete(self._project, name, None)

    def loaded(self, name="c"):
        return load_settings(self.root).connections[name]

    def stored(self):
        return {each.name: each.read_text() for each in secrets.store_of(self.root).glob("*")}


@pytest.fixture
def editor(project):
    project.write("flows/.keep", "")
    secrets.use_secrets_of(project.root)
    yield Editor(project)
    secrets.use_secrets_of(None)
    secrets.former_secrets.clear()


COMMENTED = """\
# The shop's settings
logLevel: debug   # for now

connections:
  # Production!
  shop:   # the primary
    url: mysql://db/shop  # behind the proxy
    # They rotate it yearly.
    tls: "off"
    ca: |
      one
      two

  # About events
  events: kafka://a:9092   # one broker
  flat: {url: "mqtt://m", tls: "off"}

# The end
workers: 4"""


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_all_other_lines_and_comments_stay(end):
    def changed(**entries):
        data = Document(COMMENTED, "f").data
        section = {k: v for k, v in (data["connections"] | entries).items() if v is not None}
        text = spliced(COMMENTED.replace("\n", end), data | {"connections": section}, "f")
        assert text.count("\n") == text.count(end)
        return text.replace(end, "\n")

    assert changed() == COMMENTED
    assert changed(shop={"url": "mysql://new/shop", "tls": "off", "username": "007"}) == (
        COMMENTED.replace("//db/", "//new/").replace("ca: |\n      one\n      two", "username: 007")
    )
    assert changed(events={"url": "kafka://b", "username": "true"}) == COMMENTED.replace(
        "kafka://a:9092   # one broker", '  # one broker\n    url: kafka://b\n    username: "true"'
    )
    assert changed(events=None) == COMMENTED.replace(
        "  events: kafka://a:9092   # one broker\n", ""
    )
    assert changed(flat={"url": "mqtt://m"}) == COMMENTED.replace(', tls: "off"}', "}")
    assert changed(new="duckdb:a b") == COMMENTED.replace('"}\n', '"}\n  new: "duckdb:a b"\n')


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# nothing\n",
        "---\n",
        "{}",
        "connections:",
        "connections: {}\nworkers: 1",
        COMMENTED,
        '{"connections": {"a": "x",\n  "b": {"url": "y"}}}',
        "  connections:\n      a: [1,\n       2]\n",
    ],
)
def test_any_sequence_of_changes_reads_back(text):
    chance = random.Random(1)
    values = ["x", "", "null", "12", "a: b", "# c", "é😀", "a\nb", "\x85", "{{ y }}", True, ["k"]]

    def some(depth):
        if not depth or chance.random() < 0.4:
            return chance.choice(values)
        return {key: some(depth - 1) for key in chance.sample("abcd", chance.randint(1, 3))}

    for _ in range(25):
        data = Document(text, "f").data or {}
        section, name = dict(data.get("connections") or {}), chance.choice(["a", "b", "shop"])
        if section.pop(name, None) is None or chance.random() < 0.6:
            section[name] = some(2)
        text = spliced(text, data | {"connections": section}, "f")
        after = Document(text, "f").data
        assert after | {"connections": after["connections"] or {}} == data | {
            "connections": section
        }


def test_an_entry_that_others_share_is_left_alone(editor):
    editor.path.write_text(text := "connections:\n  c: &c {url: 'mqtt://a'}\n  other: *c\n")
    for name in ("c", "other"):
        with pytest.raises(Invalid, match="anchor"):
            editor.edit(name, url="mqtt://b", password=PASSWORD)
    assert (editor.path.read_text(), editor.stored()) == (text, {})


@pytest.mark.parametrize(
    "written",
    [
        f"mysql://u:{PASSWORD}@h/db?ssl-mode=REQUIRED",
        f"mysql://u@h/db?password={PASSWORD}&tls=off",
        f"postgres://h1,h2:6/db?user=a@b&password={PASSWORD}&sslpassword={PASSWORD}",
        {"url": "sftp://u@h", "key": f"-----BEGIN\n{PASSWORD}\n", "passphrase": PASSWORD},
        {"url": "s3://b", "accessKeyId": "id", "secretAccessKey": PASSWORD},
        {"url": "kafka://h", "schemaRegistry": f"https://u:{PASSWORD}@a,https://u:{PASSWORD}@b"},
        {"url": "kafka://h", "schemaRegistry": {"url": "https://r", "headers": {"url": PASSWORD}}},
        {"url": "kafka://h", "oauth": {"token": PASSWORD}},
        {"properties": f"bootstrap.servers=h:1\nsasl.jaas.config={JAAS}\nacks=1"},
        {"url": "kafka://h", "properties": {"schema.registry.url": f"https://u:{PASSWORD}@r"}},
    ],
)
def test_a_password_in_the_file_is_not_given_out_and_moves_to_the_store(editor, written):
    def meaning():
        found = editor.loaded()
        keys = found.model_dump(exclude={"url", "username", "password", "schema_registry"})
        registry = getattr(found, "schema_registry", None)
        return keys, str(found), getattr(found, "login", 0), registry and registry.request_headers

    editor.start_with(c=written)
    before, keys = meaning(), json.dumps(editor.read())
    assert (PASSWORD in keys, KEPT in keys) == (False, True)
    editor.edit()
    assert meaning() == before
    assert PASSWORD not in editor.path.read_text() + json.dumps(editor.read())


@pytest.mark.parametrize(
    "written",
    [
        f"mysql://u:a/b?c@{PASSWORD}@h/db",
        f"mysql://u:1?a={PASSWORD}@h/db",
        f"u:{PASSWORD}@h",
        {"url": "mysql://h/db", "pasword": PASSWORD},
        {"url": "mysql://h/db", "password": "a", PASSWORD: None},
        {"url": "kafka://h", "properties": f"sasl.password=a\n{PASSWORD}"},
        [f"mysql://u:{PASSWORD}@h/db"],
    ],
)
def test_an_invalid_entry_gives_out_no_password_either(editor, written):
    editor.start_with(c=written)
    assert PASSWORD not in json.dumps(editor.read())


def test_a_typed_password_is_stored_exactly_and_only_for_its_owner(editor, monkeypatch):
    monkeypatch.setenv("MY_SHOP_PASSWORD", "of something else")
    editor.add("my-shop", url="mysql://h/db", username="u", password=AWKWARD)
    assert editor.loaded("my-shop").login == ("u", AWKWARD)
    assert editor.stored() == {"MY_SHOP_PASSWORD_2": AWKWARD}
    folder = secrets.store_of(editor.root)
    assert [each.stat().st_mode & 0o777 for each in (folder, *folder.iterdir())] == [0o700, 0o600]

    text, (_, version) = editor.path.read_text(), editor.read("my-shop")
    editor.edit("my-shop", password="second")
    assert (editor.path.read_text(), editor.stored()) == (text, {"MY_SHOP_PASSWORD_2": "second"})
    assert editor.read("my-shop")[1] != version

    editor.add("twin", **editor.read("my-shop")[0])
    editor.edit("my-shop", password="third")
    assert [editor.loaded(name).login[1] for name in ("my-shop", "twin")] == ["third", "second"]
    editor.delete("my-shop")
    assert editor.stored() == {"MY_SHOP_PASSWORD_2": "second"}


PROPERTIES = f"bootstrap.servers=h:1\nsasl.jaas.config={JAAS}"
REGISTRY = {"url": "https://r", "username": "u", "password": PASSWORD}
OAUTH = {"tokenUrl": "https://t", "clientId": "i", "clientSecret": PASSWORD}
S3 = {"url": "s3://b", "endpoint": "https://e", "accessKeyId": "i", "secretAccessKey": PASSWORD}


@pytest.mark.parametrize("is_stored", [False, True])
@pytest.mark.parametrize(
    ("written", "here", "there"),
    [
        ({"url": f"mysql://u:{PASSWORD}@h/db"}, "//h/", "//other/"),
        ({"url": "postgres://h/db", "password": PASSWORD}, "//h/", "//h,h:1/"),
        ({"url": "sftp://u@h", "password": PASSWORD}, '//h"', '//h:2"'),
        ({"properties": PROPERTIES}, "=h:1", "=other:1"),
        ({"url": "kafka://h", "schemaRegistry": REGISTRY}, "//r", "//other"),
        ({"url": "kafka://h", "oauth": OAUTH}, "https://t", "https://other"),
        (S3, "//e", "//other"),
    ],
)
def test_a_kept_password_goes_to_no_other_server(editor, written, here, there, is_stored):
    editor.add(**written) if is_stored else editor.start_with(c=written)
    text, keys = (
        editor.path.read_text(),
        json.loads(json.dumps(editor.read()[0]).replace(here, there)),
    )
    with pytest.raises(Invalid, match="type it again"):
        editor.edit(**keys)
    with pytest.raises(Invalid, match="type it"):
        editor.add("copy", **keys)
    assert editor.path.read_text() == text


def test_a_password_for_a_new_host_is_never_the_old_entrys(editor):
    editor.add(url="mysql://old/db", password="first")
    editor.edit(url="mysql://old/other")
    editor.edit(url="mysql://new/db", password="first")
    assert editor.stored() == {"C_PASSWORD_2": "first"}
    for keys in ({"url": "mysql://{{ secret('C_PASSWORD_2') }}/db"}, {"caFile": ".headrace/token"}):
        with pytest.raises(Invalid, match=r"refer to a secret|own state"):
            editor.edit(**keys)


def test_a_run_that_holds_a_replaced_secret_stores_it_sealed(editor):
    for value in ("the first", "the second"):
        store.store(editor.root, "KEY", value)
        assert secrets.find_secret("KEY") == value
    sealed = seal(document := b'["the first","the second"]')
    assert b"the " not in sealed
    assert unseal(sealed, reveal=True) == document
    secrets.former_secrets.clear()  # as after a restart
    with pytest.raises(Exception, match="earlier value of the secret KEY"):
        unseal(sealed, reveal=True)
