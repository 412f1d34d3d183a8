"""The column batches of `data.proto`."""

import struct
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

from ._signal import decode_signal, encode_signal
from ._values import Cell, Column
from .v1 import data_pb2

_FORMATS = {
    data_pb2.DATA_TYPE_BIGINT: "q",
    data_pb2.DATA_TYPE_DOUBLE: "d",
    data_pb2.DATA_TYPE_BOOLEAN: "?",
    data_pb2.DATA_TYPE_TIMESTAMP: "q",
}


def encode_batch(columns: Sequence[Column], rows: Sequence[Sequence[Cell]]) -> data_pb2.Batch:
    batch = data_pb2.Batch(rows=len(rows))
    for column, cells in zip(columns, zip(*rows, strict=True), strict=True):
        _encode(batch.columns.add(type=f"DATA_TYPE_{column.type}"), cells)
    return batch


def _encode(column: data_pb2.Column, cells: Sequence[Any]) -> None:
    is_text = column.type == data_pb2.DATA_TYPE_TEXT
    if column.type == data_pb2.DATA_TYPE_SIGNAL:
        column.signals.extend(map(encode_signal, cells))
    if None in cells:
        bits = "".join("0" if cell is None else "1" for cell in reversed(cells))
        column.validity = int(bits, 2).to_bytes((len(cells) + 7) // 8, "little")
        filler = "" if is_text else 0
        cells = [filler if cell is None else cell for cell in cells]
    if is_text:
        codes: dict[str, int] = {}
        cells = [codes.setdefault(cell, len(codes)) for cell in cells]
        column.dictionary = "".join(codes)
        column.dictionary_lengths.extend(len(text.encode()) for text in codes)
    if not column.signals:
        column.values = struct.pack(_format(column, len(cells)), *cells)


def decode_batch(batch: data_pb2.Batch) -> list[Sequence[Cell]]:
    """The cells of each column."""
    return [_decode(column, batch.rows) for column in batch.columns]


def _decode(column: data_pb2.Column, rows: int) -> Sequence[Cell]:
    is_signal = column.type == data_pb2.DATA_TYPE_SIGNAL
    cells: Any = column.signals
    if not is_signal:
        cells = struct.unpack(_format(column, rows), column.values)
    if validity := column.validity:
        cells = [it if validity[i >> 3] >> (i & 7) & 1 else None for i, it in enumerate(cells)]
    if column.type == data_pb2.DATA_TYPE_TEXT:
        dictionary, ends = column.dictionary.encode(), accumulate(column.dictionary_lengths)
        texts = [dictionary[start:end].decode() for start, end in pairwise([0, *ends])]
        cells = [None if code is None else texts[code] for code in cells]
    return [None if it is None else decode_signal(it) for it in cells] if is_signal else list(cells)


def _format(column: data_pb2.Column, rows: int) -> str:
    code = "B" if len(column.dictionary_lengths) <= 256 else "H"
    return f"<{rows}{_FORMATS.get(column.type, code)}"
