"""For schemathesis: point some requests at things that exist, and none at another host."""

import json
import os
import zlib

import schemathesis

KNOWN = json.loads(os.environ["KNOWN_NAMES"])
"""By the first step of a path, values for its parameters."""


def without_addresses(value):
    if isinstance(value, dict):
        return {key: without_addresses(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(without_addresses, value))
    return value.replace("://", "___") if isinstance(value, str) else value


@schemathesis.hook
def before_call(context, case, kwargs):
    case.body = without_addresses(case.body)
    is_chosen = zlib.crc32(ascii((case.path_parameters, case.query, case.body)).encode()) % 3
    if is_chosen and case.method != "DELETE":
        known = KNOWN["*"] | KNOWN.get(case.operation.path.split("/")[3], {})
        for part in (case.path_parameters, case.query, case.body):
            if isinstance(part, dict):
                part.update({key: known[key] for key in known.keys() & part.keys()})
