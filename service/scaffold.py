"""`headrace init`."""

import shlex
from pathlib import Path

from ..config.errors import Invalid
from .project import SCHEMA_FILE
from .schema import schema_text

FILES = {
    "flows/orders.yaml": f"""\
# yaml-language-server: $schema=../{SCHEMA_FILE}
id: orders
triggers:
  - {{id: drop, type: file, path: "incoming/*.csv"}}
  # - {{id: hook, type: webhook, key: "{{{{ secret('ORDERS_KEY') }}}}"}}
  # - {{id: topic, type: kafka, connection: events, topic: orders}}
pipeline:
  - type: sql
    query: select *, price * quantity as total from rows where quantity > 0
  # - {{id: shop, type: mysql, connection: shop, table: orders, key: [order_id]}}
  - {{id: archive, type: csv, path: out/orders.csv}}
""",
    "flows/hello.yaml": f"""\
# yaml-language-server: $schema=../{SCHEMA_FILE}
id: hello
inputs:
  - {{id: name, type: STRING, defaults: world}}
# triggers:
#   - {{id: ten, type: schedule, cron: "0 10 * * *"}}
tasks:
  - {{id: greeting, type: return, format: "Hello, {{{{ inputs.name }}}}"}}
  - {{id: say, type: log, message: "{{{{ outputs.greeting.value }}}}"}}
""",
    "headrace.yaml": """\
# connections:
#   shop: "mysql://shop:{{ secret('SHOP_PASSWORD') }}@127.0.0.1:3306/shop"
#   events: kafka://127.0.0.1:9092
""",
    "incoming/sample.csv": """\
order_id,item,price,quantity
1,Tea,4.50,2
2,Cup,12.00,1
3,Pot,30.00,0
""",
    ".gitignore": ".headrace/\nout/\n",
}


def init(folder: Path) -> int:
    if any((folder / "flows").glob("*")):
        raise Invalid(f"{folder / 'flows'} already has flows")
    for name, text in {**FILES, SCHEMA_FILE: schema_text()}.items():
        if not (path := folder / name).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
            print(f"created {path}")
    enter = "" if folder == Path() else f"cd {shlex.quote(str(folder))} && "
    print(f"Try it: {enter}headrace run orders")
    print("Then a flow of tasks: headrace run hello --input name=you")
    return 0
