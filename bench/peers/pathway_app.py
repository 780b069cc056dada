import pathway as pw
from shared import BROKER, CONSUMER, GROUP, OUTPUT, PARTITIONS, POSTGRES, TOPIC, UPSERT


class Order(pw.Schema):
    order_id: int
    customer_name: str
    customer_email: str
    product_id: int
    price: float
    quantity: int
    total: float


settings = {"bootstrap.servers": BROKER, "group.id": GROUP} | {
    k: str(v) for k, v in CONSUMER.items()
}
# Its batches have no order within, so none may be long enough to hold one key twice.
backlog = UPSERT // PARTITIONS - 1 if UPSERT else None
orders = pw.io.kafka.read(
    settings,
    TOPIC,
    schema=Order,
    format="json",
    autocommit_duration_ms=100,
    max_backlog_size=backlog,
)
if not POSTGRES:
    wanted = orders.filter(pw.this.quantity > 1)
    pw.io.csv.write(wanted.with_columns(gross=pw.this.price * pw.this.quantity), OUTPUT)
elif UPSERT:
    keyed = {"output_table_type": "snapshot", "primary_key": [orders.order_id]}
    pw.io.postgres.write(orders, POSTGRES, "t", **keyed)
else:
    pw.io.postgres.write(orders, POSTGRES, "t")
pw.run(monitoring_level=pw.MonitoringLevel.NONE)
