from quixstreams import Application
from quixstreams.sinks import BatchingSink
from shared import (
    BATCH,
    BROKER,
    CONSUMER,
    GROUP,
    OUTPUT,
    POSTGRES,
    TOPIC,
    UPSERT,
    Lines,
    Table,
    is_wanted,
    with_gross,
)


class Sink(BatchingSink):
    def setup(self):
        self.target = Lines() if OUTPUT else Table()

    def write(self, batch):
        self.target.write([item.value for item in batch])


app = Application(
    BROKER,
    consumer_group=GROUP,
    auto_offset_reset="earliest",
    commit_every=2 * BATCH,
    commit_interval=0.2,
    consumer_extra_config=CONSUMER,
    loglevel="WARNING",
)
orders = app.dataframe(app.topic(TOPIC, value_deserializer="json"))
if OUTPUT:
    orders = orders.filter(is_wanted).apply(with_gross)
if POSTGRES:
    from quixstreams.sinks.community.postgresql import PostgreSQLSink

    keyed = {"primary_key_columns": "order_id", "upsert_on_primary_key": True} if UPSERT else {}
    lean = {"schema_auto_update": False, "include_metadata": False}
    orders.sink(PostgreSQLSink(**POSTGRES, table_name="t", **lean, **keyed))
else:
    orders.sink(Sink())
app.run()
