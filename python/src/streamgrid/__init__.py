"""Publish to, subscribe to and query a Streamgrid.

    with streamgrid.connect("127.0.0.1:7654") as grid:
        grid.publish("cpu", [{"host": "web1", "load": 0.97}])
        for row in grid.subscribe("SELECT host, load FROM cpu", start="earliest"):
            print(row["host"], row["load"])

Notices, hints and reconnections go to the logger `streamgrid`, as warnings.
"""

from ._answer import Answer, IncompleteAnswer
from ._client import Client, connect
from ._errors import (
    AlreadyExists,
    Error,
    FailedPrecondition,
    InvalidArgument,
    NotFound,
    OutOfRange,
    PermissionDenied,
    Rejection,
    ResourceExhausted,
    RowsRejected,
    Unauthenticated,
    Unavailable,
)
from ._notices import Notice, NoticeKind
from ._publisher import Publisher
from ._signal import Signal
from ._subscription import Subscription
from ._values import Column, Row

__all__ = [
    "AlreadyExists",
    "Answer",
    "Client",
    "Column",
    "Error",
    "FailedPrecondition",
    "IncompleteAnswer",
    "InvalidArgument",
    "NotFound",
    "Notice",
    "NoticeKind",
    "OutOfRange",
    "PermissionDenied",
    "Publisher",
    "Rejection",
    "ResourceExhausted",
    "Row",
    "RowsRejected",
    "Signal",
    "Subscription",
    "Unauthenticated",
    "Unavailable",
    "connect",
]
