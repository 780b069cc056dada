import io
import json
import os
from urllib.parse import urlsplit

import pandas
import paramiko
import sqlalchemy
from shared import BATCH, INPUT, URL

server = urlsplit(json.loads(os.environ["SERVER"])["url"])
with paramiko.Transport((server.hostname, server.port), default_window_size=64 << 20) as transport:
    transport.connect(username=server.username, password=server.password)
    # Unlike a plain read, getfo keeps many requests in flight.
    paramiko.SFTPClient.from_transport(transport).getfo(INPUT, content := io.BytesIO())
content.seek(0)
orders = pandas.read_csv(content, engine="pyarrow")
orders.to_sql("t", sqlalchemy.create_engine(URL), if_exists="append", index=False, chunksize=BATCH)
