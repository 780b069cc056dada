"""A topic up to its end offsets as CSV: through one frame, or a frame for each chunk."""

import io
import os

import pandas
from confluent_kafka import Consumer, TopicPartition
from shared import BATCH, BROKER, CONSUMER, GROUP, OUTPUT, PARTITIONS, TOPIC


def chunks():
    consumer = Consumer(
        {"bootstrap.servers": BROKER, "group.id": GROUP, "enable.auto.commit": False, **CONSUMER}
    )
    partitions = [TopicPartition(TOPIC, n, 0) for n in range(PARTITIONS)]
    left = sum(consumer.get_watermark_offsets(each)[1] for each in partitions)
    consumer.assign(partitions)
    while left:
        if messages := consumer.consume(min(5 * BATCH, left), timeout=0.05):
            left -= len(messages)
            lines = io.BytesIO(b"\n".join([message.value() for message in messages]))
            # Several times as fast as a frame from dicts, and as the default engine.
            yield pandas.read_json(lines, lines=True, engine="pyarrow")


frames = chunks() if os.environ["FRAMES"] == "chunks" else [pandas.concat(chunks())]
with open(OUTPUT, "w", newline="") as file:
    for number, frame in enumerate(frames):
        frame.to_csv(file, index=False, header=not number)
    file.flush()
    os.fsync(file.fileno())
