"""The flows in the pages on HTTP tasks and webhooks do what those say."""

import json

import pytest

from test_docs import ROOT, blocks
from test_http_source import serve  # noqa: F401
from test_mail import certificate, smtp  # noqa: F401

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning:aiosmtpd", "ignore:Requiring AUTH"
)


def test_the_http_slack_and_mail_examples_run(project, serve, smtp, certificate, monkeypatch):  # noqa: F811
    api, box = serve(lambda _: b"a,b\n"), smtp("SMTPS")
    secrets = {
        "API_TOKEN": "token-1",
        "SLACK_WEBHOOK": f"{api.url}/T1",
        "SMTP_PASSWORD": "mail-pass-1",
    }
    for name, value in (secrets | {"SSL_CERT_FILE": str(certificate)}).items():
        monkeypatch.setenv(name, value)
    for number, text in enumerate(blocks(ROOT / "docs/http-tasks.md", "yaml")):
        local = text.replace("smtp.example.com", f"127.0.0.1\n    port: {box.port}")
        project.write(f"flows/{number}.yaml", local.replace("https://example.com", api.url))
    assert project.execute("forward").log == ["4 bytes, answered 200"]
    assert project.execute("notify").state == project.execute("weekly").state == "SUCCESS"
    assert json.loads(api.requests[2].body) == {"text": "*New customer:* O'Brien &amp; Sons"}
    assert "<b>R&amp;D</b>" in box.message().get_body().get_content()


def test_the_webhook_example_answers_as_shown(project):
    project.write("flows/greet.yaml", blocks(ROOT / "docs/webhooks.md", "yaml")[-1])
    project.env["GREET_KEY"] = "sesame"
    url = "/api/v1/executions/webhook/shop/greet/sesame"
    assert project.serve().request(url, b'{"name": "Ada"}').text == '{"greeting":"Hello, Ada"}'
