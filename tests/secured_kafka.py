"""A broker with a listener for each kind of security, and the keys and tokens to reach it."""

import json
import shutil
import signal
import threading
import time
from base64 import b64decode, urlsafe_b64encode
from contextlib import ExitStack, contextmanager
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ssl import PROTOCOL_TLS_SERVER, SSLContext
from urllib.parse import parse_qsl

from confluent_kafka import admin

from brokers import Kafka
from harness import unique
from kdc import REALM, Kdc
from programs import run
from server import free_port

PASSWORD = "pa55,w=rd;@ü"
STORE_PASSWORD, KEY_PASSWORD, CLIENT_SECRET = "store-secret", "key-secret", "client+secret"
SESSION_SECONDS = 0.6
"""How long the broker lets a login by OAUTHBEARER last."""
TICKET_SECONDS = 3
"""How long the tickets of the principal `brief` last."""
LISTENERS = {
    "SASL": "SASL_PLAINTEXT",
    "SECURE": "SASL_SSL",
    "MUTUAL": "SSL",
    "AFAR": "SASL_PLAINTEXT",
}
SECURITY = "org.apache.kafka.common.security"
NO_PASSWORD = ["-J-Dkeystore.pkcs12.certProtectionAlgorithm=NONE",
               "-J-Dkeystore.pkcs12.macAlgorithm=NONE"]  # fmt: skip


class SecuredKafka(Kafka):
    """`alice` and `brief` may do anything, as may anyone on its plain port. `bob` needs ACLs."""

    def __init__(self, kdc):
        super().__init__(unique("scratch"), scratch=True)
        self.kdc = kdc

    @cached_property
    def ports(self):
        ports = set()
        while len(ports - {self.port, self.second_port}) < len(LISTENERS):
            ports.add(free_port())
        return dict(zip(LISTENERS, ports - {self.port, self.second_port}, strict=True))

    def address(self, listener):
        return f"127.0.0.1:{self.ports[listener]}"

    def java_options(self):
        frugal = ["-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
        return [*frugal, f"-Djava.security.krb5.conf={self.kdc.config}"]

    def format_options(self):
        users = ["256=[name=alice,password=scram-256]", "512=[name=alice,password=scram-512]"]
        return [f"--add-scram=SCRAM-SHA-{each}" for each in users]

    def broker_settings(self):
        own = ",".join(f"{name}://{self.address(name)}" for name in LISTENERS)
        protocols = LISTENERS | {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"}
        escaped = PASSWORD.replace("ü", r"\u00fc")
        plain = (
            f'{SECURITY}.plain.PlainLoginModule required user_alice="{escaped}" user_bob="b0b!";'
        )
        scram = f"{SECURITY}.scram.ScramLoginModule required;"
        logins = {
            "sasl.plain": plain,
            "secure.plain": plain,
            "afar.plain": plain,
            "sasl.scram-sha-256": scram,
            "secure.scram-sha-512": scram,
            "sasl.oauthbearer": f"{SECURITY}.oauthbearer.OAuthBearerLoginModule required "
            'unsecuredLoginStringClaim_sub="broker";',
            "sasl.gssapi": "com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true "
            f'storeKey=true isInitiator=false principal="kafka/127.0.0.1@{REALM}" '
            f'keyTab="{self.kdc.folder}/kafka_127.0.0.1.keytab";',
        }
        settings = super().broker_settings()
        return settings | {
            "listeners": f"{settings['listeners']},{own}",
            # 127.1 is this machine too, but Headrace takes it for a name.
            "advertised.listeners": f"PLAINTEXT://127.0.0.1:{self.port},"
            + own.replace("AFAR://127.0.0.1", "AFAR://127.1"),
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
            "listener.name.sasl.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,GSSAPI,OAUTHBEARER",
            "listener.name.secure.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
            "listener.name.afar.sasl.enabled.mechanisms": "PLAIN",
            **{f"listener.name.{each}.sasl.jaas.config": jaas for each, jaas in logins.items()},
            "listener.name.sasl.oauthbearer.connections.max.reauth.ms": int(SESSION_SECONDS * 1000),
            "listener.name.mutual.ssl.client.auth": "required",
            "sasl.kerberos.service.name": "kafka",
            "connection.failed.authentication.delay.ms": 0,
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self.folder / "broker.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.folder / "ca.pem",
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS;User:alice;User:brief;User:CN=alice",
            "num.network.threads": 1,
            "log.cleaner.dedupe.buffer.size": 2 << 20,
        }

    def make_keys(self):
        """In its folder, each as OpenSSL or Java's keytool writes it."""

        def openssl(words):
            run(["openssl", *words.split()], self.folder)

        def keytool(words, *more):
            tool = self.java_home / "bin/keytool"
            run(
                [tool, "-J-XX:TieredStopAtLevel=1", *more, "-noprompt", *words.split()], self.folder
            )

        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.make_certificates()
        parts = [(self.folder / name).read_text() for name in ("server.key", "server.pem")]
        (self.folder / "broker.pem").write_text("".join(parts))
        new = f"req -x509 -newkey rsa:2048 -subj /CN=alice -passout pass:{KEY_PASSWORD}"
        openssl(f"{new} -keyout stranger.key -out stranger.pem")
        openssl(f"{new} -keyout alice.key -out alice.pem -CA ca.pem -CAkey ca.key")
        openssl(
            f"pkcs12 -export -in alice.pem -inkey alice.key -passin pass:{KEY_PASSWORD} -name a "
            f"-out alice.p12 -passout pass:{STORE_PASSWORD}"
        )
        keytool(
            f"-importkeystore -srckeystore alice.p12 -srcstorepass {STORE_PASSWORD} -alias a "
            f"-destkeystore alice.jks -deststoretype JKS -deststorepass {STORE_PASSWORD} "
            f"-destkeypass {KEY_PASSWORD}"
        )
        trust = f"-importcert -file ca.pem -storepass {STORE_PASSWORD} -keystore"
        keytool(f"{trust} trust.jks -storetype JKS")
        keytool(f"{trust} trust.p12 -storetype PKCS12")
        keytool(f"{trust} open.p12 -storetype PKCS12", *NO_PASSWORD)

    def allow(self, user, kind, name, *operations, prefix=False):
        pattern = admin.ResourcePatternType["PREFIXED" if prefix else "LITERAL"]
        client = admin.AdminClient({"bootstrap.servers": f"127.0.0.1:{self.port}"})
        acls = [
            admin.AclBinding(kind, name, pattern, f"User:{user}", "*", each, "ALLOW")
            for each in operations
        ]
        for made in client.create_acls(acls).values():
            made.result()


@contextmanager
def secured_kafka():
    def remove(server):
        server.stop(signal.SIGKILL)
        shutil.rmtree(server.folder, ignore_errors=True)

    with ExitStack() as stack:
        stack.callback(remove, kdc := Kdc(unique("scratch"), scratch=True))
        stack.callback(remove, broker := SecuredKafka(kdc))
        kdc.start()
        kdc.add("kafka/127.0.0.1", kdc.password)
        kdc.add("alice", "kerberos-secret", "+requires_preauth")
        kdc.add("brief", "kerberos-secret", "-maxlife", f"{TICKET_SECONDS} seconds")
        broker.make_keys()
        broker.start()
        yield broker


def token(user, seconds):
    """An unsigned JWT, which the broker's own validator takes until it expires."""
    claims = {"sub": user, "iat": time.time() - 3600, "exp": time.time() + seconds}
    parts = [urlsafe_b64encode(json.dumps(each).encode()) for each in ({"alg": "none"}, claims)]
    return "".join(f"{each.decode().rstrip('=')}." for each in parts)


class _TokenRequest(BaseHTTPRequestHandler):
    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        login = b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode()
        if self.server.is_down:
            status, answer = 503, {}
        elif (login, form["grant_type"]) == (f"alice:{CLIENT_SECRET}", "client_credentials"):
            self.server.grants.append(form)
            lifetime = self.server.lifetime
            # A little longer than it says, for a machine under load.
            status, answer = 200, {"access_token": token("alice", lifetime + 3)}
            answer["expires_in"] = str(lifetime)  # as Microsoft's first version has it
        else:
            status, answer = 401, {"error": "invalid_client"}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@contextmanager
def token_endpoint(folder):
    """Over TLS, with the broker's certificate. It knows the client `alice`."""
    context = SSLContext(PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "broker.pem")
    with ThreadingHTTPServer(("127.0.0.1", 0), _TokenRequest) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.url = f"https://127.0.0.1:{server.server_address[1]}/{unique('token')}"
        server.grants, server.lifetime, server.is_down = [], 3600, False
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()
