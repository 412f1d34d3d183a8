"""The way into a grid."""

import os
import weakref
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from datetime import datetime
from typing import Any, Self

from ._answer import Answer, IncompleteAnswer, ask
from ._credentials import File, Token
from ._errors import Error, Rejection, Unavailable
from ._link import Link, Retry
from ._notices import Notice, disconnected, log_notice
from ._publisher import Publisher
from ._subscription import Subscription
from ._times import to_nanoseconds
from ._values import decode_cells, decode_columns
from .v1 import subscribe_pb2
from .v1.admin_pb2 import ExecuteRequest
from .v1.admin_pb2_grpc import AdminServiceStub
from .v1.publish_pb2 import OpenProducer
from .v1.subscribe_pb2 import ENCODING_BATCH, QueryRequest, SubscribeRequest

_STARTS = {
    "now": subscribe_pb2.START_NOW,
    "earliest": subscribe_pb2.START_EARLIEST,
    "latest": subscribe_pb2.START_LATEST,
}


class Client:
    """A connection to one node, through which the whole grid is in reach. Threads may share it.

    Unlike `connect`, this does not check that the node is there: the first call waits for it.

    Args:
        address: `HOST:PORT`, or `https://HOST:PORT` for TLS with the system's authorities. By
            default `$STREAMGRID_SERVER`, or else `127.0.0.1:7654`.
        token: What every call carries. By default the contents of `$STREAMGRID_TOKEN_FILE`, or else
            `$STREAMGRID_TOKEN`.
        tls_ca: Use TLS, and trust only the authorities in this PEM file. By default
            `$STREAMGRID_TLS_CA`.
        retry_for: For how many seconds to wait for a node that is out of reach; `math.inf` will do.
        nanoseconds: Give times as ints since the Unix epoch. A datetime ends at microseconds.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        token: str | None = None,
        tls_ca: File | None = None,
        retry_for: float = 120,
        nanoseconds: bool = False,
    ) -> None:
        address = address or os.environ.get("STREAMGRID_SERVER") or "127.0.0.1:7654"
        shown = Token.from_environment() if token is None else Token(token)
        ca = tls_ca or os.environ.get("STREAMGRID_TLS_CA") or None
        self._link = Link(address, retry_for, shown, ca)
        self._nanoseconds = nanoseconds
        self._streams: weakref.WeakSet[Publisher | Subscription] = weakref.WeakSet()

    def execute(self, sql: str) -> Answer:
        """Runs one CREATE, ALTER, DROP, SHOW or DESCRIBE.

        It waits for the node, but sends the statement just once, since that may have taken effect.
        """
        Retry(self._link.retry_for).first(self._link.probe, _log_wait)
        stub = AdminServiceStub(self._link.channel)
        with self._link.errors():
            response = stub.Execute(ExecuteRequest(sql=sql), metadata=self._link.token.metadata())
        columns, rows = decode_columns(response.columns), list(map(decode_cells, response.rows))
        cells = [[row[place] for row in rows] for place in range(len(columns))]
        return Answer(columns, cells, summary=response.summary, nanoseconds=self._nanoseconds)

    def publisher(
        self,
        table: str,
        *,
        name: str = "",
        view: str = "",
        on_rejection: Callable[[Rejection], object] | None = None,
        on_notice: Callable[[Notice], object] = log_notice,
    ) -> Publisher:
        """Opens a producer.

        Args:
            name: The same name and view on the same node continue an earlier producer.
            view: A condition on key columns that every row satisfies, such as `site = 'a'`.
            on_rejection: Gets each bad row's rejection, in the place of `RowsRejected`.
            on_notice: Gets hints and reconnections, in the place of the log.

        The handlers may run on the publisher's own thread, and must not wait for the publisher.
        """
        producer = OpenProducer(table=table, name=name, view=view)
        publisher = Publisher(self._link, producer, on_rejection, on_notice)
        self._streams.add(publisher)
        return publisher

    def publish(
        self, table: str, rows: Iterable[Mapping[Any, object]], *, name: str = "", view: str = ""
    ) -> int:
        """Publishes the rows as one producer, closes it, and says how many were stored.

        If some are bad, the others go through, and then `RowsRejected` is raised.
        """
        with self.publisher(table, name=name, view=view) as publisher:
            publisher.publish_all(rows)
        return publisher.accepted

    def subscribe(
        self,
        sql: str,
        *,
        start: str | datetime | int = "now",
        resume: bytes | None = None,
        limit: int | None = None,
        on_notice: Callable[[Notice], object] = log_notice,
    ) -> Subscription:
        """Runs a SELECT. Every matching row that is published after this returns will arrive.

        Args:
            start: `now`, `earliest`, `latest`, or an event time.
            resume: An earlier subscription's `resume_token`. Unless empty, it overrides `start`.
            limit: Ends after this many rows, with a token that covers just those.
            on_notice: Gets each notice in its place among the rows, instead of the log.
        """
        if limit is not None and limit < 1:
            raise ValueError("limit must be at least 1")
        request = SubscribeRequest(sql=sql, encoding=ENCODING_BATCH, resume=resume, limit=limit)
        if isinstance(start, str) and start in _STARTS:
            request.start = _STARTS[start]
        else:
            try:
                request.start, request.start_time = subscribe_pb2.START_TIME, to_nanoseconds(start)
            except ValueError as error:
                raise ValueError(f"start is not now, earliest, latest or a time: {error}") from None
        subscription = Subscription(self._link, request, on_notice, self._nanoseconds)
        self._streams.add(subscription)
        return subscription

    def query(self, sql: str, *, latest: bool = False, allow_incomplete: bool = False) -> Answer:
        """Runs a SELECT once, and again from the start if the node is lost meanwhile.

        Args:
            latest: Ask about the latest row of each channel, rather than all retained rows.
            allow_incomplete: Return an answer that may lack rows, rather than raise
                `IncompleteAnswer`.
        """
        request = QueryRequest(sql=sql, latest=latest, encoding=ENCODING_BATCH)
        retry = Retry(self._link.retry_for)
        answer = retry.first(lambda: ask(self._link, request, self._nanoseconds), _log_wait)
        if not answer.complete and not allow_incomplete:
            raise IncompleteAnswer(answer)
        return answer

    def close(self) -> None:
        """Closes its subscriptions and its publishers, which flush, and then the connection."""
        with ExitStack() as closing:
            closing.callback(self._link.close)
            for stream in list(self._streams):
                closing.callback(stream.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def connect(
    address: str | None = None,
    *,
    token: str | None = None,
    tls_ca: File | None = None,
    retry_for: float = 120,
    nanoseconds: bool = False,
) -> Client:
    """Makes a `Client`, or raises `Unavailable` within 3 seconds if the node does not answer."""
    client = Client(
        address, token=token, tls_ca=tls_ca, retry_for=retry_for, nanoseconds=nanoseconds
    )
    try:
        client._link.probe()
    except Error as error:
        client.close()
        raise Unavailable(f"cannot reach {error}") from None
    return client


def _log_wait(cause: Error) -> None:
    log_notice(disconnected(cause))
