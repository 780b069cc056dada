"""Finding secrets, and keeping them out of everything that we print."""

import base64
import os
import re
from pathlib import Path
from urllib.parse import quote

SECRETS_FOLDER = Path("/run/secrets")
# Masking "a" or "12" everywhere would garble messages, and show what the secret is.
SHORTEST_MASKED = 4
SHORTEST_MASKED_LINE = 8
# Not a port, and not the word that our own messages use in their examples.
URL_PASSWORD = re.compile(r"(://[^\s:/@]{0,100}:)(?!password@|\d+[/?])\S{1,300}@")

_known: set[str] = set()
found_secrets: dict[str, str] = {}
"""By name."""


def find_secret(name: str) -> str | None:
    if name in os.environ:
        value = os.environ[name]
    elif os.path.isfile(file := SECRETS_FOLDER / name):
        try:
            value = file.read_text(encoding="utf-8").rstrip("\r\n")
        except OSError as error:
            raise ValueError(f"cannot read {file}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise ValueError(f"{file} must hold UTF-8 text") from None
    elif f"SECRET_{name}" in os.environ:
        try:
            value = base64.b64decode(os.environ[f"SECRET_{name}"]).decode()
        except ValueError:
            raise ValueError(f"the variable SECRET_{name} must hold base64-encoded text") from None
    else:
        return None
    found_secrets[name] = value
    return conceal(value)


def conceal(value: str) -> str:
    """Have `redact` mask this value from now on."""
    if len(value) >= SHORTEST_MASKED:
        _known.update({value, quote(value, safe=""), repr(value)[1:-1]})
    # A private key that a script prints reaches the log one line at a time.
    lines = map(str.strip, value.splitlines())
    _known.update(line for line in lines if len(line) >= SHORTEST_MASKED_LINE)
    return value


def presentable(text: str) -> str:
    """A message may quote a secret, or half a surrogate pair."""
    return redact(text).encode(errors="backslashreplace").decode()


def redact(text: str) -> str:
    for secret in sorted(_known, key=len, reverse=True):
        text = text.replace(secret, "***")
    return URL_PASSWORD.sub(r"\1***@", text)
