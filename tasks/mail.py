"""The `mail` task."""

import asyncio
import mimetypes
import re
import ssl
from email import policy
from email.errors import MessageError
from email.header import Header
from email.headerregistry import Address
from email.message import EmailMessage, MIMEPart
from email.utils import formatdate, make_msgid
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from ..config.errors import Failure
from ..config.expressions.markup import to_markup
from ..config.model import Model, Printed, Texts, refuse
from ..engine.runs.contracts import Outputs, Task
from ..engine.runs.job import Job
from ..engine.threads import in_thread

PORTS = {"SMTPS": 465, "SMTP_TLS": 587, "SMTP": 25}
MAX_FILE_BYTES = 25 << 20
SEMICOLON = re.compile(r'("(?:[^"\\]|\\.)*")|;')
"""Kestra separates addresses with it. Between quotes it is part of a name."""
SEVEN_BIT = policy.SMTP.clone(cte_type="7bit", refold_source="none")
"""Every server takes this unchanged."""


class Attachment(Model):
    """An entry under `attachments:` or `embeddedImages:`."""

    uri: str
    """A stored file, or one in the project's `files/`."""
    name: str | None = None
    """By default the file's own. HTML shows an embedded image with `src="cid:<name>"`."""
    content_type: str | None = Field(None, pattern=r"^[\w.+-]+/[\w.+-]+$")
    """By default the name's extension decides."""


class Mail(Task):
    """Sends an email. Outputs `messageId`, and the recipients that were `refused`."""

    templates = frozenset({"html_text_content"})

    host: str
    """The SMTP server."""
    port: int | None = Field(None, gt=0, lt=65536)
    """By default 465 for `SMTPS`, 587 for `SMTP_TLS` and 25 for `SMTP`."""
    transport_strategy: Literal["SMTPS", "SMTP_TLS", "SMTP"] = "SMTPS"
    """TLS from the start, STARTTLS, or STARTTLS only if the server offers it. The server's
    certificate is always checked."""
    username: str | None = None
    """To log in with."""
    password: str = Field("", repr=False)
    """That user's password."""
    session_timeout: int = Field(10_000, gt=0)
    """Milliseconds to wait for each of the server's answers."""
    sender: str = Field(alias="from")
    """One address."""
    to: Texts = Field(min_length=1)
    """A list of addresses, or text with `;` or `,` between them."""
    cc: Texts = []
    """As `to`."""
    bcc: Texts = []
    """As `to`, but the others do not see them."""
    subject: Printed = ""
    """A line break in it becomes a space."""
    plain_text_content: Printed | None = None
    """The message as plain text."""
    html_text_content: str | None = None
    """The message as HTML. Values in it are escaped."""
    attachments: list[Attachment] = []
    """With the images, up to 25 MiB."""
    embedded_images: list[Attachment] = []
    """Images for the HTML."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.embedded_images and self.html_text_content is None:
            refuse("embedded images need 'htmlTextContent'", "embeddedImages")
        return self

    async def run(self, job: Job) -> Outputs:
        senders = _addresses("from", [self.sender])
        people = {key: _addresses(key, getattr(self, key)) for key in ("to", "cc", "bcc")}
        if len(senders) != 1 or not people["to"]:
            raise Failure("it needs one address in 'from', and at least one in 'to'")
        html = self.html_text_content and await job.render(self.html_text_content, to_markup)
        id = make_msgid(domain=senders[0].domain)
        headers: dict[str, object] = {
            "From": senders,
            "To": people["to"],
            "Cc": people["cc"],
            "Date": formatdate(),
            "Message-ID": id,
        }
        content = await in_thread(self._compose, job, headers, html)
        recipients = [*dict.fromkeys(each.addr_spec for some in people.values() for each in some)]
        refused = await self._send(senders[0].addr_spec, recipients, content)
        for address, why in refused.items():
            job.warn(f"the mail went to the others, but {address} was refused: {why}")
        return {"messageId": id, "refused": [*refused]}

    def _compose(self, job: Job, headers: dict[str, object], html: str | None) -> bytes:
        images = [(each, job.file(each.uri)) for each in self.embedded_images]
        files = [(each, job.file(each.uri)) for each in self.attachments]
        if sum(path.stat().st_size for _, path in images + files) > MAX_FILE_BYTES:
            raise Failure("the attachments and images are larger than 25 MiB")
        message = EmailMessage(SEVEN_BIT)
        for name, value in headers.items():
            if value:
                message[name] = value
        message.set_raw("Subject", _subject(self.subject))
        if html and self.plain_text_content is None:
            message.set_content(html, subtype="html")
        else:
            message.set_content(self.plain_text_content or "")
            if html:
                message.add_alternative(html, subtype="html")
        for image, path in images:
            _attach(message.get_body(("related", "html")) or message, image, path, inline=True)
        for attachment, path in files:
            _attach(message, attachment, path, inline=False)
        return message.as_bytes()

    async def _send(self, sender: str, recipients: list[str], content: bytes) -> dict[str, str]:
        """Returns why each refused recipient was."""
        import aiosmtplib

        strategy = self.transport_strategy
        port = self.port or PORTS[strategy]
        try:
            client = aiosmtplib.SMTP(
                hostname=self.host,
                port=port,
                username=self.username or None,
                password=self.password,
                use_tls=strategy == "SMTPS",
                start_tls={"SMTPS": False, "SMTP_TLS": True, "SMTP": None}[strategy],
                tls_context=await in_thread(ssl.create_default_context),
                timeout=self.session_timeout / 1000,
            )
            try:
                await client.connect()
                refused, _ = await client.sendmail(sender, recipients, content)
                # The mail is sent, so nothing that happens now may fail the task.
                await asyncio.gather(client.quit(timeout=1), return_exceptions=True)
            finally:
                client.close()
        except aiosmtplib.SMTPRecipientsRefused as error:
            each = [f"{one.recipient} ({one.code} {one.message})" for one in error.recipients]
            raise Failure(f"every recipient was refused: {', '.join(each)}") from None
        except aiosmtplib.SMTPResponseException as error:
            raise Failure(f"{self.host}:{port} answered {error.code} {error.message}") from None
        except (aiosmtplib.SMTPException, OSError, ValueError) as error:
            raise Failure(f"cannot send through {self.host}:{port} ({strategy}): {error}") from None
        return {address: f"{answer.code} {answer.message}" for address, answer in refused.items()}


def _addresses(key: str, texts: list[str]) -> list[Address]:
    found: list[Address] = []
    for text in texts:
        listed = SEMICOLON.sub(lambda match: match[1] or ",", text).strip().strip(",")
        try:
            header = policy.default.header_factory("To", listed)
            usable = listed.isprintable() and not header.defects
        except (ValueError, IndexError, AttributeError, MessageError):
            usable = False
        if not usable or not all(each.addr_spec.isascii() for each in header.addresses):
            raise Failure(f"{key}: {text[:200]!r} is not an email address, or a list of them")
        found += header.addresses
    return found


def _subject(text: str) -> str:
    """`EmailMessage` would decode what looks like an encoded word, even to a line break."""
    line = " ".join(text.splitlines())
    plain = line.isascii() and line.isprintable() and "=?" not in line and len(line) < 900
    return Header(line, "ascii" if plain else "utf-8", header_name="Subject").encode()


def _attach(part: MIMEPart, attachment: Attachment, path: Path, inline: bool) -> None:
    name = re.sub(r"[\x00-\x1f\x85\u2028\u2029]|(?<==)\?", "_", attachment.name or path.name)
    guessed, packing = mimetypes.guess_type(name)
    kind = attachment.content_type or (not packing and guessed) or "application/octet-stream"
    content = path.read_bytes(), *kind.split("/")
    if inline:
        part.add_related(*content, filename=name, disposition="inline", cid=f"<{name}>")
    else:
        part.add_attachment(*content, filename=name)
