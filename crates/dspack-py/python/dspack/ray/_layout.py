"""Chooses a Ray column for each field, and builds tables of them.

Fields go through Arrow where that has a type for them. The others are taken from the rows, and
become Ray's tensors or its Python objects.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy
import pyarrow
from ray.data.extensions import ArrowPythonObjectArray, ArrowTensorArray

from .._arrow import as_arrow
from .._view import View

_VALUE = "value"
_NOT_IN_ARROW = ("tensor", "rest")
_SAMPLE_ROWS = 32


class Layout:
    """It is settled once from all parts, so that every task gives a column the same type."""

    def __init__(self, view: View, json_text: bool = False) -> None:
        schema = pyarrow.schema(as_arrow(view, json_text=True))
        types = view.schema
        #: Whether each row is the value of one column.
        self._is_whole = schema.names == [_VALUE] and _VALUE not in types
        #: None for a column that is taken from the rows.
        self._fields = {it.name: it if _is_in_arrow(it, json_text) else None for it in schema}
        self._rest = next((it.name for it in schema if _mark(it) == "rest"), None)
        #: Whether some column is JSON text, which a part that is read by itself may have as plain.
        self.has_json = any(
            it is not None and not _is_in_arrow(it, False) for it in self._fields.values()
        )
        #: The number of dimensions in each column of tensors.
        self._ranks: dict[str, int] = {}
        step = max(1, -(-len(view) // _SAMPLE_ROWS))
        sample = [view[row : row + 1] for row in range(0, len(view), step)]
        if tensors := [it.name for it in schema if _are_tensors(it, types)]:
            self._find_ranks(tensors, sample)
        self.row_bytes = max(1, sum(self.table(it).nbytes for it in sample) // max(1, len(sample)))

    def _find_ranks(self, names: list[str], sample: list[View]) -> None:
        """A pack's schema does not say. Where the sample is not of one mind, they stay objects."""
        ranks: dict[str, set[int]] = {name: set() for name in names}
        for view in sample:
            for name, (value,) in self._from_rows(view):
                if name in ranks and value is not None:
                    ranks[name].add(value.ndim if type(value) is numpy.ndarray else 0)
        self._ranks = {name: max(it) for name, it in ranks.items() if len(it) == 1 and max(it)}

    @property
    def schema(self) -> Any:
        """None where it depends on the rows."""
        fields = [*self._fields.values()]
        return None if any(it is None for it in fields) else pyarrow.schema(fields)

    def table(self, view: View) -> Any:
        """`view` has rows of what the layout was made from, with at least its fields."""
        columns = dict(self._from_arrow(view))
        for name, values in self._from_rows(view):
            if name in self._ranks:
                columns[name] = _tensors(name, values, self._ranks[name])
            else:
                columns[name] = ArrowPythonObjectArray.from_objects(values)
        return pyarrow.table({name: columns[name] for name in self._fields})

    def _from_arrow(self, view: View) -> Iterator[tuple[str, Any]]:
        fields = {name: it for name, it in self._fields.items() if it is not None}
        if fields:
            wanted = view if self._is_whole else view._then(select=list(fields))
            table = pyarrow.table(as_arrow(wanted, json_text=True))
            yield from ((name, table[name].cast(it.type)) for name, it in fields.items())

    def _from_rows(self, view: View) -> Iterator[tuple[str, list[Any]]]:
        if not (names := tuple(name for name, it in self._fields.items() if it is None)):
            return
        wanted = view if self._is_whole or self._rest else view._then(select=names)
        rows = wanted.__getitems__(range(len(view)))
        for name in names:
            if self._is_whole:
                yield name, rows
            elif name == self._rest:
                yield name, [self._rare(row or {}) for row in rows]
            else:
                yield name, [row.get(name) if row else None for row in rows]

    def _rare(self, row: dict[Any, Any]) -> dict[Any, Any]:
        return {key: it for key, it in row.items() if key == self._rest or key not in self._fields}


def _mark(field: Any) -> str:
    """The pack's type, where Arrow's says less."""
    mark: bytes = (field.metadata or {}).get(b"dspack.type", b"")
    return mark.decode()


def _is_in_arrow(field: Any, json_text: bool) -> bool:
    if _mark(field).startswith(_NOT_IN_ARROW) or (_mark(field) == "json" and not json_text):
        return False
    members = map(field.type.field, range(field.type.num_fields))
    return all(_is_in_arrow(it, json_text) for it in members)


def _are_tensors(field: Any, types: Mapping[str, str]) -> bool:
    """Of one dtype in all parts."""
    dtypes = {it.partition("[")[0] for it in types.get(field.name, "").split(" | ")}
    return _mark(field).startswith("tensor") and len(dtypes) == 1


def _tensors(name: str, values: list[Any], rank: int) -> Any:
    if not (shapes := {it.shape for it in values if it is not None}):
        return pyarrow.nulls(len(values))
    if others := [it for it in shapes if len(it) != rank]:
        raise TypeError(
            f"field {name!r} has tensors of {rank} dimensions and one of the shape {others[0]}, "
            "which Ray would reshape; leave it out with `fields=`"
        )
    column = numpy.empty(len(values), object)
    for number, value in enumerate(values):
        column[number] = value
    return ArrowTensorArray.from_numpy(column)
