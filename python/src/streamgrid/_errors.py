"""What can go wrong."""

from collections.abc import Sequence
from dataclasses import dataclass

import grpc


class Error(Exception):
    """A failed call. Each status that a caller can act on has a subclass."""

    rows_in_doubt: int = 0
    """For the error that ended a publisher: rows that were sent, and may or may not be stored."""


class Unavailable(Error):
    """The node or the registry is out of reach."""


class ResourceExhausted(Error):
    """A limit was reached, which the message names, or the node's disk is full."""


class InvalidArgument(Error):
    """The request is wrong. For SQL, the message points at the place."""


class NotFound(Error):
    """There is no such table, or it was dropped during the call."""


class AlreadyExists(Error):
    """The name is taken."""


class FailedPrecondition(Error):
    """The grid's state forbids the request; the message says what to change."""


class OutOfRange(Error):
    """A message was too large, or a query's arithmetic failed, or it passed its memory limit."""


class Unauthenticated(Error):
    """The token is missing, unknown, revoked or expired."""


class PermissionDenied(Error):
    """The token does not allow this."""


@dataclass(frozen=True)
class Rejection:
    """Why a row was not stored. `row` is its place among those given to the publisher, from 1."""

    row: int
    column: str | None
    reason: str

    def __str__(self) -> str:
        column = "" if self.column is None else f", column {self.column}"
        return f"row {self.row}{column}: {self.reason}"


class RowsRejected(Error):
    """`count` rows were not stored; `rejections` has up to 100. The publisher can go on."""

    def __init__(self, rejections: Sequence[Rejection], count: int) -> None:
        super().__init__(rejections, count)
        self.rejections = sorted(rejections, key=lambda rejection: rejection.row)
        self.count = count

    def __str__(self) -> str:
        several = f"{self.count} rows, starting with " if self.count > 1 else ""
        return f"rejected {several}{self.rejections[0]}"


_BY_CODE = {
    grpc.StatusCode.RESOURCE_EXHAUSTED: ResourceExhausted,
    grpc.StatusCode.INVALID_ARGUMENT: InvalidArgument,
    grpc.StatusCode.NOT_FOUND: NotFound,
    grpc.StatusCode.ALREADY_EXISTS: AlreadyExists,
    grpc.StatusCode.FAILED_PRECONDITION: FailedPrecondition,
    grpc.StatusCode.OUT_OF_RANGE: OutOfRange,
    grpc.StatusCode.UNAUTHENTICATED: Unauthenticated,
    grpc.StatusCode.PERMISSION_DENIED: PermissionDenied,
}
_BROKEN = (
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.CANCELLED,
    grpc.StatusCode.DEADLINE_EXCEEDED,
)


def translate(error: grpc.RpcError, address: str) -> Error:
    code, message = error.code(), error.details() or ""
    if code in _BY_CODE:
        return _BY_CODE[code](message)
    # gRPC reports a stream that was reset under other codes, and tells it apart only in words.
    if code in _BROKEN or "RST_STREAM" in message or "Stream removed" in message:
        return Unavailable(f"{address}: {message}")
    if code == grpc.StatusCode.UNIMPLEMENTED:
        return FailedPrecondition(f"{address} is not a node: a registry carries no rows")
    return Error(f"{address} failed: {message}")
