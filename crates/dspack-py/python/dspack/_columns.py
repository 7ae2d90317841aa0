"""Makes NumPy arrays of a column's buffers, which are borrowed from the map or copied."""

from __future__ import annotations

from typing import Any

import numpy

from ._native import Error
from ._ragged import Ragged, Text
from ._values import array_from_bytes


def assemble(
    form: str,
    data: Any,
    shape: list[int],
    step: int,
    offsets: tuple[Any, int] | None,
    nulls: list[int],
) -> Any:
    if form == "objects":
        return numpy.fromiter(data, object, len(data))
    if offsets is not None:
        values = assemble(**data) if form == "lists" else numpy.frombuffer(data, "uint8")
        ragged = (Text if form == "text" else Ragged)(values, _from_zero(*offsets))
        if not nulls:
            return ragged
        lists = numpy.fromiter((ragged[row] for row in range(len(ragged))), object, len(ragged))
        lists[nulls] = None
        return lists
    if form == "bfloat16":
        return array_from_bytes(data, form, tuple(shape))
    numbers = numpy.frombuffer(data, _dtype(form)).reshape(shape)[::step]
    if not nulls:
        return numbers
    mask = numpy.zeros(len(numbers), bool)
    mask[nulls] = True
    return numpy.ma.MaskedArray(numbers, mask)


def _dtype(form: str) -> str:
    kind, _, unit = form.removesuffix("]").partition("[")
    times = {"timestamp": "datetime64", "duration": "timedelta64"}
    return f"{times[kind]}[{unit.split(',')[0]}]" if unit else form


def _from_zero(data: Any, width: int) -> Any:
    offsets = numpy.frombuffer(data, f"<i{width}")
    # NumPy would clamp a bad offset, and give other rows' data.
    if (offsets[1:] < offsets[:-1]).any():
        raise Error("the pack is damaged: a column's offsets point outside its data")
    return offsets - offsets[0] if offsets[0] else offsets
