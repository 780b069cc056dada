"""Log lines, plain or JSON, with secrets masked."""

import logging
import re
from datetime import UTC, datetime

import orjson

from ..config.secrets import presentable

CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Text that cannot start a new line or steer a terminal."""
    return CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


class Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        moment = datetime.fromtimestamp(record.created, UTC)
        time = moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        flow, message = getattr(record, "flow", None), presentable(record.getMessage())
        traceback = presentable(self.formatException(record.exc_info)) if record.exc_info else None
        if self._as_json:
            fields = {"time": time, "level": record.levelname.lower(), "flow": flow}
            fields |= {"message": message, "traceback": traceback}
            return orjson.dumps({key: value for key, value in fields.items() if value}).decode()
        line = f"{time} {record.levelname:<7} {f'{flow}: ' if flow else ''}{printable(message)}"
        return "\n  ".join([line, *map(printable, (traceback or "").splitlines())])


def configure(log_format: str, level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(Formatter(log_format == "json"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("headrace").setLevel(level.upper())
    # These log every failed attempt, and aiohttp the bytes of bad requests. We report the causes.
    for noisy in ("aiokafka", "aiohttp.server", "watchfiles"):
        logging.getLogger(noisy).setLevel(logging.WARNING if level == "debug" else logging.CRITICAL)
