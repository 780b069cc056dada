"""Running any flow in a process that dies after its nth effect on one of our outside systems."""

from functools import partial

from headrace.testing.crashes import crash, preload
from headrace.testing.sinks import OUTPUT

MYSQL = ["headrace.connections.mysql.client:Client.run"]
KAFKA = [f"headrace.connections.kafka.producer:Producer.{name}" for name in ("send", "end")]
HTTP = ["headrace.sinks.http.receiver:Receiver.send"]
FILE = ["headrace.connections.file_sinks.parts:Folder.append"]
S3 = ["headrace.connections.remote.s3:S3.upload"]
SFTP = [f"asyncssh:SFTPClient{name}" for name in ("File.write", ".rename", ".posix_rename")]
EFFECTS = [*MYSQL, *KAFKA, *HTTP, *FILE, *S3, *SFTP]

preload(
    *(effect.partition(":")[0] for effect in EFFECTS),
    *(f"headrace.sinks.{name}.writer" for name in ("http", "kafka", "log")),
    "headrace.sinks.mysql.database",
    "headrace.connections.tables.writer",
    *(f"headrace.sinks.{name}.encoding" for name in ("csv", "json", "parquet")),
    "headrace.connections.file_sinks.writer",
    "headrace.connections.remote.sftp",
    "headrace.service.attending",
    "headrace.testing.sinks",
    "headrace.triggers.webhook",
)


def survives(project, step, action, effects=EFFECTS):
    """Call `action(project)` in another process. False if it died at that step."""
    return crash(partial(action, project), step, effects, project.root / OUTPUT) is None
