"""From a task's keys to a request, in which every value stays a value."""

import mimetypes
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import ExitStack, asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode

import aiohttp
from multidict import CIMultiDict
from yarl import URL

from ...config.errors import Failure
from ...config.expressions import ExpressionError, Piece, as_text, to_json
from ...config.expressions.json import to_json_text
from ...config.expressions.markup import to_markup
from ...config.expressions.outline import HOLE, Outline
from ...config.expressions.pieces import joined, literal
from ...config.expressions.url import to_form, to_header, to_url
from ...config.inputs import FILE_SCHEME
from ...connections.http import Request, resolve
from ...engine import tracing
from ...engine.contracts import BadData
from ...engine.runs.job import Job
from .options import Auth, Options

if TYPE_CHECKING:
    from . import HttpTask

FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


@asynccontextmanager
async def compose(task: "HttpTask", job: Job) -> AsyncIterator[Request]:
    """The files that it sends are open until the end."""
    url = address(await job.render(task.uri, to_url))
    if task.params:
        query = "&".join(filter(None, [url.raw_query_string, _encoded(task.params)]))
        url = resolve(f"{url.with_query(None)}?{query}")
    headers = headers_of(task.headers, task.options, url)
    for name, value in tracing.passed_on().items():
        headers.setdefault(name, value)
    default = FORM if task.form_data else "application/json"
    content_type = headers.setdefault("Content-Type", _header(task.content_type or default))
    media_type = content_type.partition(";")[0].strip().lower()
    request = Request(task.method, url.with_user(None), headers, None)
    with ExitStack() as files:
        if task.form_data and media_type == MULTIPART:
            del headers["Content-Type"]  # the body's own has the boundary
            yield request._replace(body=partial(_multipart, task.form_data, job, files))
        elif task.form_data:
            headers["Content-Type"] = content_type if media_type == FORM else FORM
            yield request._replace(body=_encoded(task.form_data).encode())
        elif isinstance(task.body, str):
            text = await job.render(task.body, partial(_to_body, media_type, task.has_kestra_name))
            yield request._replace(body=_in_charset(text, content_type, task.options))
        elif task.body is not None:
            if "json" not in media_type:
                raise Failure(f"a body of the type {media_type} must be text")
            yield request._replace(body=to_json(await filled(task.body, job)))
        else:
            yield request


def address(text: str, is_secret: bool = False) -> URL:
    try:
        return resolve(text)
    except BadData as error:
        raise Failure("url: it is not an HTTP URL" if is_secret else f"uri: {error}") from None


def headers_of(given: Mapping[str, str], options: Options, url: URL) -> CIMultiDict[str]:
    headers = CIMultiDict(given)
    headers.update(options.headers)
    if options.auth:
        headers["Authorization"] = options.auth.header
    elif url.user or url.password:
        login = Auth.model_construct(username=url.user or "", password=url.password or "")
        headers.setdefault("Authorization", login.header)
    for name in headers:
        if not HEADER_NAME.fullmatch(name):
            raise Failure(f"headers: {name[:100]!r} cannot be a header's name")
    return CIMultiDict((name, _header(value, name)) for name, value in headers.items())


def _header(value: str, name: str = "Content-Type") -> str:
    try:
        return to_header([literal(value)])
    except ExpressionError as error:
        raise Failure(f"{name}: {error}") from None


async def filled(value: Any, job: Job) -> Any:
    """A map or a list, with its expressions rendered to text."""
    if isinstance(value, list):
        return [await filled(item, job) for item in value]
    if isinstance(value, dict):
        return {await job.text(key): await filled(item, job) for key, item in value.items()}
    return await job.text(value) if isinstance(value, str) else value


def _to_body(media_type: str, pasted: bool, pieces: list[Piece]) -> str:
    outline = Outline(pieces).text.strip()
    if media_type == FORM:
        return to_form(pieces)
    # JSON is the default type, so a body that is plainly no JSON may well have it.
    if "json" in media_type and outline.startswith(("{", "[", '"')):
        return to_json_text(pieces, pasted)
    if media_type.endswith(("xml", "html")) and outline != HOLE:
        return to_markup(pieces)
    return joined(pieces)


def _in_charset(text: str, content_type: str, options: Options) -> bytes:
    charset = aiohttp.helpers.parse_mimetype(content_type).parameters.get("charset")
    try:
        return text.encode(charset := charset or options.default_charset)
    except (UnicodeError, LookupError):
        raise Failure(f"the body cannot be written in {charset}") from None


def _encoded(fields: Mapping[str, Any]) -> str:
    pairs = [
        (name, as_text(each))
        for name, value in fields.items()
        for each in (value if isinstance(value, list) else [value])
    ]
    return urlencode(pairs, quote_via=quote)


def _multipart(fields: Mapping[str, Any], job: Job, files: ExitStack) -> aiohttp.Payload:
    form = aiohttp.MultipartWriter("form-data")
    for field, value in fields.items():
        names = {"name": field}
        if isinstance(value, str) and value.startswith(FILE_SCHEME):
            value = {"name": value.rpartition("/")[2], "content": value}
        if isinstance(value, dict) and value.keys() == {"name", "content"}:
            names["filename"] = name = as_text(value["name"])
            file = files.enter_context(job.file(as_text(value["content"])).open("rb"))
            kind = mimetypes.guess_type(name)[0] or "application/octet-stream"
            part = aiohttp.get_payload(file, content_type=kind)
        else:
            part = aiohttp.get_payload(as_text(value))
        # As browsers spell them. aiohttp would percent-encode a space in a file's name.
        spelled = [f'{key}="{_quoted(text)}"' for key, text in names.items()]
        part.headers["Content-Disposition"] = "; ".join(["form-data", *spelled])
        form.append_payload(part)
    return form


def _quoted(name: str) -> str:
    return re.sub(r'["\\\x00-\x1f\x7f]', lambda found: quote(found[0]), name)
