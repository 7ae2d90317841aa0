"""A column of lists or strings, as two arrays."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterator
from typing import Any, SupportsIndex


class Ragged:
    """Row `i` is `values[offsets[i] : offsets[i + 1]]`.

    `offsets` starts at 0. `values` is an array, or for lists of lists another `Ragged`.
    A column of text or bytes compares row by row.
    """

    __slots__ = ("offsets", "values")

    def __init__(self, values: Any, offsets: Any) -> None:
        self.values = values
        self.offsets = offsets

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: SupportsIndex | slice) -> Any:
        if not isinstance(index, slice):
            row = range(len(self))[operator.index(index)]
            return self.values[self.offsets[row] : self.offsets[row + 1]]
        rows = range(len(self))[index]
        if rows.step != 1:
            raise ValueError("a slice of a ragged column has no step")
        offsets = self.offsets[rows.start : rows.start + len(rows) + 1]
        return type(self)(self.values[offsets[0] : offsets[-1]], offsets - offsets[0])

    def __eq__(self, other: object) -> Any:
        if not isinstance(other, bytes) or getattr(self.values, "dtype", None) != "uint8":
            raise TypeError("a column of lists does not compare row by row; compare its `.values`")
        return self._rows_equal(other)

    def __ne__(self, other: object) -> Any:
        return ~(self == other)

    def _rows_equal(self, data: bytes) -> Any:
        import numpy

        is_equal = numpy.diff(self.offsets) == len(data)
        rows = numpy.flatnonzero(is_equal)
        for place, byte in enumerate(data):
            rows = rows[self.values[self.offsets[rows] + place] == byte]
        is_equal[:] = False
        is_equal[rows] = True
        return is_equal

    def __repr__(self) -> str:
        return f"<dspack.Ragged: {len(self):,} rows, {len(self.values):,} values>"


class Text(Ragged):
    """A column of strings, whose `values` are their UTF-8. NumPy sees an array of `str` objects."""

    __slots__ = ()

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice) and getattr(index, "ndim", isinstance(index, list)):
            return self.__array__()[index]
        item = super().__getitem__(index)
        return item if isinstance(item, Text) else str(item.tobytes(), "utf-8")

    def __iter__(self) -> Iterator[str]:
        data = memoryview(self.values)
        return (str(data[a:b], "utf-8") for a, b in itertools.pairwise(self.offsets.tolist()))

    def tolist(self) -> list[str]:
        """The strings."""
        return list(self)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        import numpy

        if copy is False:
            raise ValueError("a text column has no array without a copy; `.values` has its bytes")
        strings = numpy.fromiter(self, object, len(self))
        return strings if dtype is None else strings.astype(dtype)

    def __eq__(self, other: object) -> Any:
        if isinstance(other, str):
            return self._rows_equal(other.encode("utf-8", "surrogatepass"))
        return self.__array__() == _comparable(other)

    def __lt__(self, other: object) -> Any:
        return self.__array__() < _comparable(other)

    def __le__(self, other: object) -> Any:
        return self.__array__() <= _comparable(other)

    def __gt__(self, other: object) -> Any:
        return self.__array__() > _comparable(other)

    def __ge__(self, other: object) -> Any:
        return self.__array__() >= _comparable(other)


def _comparable(other: object) -> Any:
    """NumPy would find text unequal to any number or bytes, and say nothing."""
    import numpy

    array = numpy.asarray(other, object)
    for item in array.flat:
        if not isinstance(item, str | None):
            raise TypeError(f"a text column compares with strings, not with {item!r}")
    return array
