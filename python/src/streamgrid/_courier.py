"""The thread that carries an outbox to the node, over as many streams as it takes."""

import threading
import uuid
from collections.abc import Callable, Iterator
from queue import Queue
from typing import NoReturn

from ._batches import encode_batch
from ._errors import Error, NotFound, Rejection, ResourceExhausted, Unavailable
from ._link import Link, Retry, Stream
from ._notices import RECONNECTED, Notice, NoticeKind, disconnected
from ._outbox import Outbox
from ._values import decode_columns
from .v1.publish_pb2 import OpenProducer, ProducerOpened, PublishRequest, PublishResponse
from .v1.publish_pb2_grpc import PublishServiceStub

# How long a node is given to close a producer whose rows it has all acknowledged.
_FAREWELL_SECONDS = 3


class Courier:
    def __init__(
        self,
        link: Link,
        producer: OpenProducer,
        on_rejection: Callable[[Rejection], object],
        on_notice: Callable[[Notice], object],
    ) -> None:
        self.outbox = Outbox()
        self._link, self._producer = link, producer
        self._on_rejection, self._on_notice = on_rejection, on_notice
        self._retry = Retry(link.retry_for)

        producer.client_id = str(uuid.uuid4())
        self.opened = self._retry.first(self._open, lambda cause: on_notice(disconnected(cause)))
        self.columns = decode_columns(self.opened.columns)
        # Later streams ask for just what this one got, whatever has become of the table.
        producer.name, producer.table_id = self.opened.name, self.opened.table.id
        producer.columns.extend(column.name for column in self.opened.columns)
        producer.types.extend(column.type for column in self.opened.columns)
        self._thread = threading.Thread(target=self._run, name="streamgrid-publisher", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """Ends the stream of a closed outbox: in good order, if all its rows are settled."""
        self._retry.stop()
        if self.outbox.is_done():
            self._thread.join(_FAREWELL_SECONDS)
        self.outbox.end(Error("the publisher was closed"))
        self._stream.cancel()

    def _open(self) -> ProducerOpened:
        # No row is sent before `opened`, so an attempt that fails leaves none in doubt.
        go: Queue[bool] = Queue(1)
        messages = self.outbox.messages()

        def requests() -> Iterator[PublishRequest]:
            yield PublishRequest(open=self._producer)
            if go.get():
                for number, rows in messages:
                    yield PublishRequest(batch=encode_batch(self.columns, rows), number=number)

        stub = PublishServiceStub(self._link.channel)
        call = stub.Publish(requests(), metadata=self._link.token.metadata())
        self._stream: Stream[PublishResponse] = Stream(self._link, call)
        try:
            opened = self._stream.expect().opened
        except BaseException:
            self._stream.cancel()
            go.put(False)
            raise
        go.put(True)
        return opened

    def _run(self) -> None:
        try:
            while True:
                try:
                    self._carry()
                except Error as cause:
                    # A node answers in order, so it has refused all that it has not acknowledged.
                    self.outbox.rewind(refused=isinstance(cause, ResourceExhausted | NotFound))
                    needed = self._link.retry_for and not self.outbox.is_done()
                    if not needed or not isinstance(cause, Unavailable):
                        raise
                    self._on_notice(disconnected(cause))
                    self._retry.again(cause, self._open)
                    self._on_notice(RECONNECTED)
        except Error as error:
            self.outbox.end(error)
        except BaseException as error:
            # The caller must not wait for ever.
            failure = Error(f"a handler of the publisher failed: {error!r}")
            failure.__cause__ = error
            self.outbox.end(failure)
        finally:
            self._stream.cancel()

    def _carry(self) -> NoReturn:
        while True:
            response = self._stream.expect()
            if not response.HasField("ack"):
                continue
            if response.ack.hint:
                self._on_notice(Notice(NoticeKind.HINT, response.ack.hint, self._producer.name))
            # Rejections come before the message is settled, so that a flush comes after them.
            for rejection in self.outbox.trace(response.ack):
                self._on_rejection(rejection)
            self.outbox.settle(response.ack)
            self._retry.progressed()
