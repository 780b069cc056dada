"""Debian's Chromium, for the console's tests."""

import shutil
from pathlib import Path
from typing import Any

from programs import unpack_debian
from server import PROGRAMS, with_libraries

PREFIX = PROGRAMS / "chromium"
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


def install() -> None:
    if not (shutil.which("chromium") or PREFIX.exists()):
        unpack_debian(PREFIX, ["chromium", "fonts-dejavu-core", "fonts-inter"])
        (PREFIX / "fonts.conf").write_text(
            f"<fontconfig><dir>{PREFIX}/usr/share/fonts</dir>"
            f"<cachedir>{PREFIX}/font-cache</cachedir></fontconfig>"
        )


def launch_options() -> dict[str, Any]:
    """For Playwright."""
    if installed := shutil.which("chromium"):
        return {"executable_path": Path(installed), "args": QUIET}
    environment = with_libraries(PREFIX) | {"FONTCONFIG_FILE": f"{PREFIX}/fonts.conf"}
    environment["LD_LIBRARY_PATH"] += "".join(
        f":{each}" for each in PREFIX.glob("usr/lib/*/pulseaudio")
    )
    program = PREFIX / "usr/lib/chromium/chromium"
    return {"executable_path": program, "args": QUIET, "env": environment}
