"""What the properties of Kafka's Java client and of librdkafka mean for a connection."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote_plus, unquote, urlsplit

from .errors import nearest
from .expressions import Rendered
from .java_properties import JAAS, LOGIN_MODULE, UNKNOWN, refuse_property
from .registry import is_registry_property, keys_of_properties

SERVERS, PROTOCOL, MECHANISM = "bootstrap.servers", "security.protocol", "sasl.mechanism"
RESET, GROUP = "auto.offset.reset", "group.id"
HOST_CHECK, VERIFIES = (
    "ssl.endpoint.identification.algorithm",
    "enable.ssl.certificate.verification",
)
EXTENSIONS, ENCODES = "sasl.oauthbearer.extensions", "sasl.oauthbearer.header.urlencode"
USES_KEYTAB, EXTENSION = f"{JAAS} useKeyTab", f"{JAAS} extension_"
SYNONYMS = {"metadata.broker.list": SERVERS, "sasl.mechanisms": MECHANISM}
BOOLEAN = "true|false"

TLS_KEYS = {
    "ssl.truststore.location": "caFile",
    "ssl.ca.location": "caFile",
    "ssl.truststore.certificates": "ca",
    "ssl.ca.pem": "ca",
    "ssl.truststore.password": "caPassword",
    "ssl.keystore.location": "certFile",
    "ssl.certificate.location": "certFile",
    "ssl.keystore.certificate.chain": "cert",
    "ssl.certificate.pem": "cert",
    "ssl.keystore.password": "certPassword",
    "ssl.key.location": "keyFile",
    "ssl.keystore.key": "key",
    "ssl.key.pem": "key",
    "ssl.key.password": "keyPassword",
}
PASSWORD_KEYS = {
    f"{JAAS} username": "username",
    "sasl.username": "username",
    f"{JAAS} password": "password",
    "sasl.password": "password",
}
KERBEROS_KEYS = {
    f"{JAAS} principal": "username",
    "sasl.kerberos.principal": "username",
    f"{JAAS} keyTab": "keytab",
    "sasl.kerberos.keytab": "keytab",
    f"{JAAS} serviceName": "kerberosService",
    "sasl.kerberos.service.name": "kerberosService",
}
OAUTH_KEYS = {
    f"{JAAS} oauth.access.token": "token",
    f"{JAAS} oauth.token.endpoint.uri": "tokenUrl",
    "sasl.oauthbearer.token.endpoint.url": "tokenUrl",
    f"{JAAS} clientId": "clientId",
    f"{JAAS} oauth.client.id": "clientId",
    "sasl.oauthbearer.client.id": "clientId",
    "sasl.oauthbearer.client.credentials.client.id": "clientId",
    f"{JAAS} clientSecret": "clientSecret",
    f"{JAAS} oauth.client.secret": "clientSecret",
    "sasl.oauthbearer.client.secret": "clientSecret",
    "sasl.oauthbearer.client.credentials.client.secret": "clientSecret",
    f"{JAAS} scope": "scope",
    f"{JAAS} oauth.scope": "scope",
    "sasl.oauthbearer.scope": "scope",
    f"{JAAS} ssl.truststore.location": "caFile",
    "https.ca.location": "caFile",
    f"{JAAS} ssl.truststore.password": "caPassword",
}
MODULES = {
    "PlainLoginModule": "PLAIN",
    "ScramLoginModule": None,
    "Krb5LoginModule": "GSSAPI",
    "OAuthBearerLoginModule": "OAUTHBEARER",
}
ONLY_AS = {
    PROTOCOL: "PLAINTEXT|SSL|SASL_PLAINTEXT|SASL_SSL",
    MECHANISM: "PLAIN|SCRAM-SHA-256|SCRAM-SHA-512|GSSAPI|OAUTHBEARER",
    LOGIN_MODULE: "|".join(MODULES),
    HOST_CHECK: "https|none|",
    VERIFIES: BOOLEAN,
    ENCODES: BOOLEAN,
    USES_KEYTAB: BOOLEAN,
    RESET: "earliest",
    "isolation.level": "read_committed",
    "allow.auto.create.topics": "false",
    "ssl.protocol": "TLS|TLSv1.2|TLSv1.3",
    "ssl.truststore.type": "JKS|PKCS12|PEM",
    "ssl.keystore.type": "JKS|PKCS12|PEM",
    "sasl.oauthbearer.method": "oidc",
    "sasl.oauthbearer.grant.type": "client_credentials",
}
"""The values that we can act on, in any case."""
AS_WE_DO = {
    "ssl.enabled.protocols": r".*TLSv1\.2.*",
    "sasl.login.callback.handler.class": r".*\.(OAuthBearer|JaasClientOauth)LoginCallbackHandler",
    **dict.fromkeys(
        ("key.serializer", "value.serializer", "key.deserializer", "value.deserializer"),
        r"org\.apache\.kafka\.common\.serialization\.(String|ByteArray)(S|Des)erializer",
    ),
}
"""With these values, they ask for what happens anyway."""
TUNING = re.compile(
    r"""(request\.required\.)?acks | enable\.(idempotence|auto\.commit|metrics\.push) | debug
    | (message\.send\.max\.)?retries | check\.crcs | client\.(dns\.lookup|rack) | log[._].*
    | (auto\.commit|heartbeat|statistics|topic\.metadata\.refresh)\.interval\.ms | linger\.ms
    | (session|request|delivery|message|transaction|default\.api)\.timeout\.ms | buffer\.memory
    | (batch|fetch|socket|queued?|metadata\.max|metrics|compression|api\.version)\..*
    | (reconnect|retry)\.backoff\..* | connections\.max\.idle\.ms | (send|receive)\.buffer\.bytes
    | max\.(poll\..*|block\.ms|request\.size|partition\.fetch\.bytes|in\.flight.*)
    | message\.max\.bytes | broker\.(version\.fallback|address\..*)
    | partition\.assignment\.strategy
    | ssl\.(key|trust)manager\.algorithm | sasl\.login\.(refresh|retry|connect|read)\..*
    | sasl\.kerberos\.(kinit\.cmd|min\.time\.before\.relogin|ticket\.renew\..*)
    | sasl\.jaas\.config\ (storeKey|useTicketCache|renewTicket|renewTGT|doNotPrompt|debug|client
        | refreshKrb5Config|ssl\.truststore\.type|ssl\.protocol)""",
    re.VERBOSE,
)
"""They tune a client that Headrace does not use, and change nothing that is read or written."""
ADVICE = {
    GROUP: "give the trigger a group",
    RESET: "give the trigger a start",
    "transactional.id": "each process makes its own, which starts with headrace-",
}
NAMES = {SERVERS, EXTENSIONS, "client.id", *TLS_KEYS, *PASSWORD_KEYS, *KERBEROS_KEYS, *OAUTH_KEYS}
STORE_IN_BASE64 = re.compile(r"[A-Za-z0-9+/=\s]{300,}")
"""Kestra takes a store's content where Java takes its path."""


def keys_of(given: Mapping[str, str], beside: Mapping[str, Any]) -> dict[str, Any]:
    """The keys of a connection that say the same. `beside` are those that it has already."""
    for name, value in given.items():
        _check(name, value)
    properties = {SYNONYMS.get(name, name): value for name, value in given.items()}
    keys: dict[str, Any] = _renamed(properties, {"client.id": "clientId"})
    if SERVERS in properties:
        keys["url"] = _url(properties[SERVERS])
    if UNKNOWN in map(properties.get, (PROTOCOL, MECHANISM, JAAS)):
        return keys
    if of_registry := {name: v for name, v in properties.items() if is_registry_property(name)}:
        try:
            keys["schemaRegistry"] = keys_of_properties(of_registry)
        except ValueError as error:
            refuse_property(min(of_registry), str(error))
    # As in Java, the protocol says which of the other properties count.
    protocol = properties.get(PROTOCOL, "").strip().upper()
    if protocol in ("", "SSL", "SASL_SSL"):
        keys |= _tls_keys(properties, required=bool(protocol))
    if protocol in ("", "SASL_PLAINTEXT", "SASL_SSL"):
        keys |= _login_keys(properties)
    if protocol == "SASL_PLAINTEXT":
        keys["tls"] = "off"
    has_login = {"sasl", "username", "keytab", "oauth"} & {*keys, *beside}
    if protocol.startswith("SASL") and not has_login and "@" not in str(beside.get("url")):
        refuse_property(PROTOCOL, f"{protocol} needs {MECHANISM}, and {JAAS} or sasl.username")
    return keys


def _url(servers: str) -> Rendered:
    addresses = [each.strip() for each in servers.split(",")]
    if servers != UNKNOWN and any(re.search(r"\s", each) for each in addresses):
        # Other properties on the same line would end up in a host's name, and so in messages.
        refuse_property(SERVERS, "expected host:port,host:port, and one property on each line")
    return Rendered("kafka://" + re.sub(r"\w+://", "", ",".join(addresses)))


def check_value(name: str, value: str, choices: str, advice: str | None = None) -> None:
    if value != UNKNOWN and not re.fullmatch(choices, value.strip(), re.IGNORECASE):
        can = " or ".join(each or "empty" for each in choices.split("|"))
        refuse_property(name, _advised(f"Headrace can honour {name} only as {can}", advice))


def _advised(message: str, advice: str | None) -> str:
    return f"{message}; {advice}" if advice else message


def _check(name: str, value: str) -> None:
    usual = SYNONYMS.get(name, name)
    if usual in ONLY_AS:
        check_value(name, value, ONLY_AS[usual], ADVICE.get(name))
    elif name in AS_WE_DO:
        if value != UNKNOWN and not re.fullmatch(AS_WE_DO[name], value.strip()):
            refuse_property(name, f"Headrace cannot honour this value of the property '{name}'")
    elif not (
        usual in NAMES
        or name == JAAS
        or name.startswith(EXTENSION)
        or TUNING.fullmatch(name)
        or is_registry_property(name)
    ):
        if not re.fullmatch(r"[a-z0-9_-]+(\.[a-z0-9_-]+)+( [\w.-]+)?", name):
            # It may be the end of a password that was wrapped onto the next line.
            refuse_property("", "a line is not a property; one that goes on must end with \\")
        advice = ADVICE.get(name) or _spelling(name)
        refuse_property(name, _advised(f"Headrace cannot honour the property '{name}'", advice))


def _spelling(name: str) -> str | None:
    meant = nearest(name, {*NAMES, *ONLY_AS, JAAS})
    is_close = meant and len(set(name.split(".")) ^ set(meant.split("."))) <= 2 and " " not in name
    return f"did you mean '{meant}'?" if is_close else None


def _renamed(properties: Mapping[str, str], keys: Mapping[str, str]) -> dict[str, Any]:
    return {key: properties[name] for name, key in keys.items() if properties.get(name)}


def _is(properties: Mapping[str, str], name: str, *values: str) -> bool:
    return name in properties and properties[name].strip().lower() in values


def _tls_keys(properties: Mapping[str, str], required: bool) -> dict[str, Any]:
    keys = _renamed(properties, TLS_KEYS)
    for file, content in (("caFile", "ca"), ("certFile", "cert")):
        if STORE_IN_BASE64.fullmatch(keys.get(file, "")):
            keys[content] = keys.pop(file)
    if keys.get("caFile") == "probe":  # librdkafka's word for the system's
        del keys["caFile"]
    if not required and not keys:
        return keys
    if _is(properties, VERIFIES, "false"):
        return keys | {"tls": "unverified"}
    return keys | {"tls": "verifyCa" if _is(properties, HOST_CHECK, "", "none") else "verify"}


def _login_keys(properties: Mapping[str, str]) -> dict[str, Any]:
    password, kerberos, oauth = (
        _renamed(properties, keys) for keys in (PASSWORD_KEYS, KERBEROS_KEYS, OAUTH_KEYS)
    )
    module = properties.get(LOGIN_MODULE, "")
    mechanism = properties.get(MECHANISM, "").strip().upper() or MODULES.get(module)
    if not mechanism and module:
        refuse_property(JAAS, f"give {MECHANISM} too: SCRAM-SHA-256 or SCRAM-SHA-512")
    if not mechanism and not password:
        mechanism = "OAUTHBEARER" if oauth else "GSSAPI" if kerberos else None
    if mechanism == "OAUTHBEARER":
        return {"sasl": mechanism} | _oauth_keys(oauth, properties)
    if _is(properties, USES_KEYTAB, "false"):
        kerberos.pop("keytab", None)
    keys = password | kerberos if mechanism == "GSSAPI" else password
    return keys | {"sasl": mechanism} if mechanism else keys


def _oauth_keys(keys: dict[str, Any], properties: Mapping[str, str]) -> dict[str, Any]:
    if keys.get("tokenUrl", "").startswith("file:"):
        keys["tokenFile"] = Rendered(unquote(urlsplit(keys.pop("tokenUrl")).path))
    if _is(properties, ENCODES, "true"):
        for key in keys.keys() & {"clientId", "clientSecret"}:
            keys[key] = Rendered(quote_plus(keys[key]))
    pairs = (each.strip().partition("=") for each in properties.get(EXTENSIONS, "").split(","))
    extensions = {name: Rendered(value) for name, _, value in pairs if value} | {
        name.removeprefix(EXTENSION): value
        for name, value in properties.items()
        if name.startswith(EXTENSION)
    }
    keys |= {"extensions": extensions} if extensions else {}
    return {"oauth": keys} if keys else {}
