"""An entry as a form shows it: each password under a key of its own, and none of them given out."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, unquote_plus

import javaproperties

from ...config.document import Location
from ...config.duckdb import DuckDbFile
from ...config.expressions import as_text, from_json, is_template
from ...config.java_properties import ASSIGNMENT
from ...config.kafka import KafkaCluster, OAuth
from ...config.model import Model
from ...config.postgres import PostgresServer
from ...config.registry import SchemaRegistry
from ...config.remotes import S3Connection, SftpConnection
from ...config.secrets import URL_PASSWORD

Keys = dict[str, Any]

KEPT = "********"
"""It stands for a value that is not given out. Sent back, it means the same."""
REFERENCE = re.compile(r"""\{\{\s*secret\(\s*(["'])([\w.-]+)\1\s*\)\s*\}\}""")
EXPRESSION = re.compile(r"(\{\{.*?\}\}|\{%.*?%\})", re.DOTALL)
SECRET_PROPERTY = re.compile(r"(?i)passw|secret|jaas|user\.info|\.(token|key|key\.pem)$|store\.loc")

MODELS: tuple[type[Model], ...] = (
    *(KafkaCluster, OAuth, SchemaRegistry),
    *(PostgresServer, DuckDbFile, SftpConnection, S3Connection),
)
_SHOWN = {field.alias: field.repr for model in MODELS for field in model.model_fields.values()}
PUBLIC = {key for key, shown in _SHOWN.items() if shown} | {"url", "tokenUrl", "properties"}
LIFTED = {str(key).lower(): str(key) for key in _SHOWN.keys() - PUBLIC} | {
    "sslpassword": "keyPassword",
    "schemaregistry": "schemaRegistry",
    "properties": "properties",
}
"""From a URL's parameters that may hold a secret to their keys."""


def unfolded(written: Any) -> Keys:
    """Keys that mean the same, with no login in a URL, and Kafka's properties as a map."""
    keys = _without_login(written)
    if "schemaRegistry" in keys:
        keys["schemaRegistry"] = _without_login(keys["schemaRegistry"])
    if "properties" in keys:
        keys["properties"] = _as_map(keys["properties"])
    return keys


def shown(written: Any, is_valid: bool) -> Keys:
    """Kafka's properties come as text. Wrong ones might have a password anywhere."""

    def masked(location: Location, value: Any) -> Any:
        return KEPT if is_secret(location, value) and not REFERENCE.fullmatch(str(value)) else value

    keys: Keys = mapped(unfolded(written), masked)
    if "properties" in keys and not is_valid:
        keys["properties"] = KEPT
    elif isinstance(properties := keys.get("properties"), dict):
        keys["properties"] = "".join(f"{name}={_escaped(v)}\n" for name, v in properties.items())
    return keys


def is_secret(location: Location, value: Any) -> bool:
    """A key that we do not know counts as one: it may be a misspelled `password`."""
    text = as_text(value)
    if URL_PASSWORD.search(text):
        return True
    match location:
        case ("properties", str(name)):
            # A store's location is a path, or in Kestra its content.
            is_path = name.endswith(".location") and len(text) < 300
            return bool(SECRET_PROPERTY.search(name)) and not is_path
        case ("oauth", "extensions", _):
            return False
        case ("url",) | ("schemaRegistry", "url"):
            return "@" in text and not re.match(r"(?i)\s*([\w:]+://|duckdb:)", text)
        case ("oauth", "tokenUrl"):
            return "?" in text
    return "headers" in location or location[-1] not in PUBLIC


def leaves(value: Any, *location: str | int) -> Iterator[tuple[Location, Any]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item, *location, key)
    else:
        yield location, value


def mapped(value: Any, change: Callable[[Location, Any], Any], *location: str | int) -> Any:
    if not isinstance(value, dict):
        return change(location, value)
    return {key: mapped(item, change, *location, key) for key, item in value.items()}


def _without_login(written: Any) -> Keys:
    keys = _filled(written) if isinstance(written, dict) else {"url": written}
    if not isinstance(url := keys.get("url"), str):
        return keys
    # Expressions may hold any character, so they wait outside while the URL is taken apart.
    expressions = EXPRESSION.findall(url)
    numbers = iter(range(len(expressions)))
    address, lifted = _split(EXPRESSION.sub(lambda _: f"\0{next(numbers)}\0", url))

    def restored(text: str) -> str:
        return re.sub(r"\0(\d+)\0", lambda found: expressions[int(found[1])], text)

    with suppress(IndexError):  # it had a NUL of its own, and is refused later
        keys["url"] = restored(address)
        for key, value in lifted.items():
            if value:
                keys.setdefault(key, re.sub(r"\|\s*urlencode\s*(?=\}\})", "", restored(value)))
    return keys


def _filled(keys: Keys) -> Keys:
    """In `{password: a,b}`, YAML takes `b` for a key without a value."""
    inner = {key: _filled(v) if isinstance(v, dict) else v for key, v in keys.items()}
    return {key: value for key, value in inner.items() if value is not None}


def _split(url: str) -> tuple[str, dict[str, str]]:
    """The address, and the keys that were in it. A password may have a bare @ / or ? in it."""
    if not (found := re.fullmatch(r"(?s)\s*([\w:]+://)(.*)", url)) or found[1] == "duckdb://":
        return url, {}
    scheme, rest = found.groups()
    if scheme.startswith("http") and len(several := re.split(r",\s*(?=https?://)", url)) > 1:
        addresses, keys = zip(*map(_split, several), strict=True)
        return ",".join(addresses), keys[0]
    parameters = re.search(r"(?s)(?<=\?)\w[\w-]*=.*", rest)
    query = parameters[0] if parameters else ""
    if "@" in query and not scheme.startswith("postgres"):
        query = ""
    login, _, place = rest.removesuffix(f"?{query}").rpartition("@")
    username, _, password = login.partition(":")
    lifted, left = {"username": unquote(username), "password": unquote(password)}, []
    for pair in filter(None, query.split("&")):
        name, _, value = pair.partition("=")
        if key := LIFTED.get(unquote(name).lower().replace("_", "")):
            lifted[key] = (unquote if scheme.startswith("postgres") else unquote_plus)(value)
        else:
            left.append(pair)
    return scheme + place + "?" * bool(left) + "&".join(left), lifted


def _as_map(properties: Any) -> Any:
    """A file's name stays, and so does a secret that holds all the text."""
    try:
        if isinstance(properties, str) and properties.lstrip().startswith('{"'):
            properties = from_json(properties)
        elif isinstance(properties, str) and ASSIGNMENT.search(properties):
            properties = {k: v.strip() for k, v in javaproperties.loads(properties).items()}
            if any(map(is_template, properties)):  # an expression stands for whole lines
                return KEPT
    except ValueError:
        return KEPT
    if isinstance(properties, dict):
        return {name: as_text(value) for name, value in properties.items()}
    return properties


def _escaped(value: str) -> str:
    return value.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r")
