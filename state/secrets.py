"""Storing secrets, a file for each. `config/secrets.py` reads them."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkstemp

from ..config.errors import Invalid, Outage
from ..config.secrets import STORED_NAME, store_of
from .files import sync_path

MAX_BYTES = 256 << 10


def store(root: Path, name: str, value: str) -> None:
    """Whole or not at all, and only for this user's eyes."""
    if not 0 < len(content := value.encode()) <= MAX_BYTES:
        raise Invalid(f"a secret is not empty, and has at most {MAX_BYTES >> 10} KiB")
    with _changing(root, name) as path:
        for folder in (path.parent.parent, path.parent):
            folder.mkdir(mode=0o700, exist_ok=True)
        descriptor, draft = mkstemp(prefix=".", dir=path.parent)  # no secret has such a name
        try:
            with open(descriptor, "wb") as file:
                file.write(content)
            sync_path(Path(draft))
            os.replace(draft, path)
        finally:
            Path(draft).unlink(missing_ok=True)
        sync_path(path.parent.parent)


def remove(root: Path, name: str) -> None:
    with _changing(root, name) as path:
        path.unlink(missing_ok=True)


@contextmanager
def _changing(root: Path, name: str) -> Iterator[Path]:
    if not re.fullmatch(STORED_NAME, name):
        raise Invalid("a secret's name has letters, digits and _, with . or - after the first")
    try:
        yield store_of(root) / name
        sync_path(store_of(root))
    except OSError as error:
        raise Outage(f"cannot change {store_of(root)}: {error.strerror}") from None
