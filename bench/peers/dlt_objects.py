import json
import os

import dlt
from dlt.sources.credentials import AwsCredentials
from dlt.sources.filesystem import filesystem
from shared import DATABASE, INPUT, URL

server = json.loads(os.environ["SERVER"])
credentials = AwsCredentials(
    aws_access_key_id=server["accessKeyId"],
    aws_secret_access_key=server["secretAccessKey"],
    endpoint_url=server["endpoint"],
    region_name="us-east-1",
)


@dlt.transformer(name="t", write_disposition="append", parallelized=True)
def orders(files):
    """Unlike `read_jsonl`, it reads pages of files in several threads, with one request each."""
    yield [json.loads(each.fsspec.cat_file(each["file_url"])) for each in files]


files = filesystem(f"{server['url']}/{INPUT}", credentials, "*.json")
destination = dlt.destinations.sqlalchemy(URL)
pipeline = dlt.pipeline("bench", "state", destination=destination, dataset_name=DATABASE)
pipeline.run(files | orders)
