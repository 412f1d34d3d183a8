"""An agent: publishes ten made-up load readings for one host, each once even if the node restarts.

Usage: python agent.py [ADDR]
"""

import random
import sys
import time
import uuid
from collections.abc import Iterator
from queue import SimpleQueue

import grpc
from streamgrid.v1.admin_pb2 import ExecuteRequest
from streamgrid.v1.admin_pb2_grpc import AdminServiceStub
from streamgrid.v1.data_pb2 import Row, Rows, Value
from streamgrid.v1.publish_pb2 import Ack, OpenProducer, PublishRequest, PublishResponse
from streamgrid.v1.publish_pb2_grpc import PublishServiceStub

CREATE = "CREATE TABLE IF NOT EXISTS cpu (host TEXT, load DOUBLE, PRIMARY KEY (host))"


class Publisher:
    """Sends one message at a time. Up to 32 could be in flight, if all are kept for a retry."""

    def __init__(self, channel: grpc.Channel, producer: OpenProducer) -> None:
        self.stub, self.producer, self.number = PublishServiceStub(channel), producer, 0
        producer.client_id = str(uuid.uuid4())
        self.open()

    def open(self) -> None:
        self.requests: SimpleQueue[PublishRequest | None] = SimpleQueue()
        self.requests.put(PublishRequest(open=self.producer))
        self.responses: Iterator[PublishResponse] = self.stub.Publish(iter(self.requests.get, None))
        opened = next(self.responses).opened
        self.producer.name, self.producer.table_id = opened.name, opened.table.id

    def send(self, rows: list[Row]) -> Ack:
        # The node knows a retry by the client's id and this number, and does not store it again.
        self.number += 1
        request = PublishRequest(rows=Rows(rows=rows), number=self.number)
        for attempt in range(60):
            try:
                if attempt > 0:
                    time.sleep(min(0.1 * 2**attempt, 2) * random.uniform(0.5, 1))
                    self.open()
                self.requests.put(request)
                return next(self.responses).ack
            except grpc.RpcError as error:
                self.close()
                if error.code() != grpc.StatusCode.UNAVAILABLE:
                    raise
        raise ConnectionError(f"gave up on the node; {len(rows)} rows are in doubt")

    def close(self) -> None:
        self.requests.put(None)


def main(address: str) -> int:
    rejected = 0
    with grpc.insecure_channel(address) as channel:
        AdminServiceStub(channel).Execute(ExecuteRequest(sql=CREATE), timeout=10)
        # The view supplies `host`, and the node stamps each row with the time.
        producer = OpenProducer(
            table="cpu", name="python-agent", view="host = 'python'", columns=["load"]
        )
        publisher = Publisher(channel, producer)
        for tenths in range(10):
            ack = publisher.send([Row(values=[Value(double=tenths / 10)])])
            for rejection in ack.rejections:
                print(f"rejected: {rejection.column}: {rejection.reason}", file=sys.stderr)
                rejected += 1
            time.sleep(0.05)
        publisher.close()
    return 1 if rejected else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:7654"))
