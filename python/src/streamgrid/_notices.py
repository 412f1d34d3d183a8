"""What the rows alone do not tell."""

import enum
import logging
from dataclasses import dataclass

from .v1 import subscribe_pb2

log = logging.getLogger("streamgrid")


class NoticeKind(enum.StrEnum):
    GAP = "gap"
    """A range of a producer's rows is gone for good."""
    STALLED = "stalled"
    """A publisher cannot be reached, so its rows are delayed."""
    RESUMED = "resumed"
    """A stall is over."""
    MISSING = "missing"
    """A producer could not be asked."""
    AWAY = "away"
    """The subscription was away for so long that producers may have come and gone unseen."""
    LATE = "late"
    """Rows came after their results had been sent."""
    ABANDONED = "abandoned"
    """Windows now close without a producer that is out of reach."""
    INEXACT = "inexact"
    """A resumed query could not rebuild the very state that it had."""
    APPROXIMATE = "approximate"
    """A query with `on_low_memory` has given up state, so what follows is approximate."""
    EXACT = "exact"
    """What follows is no longer approximate."""
    DISCONNECTED = "disconnected"
    """The stream to the node broke, and is being opened again."""
    RECONNECTED = "reconnected"
    """It goes on from where it broke. Stalls that last are reported anew."""
    HINT = "hint"
    """A query or some stored rows look like a mistake."""
    OTHER = "other"
    """A kind that is newer than this package."""


@dataclass(frozen=True)
class Notice:
    kind: NoticeKind
    message: str
    publisher: str | None = None
    """The publisher that it happened to."""
    rows: int = 0
    """For late rows: how many, since the last such notice."""

    def __str__(self) -> str:
        return self.message


RECONNECTED = Notice(NoticeKind.RECONNECTED, "reconnected")

_KINDS = {
    number: NoticeKind.__members__.get(name.removeprefix("NOTICE_KIND_"), NoticeKind.OTHER)
    for name, number in subscribe_pb2.NoticeKind.items()
}


def decode_notice(notice: subscribe_pb2.Notice) -> Notice:
    kind = _KINDS.get(notice.kind, NoticeKind.OTHER)
    return Notice(kind, notice.message, notice.publisher or None, notice.rows)


def disconnected(cause: Exception) -> Notice:
    return Notice(NoticeKind.DISCONNECTED, f"reconnecting: {cause}")


def log_notice(notice: Notice) -> None:
    """Warnings reach stderr even in a program that has not set logging up."""
    log.warning("%s: %s", notice.kind, notice)


class Losses:
    """What the notices so far say is missing from a subscription's rows."""

    def __init__(self) -> None:
        self._lost = self._disconnected = False
        self._stalled: set[str | None] = set()

    def record(self, notice: Notice) -> None:
        match notice.kind:
            case NoticeKind.STALLED:
                self._stalled.add(notice.publisher)
            case NoticeKind.RESUMED:
                self._stalled.discard(notice.publisher)
            case NoticeKind.DISCONNECTED | NoticeKind.RECONNECTED:
                self._disconnected = notice.kind == NoticeKind.DISCONNECTED
                self._stalled.clear()
            case NoticeKind.EXACT | NoticeKind.HINT | NoticeKind.OTHER:
                pass
            case _:
                self._lost = True

    def __bool__(self) -> bool:
        return self._lost or self._disconnected or bool(self._stalled)
