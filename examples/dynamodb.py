"""Writes to DynamoDB with boto3, and slows down when the table's throughput is exceeded."""

import boto3
from botocore.config import Config
from stand_ins import Table

import letup

table = letup.Guard(letup.Policy.preset("bulk"), on=letup.http.classify, timeout=None)

with Table() as service:
    session = boto3.Session("no key", "no secret", region_name="us-east-1")
    one_attempt = Config(retries={"total_max_attempts": 1})  # or boto3 multiplies the attempts
    client = session.client("dynamodb", endpoint_url=service.url, config=one_attempt)
    for number in range(10):
        table.call(client.put_item, TableName="numbers", Item={"id": {"N": str(number)}})
    print(f"{service.items} items written, {table.stats().throttled} attempts throttled")
