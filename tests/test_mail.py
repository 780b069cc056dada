"""The `mail` task, against an SMTP server on loopback."""

import socket
import ssl
import subprocess
from email import message_from_bytes, policy

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning:aiosmtpd", "ignore:Requiring AUTH"
)


class Mailbox:
    def __init__(self):
        self.envelopes, self.logins = [], []

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody"):
            return "550 no such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.envelopes.append(envelope)
        return "250 OK"

    def log_in(self, server, session, envelope, mechanism, login):
        self.logins.append(login.login)
        return AuthResult(success=login.password == b"mail-pass-1", handled=False)

    def message(self):
        (envelope,) = self.envelopes
        return message_from_bytes(envelope.content, policy=policy.default)


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    path = tmp_path_factory.mktemp("tls") / "server.pem"
    words = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", path.with_suffix(".key")]
    subprocess.run(
        ["openssl", *words.split(), *names, "-out", path], check=True, capture_output=True
    )
    return path


@pytest.fixture
def smtp(certificate):
    """Starts a server, and gives its Mailbox."""
    controllers = []

    def start(strategy="SMTP"):
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(certificate, certificate.with_suffix(".key"))
        options = {"SMTPS": {"ssl_context": tls}, "SMTP_TLS": {"tls_context": tls}, "SMTP": {}}
        box = Mailbox()
        with socket.create_server(("127.0.0.1", 0)) as free:
            box.port = free.getsockname()[1]
        login = {"authenticator": box.log_in, "auth_require_tls": False}
        controllers.append(
            Controller(box, "127.0.0.1", box.port, ready_timeout=60, **login, **options[strategy])
        )
        controllers[-1].start()
        return box

    yield start
    for controller in controllers:
        controller.stop()


def send(project, box, value="x", **keys):
    task = {
        "type": "io.kestra.plugin.notifications.mail.MailSend",
        "host": "127.0.0.1",
        "port": box.port,
        "transportStrategy": "SMTP",
        "from": "Headrace <flows@example.com>",
        "to": "a@example.com",
    }
    project.tasks(task | keys, inputs=[{"id": "value", "type": "STRING"}])
    return project.execute(value=value)


def test_a_mail_has_its_recipients_texts_and_files(project, smtp):
    box, value = smtp(), "<b>Zoë & O'Brien</b>\n.\nend"
    project.write("files/a.csv", b"a\r\n\xff\n")
    execution = send(
        project,
        box,
        value,
        to='a@example.com; "Sales; EU" <b@example.com>;',
        cc=["c@example.com"],
        bcc="d@example.com",
        subject="Größe " * 30,
        plainTextContent="{{ inputs.value }}",
        htmlTextContent="<p>{{ inputs.value }}</p>",
        attachments=[{"uri": "a.csv", "name": "é.csv"}],
        embeddedImages=[{"uri": "a.csv", "name": "logo.png"}],
    )
    message = box.message()
    assert execution.outputs["t1"] == {"messageId": message["Message-ID"], "refused": []}
    assert box.envelopes[0].rcpt_tos == [f"{each}@example.com" for each in "abcd"]
    assert (message["Subject"], message["Bcc"]) == ("Größe " * 30, None)
    assert message.get_body(["plain"]).get_content().splitlines() == value.splitlines()
    assert "<p>&lt;b&gt;Zoë &amp; O&#x27;Brien" in message.get_body(["html"]).get_content()
    (file,) = message.iter_attachments()
    assert (file.get_filename(), file.get_payload(decode=True)) == ("é.csv", b"a\r\n\xff\n")
    assert [part["Content-ID"] for part in message.walk() if part["Content-ID"]] == ["<logo.png>"]


@pytest.mark.parametrize("value", ["a\r\nBcc: z@example.com", "=?utf-8?q?a=0D=0ABcc:_z?="])
def test_a_subject_or_a_file_name_adds_no_header(project, smtp, value):
    box, files = smtp(), [{"uri": "a", "name": "{{ inputs.value }}"}]
    project.write("files/a", "a")
    send(project, box, value, subject="{{ inputs.value }}", attachments=files)
    assert box.message()["Subject"] == value.replace("\r\n", " ")
    assert not any(part["Bcc"] for part in box.message().walk())


@pytest.mark.parametrize(
    "value", ["a@example.com\r\nBcc: z@example.com", "a", "a@", "<", "é@é.com"]
)
def test_a_bad_address_fails_before_anything_is_sent(project, smtp, value):
    box = smtp()
    assert "is not an email address" in send(project, box, value, to="{{ inputs.value }}").run.error
    assert not box.envelopes


def test_refused_recipients_are_reported(project, smtp):
    box = smtp()
    some = send(project, box, to="a@example.com, nobody@example.com")
    assert (some.state, some.outputs["t1"]["refused"]) == ("WARNING", ["nobody@example.com"])
    every = send(project, box, to="nobody@example.com")
    assert "every recipient was refused: nobody@example.com (550 no such user)" in every.run.error
    assert len(box.envelopes) == 1


@pytest.mark.parametrize("strategy", ["SMTPS", "SMTP_TLS"])
def test_only_a_trusted_server_gets_the_login(project, smtp, certificate, monkeypatch, strategy):
    box, keys = smtp(strategy), {"transportStrategy": strategy, "username": "ada"}
    assert (
        "certificate verify failed" in send(project, box, password="mail-pass-1", **keys).run.error
    )
    assert not box.logins
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    assert "answered 535" in send(project, box, password="wrong", **keys).run.error
    assert send(project, box, password="mail-pass-1", **keys).state == "SUCCESS"
    assert len(box.envelopes) == 1


def test_starttls_is_not_done_without(project, smtp):
    box = smtp()
    assert "STARTTLS" in send(project, box, transportStrategy="SMTP_TLS").run.error
    assert not box.envelopes


def test_files_over_the_limit_fail(project, smtp):
    project.write("files/big", bytes(13 << 20))
    assert "25 MiB" in send(project, smtp(), attachments=[{"uri": "big"}] * 2).run.error
