"""How `share` pickles: a tensor without the rest of its storage, and a common object once.

An object that several items refer to goes into a table beside the items, under its digest. Their
pickles hold only that digest.
"""

from __future__ import annotations

import hashlib
import io
import pickle
import sys
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ._native import Error, Repeats

_MOST_NESTED = 8


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        torch = sys.modules.get("torch")
        if torch is None or not isinstance(value, torch.Tensor) or not _is_view(value, torch):
            return NotImplemented
        copy = value.detach().clone()
        if type(copy) is not type(value):
            copy = copy.as_subclass(type(value))
        copy.requires_grad_(value.requires_grad)
        vars(copy).update(vars(value))
        return copy.__reduce_ex__(pickle.HIGHEST_PROTOCOL)


def _is_view(tensor: Any, torch: Any) -> bool:
    """Whether its storage, which torch pickles whole, is larger than the tensor."""
    is_dense = tensor.layout == torch.strided and not tensor.is_nested
    return is_dense and tensor.untyped_storage().nbytes() > tensor.numel() * tensor.element_size()


def dumps(value: object) -> bytes:
    if "torch" not in sys.modules:
        return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    buffer = io.BytesIO()
    _Pickler(buffer, pickle.HIGHEST_PROTOCOL).dump(value)
    return buffer.getvalue()


class Linker:
    """Replaces the common objects in the items of one `share` by references."""

    def __init__(self) -> None:
        #: The pickles of the common objects, by their digest.
        self.table: dict[bytes, bytes] = {}
        self._repeats = Repeats()
        # These go by an object's id.
        self._common: dict[int, object] = {}
        self._digests: dict[int, bytes] = {}
        self._hashes: dict[int, int] = {}
        self._unchanged: set[int] = set()
        self._being_stored: list[int] = []
        self._may_change = True

    def survey(self, items: Iterable[object]) -> bool:
        """Looks ahead at items that cannot change meanwhile. False if nothing is common."""
        self._may_change = False
        self._repeats.survey(items, self._accept)
        return bool(self._common)

    def link(self, item: object) -> object:
        found = self._repeats.find(item, self._accept)
        if found is None:
            return item
        self._unchanged.clear()
        return self._replace(item, found)

    def _accept(self, value: object) -> bool:
        try:
            data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        except Exception:
            # The item may pickle all the same, without this part.
            return False
        if len(data) < Repeats.LARGE:
            return False
        self._common[id(value)] = value
        self._hashes[id(value)] = hash(data)
        return True

    def _replace(self, value: Any, found: set[int]) -> object:
        """Lists, tuples and dicts are rebuilt around the references, so that they keep columns."""
        if id(value) not in found:
            return value
        kind = type(value)
        if kind not in (dict, list, tuple) or self._is_common(value):
            return _Linked(self, value)
        # Taking it out of `found` meanwhile ends a cycle.
        found.remove(id(value))
        if kind is dict:
            copy: object = {key: self._replace(part, found) for key, part in value.items()}
        else:
            copy = kind(self._replace(part, found) for part in value)
        found.add(id(value))
        return copy

    def _is_common(self, value: object) -> bool:
        if id(value) not in self._common:
            return False
        # A generator may yield one object again and again, and change it in between.
        if self._may_change and id(value) not in self._unchanged:
            if hash(pickle.dumps(value, pickle.HIGHEST_PROTOCOL)) != self._hashes[id(value)]:
                self._repeats.mark_changing(id(value))
                self._digests.pop(id(value), None)
                del self._common[id(value)]
                return False
            self._unchanged.add(id(value))
        return True

    def dumps(self, value: object) -> bytes:
        """Pickles with a digest in place of each common object."""
        buffer = io.BytesIO()
        _LinkingPickler(buffer, self._digest).dump(value)
        return buffer.getvalue()

    def _digest(self, value: object) -> bytes | None:
        """Puts a common object into the table. None for one that stays in the current pickle."""
        if not self._is_common(value) or self._being_stored[-1:] == [id(value)]:
            return None
        if id(value) in self._digests:
            return self._digests[id(value)]
        if id(value) in self._being_stored or len(self._being_stored) > _MOST_NESTED:
            raise _Entangled
        self._being_stored.append(id(value))
        try:
            data = self.dumps(value)
        except _Entangled:
            data = dumps(value)
        finally:
            self._being_stored.pop()
        digest = self._digests[id(value)] = hashlib.sha256(data).digest()[:16]
        self.table[digest] = data
        return digest


class _Entangled(Exception):
    """Common objects form a cycle or a long chain, so the innermost is pickled with no digests."""


class _LinkingPickler(_Pickler):
    def __init__(self, buffer: io.BytesIO, digest: Callable[[object], bytes | None]) -> None:
        super().__init__(buffer, pickle.HIGHEST_PROTOCOL)
        self._digest = digest

    def persistent_id(self, value: object) -> bytes | None:
        return self._digest(value)


class _Linked:
    """Stands for a value that is common, or holds one that is, while an item is written."""

    def __init__(self, linker: Linker, value: object) -> None:
        self._linker = linker
        self._value = value

    def __reduce__(self) -> tuple[Any, ...]:
        data = self._linker.dumps(self._value)
        return _load, (next(iter(self._linker.table), b""), data)


class Table:
    """The common objects of one `share`. Its items find it here for as long as it lives."""

    def __init__(self, pickles: Mapping[bytes, bytes]) -> None:
        self.pickles = pickles
        # A random name would be unique, but equal items would then give different packs.
        self._namesakes = _tables.setdefault(next(iter(pickles)), _Namesakes())
        self._namesakes.append(weakref.ref(self, self._namesakes.remove))

    def __reduce__(self) -> tuple[Any, ...]:
        return Table, (self.pickles,)


class _Namesakes(list[weakref.ref[Table]]):
    """The live tables that have the same first digest."""


_tables: weakref.WeakValueDictionary[bytes, _Namesakes] = weakref.WeakValueDictionary()


class _LinkedUnpickler(pickle.Unpickler):
    def __init__(self, data: bytes, name: bytes, loaded: dict[bytes, object]) -> None:
        super().__init__(io.BytesIO(data))
        self._name = name
        self._loaded = loaded

    def persistent_load(self, digest: bytes) -> object:
        if digest not in self._loaded:
            data = _find(self._name, digest)
            self._loaded[digest] = _LinkedUnpickler(data, self._name, self._loaded).load()
        return self._loaded[digest]


def _find(name: bytes, digest: bytes) -> bytes:
    for reference in _tables.get(name, [])[:]:
        if (table := reference()) is not None and (data := table.pickles.get(digest)):
            return data
    raise Error("this item refers to an object of a `share` that this process does not have")


def _load(name: bytes, data: bytes) -> object:
    """Stored pickles name this function, and `Table`."""
    return _LinkedUnpickler(data, name, {}).load()
