"""Kafka's own property names, as providers hand them out. Nothing here connects."""

import json
from base64 import b64encode

import pytest

from headrace.config.errors import Invalid
from headrace.service.project import Project

SECURITY = "org.apache.kafka.common.security"
PLAIN = f"{SECURITY}.plain.PlainLoginModule required"
SERVERS = {"bootstrap.servers": "broker.example:9093"}
SASL = SERVERS | {"security.protocol": "SASL_SSL"}
HUB = "Endpoint=sb://ns.example/;SharedAccessKeyName=Root;SharedAccessKey=a2V5="
AWKWARD = "a\\b\"c' d={{ e }};"


def loaded(project, **keys):
    trigger = {"type": "kafka", "topic": "t"} | keys
    project.flow({"type": "csv", "path": "out.csv"}, triggers=[trigger])
    return Project(project.root).find("flow").triggers[0]


def named(project, connection):
    project.write("headrace.yaml", json.dumps({"connections": {"events": connection}}))
    return loaded(project, connection="events").connection


def summary(connection):
    return str(connection), connection.tls_mode, connection.mechanism, *connection.login


SNIPPETS = {
    "confluent-java": (
        f"""# Required connection configs
        bootstrap.servers=pkc.example:9092
        security.protocol=SASL_SSL
        sasl.jaas.config={PLAIN} username='KEY' password='se/c+ret';
        sasl.mechanism=PLAIN
        client.dns.lookup=use_all_dns_ips
        session.timeout.ms=45000
        acks=all
        client.id=ccloud-java-client-1
        """,
        ("pkc.example:9092", "verify", "PLAIN", "KEY", "se/c+ret"),
    ),
    "librdkafka": (
        """bootstrap.servers=SASL_SSL://a.example:9092, b.example:9092
        security.protocol=sasl_ssl
        sasl.mechanisms=SCRAM-SHA-256
        sasl.username=app
        sasl.password=s3cret  
        ssl.ca.location=probe
        socket.keepalive.enable=true""",  # noqa: W291
        ("a.example:9092,b.example:9092", "verify", "SCRAM-SHA-256", "app", "s3cret"),
    ),
    "msk": (
        f"""bootstrap.servers=b-1.example:9096
        security.protocol=SASL_SSL
        sasl.mechanism=SCRAM-SHA-512
        sasl.jaas.config={SECURITY}.scram.ScramLoginModule required \\
          username="alice" \\
          password="a \\\\"quoted\\\\" one";""",
        ("b-1.example:9096", "verify", "SCRAM-SHA-512", "alice", 'a "quoted" one'),
    ),
    "event-hubs": (
        f"""bootstrap.servers=ns.example:9093
        request.timeout.ms=60000
        security.protocol=SASL_SSL
        sasl.mechanism=PLAIN
        sasl.jaas.config={PLAIN} username="$ConnectionString" password="{HUB}";""",
        ("ns.example:9093", "verify", "PLAIN", "$ConnectionString", HUB),
    ),
    "aiven": (
        """bootstrap.servers=kafka.example:12693
        security.protocol=SSL
        ssl.protocol=TLS
        ssl.endpoint.identification.algorithm=
        ssl.keystore.type=PKCS12
        ssl.keystore.location=client.keystore.p12
        ssl.keystore.password=secret
        ssl.key.password=secret
        ssl.truststore.location=client.truststore.jks
        ssl.truststore.password=secret
        key.deserializer=org.apache.kafka.common.serialization.StringDeserializer""",
        ("kafka.example:12693", "verifyCa", None, "", ""),
    ),
    "no-protocol": (
        "bootstrap.servers=far.example\nsasl.username=u\nsasl.password=p",
        ("far.example:9092", "verify", "PLAIN", "u", "p"),
    ),
    "a-protocol-without-sasl": (
        "bootstrap.servers=far.example\nsecurity.protocol=PLAINTEXT\nsasl.username=u",
        ("far.example:9092", "off", None, "", ""),
    ),
}


@pytest.mark.parametrize(("text", "expected"), SNIPPETS.values(), ids=SNIPPETS)
def test_a_snippet_means_the_same_wherever_it_is_pasted(project, text, expected, monkeypatch):
    project.write("client.properties", text)
    monkeypatch.setenv("ALL", text)
    for given in (text, "client.properties", "{{ secret('ALL') }}"):
        assert summary(named(project, {"properties": given})) == expected
        assert summary(loaded(project, properties=given).connection) == expected


@pytest.mark.parametrize(
    ("connection", "tls"),
    [
        ("kafka://far.example", "off"),
        ("kafka://u:pass@localhost", "off"),
        ("kafka://u:pass@far.example", "verify"),
        ("kafka://u:pass@localhost,far.example", "verify"),
        ("kafka://u:pass@far.example?tls=off", "off"),
        ({"url": "kafka://far.example", "oauth": {"token": "t"}}, "verify"),
        ({"url": "kafka://u:pass@far.example", "properties": "security.protocol=PLAINTEXT"},
         "verify"),
        ({"url": "kafka://u:pass@far.example", "properties": "security.protocol=SASL_PLAINTEXT"},
         "off"),
    ],
)  # fmt: skip
def test_a_login_goes_to_another_machine_in_clear_only_if_the_user_says_so(
    project, connection, tls
):
    assert named(project, connection).tls_mode == tls


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffbootstrap.servers=a, \\\r\n  b\r\nsasl.username=u\r\nsasl.password=p\r\n",
        '{\n  "bootstrap.servers": "a,b",\n  "sasl.username": "u",\n  "sasl.password": "p"\n}',
    ],
)
def test_text_may_come_from_windows_or_be_indented_json(project, text, monkeypatch):
    monkeypatch.setenv("ALL", text)
    connection = named(project, {"properties": "{{ secret('ALL') }}"})
    assert (connection.addresses, connection.login) == ([("a", 9092), ("b", 9092)], ("u", "p"))


def test_a_secret_stays_what_it_is_in_text_and_in_a_login_module(project, monkeypatch):
    monkeypatch.setenv("P", AWKWARD)
    monkeypatch.setenv("JAAS", f'{PLAIN} username="u" password="whole";')
    jaas = PLAIN + """ username='u' password='{{ secret('P') }}';"""
    for properties, password in [
        (SASL | {"sasl.jaas.config": jaas}, AWKWARD),
        (f"bootstrap.servers=b\nsasl.jaas.config={jaas}", AWKWARD),
        ("bootstrap.servers=b\nsasl.username=u\nsasl.password={{ secret('P') }}", AWKWARD),
        (SASL | {"sasl.jaas.config": "{{ secret('JAAS') }}"}, "whole"),
        ("bootstrap.servers=b\nsasl.jaas.config={{ secret('JAAS') }}", "whole"),
    ]:
        for connection in (
            named(project, {"properties": properties}),
            loaded(project, properties=properties).connection,
        ):
            assert connection.login == ("u", password)
            assert "whole" not in repr(connection)


@pytest.mark.parametrize(
    ("text", "oauth"),
    [
        (
            "sasl.oauthbearer.method=oidc\nsasl.oauthbearer.token.endpoint.url=https://id/token\n"
            "sasl.oauthbearer.client.id=app\nsasl.oauthbearer.client.secret=a+b\n"
            "sasl.oauthbearer.extensions=logicalCluster=lkc-1, identityPoolId=pool-2",
            {"token_url": "https://id/token", "client_id": "app", "client_secret": "a+b"}
            | {"extensions": {"logicalCluster": "lkc-1", "identityPoolId": "pool-2"}},
        ),
        (
            "sasl.oauthbearer.token.endpoint.url=file:///run/token",
            {"token_file": "/run/token"},
        ),
        (
            "sasl.login.callback.handler.class="
            "io.strimzi.kafka.oauth.client.JaasClientOauthLoginCallbackHandler\n"
            f"sasl.jaas.config={SECURITY}.oauthbearer.OAuthBearerLoginModule required "
            'oauth.access.token="abc.def" ;',
            {"token": "abc.def"},
        ),
    ],
    ids=["librdkafka", "file", "strimzi"],
)
def test_each_clients_words_for_a_token(project, text, oauth):
    connection = named(project, {"url": "kafka://b", "properties": text})
    assert connection.mechanism == "OAUTHBEARER"
    assert connection.oauth.model_dump(mode="json", exclude_defaults=True) == oauth


def test_a_url_that_is_a_secret_takes_kafkas_keys(project, monkeypatch):
    monkeypatch.setenv("URL", "kafka://u:pass@far.example?sasl=SCRAM-SHA-512")
    for given in ("{{ secret('URL') }}", {"url": "{{ secret('URL') }}", "clientId": "a"}):
        assert named(project, given).login == ("u", "pass")
        assert named(project, given).mechanism == "SCRAM-SHA-512"


def test_check_needs_no_secret(project):
    unset = "{{ secret('UNSET') }}"
    ways = [
        unset,
        {"bootstrap.servers": unset, "security.protocol": unset, "sasl.username": "u"},
        SASL | {"sasl.jaas.config": unset},
        SASL | {"sasl.jaas.config": f'{PLAIN} username="u" password="{unset}";'},
        SERVERS | {"ssl.keystore.location": unset, "schema.registry.url": unset},
    ]
    connections = {f"c{n}": {"properties": each} for n, each in enumerate(ways)}
    project.write("headrace.yaml", json.dumps({"connections": connections}))
    project.tasks(
        *({"type": "kafkaConsume", "topic": "t", "properties": each} for each in ways),
        *({"type": "kafkaConsume", "topic": "t", "connection": each} for each in connections),
        triggers=[
            {"id": f"in{n}", "type": "kafka", "topic": f"t{n}", "properties": each}
            for n, each in enumerate(ways)
        ],
    )
    done = project.cli("check")
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_registrys_properties_and_kestras_stores_become_keys(project):
    store = b64encode(bytes(300)).decode()
    trigger = loaded(
        project,
        properties=SERVERS
        | {
            "ssl.truststore.location": store,
            "ssl.keystore.location": "keys/client.p12",
            "schema.registry.url": "https://registry.example",
            "basic.auth.credentials.source": "USER_INFO",
            "basic.auth.user.info": "KEY:sec:ret",
            "group.id": "readers",
            "auto.offset.reset": "LATEST",
        },
    )
    connection, registry = trigger.connection, trigger.connection.schema_registry
    assert (connection.ca, connection.cert_file) == (store, project.root / "keys/client.p12")
    assert (str(registry), registry.password) == ("https://registry.example", "sec:ret")
    assert (trigger.group, trigger.start.otherwise) == ("readers", "latest")


@pytest.mark.parametrize(
    ("connection", "message"),
    [
        ({"properties": SERVERS | {"ssl.cipher.suites": "x"}}, "the property 'ssl.cipher.suites'"),
        ({"properties": SASL | {"sasl.usernme": "x"}}, "did you mean 'sasl.username'"),
        ({"properties": SASL | {"sasl.mechanism": "AWS_MSK_IAM"}}, "sasl.mechanism only as PLAIN"),
        ({"properties": SERVERS | {"group.id": "g"}}, "'group.id'; give the trigger a group"),
        ({"properties": SERVERS | {"auto.offset.reset": "latest"}}, "give the trigger a start"),
        ({"properties": SERVERS | {"value.deserializer": "a.B"}}, "property 'value.deserializer'"),
        ({"properties": SASL}, "SASL_SSL needs sasl.mechanism"),
        ({"properties": SASL | {"sasl.jaas.config": f'{PLAIN} password="hunter2'}}, "a login mod"),
        ({"properties": SASL | {"sasl.jaas.config": f'{PLAIN} tokenauth="true";'}}, "tokenauth"),
        ({"properties": "bootstrap.servers=b\nsasl.password=wrapped\nhunter2"}, "not a property"),
        ({"properties": f'{PLAIN} password="hunter2";'}, "expected name=value lines"),
        ({"properties": "{'sasl.password': 'hunter2'}"}, "expected name=value lines"),
        ({"properties": "-X sasl.password=hunter2"}, "expected name=value lines"),
        ({"properties": "bootstrap.servers=b sasl.password=hunter2"}, "one property on each line"),
        ({"properties": SASL | {"sasl.jaas.config": f"{PLAIN} password=“hunter2”;"}}, "a login m"),
        ({"properties": "missing.properties"}, "missing.properties: No such file"),
        ({"properties": {"acks": "all"}}, "either url or the property bootstrap.servers"),
        ({"url": "kafka://b", "properties": SERVERS}, "either url or the property"),
        ("kafka://u@b", "PLAIN needs a user name and a password"),
        ({"url": "kafka://b", "sasl": "PLAIN", "keytab": "k"}, "a keytab is for GSSAPI"),
        ({"url": "kafka://b", "sasl": "OAUTHBEARER"}, "OAUTHBEARER needs oauth"),
        ({"url": "kafka://b", "keyFile": "k"}, "needs its certificate"),
        ({"url": "kafka://b", "oauth": {"tokenUrl": "https://id"}}, "clientId and clientSecret"),
        ({"url": "kafka://b", "oauth": {"tokenUrl": "http://id", "clientId": "a",
                                        "clientSecret": "hunter2"}}, "would travel in clear"),
    ],
)  # fmt: skip
def test_what_cannot_be_honoured_is_refused_by_name(project, connection, message):
    with pytest.raises(Invalid, match=rf"headrace.yaml:\d+.*{message}") as refusal:
        named(project, connection)
    assert "hunter2" not in str(refusal.value)


def test_a_login_cannot_be_added_to_a_connection_by_a_triggers_properties(project):
    with pytest.raises(Invalid, match="either in connection or in properties"):
        loaded(project, connection="kafka://b", properties={"sasl.username": "u"})
