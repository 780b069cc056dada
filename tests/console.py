"""A service's API as a client sees it, and its console in Chromium."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from urllib.parse import urlencode

from playwright.sync_api import expect, sync_playwright

import chromium

expect.set_options(timeout=20_000)

HOSTILE = "<img src=x onerror=\"document.title='run'\"><b>&amp;</b>'\""
"""It must be shown as it is."""

UNWANTED_FEATURES = (
    "WebUIOmniboxPopup,WebUIOmniboxAimPopup,AimEnabled,LensOverlay,MediaRouter,OptimizationHints,"
    "NetworkTimeServiceQuerying,PreconnectToSearch,HttpsUpgrades,HttpsFirstBalancedModeAutoEnable,"
    "PaintHolding,DestroyProfileOnBrowserClose,AvoidUnnecessaryBeforeUnloadCheckSync"
)
"""The first two cost a second of each start. It replaces Playwright's list, hence the rest."""


class Api:
    def __init__(self, service, project, file="token"):
        self.service, self._project = service, project
        self.token = (project.root / ".headrace" / file).read_text().strip()
        self.headers = {"Authorization": f"Bearer {self.token}"}

    def reader(self):
        return Api(self.service, self._project, "read-token")

    def request(self, method, path, body=None, headers=None, **query):
        """The whole answer. A body is bytes, text, or what becomes JSON."""
        headers = self.headers | (headers or {})
        if isinstance(body, dict | list):
            body, headers = json.dumps(body), {"Content-Type": "application/json"} | headers
        body = body.encode() if isinstance(body, str) else body
        path = f"/api/v1{path}{'?' * bool(query)}{urlencode(query, doseq=True)}"
        return self.service.request(path, body, headers, method)

    def __call__(self, method, path, body=None, **query):
        """The JSON of an answer that must be a success. For a stream, all its events."""
        answer = self.request(method, path, body, **query)
        assert answer.status < 300, answer.text
        if answer.headers.get_content_type() == "text/event-stream":
            lines = (each for each in answer.text.splitlines() if each.startswith("data: "))
            return [json.loads(each[6:], parse_float=Decimal) for each in lines]
        return json.loads(answer.text or "null", parse_float=Decimal)

    def command(self, *words):
        """Run a command against the service, from a folder that is no project."""
        return subprocess.run(
            [sys.executable, "-m", "headrace", "--server", self.service.url, *map(str, words)],
            cwd=self._project.root.parent,
            env=os.environ | {"HEADRACE_TOKEN": self.token},
            capture_output=True,
            text=True,
            timeout=120,
        )


@contextmanager
def browser(api=None, path="/", **options):
    """A page, logged in if `api` is given. A script's error or a breach of policy fails the test.

    Playwright keeps an event loop running, so call nothing that uses `asyncio.run` inside.
    """
    errors = []

    def note(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            errors.append(message.text)

    with sync_playwright() as playwright:
        # Without a graphics card, each frame of an animation is drawn by the processor.
        options = {"viewport": {"width": 1360, "height": 850}, "reduced_motion": "reduce"} | options
        launch = chromium.launch_options()
        launch["args"] = [*launch["args"], f"--disable-features={UNWANTED_FEATURES}"]
        window = playwright.chromium.launch(**launch)
        page = window.new_page(base_url=api and api.service.url, **options)
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", note)
        if api:
            page.goto(path)
            log_in(page, api)
        try:
            yield page
        finally:
            window.close()
            assert not errors


def log_in(page, api):
    page.get_by_label("Token").fill(api.token)
    page.keyboard.press("Enter")
    expect(page.get_by_role("navigation", name="Sections")).to_be_visible()


def photograph(page, name):
    """In light and dark, if SCREENSHOTS names a folder for them."""
    if folder := os.environ.get("SCREENSHOTS"):
        for scheme in ("dark", "light"):
            page.emulate_media(color_scheme=scheme)
            page.wait_for_timeout(200)
            page.screenshot(path=Path(folder) / f"{name}-{scheme}.png")
