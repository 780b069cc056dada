"""What a form sends, made into an entry that can be tested or saved."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from ...config.connection import Connection
from ...config.document import Location
from ...config.duckdb import DuckDbFile
from ...config.errors import Invalid
from ...config.expressions import Rendered, as_text, is_template
from ...config.kafka import KafkaCluster
from ...config.model import Model
from ...config.remotes import S3Connection, SftpConnection, login_of
from ...connections.file_reach import STATE
from .entries import Entry, SettingsFile
from .forms import EXPRESSION, KEPT, REFERENCE, Keys, is_secret, leaves, mapped, unfolded

ADDRESS_KEY = re.compile(r"(?i)(url|uri|endpoint|servers|broker\.list|^properties)$")


class Password(Rendered):
    """A secret's own value. It is never rendered, and never written to the file."""


class Exposure(NamedTuple):
    secret: str
    host: str
    """To which it is sent."""


def draft_of(file: SettingsFile, name: str, given: Keys, saved: Entry | None) -> Entry:
    """Its `written` has a `Password` for each secret that is yet to be stored."""
    before = dict(leaves(unfolded(saved.written))) if saved else {}
    keys = unfolded(given)
    typed = {at: value for at, value in leaves(keys) if _is_typed(at, value)}
    if keys.get("properties") == KEPT:
        keys["properties"] = _kept_properties(given, saved)
    draft = Entry.of(file.root, name, mapped(keys, lambda at, value: _taken(at, value, before)))
    if draft.connection is None:
        raise Invalid(draft.problem)
    refuse_state_files(draft.connection)
    if not draft.unset:
        is_unclear = saved is not None and bool(saved.problem or saved.unset)
        has_moved = is_unclear and _addresses(before.items()) != _addresses(leaves(draft.written))
        _refuse_new_hosts(draft, file.entries.values(), typed, has_moved)
    return draft


def _is_typed(location: Location, value: Any) -> bool:
    return is_secret(location, value) and value != KEPT and not REFERENCE.search(as_text(value))


def _kept_properties(given: Keys, saved: Entry | None) -> Any:
    if given["properties"] != KEPT or not saved or not isinstance(saved.written, dict):
        raise Invalid("properties: expected lines of name=value, with a backslash written twice")
    properties = unfolded(saved.written).get("properties")
    return saved.written["properties"] if properties == KEPT else properties


def _taken(location: Location, value: Any, before: dict[Location, Any]) -> Any:
    key, text, earlier = location[-1], as_text(value), as_text(before.get(location, ""))
    if re.search(r"[\0\ud800-\udfff]", f"{key}{text}"):
        raise Invalid("a key or a value has a NUL, or half of a character")
    if location not in before and any(is_template(str(step)) for step in location):
        raise Invalid("a key cannot be an expression")
    if location == ("properties",) and STATE in text:
        raise Invalid("properties: that file is part of Headrace's own state")
    if value == KEPT and not earlier:
        raise Invalid(f"{key}: there is none to keep; type it")
    if value == KEPT or (text == earlier and is_secret(location, value)):
        return earlier if is_template(earlier) else Password(earlier)
    if is_secret(location, value):
        refers = REFERENCE.search(text) and not is_template(REFERENCE.sub("", text))
        return text if refers else Password(text)
    known = EXPRESSION.findall(earlier)
    if is_template(EXPRESSION.sub(lambda found: "" if found[0] in known else found[0], text)):
        raise Invalid(f"{key}: here, only a password, a key or a token can refer to a secret")
    return value


def files_of(connection: Model) -> Iterator[Path]:
    if isinstance(connection, DuckDbFile):
        yield connection.path
    for _, value in connection:
        if isinstance(value, Model):
            yield from files_of(value)
        elif isinstance(value, Path):
            yield value


def refuse_state_files(connection: Model) -> None:
    for file in files_of(connection):
        if STATE in file.resolve().parts:
            raise Invalid(f"{file.name} is part of Headrace's own state")


def _addresses(found: Iterable[tuple[Location, Any]]) -> dict[Location, Any]:
    return {at: value for at, value in found if ADDRESS_KEY.search(str(at[-1]))}


def _refuse_new_hosts(
    draft: Entry, saved: Iterable[Entry], typed: dict[Location, Any], has_moved: bool
) -> None:
    """A saved secret goes only where it already goes, unless it has just been typed.

    With `has_moved`, the saved entry does not tell where that is, and its address has changed.
    """
    hosts: dict[str, set[str]] = defaultdict(set)
    for entry in saved:
        for secret, host in exposures(entry.connection):
            hosts[secret].add(host)
    for secret, host in sorted(exposures(draft.connection)):
        is_typed = any(
            secret in as_text(value) if at[0] == "properties" else secret == as_text(value)
            for at, value in typed.items()
        )
        if not is_typed and (secret in hosts or has_moved) and host not in hosts[secret]:
            raise Invalid(
                f"a saved password or token is not sent to another server; type it again for {host}"
            )


def exposures(connection: Model | None) -> set[Exposure]:
    """Private keys and their passwords never leave this machine."""
    return {
        Exposure(str(secret), host)
        for secrets, hosts in _routes(connection)
        for secret in filter(None, secrets)
        for host in hosts
    }


def _routes(connection: Model | None) -> Iterator[tuple[list[object], list[str]]]:
    if isinstance(connection, S3Connection):
        secrets: list[object] = [connection.secret_access_key, connection.session_token]
        yield secrets, [_origin(connection.endpoint or "https://amazonaws.com")]
    elif isinstance(connection, SftpConnection) and connection.is_rendered:
        yield [connection.login[1]], ["{}:{}".format(*connection.address)]
    elif isinstance(connection, Connection) and connection.kind:
        servers = [f"{host}:{port}" for host, port in connection.addresses]
        yield [connection.login[1]], servers
        if not isinstance(connection, KafkaCluster):
            return
        if oauth := connection.oauth:
            yield [oauth.token, oauth.token_file], servers
            yield [oauth.client_secret], [*servers, _origin(oauth.token_url or "")]
        if registry := connection.schema_registry:
            first = urlsplit(registry.url.split(",")[0].strip())
            _, password = login_of(first, registry.username, registry.password)
            secrets = [password, registry.token, *registry.headers.values()]
            yield secrets, [*map(_origin, registry.urls)]


def _origin(url: str) -> str:
    return "/".join(url.lower().split("/")[:3])
