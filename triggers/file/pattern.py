"""A glob, for names that are not on this machine's disk, or not there yet."""

import glob
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import takewhile


def split(pattern: str) -> tuple[str, list[str]]:
    """The folder above the first wildcard, with its last slash, and the parts below it."""
    parts = pattern.split("/")
    fixed = [*takewhile(lambda part: glob.escape(part) == part, parts[:-1])]
    return "".join(f"{part}/" for part in fixed), parts[len(fixed) :]


def matches(pattern: Sequence[str], names: Sequence[str]) -> bool:
    """As `glob` would."""
    if not pattern or not names:
        return not names and all(part == "**" for part in pattern)
    hidden = names[0].startswith(".") and not pattern[0].startswith(".")
    if pattern[0] == "**":
        return matches(pattern[1:], names) or (not hidden and matches(pattern, names[1:]))
    return not hidden and fnmatchcase(names[0], pattern[0]) and matches(pattern[1:], names[1:])
