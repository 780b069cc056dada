import sys

import MySQLdb
import orjson
import paho.mqtt.client as mqtt
from shared import DATABASE, GROUP, INSERT, LOGIN, as_row

port, password = int(sys.argv[1]), sys.argv[2]
table = MySQLdb.connect(**LOGIN, database=DATABASE, ssl_mode="DISABLED", autocommit=True).cursor()

# paho acknowledges when the callback has returned. MQTT 3.1.1 is its default, and its faster one.
client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, GROUP, clean_session=False)
client.on_message = lambda _, __, sent: table.execute(INSERT, as_row(orjson.loads(sent.payload)))
client.username_pw_set("admin", password)
client.connect("127.0.0.1", port)
client.loop_forever()
