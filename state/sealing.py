"""Storing a run's values without the secrets that are in them.

A stored value is JSON with `***` for each secret. A second line says which secret goes where, so
that a run can resume with it. No user's text can forge that line: JSON has no bare line break.
"""

import re
from functools import lru_cache

import msgspec

from ..config.errors import Failure
from ..config.expressions import missing_secret
from ..config.secrets import find_secret, found_secrets

MASK = b"***"
SHORTEST = 6
"""A shorter secret would be found in other values by chance."""

_places = msgspec.json.Decoder(list[tuple[int, str]])


def _spelling(secret: str) -> bytes:
    return msgspec.json.encode(secret.encode(errors="replace").decode())[1:-1]


@lru_cache(maxsize=1)
def _finder(secrets: tuple[tuple[str, str], ...]) -> tuple[re.Pattern[bytes], dict[bytes, str]]:
    names = {_spelling(value): name for name, value in secrets if len(value) >= SHORTEST}
    longest_first = sorted(names, key=len, reverse=True)
    return re.compile(b"|".join(map(re.escape, longest_first))), names


def seal(document: bytes) -> bytes:
    pattern, names = _finder(tuple(found_secrets.items()))
    if not any(spelling in document for spelling in names):
        return document
    masked, places, done = bytearray(), [], 0
    for text in re.finditer(rb'"(?:[^"\\]++|\\.)*+"', document):
        for secret in pattern.finditer(document, text.start() + 1, text.end() - 1):
            before = document[max(text.start(), secret.start() - 5) : secret.start()]
            if not re.search(rb"(?<!\\)(\\\\)*\\(u\w{0,3})?\Z", before):  # not within an escape
                masked += document[done : secret.start()]
                places.append((len(masked), names[secret[0]]))
                masked += MASK
                done = secret.end()
    return bytes(masked) + document[done:] + b"\n" + msgspec.json.encode(places)


def unseal(stored: bytes, reveal: bool) -> bytes:
    """Without `reveal`, the secrets stay masked."""
    masked, _, places = stored.partition(b"\n")
    if not (places and reveal):
        return masked
    parts, done = [], 0
    for start, name in _places.decode(places):
        if (secret := find_secret(name)) is None:
            raise Failure(missing_secret(name))
        parts += [masked[done:start], _spelling(secret)]
        done = start + len(MASK)
    return b"".join(parts) + masked[done:]
