"""The pages of runs, in Chromium."""

import re

from playwright.sync_api import expect

from console import HOSTILE, Api, browser, photograph
from harness import eventually
from probe import group, say, sleep, subflow

ORDERS = f'id,customer,total\n007,"{HOSTILE.replace(chr(34), chr(34) * 2)}",19.90\n8,Ana,\n'
UNLESS_MENDED = "{{ taskrun.value == 'west' and inputs.strict and not fileExists('mended') }}"


def shell(id, command, **keys):
    return {"id": id, "type": "shellCommands", "commands": [command], **keys}


def nightly(project):
    retry = {"maxAttempts": 2, "interval": "30ms"}
    check = {"id": "check", "type": "fail", "condition": UNLESS_MENDED, "errorMessage": HOSTILE}
    project.tasks(say("done", "sent"), id="notify")
    project.tasks(
        {"id": "extract", "type": "write", "content": ORDERS, "extension": "csv"},
        group("parallel", "prepare", sleep("schema", "40ms"), sleep("lookups", "70ms")),
        group(
            "forEach",
            "regions",
            sleep("load", "30ms"),
            check | {"retry": retry},
            values=["east", "west"],
        ),
        subflow("tell", "notify"),
        id="nightly",
        namespace="shop",
        labels={"team": "data"},
        inputs=[
            {"id": "strict", "type": "BOOL", "defaults": False},
            {"id": "note", "defaults": HOSTILE},
        ],
    )


def confirm(page, name):
    page.get_by_role("button", name=name, exact=True).click()
    page.get_by_role("dialog").get_by_role("button", name=name).click()
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_a_person_finds_why_a_run_failed_and_steers_runs(project):
    nightly(project)
    ask = {
        "id": "ask",
        "type": "pause",
        "description": "Pay it?",
        "onResume": [{"id": "amount", "type": "INT"}],
    }
    project.tasks(ask, say("pay", "{{ outputs.ask.onResume.amount }}"), sleep("rest"), id="refund")
    project.tasks(
        shell("count", "seq 100000 | sed 's/^/line /' | head -99990"),
        shell("wait", "until [ -e {{ inputs.gate }} ]; do sleep 0.1; done; echo through"),
        id="loud",
        inputs=[{"id": "gate"}],
    )
    api = Api(project.serve(), project)
    with browser(api, "/runs") as page:
        state = page.locator(".page-head .badge")
        expect(page.get_by_text("No runs yet")).to_be_visible()
        photograph(page, "runs-empty")
        loud = api("POST", "/flows/loud/executions", {"gate": str(project.root / "gate")})["id"]
        refund = api("POST", "/flows/refund/executions")["id"]
        for strict in (False, False, True):
            api("POST", "/executions/shop/nightly", {"strict": strict}, wait="true")
        rows = page.get_by_role("group", name="Runs").locator("tbody tr")
        expect(rows).to_have_count(7)
        photograph(page, "runs")

        page.goto("/runs?flow=shop.nightly")
        page.get_by_label("State").select_option("FAILED")
        expect(rows).to_have_count(1)
        expect(rows).to_contain_text(HOSTILE)
        assert page.url.endswith("/runs?flow=shop.nightly&state=FAILED")
        photograph(page, "runs-grid")
        page.get_by_role("link", name=re.compile("^Run of .*Failed")).focus()
        for key in (*["ArrowDown"] * 7, "Enter"):
            page.keyboard.press(key)
        expect(page.get_by_role("alert")).to_contain_text(f"The task check[1] failed{HOSTILE}")
        tasks = page.get_by_role("list", name="Task runs").get_by_role("listitem")
        expect(tasks).to_have_count(2)
        page.get_by_role("button", name="Show all").click()
        expect(tasks).to_have_count(9)
        page.get_by_role("button", name=re.compile(r"^check\[1\] .2: Failed")).click()
        expect(page.locator(".attempts li")).to_have_count(2)
        expect(page.locator(".chosen .gantt-bar")).to_have_count(2)
        photograph(page, "run-failed")
        page.get_by_role("button", name="Tasks of regions").click()
        expect(tasks).to_have_count(5)

        page.get_by_role("tab", name="Graph").click()
        expect(page.get_by_role("tabpanel").get_by_title("Failed")).to_have_count(2)
        photograph(page, "run-graph")
        page.get_by_role("tab", name="Inputs").click()
        expect(page.get_by_role("tabpanel")).to_contain_text(HOSTILE)
        page.get_by_role("tab", name="Outputs").click()
        page.get_by_role("button", name="Preview extract.csv").click()
        cells = page.get_by_role("dialog").get_by_role("cell")
        expect(cells).to_have_text(["007", HOSTILE, "19.90", "8", "Ana", "null"])
        photograph(page, "run-file")
        with page.expect_download() as download:
            page.get_by_role("dialog").get_by_role("link", name="Download").click()
        assert download.value.path().read_text() == ORDERS
        page.keyboard.press("Escape")

        project.write("files/mended", "")
        confirm(page, "Restart")
        expect(state).to_have_text("Success")
        expect(page.get_by_role("tabpanel")).to_contain_text("executionId")
        photograph(page, "run-outputs")
        page.get_by_role("tab", name="Subflows").click()
        expect(rows).to_contain_text("notify")
        confirm(page, "Replay")
        expect(page.get_by_text("admin, replaying")).to_be_visible()
        expect(state).to_have_text("Success")
        confirm(page, "Delete")
        expect(rows).to_have_count(3)

        page.goto(f"/runs/{refund}")
        page.get_by_role("button", name="Approve").click()
        page.get_by_label("amount").fill("42")
        photograph(page, "run-approve")
        page.keyboard.press("Enter")
        page.get_by_role("button", name="Pause", exact=True).click()
        expect(page.get_by_text("Someone has paused this run")).to_be_visible()
        assert api("GET", f"/runs/{refund}/tasks/ask")["outputs"]["onResume"] == {"amount": 42}
        page.set_viewport_size({"width": 480, "height": 850})
        photograph(page, "run-narrow")
        page.set_viewport_size({"width": 1360, "height": 850})
        confirm(page, "Kill")
        expect(state).to_have_text("Killed")

        eventually(lambda: "wait" in api("GET", f"/runs/{loud}")["tasks"])
        page.goto(f"/runs/{loud}?tab=log")
        lines = page.locator(".log-line .lines")
        expect(lines.last).to_have_text("line 99990")
        project.write("gate", "")
        expect(lines.last).to_have_text("through")
        expect(lines.last).to_be_in_viewport()
        page.get_by_role("button", name="Earlier lines").click()
        expect(lines).to_have_count(1001)
        expect(page.get_by_text("line 99491")).to_be_in_viewport()
        page.get_by_role("button", name="Go to the start").click()
        expect(lines.first).to_have_text("line 1")
        page.get_by_label("Search the log").fill("LINE 1234")
        expect(lines).to_have_count(11)
        photograph(page, "run-log")
        page.get_by_label("Level").select_option("ERROR")
        expect(page.get_by_text("No line matches")).to_be_visible()
