"""From an empty folder to rows in MySQL, and through a bad night, by keyboard in Chromium."""

from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

from console import Api, browser, log_in, photograph


def orders(*ids):
    return [{"order_id": n, "total": 4.5, "placed_at": "2027-01-04T09:15:00Z"} for n in ids]


def press(place, name, role="button"):
    control = place.get_by_role(role, name=name, exact=True).first
    expect(control).to_be_enabled()
    control.press("Enter")


def add_connection(page, address):
    press(page, "Add connection")
    form = page.get_by_role("dialog")
    expect(form.locator(".connection-form input").first).to_be_focused()
    page.keyboard.insert_text(address)
    press(form, "Test")
    expect(form.get_by_text("It works")).to_be_visible()
    press(form, "Save")


def set_up_the_blueprint(page, mysql, kafka, topic):
    press(page, "Browse the blueprints", "link")
    press(page, "Kafka to MySQL", "link")
    press(page, "Use this blueprint", "link")
    expect(page.locator(".graph-node.bad")).to_have_count(2)
    photograph(page, "editor-blueprint")
    add_connection(page, kafka.address)
    expect(page.get_by_role("button", name="Add connection")).to_have_count(1)
    add_connection(page, mysql.url)
    expect(page.locator(".verdict [role=status]")).to_have_text("Valid")

    text = page.get_by_label("Text of the flow")
    lines = text.locator(".cm-line").all_text_contents()
    text.press("Control+a")
    page.keyboard.insert_text("\n".join(lines).replace("shop-orders", f"{topic}, group: {topic}"))
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("region", name="orders")).to_contain_text("shipped")
    page.keyboard.press("Control+s")
    page.get_by_label("File", exact=True).press("Enter")
    press(page, "Watch", "link")


def test_a_newcomer_loads_a_topic_and_replays_what_failed(project, mysql, kafka):
    topic, service = kafka.topic(), project.serve()
    api = Api(service, project)
    with browser(api) as page, ThreadPoolExecutor(1) as outside_the_loop:

        def send(*ids):
            outside_the_loop.submit(kafka.send, topic, orders(*ids)).result()

        set_up_the_blueprint(page, mysql, kafka, topic)
        assert (project.root / "tests/kafka-orders.yaml").exists()
        send(7001, 7002)
        rows = page.get_by_label("Latest rows of orders")
        expect(rows).to_contain_text("7002")

        service.stop()
        expect(page.get_by_role("alert")).to_contain_text("The service cannot be reached")
        mysql.run("ALTER TABLE orders ADD region VARCHAR(9) NOT NULL")
        project.serve("--port", service.url.rpartition(":")[2])
        send(7003)
        press(page, "See why", "link")
        expect(page.get_by_text("the table needs it").first).to_be_visible()
        mysql.run("ALTER TABLE orders ALTER region SET DEFAULT ''")
        press(page, "Replay all 1")
        press(page, "Replay and overwrite")
        expect(page.get_by_text("No dead letters")).to_be_visible()
        assert mysql.run("SELECT order_id FROM orders ORDER BY 1") == [(7001,), (7002,), (7003,)]

        press(page, "Log out")
        log_in(page, api.reader())
        press(page, "kafka-orders", "link")
        expect(rows).to_contain_text("7003")
        expect(page.get_by_role("button", name="Pause")).to_be_disabled()
