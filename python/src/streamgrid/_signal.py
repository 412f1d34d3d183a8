"""The values of a SIGNAL column."""

import sys
from array import array
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from ._times import from_nanoseconds, to_nanoseconds
from .v1 import data_pb2


class Signal:
    """Samples at equal distances in time, with no gap. `numpy.asarray(signal)` copies nothing.

    Args:
        samples: A NumPy array of one dimension, an `array.array`, or any real numbers.
        rate: Samples per second.
        start: The time of the first sample. For the segment that follows another, give that one's
            `end_ns`.
    """

    def __init__(self, samples: Iterable[float], rate: float, start: datetime | str | int) -> None:
        if not 1e-6 <= rate <= 1e9:
            raise ValueError(f"a signal's rate is from 1e-6 to 1e9 samples a second, not {rate}")
        self.samples = _doubles(samples)
        self.rate = float(rate)
        self.start_ns = to_nanoseconds(start)
        """The time of the first sample, in nanoseconds since 1970."""
        to_nanoseconds(self.end_ns)

    @property
    def start(self) -> datetime:
        return from_nanoseconds(self.start_ns)

    @property
    def end_ns(self) -> int:
        """The time of the sample that would come after the last."""
        return self.start_ns + round(len(self) * 1e9 / self.rate)

    def split(self, length: int) -> Iterator["Signal"]:
        """Segments of so many samples. A row can hold about 130,000."""
        if length < 1:
            raise ValueError("a segment needs at least one sample")
        for first in range(0, len(self), length):
            start = self.start_ns + round(first * 1e9 / self.rate)
            yield Signal(self.samples[first : first + length], self.rate, start)

    def __len__(self) -> int:
        return len(self.samples)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        import numpy

        samples = numpy.asarray(self.samples, dtype=dtype)
        return samples.copy() if copy else samples

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Signal) and vars(self) == vars(other)

    def __repr__(self) -> str:
        return f"<Signal: {len(self)} samples at {self.rate:g} Hz from {self.start.isoformat()}>"


def _doubles(samples: Any) -> "array[float]":
    if isinstance(samples, bytes | bytearray | str):
        raise TypeError("samples are numbers: unpack bytes first, as with numpy.frombuffer")
    # By name, so that NumPy need not be installed.
    if type(samples).__name__ != "ndarray":
        return array("d", samples)
    if samples.ndim != 1:
        raise ValueError(f"a signal has one channel, but the array's shape is {samples.shape}")
    return array("d", samples.astype("f8", casting="same_kind").tobytes())


def encode_signal(signal: Signal | None) -> data_pb2.Signal:
    if signal is None:
        return data_pb2.Signal()
    samples = _little_endian(signal.samples[:]).tobytes()
    return data_pb2.Signal(start=signal.start_ns, rate=signal.rate, float64=samples)


def decode_signal(signal: data_pb2.Signal) -> Signal:
    is_narrow = signal.WhichOneof("samples") == "float32"
    samples = array("f", signal.float32) if is_narrow else array("d", signal.float64)
    return Signal(_little_endian(samples), signal.rate, signal.start)


def _little_endian(samples: "array[float]") -> "array[float]":
    if sys.byteorder == "big":
        samples.byteswap()
    return samples
