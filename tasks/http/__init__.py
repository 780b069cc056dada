"""Tasks that make one HTTP request: `httpRequest`, `httpDownload` and `slack`."""

import re
from functools import partial
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from ...config.errors import Failure
from ...config.expressions import ExpressionError, from_json, to_json
from ...config.expressions.json import to_json_text
from ...config.expressions.markup import to_slack
from ...config.expressions.url import to_url
from ...config.model import Printed, Value, refuse
from ...engine.runs.contracts import Outputs, Task
from ...engine.runs.job import Job
from ...engine.threads import in_thread
from .options import Options

JSON = "application/json"
Method = Annotated[
    Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"],
    BeforeValidator(lambda name: str(name).upper()),
]


def _http_url(text: str) -> str:
    if not re.match(r"(?i)\s*(https?://|\{[{%])", text):
        raise ValueError("expected a URL that starts with http:// or https://")
    return text


Address = Annotated[str, AfterValidator(_http_url)]


class HttpTask(Task):
    templates = frozenset({"uri", "body"})
    older_keys = {"allowFailed": "options.allowFailed", "sslOptions": "options.ssl"}

    uri: Address
    """Values filled into it are percent-encoded."""
    method: Method = "GET"
    """Only a `GET` or a `HEAD` is sent again after a crash, unless the task has a `retry`."""
    params: dict[str, Value] = {}
    """Added to the query. A list repeats its name."""
    headers: dict[str, Printed] = Field({}, repr=False)
    """They are sent only to the URL's own host."""
    body: Value = None
    """Text, whose values are escaped as `contentType` needs, or a map or a list to send as JSON."""
    form_data: dict[str, Value] = {}
    """A form. In `multipart/form-data`, a stored file's URI or `{name, content}` sends a file."""
    content_type: str | None = None
    """By default `application/json`, or a urlencoded form for `formData`."""
    options: Options = Field(default_factory=Options)
    """Login, time-outs, TLS, redirects and which statuses fail."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.body is not None and self.form_data:
            refuse("give either 'body' or 'formData'", "formData")
        return self

    @property
    def repeatable(self) -> bool:
        return self.method in ("GET", "HEAD")


class Request(HttpTask):
    """Calls an API. Outputs `uri`, `code`, `headers`, and `body` as text of up to 10 MiB."""

    async def run(self, job: Job) -> Outputs:
        from .call import call
        from .compose import compose

        async with (
            compose(self, job) as request,
            call(job, request, self.options) as answer,
        ):
            return answer.summary | {"uri": answer.uri, "body": await answer.text()}


class Download(HttpTask):
    """Stores an answer of any size as a file. Outputs `uri`, `code`, `headers` and `length`."""

    fail_on_empty_response: bool = True
    """An answer with no content is a failure."""
    save_as: str | None = None
    """The file's name. By default the server's name for it, or the end of the URL's path."""

    async def run(self, job: Job) -> Outputs:
        from .call import call
        from .compose import compose

        async with (
            compose(self, job) as request,
            call(job, request, self.options) as answer,
        ):
            stored = job.new_file(self.save_as or answer.file_name)
            try:
                with stored.path.open("wb") as file:
                    async for chunk in answer.content():
                        await in_thread(file.write, chunk)
                    length = file.tell()
            except BaseException:
                stored.path.unlink(missing_ok=True)
                raise
        if not length and self.fail_on_empty_response and not self.options.allow_failed:
            raise Failure(f"{answer.uri} is empty; to allow that, set failOnEmptyResponse: false")
        return answer.summary | {"uri": stored.uri, "length": length}


class Slack(Task):
    """Posts a message to an incoming webhook of Slack, or of a service that works like it."""

    templates = frozenset({"url", "payload", "message_text"})

    url: Address = Field(repr=False)
    """The webhook. Errors show only its host."""
    payload: Value = None
    """The JSON to send, as text or as a map."""
    message_text: str | None = None
    """In place of `payload`: the text of the message. Values in it cannot mention anyone."""
    options: Options = Field(default_factory=Options)
    """As for `httpRequest`."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.payload is None) == (self.message_text is None):
            refuse("give either 'payload' or 'messageText'", "payload")
        return self

    async def run(self, job: Job) -> Outputs:
        from ...connections import http
        from .call import call
        from .compose import address, headers_of

        url = address(await job.render(self.url, to_url), is_secret=True)
        headers = headers_of({"Content-Type": JSON}, self.options, url)
        request = http.Request("POST", url.with_user(None), headers, await self._payload(job))
        # After a redirect the POST would be a GET, which succeeds and delivers nothing.
        options = self.options.model_copy(update={"follow_redirects": False})
        async with call(job, request, options, is_secret=True) as answer:
            if 300 <= (status := answer.response.status) < 400:
                raise Failure(f"{answer.uri} answered {status}, a redirect; is the URL right?")
        return None

    async def _payload(self, job: Job) -> bytes:
        from .compose import filled

        if self.message_text is not None and not re.match(r'\s*\{\s*"', self.message_text):
            return to_json({"text": await job.render(self.message_text, to_slack)})
        if not isinstance(payload := self.message_text or self.payload, str):
            return to_json(await filled(payload, job))
        text = await job.render(payload, partial(to_json_text, pasted=self.has_kestra_name))
        try:
            from_json(text)
        except ExpressionError as error:
            raise Failure(f"payload: {error}") from None
        return text.encode()
