"""The results of one-time queries and of statements."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ._batches import decode_batch
from ._errors import Error
from ._link import Link, Stream
from ._notices import Notice, decode_notice
from ._values import Cell, Column, Row, decode_columns, to_rows
from .v1.subscribe_pb2 import QueryRequest, QueryResponse
from .v1.subscribe_pb2_grpc import SubscribeServiceStub

if TYPE_CHECKING:
    import pandas


class Answer:
    """A whole result, in memory. It can be iterated over and indexed like its `rows`."""

    def __init__(
        self,
        columns: tuple[Column, ...],
        cells: Sequence[Sequence[Cell]],
        *,
        notices: tuple[Notice, ...] = (),
        summary: str = "",
        nanoseconds: bool = False,
    ) -> None:
        self.columns = columns
        self.notices = notices
        """Why it is incomplete."""
        self.summary = summary
        """What a statement did, such as `created table cpu`."""
        self._cells, self._nanoseconds = cells, nanoseconds

    @property
    def complete(self) -> bool:
        return not self.notices

    @property
    def missing(self) -> set[str]:
        """The producers whose rows it may lack."""
        return {notice.publisher for notice in self.notices if notice.publisher}

    @cached_property
    def rows(self) -> list[Row]:
        return to_rows(self.columns, self._cells, self._nanoseconds)

    def to_pandas(self) -> "pandas.DataFrame":
        """The rows, with times to the nanosecond. Integers stay exact beside NULLs too."""
        try:
            import pandas
        except ImportError as error:
            raise ImportError("to_pandas needs pandas: pip install pandas") from error

        def series(column: Column, cells: Any) -> Any:
            if column.type == "TIMESTAMP":
                # The least integer stands for NaT.
                nanos = pandas.Series([-(2**63) if it is None else it for it in cells], dtype="i8")
                return nanos.astype("datetime64[ns]").dt.tz_localize("UTC")
            if column.type == "SIGNAL":
                return pandas.Series(list(cells), dtype=object)
            types = {"BIGINT": "Int64", "DOUBLE": "float64", "TEXT": "string", "BOOLEAN": "boolean"}
            return pandas.Series(pandas.array(cells, dtype=types[column.type]))

        pairs = zip(self.columns, self._cells, strict=True)
        return pandas.DataFrame({column.name: series(column, cells) for column, cells in pairs})

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __len__(self) -> int:
        return len(self._cells[0]) if self._cells else 0

    def __getitem__(self, index: int) -> Row:
        return self.rows[index]

    def __repr__(self) -> str:
        names = ", ".join(column.name for column in self.columns)
        content = f"{len(self)} x ({names})" if self.columns else self.summary
        return f"<Answer: {content}{'' if self.complete else ', incomplete'}>"


class IncompleteAnswer(Error):
    """A query's answer may lack rows. `answer` has the rest, and the notices."""

    def __init__(self, answer: Answer) -> None:
        super().__init__(answer)
        self.answer = answer

    def __str__(self) -> str:
        first, *others = self.answer.notices
        more = f" (and {len(others)} more)" if others else ""
        return f"the answer is incomplete: {first}{more}; allow_incomplete=True returns the rest"


def ask(link: Link, request: QueryRequest, nanoseconds: bool) -> Answer:
    call = SubscribeServiceStub(link.channel).Query(request, metadata=link.token.metadata())
    stream: Stream[QueryResponse] = Stream(link, call)
    try:
        columns = decode_columns(stream.expect().header.columns)
        cells: list[list[Cell]] = [[] for _ in columns]
        notices = []
        while (message := stream.read()) is not None:
            if message.HasField("notice"):
                notices.append(decode_notice(message.notice))
            elif message.HasField("batch"):
                for column, more in zip(cells, decode_batch(message.batch), strict=True):
                    column.extend(more)
        return Answer(columns, cells, notices=tuple(notices), nanoseconds=nanoseconds)
    finally:
        stream.cancel()
