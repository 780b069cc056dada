"""Which local files a flow may touch."""

import os
from collections.abc import Iterable
from pathlib import Path

STATE = ".headrace"


def objection(name: str, allowed: Iterable[Path], state: Path | None = None) -> str | None:
    """Both a link and what it leads to must be in reach. The folders are resolved already."""
    folder, last = os.path.split(name)
    link = os.path.normpath(os.path.join(os.path.realpath(folder), last))
    for path in map(Path, {os.path.realpath(name), link}):
        if STATE in path.parts or (state and path.is_relative_to(state)):
            return "it is part of Headrace's own state"
        if not any(map(path.is_relative_to, allowed)):
            return "it is outside the project, and outside allowedPaths in headrace.yaml"
    return None
