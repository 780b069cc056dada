"""The editor, in Chromium."""

from playwright.sync_api import expect

from console import HOSTILE, Api, browser, photograph

ORDERS = """id: orders\r
triggers:\r
  - {type: webhook, key: a-long-webhook-key}\r
columns:\r
  amount: decimal(10,2)\r
pipeline:\r
  - type: route\r
    branches:\r
      - when: amount > 100\r
        pipeline:\r
          - {id: large, type: csv, path: out/large.csv}\r
  - id: archive\r
    type: json\r
    path: out/all.json\r
"""


class Editor:
    def __init__(self, page):
        self.page, self.keys = page, page.keyboard
        self.text = page.get_by_label("Text of the flow")
        self.verdict = page.locator(".verdict [role=status]")

    def tab(self, name):
        self.page.get_by_role("tab", name=name).click()

    def append(self, text):
        self.text.focus()
        self.keys.press("Control+End")
        self.keys.insert_text(text)

    def complete(self, typed, label):
        self.keys.type(typed)
        self.page.get_by_role("listbox").get_by_text(label, exact=True).click()


def test_a_flow_is_completed_tried_saved_merged_and_restored(project):
    project.write("headrace.yaml", "connections: {lake: 'duckdb:///lake.db'}")
    path = project.write("flows/orders.yaml", ORDERS.encode())
    api = Api(project.serve(), project)
    with browser(api, "/editor?file=flows/orders.yaml") as page:
        editor, keys = Editor(page), page.keyboard
        expect(editor.verdict).to_have_text("Valid")
        expect(editor.text).not_to_contain_text("a-long")
        page.get_by_role("button", name="archive").click()
        expect(page.locator(".cm-activeLine")).to_have_text("  - id: archive")
        photograph(page, "editor")
        expect(page.get_by_role("button", name="when amount > 100")).to_be_visible()
        editor.tab("Reference")
        expect(page.get_by_role("heading", name="json sink")).to_be_visible()

        editor.append("  - ")
        editor.complete("{ty", "type")
        editor.complete("duck", "duckdb")
        editor.complete(", conn", "connection")
        editor.complete("", "lake")
        editor.complete(", mod", "mode")
        expect(page.get_by_role("listbox")).to_contain_text("upsert")
        photograph(page, "editor-completion")
        editor.complete("", "append")
        expect(editor.text).to_contain_text("- {type: duckdb, connection: lake, mode: append}")
        expect(page.get_by_role("list", name="Problems")).to_contain_text("'table' is required")
        expect(page.locator(".cm-lintRange-error").first).to_be_visible()
        keys.press("Control+s")
        expect(page.locator(".toast.bad")).to_contain_text("'table' is required")
        keys.type(", table: orders")
        editor.append("\n  - type: log\n    ")
        editor.complete("des", "description")
        keys.type("mine")
        expect(editor.verdict).to_have_text("Valid")

        editor.tab("Dry run")
        note = HOSTILE.replace("'", "''")
        page.get_by_label("Samples").press("Control+a")
        keys.insert_text(f"records: [{{amount: 250, note: '{note}'}}, {{amount: x}}]")
        keys.press("Control+Enter")
        expect(page.get_by_role("region", name="large")).to_contain_text(HOSTILE)
        expect(page.get_by_role("region", name="Dead letters")).to_contain_text("amount")
        photograph(page, "editor-dry-run")

        page.once("dialog", lambda question: question.dismiss())
        page.get_by_role("link", name="Activity").click()
        path.write_bytes(ORDERS.replace("> 100", "> 500").encode())
        keys.press("Control+s")
        conflict = page.get_by_role("dialog", name="has changed since")
        expect(conflict).to_contain_text("amount > 500")
        photograph(page, "editor-conflict")
        conflict.get_by_role("button", name="Take theirs").first.click()
        conflict.get_by_role("button", name="Save this text").click()
        expect(page.get_by_text("Not saved", exact=True)).to_be_hidden()
        saved = path.read_bytes().decode()
        assert saved.startswith(ORDERS.replace("> 100", "> 500")) and "mine" in saved

        editor.tab("Revisions")
        page.get_by_role("button", name="Compare revision 1").click()
        expect(page.get_by_label("Changes since revision 1")).to_contain_text("amount > 100")
        photograph(page, "editor-revisions")
        page.get_by_role("button", name="Restore").click()
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_text("Not saved", exact=True)).to_be_hidden()
        assert path.read_bytes() == ORDERS.encode()

        page.get_by_role("button", name="Delete the file").click()
        page.get_by_role("button", name="Delete", exact=True).click()
        page.wait_for_url("**/flows")
        assert not path.exists()

        page.get_by_role("link", name="Write your own").click()
        editor.tab("Dry run")
        page.get_by_role("button", name="Try it").click()
        expect(page.get_by_role("region", name="Log")).to_contain_text("Hello, world")
        keys.press("Control+s")
        page.get_by_label("File", exact=True).press("Enter")
        page.get_by_role("button", name="Run", exact=True).click()
        page.get_by_role("dialog").get_by_role("button", name="Run").click()
        page.wait_for_url("**/runs/*")
