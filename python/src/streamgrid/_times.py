"""Between Python's times and nanoseconds since 1970."""

import re
import reprlib
from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_BELOW_MICROSECONDS = re.compile(r"[.,]\d{6}(\d{1,3})")


def from_nanoseconds(nanoseconds: int) -> datetime:
    return _EPOCH + nanoseconds // 1000 * _MICROSECOND


def to_nanoseconds(value: object) -> int:
    below = 0
    if isinstance(value, str):
        digits = _BELOW_MICROSECONDS.search(value)
        below = int(digits[1].ljust(3, "0")) if digits else 0
        try:
            value = datetime.fromisoformat(value)
        except ValueError:
            raise mismatch("a time such as '2026-03-01T17:36:00Z'", value) from None
        value = value if value.tzinfo else value.replace(tzinfo=UTC)
    if isinstance(value, datetime):
        # Python takes such a time for local, and SQL for UTC.
        if value.utcoffset() is None:
            raise ValueError(f"{value} has no time zone: give it one, as datetime.now(UTC) does")
        below += getattr(value, "nanosecond", 0)
        value = (value - _EPOCH) // _MICROSECOND * 1000 + below
    if isinstance(value, bool) or not isinstance(value, int):
        raise mismatch("a datetime, ISO 8601 text or an int such as time.time_ns()", value)
    if not -(2**63) <= value < 2**63:
        raise ValueError("a time must lie between 1677 and 2262")
    return value


def mismatch(expected: str, value: object) -> ValueError:
    return ValueError(f"expected {expected}, found {reprlib.repr(value)}")
