"""Install the programs that tests start for themselves, so that no two tests do so at once."""

from debezium import Debezium

import chromium
from kdc import Kdc
from registries import Apicurio

if __name__ == "__main__":
    chromium.install()
    for kind in (Apicurio, Debezium, Kdc):
        kind(kind.__name__.lower()).install()
