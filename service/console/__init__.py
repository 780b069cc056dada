"""Serving the console. Its pages are the modules in `static/pages/`, and get all from the API."""

import gzip
import hashlib
import secrets
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote

from aiohttp import web

from ...engine.threads import in_thread
from ..api.access import Access, Denied

STATIC = Path(__file__).parent / "static"
MEDIA_TYPES = {
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".txt": "text/plain",
}
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'nonce-{nonce}'; img-src 'self' "
    "data:; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)
"""The last rule makes the browser refuse to turn any text into markup."""
HEADERS = {"Referrer-Policy": "same-origin", "X-Content-Type-Options": "nosniff"}


class Console:
    def __init__(self, access: Access) -> None:
        self._access = access
        files = (each for each in STATIC.rglob("*") if each.suffix in MEDIA_TYPES)
        self._files = {f"/static/{each.relative_to(STATIC)}": each for each in files}
        self._pages = {"", *(each.stem for each in STATIC.glob("pages/*.js"))}

    def has(self, path: str) -> bool:
        return path in self._files or path[1:].partition("/")[0] in self._pages

    async def handle(self, request: web.BaseRequest) -> web.Response:
        if file := self._files.get(request.path):
            return await _asset(request, file)
        if request.path != "/login":
            try:
                await self._access.identify(request)
            except Denied:
                there = f"/login?next={quote(request.path_qs, safe='')}"
                return web.Response(status=303, headers={"Location": there})
        nonce = secrets.token_urlsafe(16)  # for the editor's styles
        policy = {
            "Content-Security-Policy": POLICY.format(nonce=nonce),
            "Cache-Control": "no-store",
        }
        page = (STATIC / "index.html").read_text(encoding="utf-8").replace("{nonce}", nonce)
        return web.Response(text=page, content_type="text/html", headers=HEADERS | policy)


@lru_cache(128)
def _packed(file: Path, modified: int) -> tuple[bytes, str]:
    content = file.read_bytes()
    return gzip.compress(content, 6), f'W/"{hashlib.sha256(content).hexdigest()[:20]}"'


async def _asset(request: web.BaseRequest, file: Path) -> web.Response:
    body, tag = await in_thread(_packed, file, file.stat().st_mtime_ns)
    headers = HEADERS | {"ETag": tag, "Cache-Control": "no-cache", "Vary": "Accept-Encoding"}
    if request.headers.get("If-None-Match") == tag:
        return web.Response(status=304, headers=headers)
    if "gzip" in request.headers.get("Accept-Encoding", ""):
        headers["Content-Encoding"] = "gzip"
    else:
        body = gzip.decompress(body)
    kind = MEDIA_TYPES[file.suffix]
    return web.Response(body=body, content_type=kind, charset="utf-8", headers=headers)
