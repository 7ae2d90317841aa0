"""A whole column as NumPy arrays: borrowed from the map where its layout allows, else copied."""

from __future__ import annotations

import math
from typing import Any

import numpy

from ._arguments import printable
from ._native import Error, Segment
from ._ragged import Ragged, Text
from ._schema import Column

Path = tuple[str, ...]


class NoView(ValueError):
    def __init__(self, why: str) -> None:
        super().__init__(f"the column has no view, since {printable(why)}; `copy=True` copies it")


def borrowed(column: Column, slots: range, path: Path) -> Any:
    """Read-only arrays of the stored dtype. `path` may lead on into the items of lists."""
    column, path = column.descend(path)
    if (nulls := _nulls(column, slots)) is not None and nulls.any():
        raise NoView("some of its values are null or absent")
    if column.items is not None:
        offsets, inner = _offsets(column, slots, Column.of(column.file, column.items).length)
        return Ragged(borrowed(Column.of(column.file, column.items), inner, path), offsets)
    if path:
        raise NoView("the field is rare or inside a map, and has no column of its own")
    if column.kind == "bytes" and {"start", "channel"} & column.members.keys():
        raise NoView("its values may be segments of recordings")
    if column.kind in ("string", "bytes") and column.encoding == "plain":
        offsets, inner = _offsets(column, slots, column.buffers["values"][0])
        data = numpy.frombuffer(column.buffer("values", inner.start, inner.stop), "uint8")
        return (Text if column.kind == "string" else Ragged)(data, offsets)
    if column.kind == "null" and not slots:
        return numpy.frombuffer(b"", "float64")
    if (numbers := _numbers(column, slots)) is None:
        raise NoView(f"{column.type} in the {column.encoding} encoding is not laid out as an array")
    return numbers


def copied(column: Column, slots: range, path: Path) -> Any:
    """Writable arrays of the column's own dtype, whatever the layout."""
    column, path = column.descend(path)
    nulls = _nulls(column, slots)
    has_nulls = nulls is not None and nulls.any()
    if column.items is not None and not has_nulls:
        return _copied_lists(Column.of(column.file, column.items), column, slots, path)
    if column.items is not None and path:
        lists = _copied_lists(Column.of(column.file, column.items), column, slots, path)
        each = (None if is_null else lists[row] for row, is_null in enumerate(nulls))
        return numpy.fromiter(each, object, len(slots))
    numbers = _bits(column, "values", slots) if column.kind == "bool" else _numbers(column, slots)
    if numbers is not None and not (has_nulls and column.shape is not None):
        if column.kind != "bool":
            numbers = numbers.astype(numbers.dtype if column.logical else column.dtype)
        return numpy.ma.MaskedArray(numbers, nulls) if has_nulls else numbers
    values = column.file.values(column.number, slots, path)
    has_segments = column.kind == "bytes" and Segment in map(type, values)
    is_raw = not (has_nulls or has_segments or column.logical == "pickle")
    if column.kind in ("string", "bytes") and is_raw:
        parts = [it.encode() for it in values] if column.kind == "string" else values
        data = numpy.frombuffer(bytearray().join(parts), "uint8")
        offsets = _running_total([len(part) for part in parts])
        return (Text if column.kind == "string" else Ragged)(data, offsets)
    if column.kind == "tensor" and not has_nulls and len({it.shape for it in values}) == 1:
        if column.dtype == "bfloat16":
            import torch

            return torch.stack(values)
        return numpy.stack(values)
    return numpy.fromiter(values, object, len(values))


def _copied_lists(items: Column, lists: Column, slots: range, path: Path) -> Ragged:
    if slots.step == 1 or len(slots) <= 1:
        offsets, inner = _offsets(lists, slots, items.length)
        return Ragged(copied(items, inner, path), offsets.astype("int64"))
    first, last = sorted((slots[0], slots[-1]))
    spanned = _copied_lists(items, lists, range(first, last + 1), path)
    taken: Ragged = _take(spanned, numpy.arange(slots.start, slots.stop, slots.step) - first)
    return taken


def _take(values: Any, indices: Any) -> Any:
    if not isinstance(values, Ragged):
        return values[indices]
    starts = values.offsets[indices]
    lengths = values.offsets[indices + 1] - starts
    offsets = _running_total(lengths)
    inner = numpy.arange(offsets[-1]) + numpy.repeat(starts - offsets[:-1], lengths)
    return type(values)(_take(values.values, inner), offsets)


def _running_total(lengths: Any) -> Any:
    offsets = numpy.zeros(len(lengths) + 1, "int64")
    offsets[1:] = lengths
    return offsets.cumsum(out=offsets)


def _span(slots: range) -> range:
    """From the least slot to the greatest. Its every `slots.step`-th is `slots`."""
    return range(min(slots[0], slots[-1]), max(slots[0], slots[-1]) + 1) if slots else range(0)


def _bits(column: Column, role: str, slots: range) -> Any:
    span = _span(slots)
    bitmap = numpy.frombuffer(column.buffer(role, span.start // 8, (span.stop + 7) // 8), "uint8")
    bits = numpy.unpackbits(bitmap, bitorder="little").view(bool)
    return bits[span.start % 8 :][: len(span)][:: slots.step].copy()


def _nulls(column: Column, slots: range) -> Any:
    return ~_bits(column, "validity", slots) if "validity" in column.buffers else None


def _numbers(column: Column, slots: range) -> Any:
    """The slots as one array, or None if NumPy has no type for what is stored."""
    dtype = column.stored_dtype
    is_dense = column.kind in ("integer", "float", "number") or column.shape is not None
    if not is_dense or dtype in ("bfloat16", "int128"):
        return None
    if column.logical:
        kind, _, unit = column.logical.removesuffix("]").partition("[")
        if dtype != "int64" or kind not in ("timestamp", "duration"):
            return None
        dtype = f"{'datetime64' if kind == 'timestamp' else 'timedelta64'}[{unit.split(',')[0]}]"
    shape, span = column.shape or (), _span(slots)
    size, width = column.buffers["values"]
    stride = math.prod(shape) * width
    if size != column.length * stride:
        raise Error("the pack is damaged: a column is not of the size of its shape")
    data = column.buffer("values", span.start * stride, span.stop * stride)
    return numpy.frombuffer(data, dtype).reshape(len(span), *shape)[:: slots.step]


def _offsets(column: Column, slots: range, limit: int) -> tuple[Any, range]:
    """The offsets of `slots`, counted from 0, and what they span of `limit` elements."""
    if slots.step != 1 and len(slots) > 1:
        raise NoView("the slice has a step")
    start = slots[0] if slots else 0
    _, width = column.buffers["offsets"]
    data = column.buffer("offsets", start * width, (start + len(slots) + 1) * width)
    offsets = numpy.frombuffer(data, f"<i{width}")
    first, last = int(offsets[0]), int(offsets[-1])
    # NumPy would clamp a bad offset, and give other rows' data.
    if first < 0 or last > limit or (offsets[1:] < offsets[:-1]).any():
        raise Error("the pack is damaged: a column's offsets point outside its data")
    return offsets - first if first else offsets, range(first, last)
