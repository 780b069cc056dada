"""Reading what the file sinks write, as another program would."""

import csv
import gzip
import io
import json
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq


def records_in(name, content):
    if name.endswith(".parquet"):
        return pq.ParquetFile(pa.BufferReader(content)).read().to_pylist()
    content = gzip.decompress(content) if name.endswith(".gz") else content
    if ".csv" in name:
        return list(csv.DictReader(io.StringIO(content.decode(), newline="")))
    return [json.loads(line, parse_float=Decimal) for line in content.splitlines()]
