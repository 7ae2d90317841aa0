"""Hands rows to Arrow's readers with options, for which their interface has no place."""

from __future__ import annotations

from typing import Protocol

from ._view import View


class ArrowSource(Protocol):
    """What pyarrow, Polars and DuckDB read."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...
    def __arrow_c_schema__(self) -> object: ...


def as_arrow(data: View, *, json_text: bool = False) -> ArrowSource:
    """`data` for pyarrow, Polars or DuckDB: `pyarrow.table(dspack.as_arrow(pack, json_text=True))`.

    With `json_text`, a field that has strings among other values is JSON text, and not an error.
    """
    if not isinstance(data, View):
        raise TypeError(f"as_arrow() takes a pack, a set or a view, not {type(data).__name__}")
    return data._view.arrow(bool(json_text))
