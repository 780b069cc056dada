"""Records with a schema, and change events, into MySQL."""

import json
import shutil
import signal
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager

from registries import Apicurio

from . import GIVE_UP_SECONDS
from .arena import Arena, WrongOutput
from .datasets import Dataset
from .streams import to_mysql
from .wires import SCHEMAS


@contextmanager
def _registry() -> Iterator[str]:
    server = Apicurio("bench_registry", scratch=True)
    server.install()
    server.start()
    try:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        for wanted, (kind, schema) in SCHEMAS.items():
            request = urllib.request.Request(
                f"{server.url}/subjects/{kind}/versions",
                json.dumps({"schemaType": kind, "schema": schema}).encode(),
                {"Content-Type": "application/vnd.schemaregistry.v1+json"},
            )
            with opener.open(request, timeout=GIVE_UP_SECONDS) as answer:
                if (given := json.load(answer)["id"]) != wanted:
                    raise WrongOutput(f"the registry calls schema {wanted} number {given}")
        yield server.url
    finally:
        server.stop(signal.SIGKILL)
        shutil.rmtree(server.folder)


def registered(arena: Arena, data: Dataset) -> float:
    data.topic(arena.broker)
    with _registry() as url:
        connection = {"url": arena.kafka.url, "schemaRegistry": url}
        return to_mysql(arena, data, trigger={"connection": connection})


def changes(arena: Arena, data: Dataset) -> float:
    trigger = {"envelope": "debezium", "valuesAsSent": data.wire == "debezium"}
    return to_mysql(arena, data, trigger=trigger)
