"""A column of a set or a view, gathered from those of its parts."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy

from ._columns import NoView, Path, _running_total, _take
from ._pack import Pack
from ._parts import Parts
from ._ragged import Ragged
from ._schema import Column

if TYPE_CHECKING:
    from ._view import View

# Reading so many unwanted rows costs about as much as starting a new run.
GAP = 1024
_PLAIN = ("bool", "integer", "float", "number", "string")


class Run(NamedTuple):
    """Nearby rows of one part."""

    part: int
    span: slice
    # Counted from the span's start, in ascending order.
    rows: Any


def runs(view: View, side: int, gap: Callable[[int], int]) -> tuple[list[Run], Any]:
    """Cuts a view into runs, and gives for each index its place among their rows.

    `gap` says how far apart the rows of a run in that part may be.
    """
    parts, rows = numpy.frombuffer(view._view.places(side), "int64").reshape(-1, 2).T
    order = numpy.lexsort((rows, parts))
    found = [*_cut(parts[order], rows[order], gap)] if len(order) else []
    places = numpy.empty_like(order)
    places[order] = numpy.arange(len(order))
    return found, places


def _cut(parts: Any, rows: Any, gap: Callable[[int], int]) -> Iterator[Run]:
    starts = numpy.flatnonzero(numpy.diff(parts, prepend=-1))
    for part, own in zip(parts[starts].tolist(), numpy.split(rows, starts[1:]), strict=True):
        for run in numpy.split(own, numpy.flatnonzero(numpy.diff(own) > gap(part)) + 1):
            yield Run(part, slice(int(run[0]), int(run[-1]) + 1), run - run[0])


def some_part_has(parts: Parts, path: Path) -> bool:
    return any(_column_at(pack, path) is not None for pack in parts if pack)


def _column_at(pack: Pack, path: Path) -> Column | None:
    try:
        return Column.of(pack._file).descend(path)[0]
    except KeyError:
        return None


def column(view: View, side: int, path: Path, attr: str | None, copy: bool) -> Any:
    parts = view._sources[side]

    def gap(part: int) -> int:
        found = _column_at(parts[part], path)
        has_payloads = parts.whole.has_payloads(part) and attr is None and found is not None
        is_plain = found is not None and _leaf(found) in _PLAIN
        return 1 if has_payloads and not is_plain else GAP

    found, places = runs(view, side, gap)
    if not found:
        return next(filter(None, parts), parts[0])[:0].column(path, attr=attr, copy=copy)
    is_in_order = bool((places == numpy.arange(len(places))).all())
    if not copy:
        part, span, rows = found[0]
        if len(found) > 1 or not is_in_order or (numpy.diff(rows) != 1).any():
            raise NoView("its rows are not consecutive ones of a single pack")
        return parts[part][span].column(path, attr=attr)

    pieces: list[Any] = []
    refusal = None
    for part, span, rows in found:
        try:
            pieces.append(_take(parts[part][span].column(path, attr=attr, copy=True), rows))
        except KeyError as error:
            refusal = error
            pieces.append(numpy.full(len(rows), None))
    if refusal is not None and not any(_has(pack, path, attr) for pack in parts if pack):
        raise refusal
    columns = [_column_at(parts[part], path) for part in dict.fromkeys(it.part for it in found)]
    # Text, bytes and lists of small integers all look alike as a `Ragged`.
    leaves = {_leaf(it) for it in columns if it is not None} - {"null"}
    is_alike = len(leaves) <= 1 or leaves <= {"integer", "float", "number"} or attr is not None
    whole = _concatenated(pieces) if is_alike else None
    if whole is None:
        whole = _objects(parts, found, pieces, path)
    return whole if is_in_order else _take(whole, places)


def _has(pack: Pack, path: Path, attr: str | None) -> bool:
    found = _column_at(pack, path)
    return found is not None and (attr is None or attr in found.members)


def _leaf(column: Column) -> str:
    return column.kind if column.items is None else _leaf(Column.of(column.file, column.items))


def _is_null(piece: Any) -> bool:
    return getattr(piece, "dtype", None) == "object" and all(it is None for it in piece)


def _concatenated(pieces: list[Any]) -> Any:
    """None unless one array, or one `Ragged`, holds every value exactly."""
    if len(pieces) == 1:
        return pieces[0]
    pieces = [it for it in pieces if len(it)] or pieces[:1]
    if all(isinstance(it, Ragged) for it in pieces):
        values = _concatenated([it.values for it in pieces])
        lengths = numpy.concatenate([numpy.diff(it.offsets) for it in pieces])
        return None if values is None else type(pieces[0])(values, _running_total(lengths))
    if not all(isinstance(it, numpy.ndarray) for it in pieces):
        return None
    typed = [it for it in pieces if not _is_null(it)] or pieces
    kinds, shapes = {it.dtype.kind for it in typed}, {it.shape[1:] for it in typed}
    if (len({it.dtype for it in typed}) > 1 and not kinds <= set("iuf")) or len(shapes) > 1:
        return None
    dtype = numpy.result_type(*{it.dtype for it in typed})
    integers = [it for it in typed if it.dtype.kind in "iu" and dtype.kind == "f"]
    if any((numpy.abs(it.astype("float64")) >= 2**53).any() for it in integers):
        return None
    if dtype == "object" or (len(typed) == len(pieces) and not any(map(numpy.ma.isMA, typed))):
        return numpy.concatenate(pieces, dtype=dtype)
    if shapes != {()}:
        return None
    masked: Any = numpy.ma
    filled = [masked.masked_all(len(it), dtype) if _is_null(it) else it for it in pieces]
    return masked.concatenate([it.astype(dtype) for it in filled])


def _objects(parts: Parts, found: list[Run], pieces: list[Any], path: Path) -> Any:
    values: list[Any] = []
    for (part, span, rows), piece in zip(found, pieces, strict=True):
        file = parts[part]._file
        if _is_null(piece):
            values += [None] * len(rows)
            continue
        column, rest = Column.of(file).descend(path)
        if rest and column.items is not None:
            values += [piece[row] for row in range(len(rows))]
        else:
            spanned = file.values(column.number, range(span.start, span.stop), rest)
            values += [spanned[row] for row in rows.tolist()]
    return numpy.fromiter(values, object, len(values))
