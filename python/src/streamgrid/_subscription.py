"""Continuous queries."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Self

from ._batches import decode_batch
from ._errors import Error, FailedPrecondition, Unavailable
from ._link import Link, Retry, Stream
from ._notices import RECONNECTED, Losses, Notice, NoticeKind, decode_notice, disconnected
from ._values import Column, Row, decode_columns, to_rows
from .v1.subscribe_pb2 import Progress, SubscribeRequest, SubscribeResponse
from .v1.subscribe_pb2_grpc import SubscribeServiceStub


class Subscription:
    """A running query, and an iterator over its rows. Made by `Client.subscribe`.

    Every acknowledged row that matches arrives once, in its producer's order; where that is
    impossible, a notice says so. One thread may read it, and any may close it. An exception,
    KeyboardInterrupt included, ends it and leaves `resume_token` valid.
    """

    def __init__(
        self,
        link: Link,
        request: SubscribeRequest,
        on_notice: Callable[[Notice], object],
        nanoseconds: bool,
    ) -> None:
        self._link, self._on_notice, self._nanoseconds = link, on_notice, nanoseconds
        # What would go on from here: its `resume` and `limit` count the messages received.
        self._request = request
        # The rest of the last message. While there is any, `_token` is from before that message.
        self._rows: deque[Row] = deque()
        self._retry, self._losses = Retry(link.retry_for), Losses()
        self._closed = self._ended = False
        self._failure: Error | None = None

        first = self._retry.first(self._open, lambda cause: on_notice(disconnected(cause)))
        self._columns = decode_columns(first.subscribed.columns)
        request.table_id = first.subscribed.table_id
        self._adopt(first)
        self._token = request.resume
        for hint in first.subscribed.hints:
            on_notice(Notice(NoticeKind.HINT, hint))

    @property
    def columns(self) -> tuple[Column, ...]:
        """The columns of the result. They stay the same when the table gains one."""
        return self._columns

    @property
    def resume_token(self) -> bytes:
        """The place after the last batch of which every row has been handed out."""
        return self._token

    @property
    def complete(self) -> bool:
        """Whether, by the notices so far, no rows are lost or being delayed."""
        return not self._losses

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Row:
        if not self._fill():
            raise StopIteration
        row = self._rows.popleft()
        if not self._rows:
            self._token = self._request.resume
        return row

    def batches(self) -> Iterator[list[Row]]:
        """The rows as they arrive together. After each list, `resume_token` is exact."""
        while self._fill():
            rows, self._token = list(self._rows), self._request.resume
            self._rows.clear()
            yield rows

    def close(self) -> None:
        """Ends the query, and any loop over it."""
        self._closed = True
        self._retry.stop()
        self._stream.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _fill(self) -> bool:
        """Waits for rows, and says whether there are any."""
        if self._failure:
            raise self._failure.with_traceback(None)
        try:
            while not (self._rows or self._ended or self._closed):
                self._step()
                if not self._rows:
                    self._token = self._request.resume
        except BaseException as error:
            self._stream.cancel()
            if self._closed and isinstance(error, Exception):
                return False
            # A message may have been taken and not handled, so reading on could skip its rows.
            interrupted = Error(f"the subscription was ended by {error!r}; resume from its token")
            self._failure = error if isinstance(error, Error) else interrupted
            raise
        return bool(self._rows) and not self._closed

    def _step(self) -> None:
        try:
            message = self._stream.read()
        except Unavailable as cause:
            # Without a token, starting afresh could lose or repeat rows.
            if self._closed or not self._link.retry_for or not self._request.resume:
                raise
            self._tell(disconnected(cause))
            self._adopt(self._retry.again(cause, self._open))
            self._tell(RECONNECTED)
            return
        if message is None:
            self._ended = True
            return
        if message.HasField("notice"):
            self._tell(decode_notice(message.notice))
        elif message.HasField("batch"):
            cells = decode_batch(message.batch)
            wanted = [cells[place] for place in self._places]
            self._rows.extend(to_rows(self._columns, wanted, self._nanoseconds))
            self._retry.progressed()
            if self._request.limit:
                self._request.limit -= message.batch.rows
                self._ended = not self._request.limit
        self._advance(message.progress)

    def _open(self) -> SubscribeResponse:
        stub = SubscribeServiceStub(self._link.channel)
        call = stub.Subscribe(self._request, metadata=self._link.token.metadata())
        self._stream: Stream[SubscribeResponse] = Stream(self._link, call)
        if self._closed:
            self._stream.cancel()
        return self._stream.expect()

    def _adopt(self, first: SubscribeResponse) -> None:
        """Keeps to the columns of the first stream. `SELECT *` has more once the table has."""
        sent = decode_columns(first.subscribed.columns)
        if not set(self._columns) <= set(sent):
            raise FailedPrecondition("the query's columns changed while it was disconnected")
        self._places = [sent.index(column) for column in self._columns]
        self._advance(first.progress)

    def _advance(self, progress: Progress) -> None:
        self._request.resume = (b"" if progress.whole else self._request.resume) + progress.token

    def _tell(self, notice: Notice) -> None:
        self._losses.record(notice)
        self._on_notice(notice)
