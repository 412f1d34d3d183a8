"""An agent: publishes ten made-up load readings for one host.

Usage: python agent.py [ADDR]
"""

import sys
import time
from collections.abc import Iterator

import grpc
from streamgrid.v1.admin_pb2 import ExecuteRequest
from streamgrid.v1.admin_pb2_grpc import AdminServiceStub
from streamgrid.v1.data_pb2 import Row, Rows, Value
from streamgrid.v1.publish_pb2 import OpenProducer, PublishRequest
from streamgrid.v1.publish_pb2_grpc import PublishServiceStub

CREATE = "CREATE TABLE IF NOT EXISTS cpu (host TEXT, load DOUBLE, PRIMARY KEY (host))"


def requests() -> Iterator[PublishRequest]:
    # The view supplies `host`, and the node stamps each row with the time.
    producer = OpenProducer(
        table="cpu", name="python-agent", view="host = 'python'", columns=["load"]
    )
    yield PublishRequest(open=producer)
    for tenths in range(10):
        row = Row(values=[Value(double=tenths / 10)])
        yield PublishRequest(rows=Rows(rows=[row]))
        time.sleep(0.05)


def main(address: str) -> int:
    rejected = 0
    with grpc.insecure_channel(address) as channel:
        AdminServiceStub(channel).Execute(ExecuteRequest(sql=CREATE), timeout=10)
        # Each message of rows gets one ack, which names the rows that were not stored.
        for response in PublishServiceStub(channel).Publish(requests()):
            for rejection in response.ack.rejections:
                print(f"rejected: {rejection.column}: {rejection.reason}", file=sys.stderr)
                rejected += 1
    return 1 if rejected else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:7654"))
