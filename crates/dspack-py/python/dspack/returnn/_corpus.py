"""A dataset's sequences, numbered as RETURNN numbers them and left in their packs."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence, Set
from itertools import accumulate
from operator import index
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

import dspack

_ROWS_PER_READ = 256


class Part(Protocol):
    """The sequences of one source."""

    label: str
    tag_table: dspack.KeyTable | None

    def __len__(self) -> int: ...
    def tag(self, row: int) -> str: ...
    def tags(self, rows: list[int]) -> list[str]: ...
    def sort_lengths(self, rows: list[int]) -> list[int]: ...
    def rows_with_tag(self, tag: str) -> list[int]: ...


P = TypeVar("P", bound=Part)


class Corpus(Generic[P]):
    """Parts end to end, or a subset of their entries, which costs 8 bytes for each one kept."""

    def __init__(self, parts: Sequence[P], subset: NDArray[np.int64] | None = None) -> None:
        self._parts = parts
        self._starts = [0, *accumulate(map(len, parts))]
        self._subset = subset

    def __len__(self) -> int:
        return self._starts[-1] if self._subset is None else len(self._subset)

    def __str__(self) -> str:
        return ", ".join(part.label for part in self._parts)

    def tag(self, number: int) -> str:
        part, row = self.locate(number)
        return part.tag(row)

    def tags(self) -> Iterator[str]:
        return self._scan(lambda part, rows: part.tags(rows))

    def sort_lengths(self) -> NDArray[np.int64]:
        lengths = self._scan(lambda part, rows: part.sort_lengths(rows))
        return np.fromiter(lengths, np.int64, len(self))

    def numbers_of(self, tags: Sequence[str]) -> NDArray[np.int64]:
        """Where each tag is. Of entries with one tag, the last counts."""
        has_tables = all(part.tag_table is not None for part in self._parts)
        # A tag may be sought in every table, so with many parts one scan is less work.
        is_cheap = len(tags) * (len(self._parts) - 1) <= len(self)
        if self._subset is None and has_tables and is_cheap:
            last_first = list(zip(self._starts, self._parts, strict=False))[::-1]
            numbers = np.fromiter((_look_up(tag, last_first) for tag in tags), np.int64, len(tags))
            if (numbers >= 0).all():
                return numbers
        found = dict.fromkeys(tags, -1)
        for number, tag in enumerate(self.tags()):
            if tag in found:
                found[tag] = number
        for tag, number in found.items():
            if number < 0:
                first = f"; its first is {self.tag(0)!r}" if self else ""
                raise KeyError(f"{self} has no sequence {tag!r}{first}")
        return np.fromiter(map(found.__getitem__, tags), np.int64, len(tags))

    def with_tags(self, tags: Set[str]) -> Corpus[P]:
        """The entries that have one of ``tags``, in their order here."""
        is_kept = np.fromiter((tag in tags for tag in self.tags()), np.bool_, len(self))
        return self._take(np.flatnonzero(is_kept))

    def sample(self, count: int, seed: int) -> Corpus[P]:
        """The first ``count`` entries after a shuffle."""
        return self._take(np.random.RandomState(seed).permutation(len(self))[:count])

    def _take(self, numbers: NDArray[np.int64]) -> Corpus[P]:
        subset = numbers.copy() if self._subset is None else self._subset[numbers]
        return Corpus(self._parts, subset)

    def locate(self, number: int) -> tuple[P, int]:
        """The part that holds an entry, and its row there."""
        number, count = index(number), len(self)
        if not -count <= number < count:
            raise IndexError(f"there is no sequence {number} among the {count} of {self}")
        position = number % count if self._subset is None else int(self._subset[number])
        part = bisect_right(self._starts, position) - 1
        return self._parts[part], position - self._starts[part]

    def _scan(self, read: Callable[[P, list[int]], list[Any]]) -> Iterator[Any]:
        """A value for every entry in order, read a few rows at a time."""
        starts = np.array(self._starts)
        for first in range(0, len(self), _ROWS_PER_READ):
            positions = np.arange(first, min(first + _ROWS_PER_READ, len(self)))
            if self._subset is not None:
                positions = self._subset[positions]
            parts = np.searchsorted(starts, positions, side="right") - 1
            rows = positions - starts[parts]
            values = {
                part: iter(read(self._parts[part], rows[parts == part].tolist()))
                for part in set(parts.tolist())
            }
            for part in parts.tolist():
                yield next(values[part])


def primary_table(pack: dspack.Pack, field: str) -> dspack.KeyTable | None:
    """None if the pack was given another key, or none."""
    try:
        table = pack.key_table()
    except KeyError:
        return None
    return table if table.name == field else None


def _look_up(tag: str, parts: Sequence[tuple[int, Part]]) -> int:
    for start, part in parts:
        if rows := part.rows_with_tag(tag):
            return start + rows[-1]
    return -1
