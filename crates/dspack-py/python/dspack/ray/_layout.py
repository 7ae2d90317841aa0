"""Chooses a Ray column for each field, and builds tables of them.

Fields go through Arrow where that has a type for them. The others are taken from the rows, and
become Ray's tensors or its Python objects.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy
import pyarrow
from ray.data.extensions import ArrowPythonObjectArray, ArrowTensorArray

from .. import _gather_arrow
from .._view import View

_VALUE = "value"
_NOT_IN_ARROW = ("tensor", "rest")
_SAMPLE_ROWS = 32


class Layout:
    """It is settled once from all parts, so that every task gives a column the same type."""

    def __init__(self, view: View, json_text: bool = False) -> None:
        found: dict[str, list[Any]] = {name: [] for name in view._names or ()}
        # For each part that has rare fields, the names of those that are not.
        common: list[set[str]] = []
        wholes = set()
        for side, names in view._sides.items():
            for part in filter(None, view._sources[side]):
                schema = _gather_arrow.part_schema(pyarrow, part, names)
                wholes.add(names is None and schema.names == [_VALUE] and _VALUE not in part.schema)
                for field in schema:
                    if _mark(field) == "rest":
                        common.append(set(schema.names))
                    else:
                        found.setdefault(field.name, []).append(field)
        #: Whether each row is the value of one column.
        self._is_whole = True in wholes or not found
        if self._is_whole:
            found = {_VALUE: found[_VALUE] if wholes == {True} else []}
        #: None for a column that is taken from the rows.
        self._fields = {
            name: _one_field(fields, json_text) if all(name in it for it in common) else None
            for name, fields in found.items()
        }
        self._rest = None
        if common and not self._is_whole:
            self._rest = "$rest"
            while self._rest in found:
                self._rest = f"${self._rest}"
            self._fields[self._rest] = None
        #: The number of dimensions in each column of tensors.
        self._ranks: dict[str, int] = {}
        step = max(1, -(-len(view) // _SAMPLE_ROWS))
        sample = [view[row : row + 1] for row in range(0, len(view), step)]
        if tensors := [name for name, fields in found.items() if _are_tensors(fields)]:
            tensors = [name for name in tensors if all(name in it for it in common)]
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
        view = view if self._is_whole else view._select(tuple(fields))
        for side, names in view._sides.items():
            if own := [it for it in fields.values() if names is None or it.name in names]:
                table = _gather_arrow._table(pyarrow, view, side, pyarrow.schema(own))
                yield from zip(table.column_names, table.columns, strict=True)

    def _from_rows(self, view: View) -> Iterator[tuple[str, list[Any]]]:
        if not (names := tuple(name for name, it in self._fields.items() if it is None)):
            return
        wanted = view if self._is_whole or self._rest else view._select(names)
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


def _is_in_arrow(field: Any) -> bool:
    members = map(field.type.field, range(field.type.num_fields))
    return not _mark(field).startswith(_NOT_IN_ARROW) and all(map(_is_in_arrow, members))


def _json_paths(field: Any) -> frozenset[tuple[str, ...]]:
    """Where in a field there is JSON text."""
    if _mark(field) == "json":
        return frozenset({()})
    members = map(field.type.field, range(field.type.num_fields))
    return frozenset((it.name, *path) for it in members for path in _json_paths(it))


def _are_tensors(fields: list[Any]) -> bool:
    marks = {_mark(it).partition("[")[0] for it in fields if it.type != pyarrow.null()}
    return len(marks) == 1 and marks.pop().startswith("tensor")


def _one_field(fields: list[Any], json_text: bool) -> Any:
    """The Arrow field that holds the values of all these, if there is one."""
    if not fields or not all(map(_is_in_arrow, fields)):
        return None
    json_paths = {_json_paths(it) for it in fields if it.type != pyarrow.null()}
    # One part's JSON text must not meet another's plain text in one column.
    if any(json_paths) and (not json_text or len(json_paths) > 1):
        return None
    distinct = [pyarrow.field(fields[0].name, it) for it in dict.fromkeys(it.type for it in fields)]
    if len(distinct) == 1:
        return distinct[0]
    plain = [_gather_arrow._plain(pyarrow, it) for it in distinct]
    try:
        # This only fills in nulls and missing members. A wider promotion could round a number.
        return pyarrow.unify_schemas([pyarrow.schema([it]) for it in plain])[0]
    except pyarrow.ArrowException:
        types = {it.type for it in plain} - {pyarrow.null()}
    # Parts often differ only in that the numbers of one happen to be whole. The cast raises for an
    # integer that it would round.
    is_mixed = types == {pyarrow.int64(), pyarrow.float64()}
    return plain[0].with_type(pyarrow.float64()) if is_mixed else None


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
