"""Rows of one or more packs: picked, reordered, and joined to those of others."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, SupportsIndex, overload

from . import _native
from ._arguments import Field, field_path
from ._pack import Pack
from ._parts import Names, Parts
from ._schema import no_such_field
from ._store import Store
from ._viewing import Viewing

_How = tuple[Callable[..., "View"], tuple[Any, ...]]


def of_pack(pack: Pack) -> View:
    whole = _native.View.of_file(pack._file)
    parts = Parts(whole, repr(pack.path), pack._origin.mmap, pack._origin.allow_pickle)
    view = whole.slice(pack._window)
    view = view if pack._names is None else view.select(pack._names)
    return View(view, (parts,), (of_pack, (pack,)))


class View(Viewing, Sequence[Any]):
    """What `subset`, `split` and `join` give. It is read as a `Pack` is, and rewrites nothing.

    It pickles as the steps that made it. A worker that is being launched shares its lists of rows.
    """

    __slots__ = ("__weakref__", "_how", "_names", "_primary", "_sides", "_sources", "_view")

    def __init__(self, view: _native.View, sources: tuple[Parts, ...], how: _How) -> None:
        self._view, self._sources, self._how = view, sources, how
        self._names = None if view.selection is None else tuple(view.selection)
        self._primary: _native.ViewTable | None = None
        joined = [tuple(names) for names in view.joined_names]
        added = {name for names in joined for name in names}
        own = None if self._names is None else tuple(it for it in self._names if it not in added)
        #: The fields that are read from each side that gives any. Side 0 gives the row itself.
        self._sides: dict[int, Names] = {0: own, **{n: it for n, it in enumerate(joined) if it}}

    def _as_view(self) -> View:
        return self

    def _slice(self, window: range) -> View:
        step, arguments = self._how
        if step is View._slice and len(window) > 0:
            base: View = arguments[0]
            end = window.stop if window.stop >= 0 else None
            return base._slice(arguments[1][window.start : end : window.step])
        return View(self._view.slice(window), self._sources, (View._slice, (self, window)))

    def _select(self, names: tuple[str, ...]) -> View:
        return View(self._view.select(names), self._sources, (View._select, (self, names)))

    def _shuffle(self, seed: int) -> View:
        return View(self._view.shuffled(seed), self._sources, (View._shuffle, (self, seed)))

    def _split(
        self, sizes: tuple[float, ...], seed: int, by: tuple[str, ...] | None
    ) -> tuple[View, ...]:
        views = enumerate(self._view.split(sizes, seed, by))
        how = (self, sizes, seed, by)
        return tuple(View(it, self._sources, (View._part, (*how, n))) for n, it in views)

    def _part(
        self, sizes: tuple[float, ...], seed: int, by: tuple[str, ...] | None, number: int
    ) -> View:
        return self._split(sizes, seed, by)[number]

    def _take(self, rows: Store) -> View:
        return View(self._view.take(rows.file), self._sources, (View._take, (self, rows)))

    def _attach(self, other: View, names: tuple[str, ...]) -> View:
        view, sources = self._view.attach(other._view, names), self._sources + other._sources
        return View(view, sources, (View._attach, (self, other, names)))

    def __len__(self) -> int:
        return len(self._view)

    @overload
    def __getitem__(self, index: SupportsIndex, /) -> Any: ...
    @overload
    def __getitem__(self, index: slice, /) -> View: ...
    def __getitem__(self, index: SupportsIndex | slice, /) -> Any:
        if isinstance(index, slice):
            return self._slice(range(len(self))[index])
        if len(self._sides) > 1:
            return self._merge([self._read(side, index) for side in self._sides])
        part, row = self._view.locate(0, index)
        return self._sources[0].get(part, self._names)[row]

    def _read(self, side: int, index: SupportsIndex) -> Any:
        part, row = self._view.locate(side, index)
        return self._sources[side].get(part, self._sides[side])[row]

    def __getitems__(self, indices: Iterable[SupportsIndex]) -> list[Any]:
        """The rows at these indices, as a list. Those of one part are read together."""
        listed = indices.tolist() if hasattr(indices, "tolist") else list(indices)
        sides = []
        for side, names in self._sides.items():
            found: list[Any] = [None] * len(listed)
            for part, rows, positions in self._view.group(side, listed):
                read = self._sources[side].get(part, names).__getitems__(rows)
                for position, row in zip(positions, read, strict=True):
                    found[position] = row
            sides.append(found)
        return sides[0] if len(sides) == 1 else [*map(self._merge, zip(*sides, strict=True))]

    def _merge(self, sides: Sequence[Any]) -> dict[Any, Any]:
        row = {} if sides[0] is None else sides[0]
        if not isinstance(row, dict):
            raise TypeError(f"a row is a {type(row).__name__}, to which no field can be joined")
        for fields in sides[1:]:
            row.update(fields or ())
        return row if self._names is None else {it: row[it] for it in self._names if it in row}

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    @property
    def content_id(self) -> str:
        """32 hex digits that tell sets apart by their content. A view has its pack's or set's."""
        return self._view.content_id

    @property
    def metadata(self) -> dict[str, Any]:
        """That of all parts, but not of what is joined. A name with two values raises."""
        return self._view.metadata(self._sources[0][0]._file)

    @property
    def schema(self) -> dict[str, str]:
        """As `Pack.schema`, over all parts. Where they differ, a type reads "int64 | string"."""
        types: dict[str, dict[str, None]] = {name: {} for name in self._names or ()}
        for side, names in self._sides.items():
            for name in names or ():
                types.setdefault(name, {})
            for part in filter(None, self._sources[side]):
                for name, type in part.schema.items():
                    if names is None or name in names:
                        types.setdefault(name, {})[type] = None
        return {
            name: " | ".join(it for it in found if it != "null" or len(found) == 1) or "any"
            for name, found in types.items()
        }

    def _primary_table(self) -> _native.ViewTable:
        if self._primary is None:
            self._primary = self._view.table(None)
        return self._primary

    def select(self, *names: str) -> View:
        """A view whose rows have only these fields, in this order. The others are not read."""
        for name in names:
            if not isinstance(name, str):
                raise TypeError(f"select() takes names of the row's own fields, not {name!r}")
            self._view.require_field(name)
        return self._select(names)

    def column(self, field: Field = (), *, attr: str | None = None, copy: bool = False) -> Any:
        """As `Pack.column`. Only consecutive rows of one part can be had without `copy=True`."""
        from ._gather import column

        side, path = self._side_of(field)
        if path:
            self._view.require_field(path[0])
        return column(self, side, path, attr, copy)

    def view(self, index: SupportsIndex, field: Field = ()) -> Any:
        """As `Pack.view`."""
        return self._in_part(Pack.view, index, field, None)

    def read(
        self,
        index: SupportsIndex,
        field: Field = (),
        start: SupportsIndex | None = None,
        stop: SupportsIndex | None = None,
    ) -> Any:
        """As `Pack.read`."""
        return self._in_part(Pack.read, index, field, None, start, stop)

    def attributes(self, index: SupportsIndex, field: Field = ()) -> dict[str, int]:
        """As `Pack.attributes`."""
        found: dict[str, int] = self._in_part(Pack.attributes, index, field, {})
        return found

    def _side_of(self, field: Field) -> tuple[int, tuple[str, ...]]:
        path = field_path(field)
        for side, names in reversed(self._sides.items()):
            if (names is None and (path or len(self._sides) == 1)) or (
                path and path[0] in (names or ())
            ):
                return side, path
        raise no_such_field(path[0] if path else "", list(self.schema))

    def _resolve(self, index: SupportsIndex, field: Field) -> tuple[Pack, int]:
        """The part that has a row's field, and the row there."""
        side, _ = self._side_of(field)
        part, row = self._view.locate(side, index)
        return self._sources[side].get(part), row

    def _in_part(
        self,
        method: Callable[..., Any],
        index: SupportsIndex,
        field: Field,
        absent: Any,
        *more: Any,
    ) -> Any:
        pack, row = self._resolve(index, field)
        try:
            return method(pack, row, field, *more)
        except KeyError:
            from ._gather import some_part_has

            side, path = self._side_of(field)
            if not some_part_has(self._sources[side], path):
                raise
            return absent

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Arrow's PyCapsule interface. It needs pyarrow, which gives the parts one schema."""
        from ._gather_arrow import reader

        return reader(self).__arrow_c_stream__()

    def __arrow_c_schema__(self) -> object:
        from ._gather_arrow import reader

        return reader(self).schema.__arrow_c_schema__()

    def __reduce__(self) -> tuple[Any, ...]:
        return self._how

    def __copy__(self) -> View:
        return self

    def __deepcopy__(self, memo: object) -> View:
        return self

    def __repr__(self) -> str:
        labels = " joined to ".join(self._sources[side].label for side in self._sides)
        fields = "" if self._names is None else f", fields {list(self._names)}"
        return f"<dspack.View of {labels}: {len(self):,} rows{fields}>"
