"""Install the programs that tests start for themselves, so that no two tests do so at once."""

import chromium
from brokers import Kafka
from debezium import Debezium
from kdc import Kdc
from prometheus import Prometheus
from registries import Apicurio

if __name__ == "__main__":
    chromium.install()
    for server in (
        Apicurio("apicurio"),
        Debezium("debezium", Kafka("kafka"), {}),
        Kdc("kdc"),
        Prometheus("prometheus"),
    ):
        server.install()
