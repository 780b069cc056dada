"""The secrets that a file spells out stay in the service, and outlast an edit of the rest."""

import pytest

from headrace.config.errors import Invalid
from headrace.service.masking import STAND_IN, Masks

YAML = "flows/a.yaml"
SPELLED = [
    "a: mysql://me:S3CRET@host/db",
    "a: 'https://me:S3CRET%40x@{{ vars.host }}/'",
    "a: mysql://me:x@S3CRET/?#@host/db",
    "password: S3CRET and, more # a comment",
    "a: {password: S3CRET, table: t}",
    'a: {"clientSecret": "S3\\"S3CRET"}',
    "password: 'it''s S3CRET'",
    "password: &shared S3CRET\nother: *shared",
    "first: &shared S3CRET\npassword: *shared",
    "password:\n  one S3CRET\n  two S3CRET",
    "a:\n  url: sftp://host\n  key: |\n    S3CRET\n    S3CRET\n  port: 22",
    "triggers:\n  - {type: webhook, key: [S3CRET, S3CRET2]}",
    "triggers:\n  - type: webhook\n    key: S3CRET",
    "signature:\n  secret:\n    - S3CRET",
    "headers: {Authorization: Token S3CRET, X-Api-Key: S3CRET}",
    "uri: https://host/path?a=1&access_token=S3CRET&b=2",
    "url: https://hooks.slack.com/services/T0/B0/S3CRET",
    'sasl.jaas.config: Plain required username="me" password="S3CRET";',
    "properties: |\n  ssl.key.password=S3CRET\n  acks=all",
    "env: {AWS_SECRET_ACCESS_KEY: S3CRET}",
    "commands: ['PGPASSWORD=S3CRET psql', 'tool --password=S3CRET']",
    "script: curl -H 'X: Bearer S3CRET123' host",
    "inputs:\n  - {id: db_password, type: STRING, defaults: S3CRET}",
    "a: 1\n# password: S3CRET",
    "text: |\n  -----BEGIN PRIVATE KEY-----\n  S3CRET\n  -----END PRIVATE KEY-----",
]


@pytest.fixture
def masks(tmp_path):
    return Masks(tmp_path)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_spelled_secret_is_hidden_line_for_line_and_comes_back(masks, line_end):
    for text in SPELLED:
        text = f"{text}\n".replace("\n", line_end)
        hidden = masks.hide(text, YAML)
        assert "S3CRET" not in hidden, text
        assert hidden.count(line_end) == text.count(line_end)
        edit = f"id: edited{line_end}"
        assert masks.restore(edit + hidden, YAML, [text]) == edit + text


def test_secrets_are_hidden_in_a_file_that_cannot_be_parsed(masks):
    for text in (each for each in SPELLED if not each.startswith("first")):
        broken = f"broken: [\n{text}\n"
        hidden = masks.hide(broken, YAML)
        assert "S3CRET" not in hidden, text
        assert masks.restore(hidden.removeprefix("broken: [\n"), YAML, [broken]) == f"{text}\n"


def test_what_was_hidden_by_a_guess_comes_back_once_the_file_is_mended(masks):
    mended = "triggers: [{type: webhook}]\npipeline:\n  - type: mysql\n    key: id\n"
    hidden = masks.hide(f"{mended}[", YAML)
    assert "key: id" not in hidden
    assert masks.restore(hidden[:-1], YAML, [f"{mended}["]) == mended


def test_secrets_are_hidden_in_python(masks):
    text = (
        'API_KEY: str = "S3CRET"\nconnect(password="S3CRET", token=token)\n'
        "headers = {'Authorization': 'S3CRET'}\nurl = f'mysql://me:S3CRET@{host}/db'\n"
        'hook = {"type": "webhook", "key": "S3CRET"}\n'
    )
    hidden = masks.hide(text, "flows/a.py")
    assert "S3CRET" not in hidden and "token=token" in hidden
    assert masks.restore(hidden, "flows/a.py", [text]) == text


def test_what_is_no_secret_is_left_alone(masks):
    text = """
columns: {password: text, token: text}
password: "{{ secret('DB') }}"
url: "mysql://me:{{ secret('DB') }}@host:3306/db"
uri: http://host:8080/people/a@b.example
keyFile: certs/client.pem
tokenUrl: https://host/token
description: Basic authentication needs a token; see the wiki
pipeline:
  - {type: mysql, key: id}
  - {type: sql, query: "select * from rows where token = other.token"}
"""
    assert masks.hide(text, YAML) == text


def test_a_stand_in_is_refused_where_it_would_change_or_show(masks, tmp_path):
    text = 'id: a\npassword: "x #1\\t"\ntoken: plain\n'
    quoted, plain = STAND_IN.findall(masks.hide(text, YAML))
    for edit, why in [
        (f"id: a\npassword: {quoted}", "2: .* needs the quotes it had"),
        (f"message: {plain}", "1: .* would be shown here"),
        ("token: hidden-0123456789ab", "1: .* does not have"),
    ]:
        with pytest.raises(Invalid, match=why):
            masks.restore(edit, YAML, [text])
    assert masks.restore(f"password: '{plain}'", YAML, [text]) == "password: 'plain'"
    assert Masks(tmp_path).hide(text, YAML) == masks.hide(text, YAML)
    assert plain not in Masks(tmp_path / "other").hide(text, YAML)
