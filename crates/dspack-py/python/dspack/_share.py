"""Moves a list or a dict into memory that all workers share."""

from __future__ import annotations

import itertools
import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import (
    Callable,
    ItemsView,
    Iterable,
    Iterator,
    Mapping,
    MappingView,
    Sequence,
    ValuesView,
)
from typing import TYPE_CHECKING, Any, NoReturn, SupportsIndex, TypeVar, overload

from . import _native
from ._stable_hash import stable_hash
from ._store import Store

if TYPE_CHECKING:
    from ._pickles import Linker

K = TypeVar("K")
V = TypeVar("V")

_PLAIN_KEYS = (str, int, bytes)
_REPR_ITEMS = 3
# Iterating over these runs none of the user's code, so they can be looked through twice.
_FIXED_SEQUENCES: tuple[type, ...] = (list, tuple, deque, type({}.values()))
_FIXED_MAPPINGS = (dict, defaultdict, OrderedDict)


@overload
def share(data: Mapping[K, V]) -> SharedDict[K, V]: ...  # type: ignore[overload-overlap]
@overload
def share(data: Iterable[V]) -> SharedList[V]: ...
def share(data: Iterable[Any]) -> SharedList[Any] | SharedDict[Any, Any]:
    """A read-only copy of a list, a generator or a dict that costs workers no memory.

    Items may be anything that pickles, and keep their values, types and order. Each read makes a
    new object, so changing one does not change what is shared.
    """
    if isinstance(data, SharedList | SharedDict):
        return data
    from ._pickles import Linker

    linker = Linker()
    if isinstance(data, Mapping):
        if type(data) in _FIXED_MAPPINGS and not linker.survey(data.values()):
            entries = (_entry(key, value) for key, value in data.items())
        else:
            entries = (_entry(key, linker.link(value)) for key, value in data.items())
        return SharedDict(_stored(entries, "hash", _pickled_entry, linker))
    numpy = sys.modules.get("numpy")
    is_array = numpy is not None and isinstance(data, numpy.ndarray)
    is_ordered = is_array or isinstance(data, Sequence | Iterator | MappingView)
    if not is_ordered or isinstance(data, str | bytes | bytearray):
        raise TypeError(
            f"share() takes a list, a tuple, a generator or a dict, not a {type(data).__name__}; "
            "`share(iter(x))` makes a list of what iterating over x gives"
        )
    if type(data) not in _FIXED_SEQUENCES or linker.survey(data):
        data = map(linker.link, data)
    store = _stored(data, None, _Pickled, linker)
    return SharedList(store, range(store.file.row_count))


def _stored(
    rows: Iterable[Any], index: str | None, fallback: Callable[[Any], object], linker: Linker
) -> Store:
    from ._pickles import Table

    store = Store.owned(_native.write_to_memory(rows, index, fallback))
    if linker.table:
        entries = itertools.starmap(_entry, linker.table.items())
        pickles = Store.owned(_native.write_to_memory(entries, "hash", _pickled_entry))
        store.common = Table(SharedDict(pickles))
    return store


class _Pickled:
    """Has a value pickled whole, which copes with cycles and any depth."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __reduce__(self) -> tuple[Any, ...]:
        return _same, (self.value,)


def _same(value: V) -> V:
    return value


def _entry(key: object, value: object) -> dict[str, object]:
    if type(key) not in _PLAIN_KEYS:
        _refuse_unfindable(key)
    return {"hash": stable_hash(key), "key": key, "value": value}


def _refuse_unfindable(key: object) -> None:
    if isinstance(key, tuple):
        for part in key:
            if type(part) not in _PLAIN_KEYS:
                _refuse_unfindable(part)
    elif key is not None and type(key).__eq__ is object.__eq__:
        import pickle

        if pickle.loads(pickle.dumps(key)) is not key:
            raise TypeError(
                f"the key {key!r} compares by identity, so no copy of it could be found; "
                "give its class `__eq__` and `__hash__`"
            )


def _pickled_entry(entry: dict[str, object]) -> dict[str, object]:
    return {**entry, "key": _Pickled(entry["key"]), "value": _Pickled(entry["value"])}


def _refuse_change(self: object, *args: object, **kwargs: object) -> NoReturn:
    kind = "dict" if isinstance(self, Mapping) else "list"
    raise TypeError(
        f"a shared {kind} cannot be changed, since every worker reads the same memory; "
        f"make changes before `dspack.share`, or to a copy from `{kind}(shared)`"
    )


class SharedList(_native.Rows, Sequence[V]):
    """What `share` makes of a list. A slice is a view."""

    __slots__ = ("__weakref__", "_store", "_window")
    _store: Store
    _window: range

    def __new__(cls, store: Store, window: range) -> SharedList[V]:
        self = super().__new__(cls, _native.View.of_file(store.file).slice(window))
        self._store, self._window = store, window
        return self

    if TYPE_CHECKING:

        @overload
        def __getitem__(self, index: SupportsIndex, /) -> V: ...
        @overload
        def __getitem__(self, index: slice, /) -> SharedList[V]: ...
        def __getitem__(self, index: SupportsIndex | slice, /) -> Any: ...

    def _slice(self, part: slice) -> SharedList[V]:
        return SharedList(self._store, self._window[part])

    def __iter__(self) -> Iterator[V]:
        return map(self.__getitem__, range(len(self)))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, list | tuple | SharedList):
            return NotImplemented
        return len(self) == len(other) and all(a == b for a, b in zip(self, other, strict=True))

    __setitem__ = __delitem__ = __iadd__ = __imul__ = _refuse_change
    append = clear = extend = insert = pop = remove = reverse = sort = _refuse_change

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedList, (self._store, self._window)

    def __deepcopy__(self, memo: object) -> SharedList[V]:
        return self

    def __repr__(self) -> str:
        return f"<dspack.SharedList of {len(self):,}: [{_preview(map(_short, self), len(self))}]>"


class SharedDict(Mapping[K, V]):
    """What `share` makes of a dict. It keeps the dict's order, and its idea of equal keys."""

    __slots__ = ("__weakref__", "_keys", "_rows_with_hash", "_store", "_values")

    def __init__(self, store: Store) -> None:
        view = _native.View.of_file(store.file)
        self._store = store
        self._keys = _native.Rows(view, "key")
        self._values = _native.Rows(view, "value")
        self._rows_with_hash = _native.Table(view, ("hash",)).rows

    def _find(self, key: object) -> int | None:
        hash(key)  # An unhashable key is a TypeError, as for a dict.
        for row in self._rows_with_hash(stable_hash(key)):
            if self._keys[row] == key:
                return row
        return None

    def __getitem__(self, key: K) -> V:
        row = self._find(key)
        if row is None:
            raise KeyError(key)
        value: V = self._values[row]
        return value

    def __contains__(self, key: object) -> bool:
        return self._find(key) is not None

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[K]:
        return map(self._keys.__getitem__, range(len(self)))

    def __reversed__(self) -> Iterator[K]:
        return map(self._keys.__getitem__, reversed(range(len(self))))

    def values(self) -> ValuesView[V]:
        return _Values(self)

    def items(self) -> ItemsView[K, V]:
        return _Items(self)

    __setitem__ = __delitem__ = __ior__ = _refuse_change
    clear = pop = popitem = setdefault = update = _refuse_change

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedDict, (self._store,)

    def __deepcopy__(self, memo: object) -> SharedDict[K, V]:
        return self

    def __repr__(self) -> str:
        entries = (f"{_short(key)}: {_short(value)}" for key, value in self.items())
        return f"<dspack.SharedDict of {len(self):,}: {{{_preview(entries, len(self))}}}>"


class _Values(ValuesView[Any]):
    """Reads in order, with no lookups."""

    _mapping: SharedDict[Any, Any]

    def __iter__(self) -> Iterator[Any]:
        return map(self._mapping._values.__getitem__, range(len(self)))


class _Items(ItemsView[Any, Any]):
    _mapping: SharedDict[Any, Any]

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        return zip(self._mapping, self._mapping.values(), strict=True)


def _short(value: object) -> str:
    import reprlib

    return reprlib.repr(value)


def _preview(items: Iterator[str], count: int) -> str:
    shown = [next(items) for _ in range(min(count, _REPR_ITEMS))]
    return ", ".join(shown + ["..."] * (count > _REPR_ITEMS))
