"""The methods that find keys and make views, which packs, sets and views all have."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, SupportsIndex

from ._arguments import Field, OnDuplicate, Path, absolute, field_path, require_text
from ._keys import ByKey, Key, KeyTable
from ._mapped import Mapped
from ._store import Store

if TYPE_CHECKING:
    from ._pack import Pack
    from ._view import View


class Viewing:
    __slots__ = ()

    def _as_view(self) -> View:
        raise NotImplementedError

    @property
    def by_key(self: Any) -> ByKey:
        """A mapping from the primary key to the row."""
        return ByKey(self, self)

    def key(self: Any, index: SupportsIndex) -> Key | None:
        """A row's primary key, or None if it has none."""
        key: Key | None = self._primary_table().key_of(index)
        return key

    def key_table(self: Any, field: Field | None = None) -> KeyTable:
        """The table of a field that was made a key or an index; by default the primary key's."""
        return KeyTable(self, None if field is None else field_path(field))

    def map(self: Any, function: Callable[[Any], Any]) -> Mapped:
        """A view whose rows pass through `function` as they are read."""
        return Mapped(self, (function,))

    def subset(
        self, rows: Iterable[SupportsIndex] | None = None, *, keys: Iterable[Key] | None = None
    ) -> View:
        """A view of the rows with these indices or these `keys`, in that order. They may repeat.

        `rows` may also be a mask, with a boolean for each row.
        """
        given, view = rows if keys is None else keys, self._as_view()
        if given is None or (rows is not None and keys is not None):
            raise TypeError("subset() takes either indices or a mask, or else `keys=`")
        if isinstance(given, set | frozenset):
            raise TypeError("a set's order may differ between processes; pass `sorted(...)` of it")
        if isinstance(given, str | bytes) or not isinstance(given, Iterable):
            raise TypeError(f"subset() takes a list or an array, not {given!r}")
        if keys is not None:
            return view._take(Store.owned(view._view.list_keys(keys)))
        return view._take(Store.owned(view._view.list_rows(_indices(given, len(view)))))

    def shuffle(self, seed: int = 0) -> View:
        """All rows, in an order that follows from the seed and their number. It holds no list."""
        return self._as_view()._shuffle(_seed(seed))

    def split(self, *sizes: float, seed: int = 0, by: Field | None = None) -> tuple[View, ...]:
        """Holds out rows at random: `train, validation = pack.split(0.05)`.

        Each size is a fraction or a number of the rows, and the first view has the rest. A row goes
        by a hash of its primary key, or else of its index, so a fraction keeps it on its side as
        rows are added. With `by`, rows that have one value in that field go, and count, as one.
        """
        if not sizes:
            raise TypeError("split() takes the size of each part to hold out, such as 0.05 or 1000")
        path = None if by is None else field_path(by)
        return self._as_view()._split(tuple(map(_size, sizes)), _seed(seed), path)

    def join(
        self,
        other: Pack | View,
        *,
        on: Field | None = None,
        missing: Literal["fail", "drop"] = "fail",
    ) -> View:
        """A view whose rows also have the fields of the row in `other` that has their key.

        `on` is a field to look up instead of the row's own primary key. Every row is matched now:
        one that has no match is an error, or with `missing="drop"` is left out.
        """
        if not isinstance(other, Viewing):
            raise TypeError(f"join() takes a pack, a set or a view, not {type(other).__name__}")
        if missing not in ("fail", "drop"):
            raise ValueError(f"`missing` is 'fail' or 'drop', not {missing!r}")
        own, theirs = self._as_view(), other._as_view()
        path = None if on is None else field_path(on)
        names, kept, matches = own._view.match_rows(theirs._view, path, missing == "drop")
        own = own if kept is None else own._take(Store.owned(kept))
        return own._attach(theirs._take(Store.owned(matches)), tuple(names))

    def save(
        self,
        path: Path,
        *,
        on_duplicate: OnDuplicate | None = None,
        drop_metadata: bool = False,
        overwrite: bool = False,
    ) -> Pack:
        """Writes these rows as a new pack, with their types, keys and metadata, and opens it."""
        from ._pack import open

        require_text(on_duplicate=on_duplicate)
        output, view = absolute(path), self._as_view()
        view._view.save(output, on_duplicate, bool(drop_metadata), bool(overwrite))
        return open(output, allow_pickle=all(it.allow_pickle for it in view._sources))


def _seed(seed: int) -> int:
    if not 0 <= operator.index(seed) < 2**64:
        raise ValueError(f"`seed` is from 0 to below 2**64, not {seed}")
    return operator.index(seed)


def _size(size: Any) -> float:
    if isinstance(size, bool) or not isinstance(size, numbers.Real):
        raise TypeError(f"a size is a number of rows or a fraction, not {size!r}")
    if isinstance(size, numbers.Integral) and int(size) >= 0:
        return int(size)
    if not 0 <= float(size) < 1:
        raise ValueError(f"a size is a number of rows, or a fraction below 1, not {size}")
    return float(size)


def _indices(rows: Iterable[Any], count: int) -> bytes:
    """As int64 from 0 up."""
    import numpy

    if numpy.ma.is_masked(rows):
        raise ValueError("the array has masked values; decide on them with `.filled(False)`")
    is_array = hasattr(rows, "__array__") or isinstance(rows, Sequence)
    array = numpy.asarray(rows if is_array else list(rows))
    if array.ndim != 1:
        raise ValueError(f"indices or a mask have one axis, not the shape {array.shape}")
    if array.dtype == bool:
        if len(array) != count:
            raise ValueError(f"the mask has {len(array):,} values for {count:,} rows")
        array = numpy.flatnonzero(array)
    if not array.size:
        return b""
    if array.dtype.kind not in "iu":
        raise TypeError(f"indices are integers, not {array.dtype}; `keys=` picks rows by key")
    for index in (int(array.min()), int(array.max())):
        if not -count <= index < count:
            raise IndexError(f"index {index} is out of range for {count} rows")
    return bytes((array.astype("int64") % count).data)
