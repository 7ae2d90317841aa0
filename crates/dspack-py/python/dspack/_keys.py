"""Finds rows by key. The tables are searched in the file, and nothing is loaded."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from . import _native

Key: TypeAlias = "str | bytes | int"


class KeyTable:
    """The rows of a pack, sorted by one field. Its results are indices into that pack or view.

    Integers sort before strings, and strings before bytes. Strings sort by their UTF-8.
    """

    def __init__(self, pack: _native.Rows, path: tuple[str, ...] | None) -> None:
        self._pack = pack
        self._path = path
        self._table = _native.Table(pack._view, path)

    @property
    def name(self) -> str:
        """The key field."""
        return self._table.name

    def rows(self, key: Key) -> list[int]:
        """The rows that have this key, in ascending order."""
        return self._table.rows(key)

    def prefix(self, prefix: str | bytes) -> list[int]:
        """The rows whose key starts with `prefix`, in key order."""
        return self._table.prefix(prefix)

    def range(self, start: Key | None = None, stop: Key | None = None) -> list[int]:
        """The rows with `start <= key < stop`, in key order. None leaves that end open."""
        return self._table.range(start, stop)

    def keys(self) -> Iterator[Key]:
        """Each key once, in the order of the rows."""
        return self._table.keys()

    def __contains__(self, key: object) -> bool:
        return self._table.find(key) is not None

    def __len__(self) -> int:
        """The number of different keys. On a view or a set it takes a pass over the rows."""
        known = self._table.distinct_keys
        return sum(1 for _ in self.keys()) if known is None else known

    def __reduce__(self) -> tuple[Any, ...]:
        return KeyTable, (self._pack, self._path)

    def __repr__(self) -> str:
        return f"<dspack.KeyTable {self.name!r} of {getattr(self._pack, 'path', self._pack)!r}>"


class ByKey(_native.Lookup, Mapping["Key", Any]):
    """The rows by their primary key. It iterates in the order of the rows."""

    __slots__ = ("_pack",)
    _pack: _native.Rows

    def __new__(cls, pack: _native.Rows, rows: Sequence[Any]) -> ByKey:
        self = super().__new__(cls, _native.Table(pack._view, None), rows)
        self._pack = pack
        return self

    def __contains__(self, key: object) -> bool:
        return self._table.find(key) is not None

    def __iter__(self) -> Iterator[Key]:
        return self._table.keys()

    def __len__(self) -> int:
        return len(KeyTable(self._pack, None))

    def __reduce__(self) -> tuple[Any, ...]:
        return ByKey, (self._pack, self._rows)

    def __repr__(self) -> str:
        return f"<dspack.ByKey {self._table.name!r} of {self._rows!r}>"
