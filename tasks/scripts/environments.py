"""The Python environments of scripts.

A script's `python` and `pip` are those of an empty virtual environment, which takes milliseconds to
make and is thrown away. It sees the packages of a base, Headrace's own or a cached one with the
script's `dependencies`, and whatever the script installs goes on top of them, never into them.
"""

import asyncio
import fcntl
import hashlib
import os
import site
import sys
import sysconfig
import threading
import time
import venv
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ...connections.processes import minimal_environment
from ...connections.workspace.folders import make_durable, remove, renew
from ...engine.runs.job import Job
from ...engine.threads import in_thread
from .report import Report

VERSION = sysconfig.get_python_version()
READY = "ready"
PIP = '#!/bin/sh\nexec "${0%/*}/python" -m pip "$@"\n'
PROXIES = frozenset({"HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"})
LOCK_POLL_SECONDS = 0.1
KEEP_UNUSED_SECONDS = 30 * 86400

_layering = threading.Lock()
"""Tasks that run side by side in a working directory share a layer."""


class Base(NamedTuple):
    packages: list[str]
    programs: str


def own_base() -> Base:
    user = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    return Base([*user, *site.getsitepackages()], sysconfig.get_path("scripts"))


async def base_with(
    dependencies: Sequence[str], job: Job, parent: Path, env: Mapping[str, str]
) -> Base:
    """Installed by the first task that needs them, while any others wait."""
    settings = _pip_settings(env)
    folder = parent / _digest(sorted(dependencies), sorted(settings.items()))
    async with _locked(folder.with_suffix(".lock")):
        if not (folder / READY).exists():
            await in_thread(_remove_unused, parent)
            await _install(dependencies, job, folder, _pip_settings(os.environ) | settings)
        (folder / READY).touch()
    return Base([str(_packages(folder))], str(folder / "bin"))


async def _install(
    dependencies: Sequence[str], job: Job, folder: Path, settings: dict[str, str]
) -> None:
    await in_thread(renew, folder)
    await in_thread(venv.create, folder, symlinks=True)
    pip = [sys.executable, "-P", "-m", "pip", "--python", str(folder / "bin/python"), "install"]
    quietly = ["--no-input", "--disable-pip-version-check", "--progress-bar=off"]
    report, env = Report(job), minimal_environment() | settings
    if code := await report.follow([*pip, *quietly, "--", *dependencies], job.root, env):
        raise report.failure("dependencies: pip", code)
    await make_durable(folder)


def _remove_unused(parent: Path) -> None:
    for lock in parent.glob("*.lock"):
        with lock.open("wb") as file:
            ready = lock.with_suffix("") / READY
            if not _try_lock(file):
                continue
            if not ready.exists() or ready.stat().st_mtime < time.time() - KEEP_UNUSED_SECONDS:
                ready.unlink(missing_ok=True)  # first, so that a crash leaves none half there
                remove(ready.parent)


def layer_on(base: Base, area: Path, path: str) -> dict[str, str]:
    """The variables that make a script use a layer in this area. It blocks."""
    folder = area / f"python-{_digest(base)}"
    with _layering:
        if not (folder / READY).exists():
            renew(folder, "lent")
            venv.create(folder, symlinks=True)
            # Out of the layer's own packages, or upgrading pip would write through the link.
            if (pip := find_spec("pip")) and pip.origin:
                (folder / "lent/pip").symlink_to(Path(pip.origin).parent)
            seen = [*base.packages, str(folder / "lent")]
            lines = [f"import site; site.addsitedir({each!a})\n" for each in seen]
            (_packages(folder) / "base.pth").write_text("".join(lines))
            for name in "pip", "pip3", f"pip{VERSION}":
                (folder / "bin" / name).write_text(PIP)
                (folder / "bin" / name).chmod(0o755)
            (folder / READY).touch()
    return {
        "PATH": os.pathsep.join([str(folder / "bin"), base.programs, path]),
        "VIRTUAL_ENV": str(folder),
    }


def _packages(folder: Path) -> Path:
    return Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))


def _pip_settings(env: Mapping[str, str]) -> dict[str, str]:
    return {name: env[name] for name in env if name.startswith("PIP_") or name.upper() in PROXIES}


def _digest(*parts: object) -> str:
    interpreter = sys.version, os.path.realpath(sys.executable)
    return hashlib.sha256(ascii((interpreter, parts)).encode()).hexdigest()[:16]


def _try_lock(file: BinaryIO) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@asynccontextmanager
async def _locked(path: Path) -> AsyncIterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        while not _try_lock(file):
            await asyncio.sleep(LOCK_POLL_SECONDS)
        yield
