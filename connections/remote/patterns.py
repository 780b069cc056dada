"""The remote files that a glob matches, by the rules of a local one."""

import fnmatch
import glob
import re
from collections.abc import AsyncIterator, Callable
from itertools import takewhile

from . import Entry, Remote

ESCAPED = re.compile(r"\[([*?[])\]")


class Pattern:
    """`*`, `?` and `[…]` stay within a name, `**` spans folders, and none matches a first dot."""

    def __init__(self, source: str) -> None:
        root = "/" if source.startswith("/") else ""
        parts = [part for part in source.split("/") if part not in ("", ".")]
        fixed = [ESCAPED.sub(r"\1", part) for part in takewhile(_is_plain, parts)]
        self.only = root + "/".join(fixed) if len(fixed) == len(parts) else None
        """The one key that it can match, if it has no wildcard."""
        fixed = fixed[: len(parts) - 1]
        rest = parts[len(fixed) :]
        rest += ["*"] if rest[-1:] == ["**"] else []
        self.folder = root + "/".join(fixed)
        """The folder above the first wildcard."""
        self.deep = len(rest) > 1
        self._start = self.folder.rstrip("/") + "/" if self.folder else ""
        self._names = [None if part == "**" else _compiled(part) for part in rest]

    def matches(self, key: str) -> bool:
        if not key.startswith(self._start):
            return False
        below = key[len(self._start) :]
        if len(self._names) == 1 and (name := self._names[0]):  # the common case, kept quick
            return "/" not in below and bool(name.match(below))
        return len(self._names) in self._reached(below)

    def enters(self, folder: str) -> bool:
        """Whether anything in a folder below `self.folder` can match."""
        return any(place < len(self._names) for place in self._reached(folder[len(self._start) :]))

    def _reached(self, path: str) -> set[int]:
        """How many of the pattern's names the path can stand for."""
        places = {0}
        for name in path.split("/"):
            before, places = places, set()
            for place, wanted in enumerate(self._names):
                if place not in before:
                    continue
                if wanted is None:
                    before.add(place + 1)
                    if not name.startswith("."):
                        places.add(place)
                elif wanted.match(name):
                    places.add(place + 1)
        return places


def _is_plain(part: str) -> bool:
    return not glob.has_magic(ESCAPED.sub("", part))


def _compiled(part: str) -> re.Pattern[str]:
    return re.compile(("" if part.startswith(".") else r"(?!\.)") + fnmatch.translate(part))


async def matching(
    remote: Remote, source: str, unreadable: Callable[[OSError], None] | None = None
) -> AsyncIterator[list[Entry]]:
    """In pages, and in no order. It raises as `Remote.list` does."""
    pattern = Pattern(source)
    if pattern.only is not None:
        yield [entry] if pattern.only and (entry := await remote.stat(pattern.only)) else []
        return
    async for page in remote.list(pattern.folder, pattern.deep, pattern.enters, unreadable):
        yield [entry for entry in page if pattern.matches(entry.key)]
