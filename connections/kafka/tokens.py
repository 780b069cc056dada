"""Tokens for OAUTHBEARER. One from a token endpoint serves the whole process until it is old."""

import math
import re
import time
from base64 import b64encode
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

import msgspec

from ...config.kafka import OAuth
from ...config.tls import trusting
from ...engine.contracts import BadData
from ...engine.threads import in_thread
from ..http import NoAnswer, Request, exchange, open_session, resolve, shown_url
from .access import LoginFailure

TOKEN = re.compile(r"[\w.~+/-]+=*", re.ASCII)
ENDPOINT_SECONDS = 4
USUAL_LIFETIME = 60
"""If the endpoint names none."""
FRESH_PART = 0.75


class _Answer(msgspec.Struct):
    access_token: str = ""
    expires_in: float = USUAL_LIFETIME
    error: str = ""
    error_description: str | None = None


@dataclass
class _Grant:
    token: str
    stale: float
    expires: float


_grants: dict[tuple[Any, ...], _Grant] = {}


async def token_for(oauth: OAuth) -> str:
    """Raises `LoginFailure`."""
    if oauth.token_url:
        token = await _granted(oauth)
    elif oauth.token_file:
        try:
            token = oauth.token_file.read_text(errors="replace")
        except OSError as error:
            raise LoginFailure(f"cannot read {oauth.token_file}: {error.strerror}") from None
    else:
        token = oauth.token or ""
    if not TOKEN.fullmatch(token := token.strip()):
        raise LoginFailure("the token is empty, or has a character that no bearer token has")
    return token


def doubt(oauth: OAuth) -> None:
    """A broker has refused the token, so the next login asks for a new one."""
    _grants.pop(_client(oauth), None)


def _client(oauth: OAuth) -> tuple[Any, ...]:
    return oauth.token_url, oauth.client_id, oauth.client_secret, oauth.scope


async def _granted(oauth: OAuth) -> str:
    grant = _grants.get(_client(oauth)) or _Grant("", -math.inf, -math.inf)
    if time.monotonic() >= grant.stale:
        try:
            grant = _grants[_client(oauth)] = await _new_grant(oauth)
        except LoginFailure:
            if time.monotonic() >= grant.expires:
                raise
    return grant.token


async def _new_grant(oauth: OAuth) -> _Grant:
    asked = time.monotonic()
    try:
        request = _request(oauth)
        context = await in_thread(trusting, oauth.ca_file, oauth.ca_password)
    except (BadData, ValueError) as error:
        raise LoginFailure(f"the token endpoint: {error}") from None
    endpoint = f"the token endpoint {shown_url(request.url)}"
    try:
        async with (
            open_session(ENDPOINT_SECONDS, ENDPOINT_SECONDS) as session,
            exchange(session, request, follow=False, ssl=context) as (_, response),
        ):
            status, body = response.status, await response.read()
    except (NoAnswer, BadData) as error:
        raise LoginFailure(f"{endpoint}: {error}") from None
    answer = _Answer()
    with suppress(msgspec.DecodeError):
        answer = msgspec.json.decode(body, type=_Answer, strict=False)
    if status != 200 or not answer.access_token:
        why = ": ".join(filter(None, (answer.error, answer.error_description))) or "no token"
        raise LoginFailure(f"{endpoint} answered {status} ({why})")
    lifetime = answer.expires_in
    return _Grant(answer.access_token, asked + FRESH_PART * lifetime, asked + lifetime)


def _request(oauth: OAuth) -> Request:
    """As Kafka's own clients make it: the id and the secret are not form-encoded."""
    login = b64encode(f"{oauth.client_id}:{oauth.client_secret}".encode()).decode()
    headers = {
        "Authorization": f"Basic {login}",
        "Content-Type": "application/x-www-form-urlencoded",
        "Accept": "application/json",
        "Accept-Encoding": "identity",
    }
    form = {"grant_type": "client_credentials"} | ({"scope": oauth.scope} if oauth.scope else {})
    return Request("POST", resolve(oauth.token_url or ""), headers, urlencode(form).encode())
