"""The connection to a node, and getting a broken stream back."""

import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Generic, TypeVar

import grpc

from ._credentials import File, Token, trusting
from ._errors import Error, InvalidArgument, Unauthenticated, Unavailable, translate

T = TypeVar("T")

_CONNECT_SECONDS = 3
_FIRST_WAIT, _LONGEST_WAIT = 0.02, 2.0
# A stream that has lasted this long was sound, even if it had nothing to carry.
_STEADY = 10

_OPTIONS = {
    # A resume token grows with the number of producers.
    "grpc.max_receive_message_length": 256 << 20,
    # Pings find a node that is frozen or cut off, as the connection itself would not.
    "grpc.keepalive_time_ms": 1000,
    "grpc.keepalive_timeout_ms": 5000,
    "grpc.http2.ping_timeout_ms": 5000,
    "grpc.http2.max_pings_without_data": 0,
    # Left to itself, gRPC comes to wait two minutes between attempts.
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 1000,
    # Despite its name, this is how long one attempt may take.
    "grpc.min_reconnect_backoff_ms": _CONNECT_SECONDS * 1000,
    "grpc.use_local_subchannel_pool": 1,
    "grpc.enable_http_proxy": 0,
}


class Link:
    """One channel, which connects whenever a call finds it without a connection."""

    def __init__(self, address: str, retry_for: float, token: Token, ca: File | None) -> None:
        if is_https := address.startswith("https://"):
            address = address.removeprefix("https://").rstrip("/")
        host, _, port = address.rpartition(":")
        if not host or "/" in host or not port.isdecimal():
            raise InvalidArgument(f"{address!r} is not an address: expected HOST:PORT")
        if not retry_for >= 0:
            raise ValueError("retry_for must be 0 or more seconds")
        self.address, self.retry_for, self.token = address, retry_for, token
        target, options = f"dns:///{address}", list(_OPTIONS.items())
        if is_https or ca is not None:
            self.channel = grpc.secure_channel(target, trusting(ca), options)
        else:
            self.channel = grpc.insecure_channel(target, options)
        self.closed = False

    @contextmanager
    def errors(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            if self.closed:
                raise Error("the client was closed") from None
            raise translate(error, self.address) from None

    def probe(self) -> None:
        """The kernel accepts connections for a frozen process too, so this asks for an answer."""
        check: Any = self.channel.unary_unary("/grpc.health.v1.Health/Check")
        # With no token, so that a forgotten `tls_ca` gives none away. A refusal is an answer too.
        with suppress(Unauthenticated), self.errors():
            check(b"", timeout=_CONNECT_SECONDS)

    def close(self) -> None:
        self.closed = True
        self.channel.close()


class Stream(Generic[T]):
    """The responses of one call."""

    def __init__(self, link: Link, call: Any) -> None:
        self._link, self._call = link, call

    def read(self) -> T | None:
        """The next message, unless the call has ended with OK."""
        with self._link.errors():
            message: T | None = next(self._call, None)
            return message

    def expect(self) -> T:
        """The next message of a stream that the node should not end by itself."""
        if (message := self.read()) is None:
            raise Unavailable(f"{self._link.address} ended the stream")
        return message

    def cancel(self) -> None:
        self._call.cancel()


class Retry:
    """The patience that one publisher, subscription or query has used up.

    Opening alone does not restore it, or a node that takes every stream and then drops it would be
    called for ever and without a pause.
    """

    def __init__(self, patience: float) -> None:
        self._patience, self._opened = patience, time.monotonic()
        self._stopped = threading.Event()
        self.progressed()

    def progressed(self) -> None:
        """The stream has carried something."""
        self._wait, self._spent = _FIRST_WAIT, 0.0

    def stop(self) -> None:
        """Makes `again` give up, from any thread."""
        self._stopped.set()

    def first(self, attempt: Callable[[], T], on_wait: Callable[[Error], object]) -> T:
        try:
            return attempt()
        except Unavailable as cause:
            if not self._patience:
                raise
            on_wait(cause)
            return self.again(cause, attempt)

    def again(self, cause: Unavailable, attempt: Callable[[], T]) -> T:
        """Repeats `attempt` until it succeeds, fails for good, or the patience is at an end."""
        began = time.monotonic()
        if began - self._opened >= _STEADY:
            self.progressed()
        while (left := self._patience - self._spent - (time.monotonic() - began)) > 0:
            if self._stopped.wait(min(left, random.uniform(self._wait / 2, self._wait))):
                raise cause
            self._wait = min(_LONGEST_WAIT, self._wait * 2)
            try:
                result = attempt()
            except Unavailable as error:
                cause = error
                continue
            self._opened = time.monotonic()
            self._spent += self._opened - began
            return result
        raise Unavailable(f"gave up after {self._patience:g} s: {cause}") from None
