"""What an object costs a forked worker that reads it."""

from __future__ import annotations

import gc
import types
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from .. import _native
from .._share import SharedDict
from . import _objects as objects
from ._objects import Part, of_type

PAGE = 4096
# Python allocates up to this size from pools, each of which holds blocks of one size.
POOLED = 512
# A tensor's Python object, and the C++ ones whose counts change when it is used.
_TENSOR = 512
_HAS_GC, _HAS_MANAGED_DICT = 1 << 14, 1 << 4
_ARROW_DATA = ("Table", "RecordBatch", "ChunkedArray", "Array")


class Kind(Enum):
    SCALAR = auto()
    CONTAINER = auto()
    ARRAY = auto()
    TENSOR = auto()
    ARROW = auto()
    # Packs, sets, views and what `share` makes.
    FREE = auto()
    # Classes, modules and frames lead to the whole program.
    CODE = auto()
    OTHER = auto()


@dataclass(frozen=True, slots=True)
class Layout:
    """What all objects of one type have in common."""

    kind: Kind
    base: Any
    # What the interpreter keeps in front of each object.
    header: int
    size: int
    is_plain: bool


def rounded(size: int) -> int:
    """As the allocators round it."""
    return (size + (15 if size <= POOLED else 23)) & ~15


class Forked:
    """A page is copied when a reference count in it changes. Buffers that hold none stay shared."""

    def __init__(self) -> None:
        self._layouts: dict[int, Layout] = {}
        self._ndarray: Any = objects.library_class("numpy", "ndarray")
        code = (type, types.ModuleType, types.FrameType, types.CodeType)
        self._kinds = [
            (Kind.FREE, (_native.Rows, SharedDict)),
            (Kind.CODE, code),
            (Kind.ARRAY, (self._ndarray,)),
            (Kind.TENSOR, (objects.library_class("torch", "Tensor"),)),
            (Kind.ARROW, tuple(objects.library_class("pyarrow", it) for it in _ARROW_DATA)),
            (Kind.CONTAINER, objects.CONTAINERS),
            (Kind.SCALAR, (*objects.SCALARS, type(None))),
        ]

    def layout(self, obj: object) -> Layout:
        found = self._layouts.get(id(type(obj)))
        if found is None:
            cls = type(obj)
            kind = next((it for it, of in self._kinds if objects.is_a(obj, *of)), Kind.OTHER)
            flags, base = of_type(cls, "__flags__"), objects.built_in_base(cls)
            header = 16 * bool(flags & _HAS_GC) + 16 * bool(flags & _HAS_MANAGED_DICT)
            found = Layout(kind, base, header, of_type(cls, "__basicsize__"), cls is base)
            self._layouts[id(cls)] = found
        return found

    def sizes(self, obj: Any) -> tuple[int, int]:
        """The block that holds the reference count, and the buffer that the object has besides."""
        layout = self.layout(obj)
        if layout.base is not None:
            size = layout.base.__sizeof__(obj)
            if layout.base in (str, bytes, int, tuple):
                return rounded(layout.header + size), 0
            return rounded(layout.header + layout.size), rounded(max(size - layout.size, 0))
        if layout.kind is Kind.CODE:
            return 0, 0
        return (_TENSOR if layout.kind is Kind.TENSOR else rounded(layout.header + layout.size)), 0

    def bytes_of(self, blocks: dict[tuple[int, int], float]) -> float:
        """The cost of so many objects of each of `sizes`."""
        written: dict[int, float] = {}
        unwritten: dict[int, float] = {}
        for (block, buffer), count in blocks.items():
            written[block] = written.get(block, 0) + count
            unwritten[buffer] = unwritten.get(buffer, 0) + count
        total = 0.0
        for size, count in written.items():
            # A small buffer is copied along with any object that lies in the same page.
            neighbours = unwritten.get(size, 0) if 0 < size <= POOLED else 0
            spared = (neighbours / (count + neighbours)) ** (PAGE / size) if neighbours else 0
            total += min(size, PAGE) * (count + neighbours) * (1 - spared)
        return total

    def is_rebuilt(self, obj: object) -> bool:
        """Whether every reference to the object gets a copy of its own."""
        return False

    def plain_array(self, array: Any) -> Any:
        return self._ndarray.view(array, self._ndarray)

    def items(self, obj: Any) -> tuple[int, Iterable[Any]]:
        """The references in a container or in an array of objects."""
        layout = self.layout(obj)
        if layout.kind is Kind.CONTAINER:
            return objects.items(obj, layout.base)
        if layout.kind is Kind.ARRAY and (array := self.plain_array(obj)).dtype.kind == "O":
            return array.size, array.flat
        return 0, ()

    def parts(self, obj: Any) -> tuple[list[Part], str | None]:
        """What the object refers to, items aside; and why it cannot reach a worker, if so."""
        layout = self.layout(obj)
        if layout.is_plain or layout.kind not in (Kind.OTHER, Kind.CONTAINER):
            return [], None
        parts = objects.native_parts(obj) + objects.dotted(objects.attributes(obj))
        if not parts and layout.kind is Kind.OTHER:
            parts = [("", it) for it in gc.get_referents(obj)]
        return parts, None

    def references(self, obj: Any, is_one_of_many: bool) -> tuple[list[Any], str | None]:
        """As `parts`, without names."""
        if self.layout(obj).kind is Kind.OTHER and type(obj) is not types.FunctionType:
            # Asking for the attributes would make the interpreter build a dict for the object.
            return gc.get_referents(obj), None
        return [part for _, part in Forked.parts(self, obj)[0]], None

    def runs_code_for(self, obj: object) -> bool:
        """Whether `references` calls a method of the object's."""
        return False
