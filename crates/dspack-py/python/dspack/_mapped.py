"""A pack whose rows pass through a function as they are read."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, SupportsIndex

from ._arguments import Field
from ._keys import ByKey, Key


class Mapped(Sequence[Any]):
    """What `Pack.map` gives. It pickles if its functions do."""

    def __init__(self, pack: Any, functions: tuple[Callable[[Any], Any], ...]) -> None:
        if not callable(functions[-1]):
            raise TypeError(f"`map` takes a function, not {type(functions[-1]).__name__}")
        self._pack = pack
        self._functions = functions

    def _apply(self, row: Any) -> Any:
        for function in self._functions:
            row = function(row)
        return row

    def __len__(self) -> int:
        return len(self._pack)

    def __getitem__(self, index: SupportsIndex | slice) -> Any:
        if isinstance(index, slice):
            return Mapped(self._pack[index], self._functions)
        return self._apply(self._pack[index])

    def __getitems__(self, indices: Iterable[SupportsIndex]) -> list[Any]:
        return [self._apply(row) for row in self._pack.__getitems__(indices)]

    def __iter__(self) -> Iterator[Any]:
        # A generator, so that a function's own StopIteration or IndexError does not end the pass.
        for row in self._pack:
            yield self._apply(row)

    def map(self, function: Callable[[Any], Any]) -> Mapped:
        """Adds a function after the others."""
        return Mapped(self._pack, (*self._functions, function))

    def subset(
        self, rows: Iterable[SupportsIndex] | None = None, *, keys: Iterable[Key] | None = None
    ) -> Mapped:
        """As `Pack.subset`."""
        return Mapped(self._pack.subset(rows, keys=keys), self._functions)

    def shuffle(self, seed: int = 0) -> Mapped:
        """As `Pack.shuffle`."""
        return Mapped(self._pack.shuffle(seed), self._functions)

    def split(self, *sizes: float, seed: int = 0, by: Field | None = None) -> tuple[Mapped, ...]:
        """As `Pack.split`. `by` is a field of the rows as they are stored."""
        views = self._pack.split(*sizes, seed=seed, by=by)
        return tuple(Mapped(view, self._functions) for view in views)

    @property
    def by_key(self) -> ByKey:
        """The mapped rows by their primary key."""
        return ByKey(self._pack, self)

    def key(self, index: SupportsIndex) -> Key | None:
        """A row's primary key."""
        key: Key | None = self._pack.key(index)
        return key

    def __repr__(self) -> str:
        names = (getattr(it, "__qualname__", None) or repr(it) for it in self._functions)
        return repr(self._pack) + "".join(f".map({name})" for name in names)
