"""Putting a blueprint's files into a project, beside whatever is there."""

import re
from collections.abc import Mapping
from pathlib import Path

from ...config.errors import Halt
from . import Blueprint


def companions_for(root: Path, blueprint: Blueprint, flow: str | None = None) -> dict[str, bytes]:
    """The files beside its flow, which may have been given another name.

    Another flow may watch a folder that is there already, and would load a sample as real data.
    """
    at_risk = blueprint.about.arrivals if any(root.glob("flows/*")) else []
    withheld = {name for name in at_risk if (root / name).parent.exists()}
    files = {name: blueprint.read(name) for name in blueprint.companions if name not in withheld}
    if flow:
        tests = files.pop(blueprint.test_file)
        files[f"tests/{flow}.yaml"] = re.sub(
            rb"(?m)^flow: .*", b'flow: "%s"' % flow.encode(), tests
        )
    return files


def create_missing(root: Path, files: Mapping[str, bytes]) -> list[str]:
    """It gives the names of those that it created."""
    created = []
    for name, content in files.items():
        try:
            if _create(root / name, content):
                created.append(name)
        except OSError as error:
            raise Halt(f"cannot create {root / name}: {error.strerror}") from None
    return created


def _create(path: Path, content: bytes) -> bool:
    """A file that could not be finished is removed, or it would be kept the next time."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        file = path.open("xb")
    except FileExistsError:
        return False
    try:
        with file:
            file.write(content)
    except OSError:
        path.unlink()
        raise
    return True
