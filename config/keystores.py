"""Certificates and private keys in PEM, PKCS#12 and Java's JKS, told apart by their content.

Each function raises `ValueError` with a cause that holds no secret.
"""

import hashlib
import re
import struct
from base64 import b64decode
from contextlib import suppress
from io import BytesIO
from typing import NamedTuple

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import pkcs12

PEM, DER, JKS = b"-----BEGIN ", b"\x30", b"\xfe\xed\xfe\xed"
PEM_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----([^-]*)-----END")
DER_CERTIFICATE = re.compile(rb"\x30\x82..\x30", re.DOTALL)
"""In PKCS#12, a version number comes first."""
JKS_KEY_ENTRY = 1
JKS_KEY_HEADER = re.compile(
    rb".*?\x2a\x02\x11\x01\x01(?:\x05\x00)?\x04(?:\x82..|\x81.|.)", re.DOTALL
)
"""Up to the end of the cipher's identifier, and the length of what it has encrypted."""
SHA1_BYTES = 20


class Identity(NamedTuple):
    key: PrivateKeyTypes
    chain: list[bytes]
    """In DER, the key's own certificate first."""


def certificates_in(data: bytes, password: str | None) -> list[bytes]:
    """In DER."""
    if data.startswith(JKS):
        trusted, keys = _read_jks(data, password)
        found = trusted + [chain[0] for _, chain in keys]
    elif PEM in data:
        found = [b64decode(each) for each in PEM_CERTIFICATE.findall(data)]
    elif DER_CERTIFICATE.match(data):
        found = [data]
    else:
        found = _read_pkcs12(data, password)[1]
    if not found:
        raise ValueError("it holds no certificate")
    return found


def is_key_store(data: bytes) -> bool:
    return data.startswith(JKS) or not (PEM in data or DER_CERTIFICATE.match(data))


def identity_in(store: bytes, password: str | None, key_password: str | None) -> Identity:
    if store.startswith(JKS):
        keys = _read_jks(store, password)[1]
        if len(keys) != 1:
            raise ValueError(f"it holds {len(keys)} private keys, where one is needed")
        ((protected, chain),) = keys
        return Identity(_unprotect(protected, key_password or password), chain)
    key, chain = _read_pkcs12(store, password or key_password)
    if key is None:
        raise ValueError("it holds no private key")
    return Identity(key, chain)


def key_in(pem: bytes, password: str | None) -> PrivateKeyTypes:
    if b"PRIVATE KEY-----" not in pem:
        raise ValueError("it holds no private key in PEM")
    is_encrypted = b"ENCRYPTED" in pem
    try:
        secret = (password or "").encode() if is_encrypted else None
        return serialization.load_pem_private_key(pem, secret)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise ValueError(_locked(password) if is_encrypted else "its key is damaged") from None


def _locked(password: str | None) -> str:
    return "the password is wrong" if password else "it needs a password"


def _read_pkcs12(data: bytes, password: str | None) -> tuple[PrivateKeyTypes | None, list[bytes]]:
    if not data.startswith(DER):
        raise ValueError("it is not PEM, PKCS#12 or JKS")
    # Java opens a store that has no password with any.
    for secret in {password.encode() if password else None, None}:
        with suppress(ValueError):
            key, own, others = pkcs12.load_key_and_certificates(data, secret)
            chain = [own, *others] if own else others
            return key, [each.public_bytes(serialization.Encoding.DER) for each in chain]
    raise ValueError(_locked(password))


def _read_jks(
    data: bytes, password: str | None
) -> tuple[list[bytes], list[tuple[bytes, list[bytes]]]]:
    """The trusted certificates, and each protected key with its chain.

    As in Java, the password only proves that the store is unchanged, and may be left out.
    """
    body, digest = data[:-SHA1_BYTES], data[-SHA1_BYTES:]
    if password and digest != _sha1(password, b"Mighty Aphrodite" + body):
        raise ValueError(_locked(password))
    stream = BytesIO(body[len(JKS) :])

    def number(code: str = ">I") -> int:
        return int(struct.unpack(code, stream.read(struct.calcsize(code)))[0])

    def certificate() -> bytes:
        stream.read(number(">H"))  # "X.509"
        return stream.read(number())

    trusted, keys = [], []
    try:
        _version, entries = number(), number()
        for _ in range(entries):
            kind, _alias, _created = number(), stream.read(number(">H")), number(">Q")
            if kind == JKS_KEY_ENTRY:
                keys.append((stream.read(number()), [certificate() for _ in range(number())]))
            else:
                trusted.append(certificate())
    except struct.error:
        raise ValueError("it is cut short") from None
    return trusted, keys


def _unprotect(protected: bytes, password: str | None) -> PrivateKeyTypes:
    """JKS has a cipher of its own: a salt, the key XOR a chain of digests, and a checksum."""
    data = JKS_KEY_HEADER.sub(b"", protected, count=1)
    block, hidden, checksum = data[:SHA1_BYTES], data[SHA1_BYTES:-SHA1_BYTES], data[-SHA1_BYTES:]
    pad = b""
    while len(pad) < len(hidden):
        pad += (block := _sha1(password or "", block))
    key = bytes(a ^ b for a, b in zip(hidden, pad, strict=False))
    if _sha1(password or "", key) != checksum:
        raise ValueError(f"for its key, {_locked(password)}")
    return serialization.load_der_private_key(key, None)


def _sha1(password: str, data: bytes) -> bytes:
    return hashlib.sha1(password.encode("utf-16-be") + data).digest()
