import json
import os

import boto3
from shared import INPUT, Table

server, table = json.loads(os.environ["SERVER"]), Table()
bucket = server["url"].removeprefix("s3://")
s3 = boto3.client(
    "s3",
    endpoint_url=server["endpoint"],
    region_name="us-east-1",
    aws_access_key_id=server["accessKeyId"],
    aws_secret_access_key=server["secretAccessKey"],
)
for page in s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=f"{INPUT}/"):
    answers = (s3.get_object(Bucket=bucket, Key=each["Key"]) for each in page["Contents"])
    table.write(json.load(answer["Body"]) for answer in answers)  # one commit for each 1,000
