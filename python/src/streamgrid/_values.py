"""Between Python's values and cells, which are what the wire holds: a time is nanoseconds."""

import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple, TypeAlias, cast

from ._signal import Signal
from ._times import from_nanoseconds, mismatch, to_nanoseconds
from .v1 import data_pb2

Row: TypeAlias = dict[str, Any]
"""One row of a result, by column name."""

Cell: TypeAlias = int | float | str | bool | Signal | None
DataType: TypeAlias = Literal["BIGINT", "DOUBLE", "TEXT", "BOOLEAN", "TIMESTAMP", "SIGNAL"]

_MAX_ROW_BYTES = 1 << 20


class Column(NamedTuple):
    name: str
    type: DataType


def decode_columns(fields: Iterable[data_pb2.Field]) -> tuple[Column, ...]:
    def name(field: data_pb2.Field) -> DataType:
        return cast(DataType, data_pb2.DataType.Name(field.type).removeprefix("DATA_TYPE_"))

    return tuple(Column(field.name, name(field)) for field in fields)


def decode_cells(row: data_pb2.Row) -> list[Cell]:
    return [getattr(it, kind) if (kind := it.WhichOneof("kind")) else None for it in row.values]


def to_rows(
    columns: Sequence[Column], cells: Sequence[Sequence[Cell]], nanoseconds: bool
) -> list[Row]:
    """Turns the cells of each column into rows."""

    def times(cells: Sequence[Any]) -> list[datetime | None]:
        return [None if it is None else from_nanoseconds(it) for it in cells]

    names = [column.name for column in columns]
    values = [
        times(them) if column.type == "TIMESTAMP" and not nanoseconds else them
        for column, them in zip(columns, cells, strict=True)
    ]
    return [dict(zip(names, row, strict=True)) for row in zip(*values, strict=True)]


def _bigint(value: object) -> int:
    # pandas turns a column of integers into floats once it has a hole.
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    if isinstance(value, bool) or not isinstance(value, int):
        raise mismatch("BIGINT", value)
    if not -(2**63) <= value < 2**63:
        raise ValueError("a BIGINT must fit into 64 bits")
    return value


def _double(value: object) -> float:
    if isinstance(value, float):
        return value
    if isinstance(value, bool) or not isinstance(value, numbers.Rational):
        raise mismatch("DOUBLE", value)
    if int(value.numerator).bit_length() > 1000 or float(value) != value:
        raise ValueError("a DOUBLE cannot hold this number exactly: round it with float()")
    return float(value)


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise mismatch("TEXT", value)
    return value


def _boolean(value: object) -> bool:
    if not isinstance(value, bool):
        raise mismatch("BOOLEAN", value)
    return value


def _signal(value: object) -> Signal:
    if not isinstance(value, Signal):
        raise mismatch("streamgrid.Signal(samples, rate, start)", value)
    return value


_CONVERTERS: dict[DataType, Callable[[object], Cell]] = {
    "BIGINT": _bigint,
    "DOUBLE": _double,
    "TEXT": _text,
    "BOOLEAN": _boolean,
    "TIMESTAMP": to_nanoseconds,
    "SIGNAL": _signal,
}
_PLAIN = {int, float, str, bool, datetime, type(None)}


def _to_cell(value: Any, data_type: DataType) -> Cell:
    kind = type(value)
    if kind not in _PLAIN:
        # By name, so that neither library has to be installed.
        if kind.__name__ in ("NAType", "NaTType"):
            return None
        if kind.__name__ == "datetime64":
            # It counts from the epoch in UTC, and its `item` is of another type for each unit.
            value = None if value != value else str(value)
        elif kind.__module__ == "numpy" and kind.__name__ != "ndarray":
            value = value.item()
    if value is None or (isinstance(value, float) and value != value and data_type != "DOUBLE"):
        return None
    return _CONVERTERS[data_type](value)


class BadRow(Exception):
    def __init__(self, column: str | None, reason: str) -> None:
        self.column, self.reason = column, reason


class Layout:
    """Puts the values of a dict in the order of a producer's columns."""

    def __init__(self, columns: Sequence[Column], defaults: Sequence[Cell]) -> None:
        self._columns = columns
        self._defaults = list(defaults) or [None] * len(columns)
        self._places = {column.name: place for place, column in enumerate(columns)}

    def arrange(self, row: Mapping[str, object]) -> tuple[list[Cell], int]:
        """The row's cells, and about how many bytes they take."""
        if not isinstance(row, Mapping):
            raise TypeError(f"a row must be a dict, not {type(row).__name__}")
        cells, text = self._defaults.copy(), 0
        for name, value in row.items():
            place = self._places.get(name)
            if place is None:
                place = self._find(name, row)
            try:
                cell = cells[place] = _to_cell(value, self._columns[place].type)
                if isinstance(cell, str):
                    text += len(cell.encode())
                elif isinstance(cell, Signal):
                    text += 8 * len(cell)
            except ValueError as error:
                raise BadRow(self._columns[place].name, str(error)) from None
        if text > _MAX_ROW_BYTES:
            hint = "; Signal.split makes shorter ones" if Signal in map(type, cells) else ""
            raise BadRow(None, f"a row may be at most 1 MiB, and this one has {text} bytes{hint}")
        return cells, text + 8 * len(cells)

    def _find(self, name: object, row: Mapping[str, object]) -> int:
        """Case matters only between columns that differ in nothing else."""
        folded = str(name).lower()
        places = [place for known, place in self._places.items() if known.lower() == folded]
        if len(places) != 1:
            raise BadRow(str(name), f"no such column; there are {', '.join(self._places)}")
        if sum(str(other).lower() == folded for other in row) > 1:
            raise BadRow(str(name), "it is given twice")
        return places[0]
