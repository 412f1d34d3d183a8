"""A consumer: prints the high loads, from the oldest that is retained, for ever or up to a count.

Usage: python consumer.py [ADDR [COUNT]]
"""

import random
import sys
import time
from collections.abc import Iterator
from itertools import islice

import grpc
from streamgrid.v1.data_pb2 import Row
from streamgrid.v1.subscribe_pb2 import START_EARLIEST, SubscribeRequest
from streamgrid.v1.subscribe_pb2_grpc import SubscribeServiceStub

QUERY = "SELECT host, load * 100 AS percent FROM cpu WHERE load > 0.75"


def rows(channel: grpc.Channel) -> Iterator[Row]:
    request = SubscribeRequest(sql=QUERY, start=START_EARLIEST)
    while True:
        try:
            for response in SubscribeServiceStub(channel).Subscribe(request):
                if response.HasField("notice"):
                    # Rows are delayed or lost: silence alone would look like a quiet grid.
                    print(f"notice: {response.notice.message}", file=sys.stderr)
                yield from response.rows.rows
                # The token now covers those rows. Store it, and a later run can go on from here.
                progress = response.progress
                request.resume = (b"" if progress.whole else request.resume) + progress.token
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.UNAVAILABLE or not request.resume:
                raise
            print(f"reconnecting: {error.details()}", file=sys.stderr)
        time.sleep(random.uniform(0.5, 1))


def main(address: str, count: int | None) -> None:
    with grpc.insecure_channel(address) as channel:
        for row in islice(rows(channel), count):
            host, percent = row.values
            print(f"{host.text} is at {percent.double:.0f}%", flush=True)


if __name__ == "__main__":
    main(
        address=sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:7654",
        count=int(sys.argv[2]) if len(sys.argv) > 2 else None,
    )
