"""A pipeline's page and the dead letters, in a browser."""

from playwright.sync_api import expect

from console import HOSTILE, Api, browser, photograph
from harness import eventually

OUT = {"type": "csv", "path": "out.csv"}
TOTAL = {"type": "sql", "id": "total", "query": "select *, qty * 2 as twice from rows"}


def order(n, **fields):
    return {"id": n, "customer": f"customer {n % 7}", "qty": n % 5 + 1} | fields


def test_watching_rows_arrive_and_mending_what_failed(project, mysql):
    keys = {"id": "orders", "columns": {"qty": "integer"}, "description": "Orders from the shop."}
    project.flow(TOTAL, mysql.sink(), OUT, **keys)
    service = project.serve()
    api = Api(service, project)
    with browser(api, "/dead-letters") as page:

        def click(name, role="button"):
            page.get_by_role(role, name=name, exact=True).click()

        def correct(record):
            page.get_by_label("Corrected record").fill(record)
            click("Replay corrected")

        expect(page.get_by_text("No dead letters")).to_be_visible()
        page.goto("/pipelines/orders")
        expect(page.get_by_text("No rows yet")).to_have_count(2)
        photograph(page, "pipeline-empty")
        page.get_by_role("button", name="How to feed it").first.click()
        expect(page.get_by_text("/hooks/orders").first).to_be_visible()
        click("Latest rows", "tab")

        service.post([*map(order, range(40)), order(40, customer=HOSTILE)], flow="orders")
        expect(page.get_by_label("Latest rows of mysql").get_by_text(HOSTILE)).to_be_visible()
        expect(page.locator('[data-node="stage:csv"]')).to_contain_text("41 written")
        expect(page.get_by_text("Exactly once").first).to_be_visible()
        photograph(page, "pipeline")
        bad = [
            order(41, qty="two"),
            order(42, qty="3 kg"),
            order(43, qty=1.5),
            order(44, qty=HOSTILE),
        ]
        service.post(bad, flow="orders")
        click("Positions", "tab")
        expect(page.get_by_role("row", name="webhook:inbox")).to_have_count(2)
        photograph(page, "pipeline-positions")

        page.get_by_role("tab", name="Dead letters").click()
        click("Correct and replay", "link")
        expect(page.get_by_label("Corrected record")).to_contain_text('"id": 44')
        expect(page.get_by_text("4 dead letters")).to_be_visible()
        photograph(page, "dead-letters")
        click("Hex")
        expect(page.get_by_text("0000  7b 22 69 64")).to_be_visible()
        correct('{"id": 44')
        expect(page.get_by_role("alert")).to_contain_text("The correction cannot be read")
        correct('{"id": 44, "qty": "many"}')
        expect(page.get_by_text("1 failed again")).to_be_visible()
        with page.expect_download() as saved:
            click("Original", "link")
        assert b"onerror" in saved.value.path().read_bytes()
        photograph(page, "dead-letters-again")
        correct('{"id": 44, "qty": 9}')
        expect(page.get_by_text("it went through")).to_be_visible()
        assert mysql.run("SELECT qty, twice FROM t WHERE id = 44") == [(9, 18)]

        expect(page.get_by_role("list", name="Letters").get_by_role("link")).to_have_count(3)
        page.set_viewport_size({"width": 700, "height": 1000})
        photograph(page, "dead-letters-narrow")
        page.set_viewport_size({"width": 1360, "height": 850})
        page.get_by_label("Select this page").check()
        click("Drop selected")
        page.get_by_role("dialog").get_by_role("button", name="Drop").click()
        expect(page.get_by_text("No dead letters")).to_be_visible()

        project.flow(TOTAL, mysql.sink(id="shop"), OUT, **keys)
        eventually(lambda: service.log.count("orders: started") == 2)
        service.post(order(45), flow="orders")
        click("The flow", "link")
        expect(page.get_by_role("alert")).to_contain_text("If it was renamed, move the positions.")
        expect(page.locator('[data-node="stage:shop"]')).to_contain_text("Failing")
        photograph(page, "pipeline-stopped")
        click("Move positions")
        expect(page.get_by_label("Former name")).to_have_value("orders/mysql")
        page.keyboard.press("Enter")
        expect(page.get_by_label("Latest rows of shop")).to_contain_text("45")
        assert mysql.count() == len(project.csv("out.csv")) == 43
        assert page.title() == "orders · Headrace"
