"""Writes with InfluxData's client to a URL, with a CA and a token, and prints the refusals."""

import sys

from influxdb_client import InfluxDBClient
from influxdb_client.client.write_api import SYNCHRONOUS
from influxdb_client.rest import ApiException

url, ca, good = sys.argv[1:]
for token, bucket in [(good, "site=a"), (good, "site=b"), ("wrong", "site=a")]:
    with InfluxDBClient(url=url, token=token, org="any", ssl_ca_cert=ca) as client:
        try:
            client.write_api(SYNCHRONOUS).write(bucket, record="cpu,host=h load=1")
        except ApiException as error:
            print(error.status)
