"""A pack in memory that has no name, and how it reaches other processes."""

from __future__ import annotations

import os
import sys
import weakref
from typing import Any

from . import _native
from ._native import Error, File

# So many packs get a descriptor each, and free their memory one by one. More go into arenas.
_MOST_SEPARATE = 64
_SMALLEST_ARENA = 4 << 20
# A forkserver takes at most 256 descriptors for one process, and the program may have its own.
_MOST_DESCRIPTORS = 100
# What each process that is being launched has been sent. It keeps those descriptors open.
_sent: weakref.WeakKeyDictionary[Any, list[Store | _Arena]] = weakref.WeakKeyDictionary()
# The size of each store or arena that has a descriptor, oldest first.
_sizes: dict[weakref.ref[Store | _Arena], int] = {}


class _Arena(_native.Arena):
    """Pickles only while a worker is being launched, as a descriptor."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _borrow_arena, (self.capacity, _send(self, self.descriptor))


class Store:
    """Pickles as a descriptor while a worker is being launched, and by value at any other time."""

    #: What must live and travel with the pack: the objects that its rows refer to.
    common: object = None

    def __init__(self, file: File, place: tuple[_Arena, int, int] | None = None) -> None:
        self.file = file
        self._place = place

    @staticmethod
    def owned(file: File) -> Store:
        """For the process that made the file, which may be moved: use the store's `file` after.

        It maps every page, so that the memory counts as its own. Otherwise the kernel reports a
        page as private to the only worker that has read it.
        """
        size = file.size
        sizes = _sizes.copy()
        # Arenas grow with all that is shared, so their number grows only with its logarithm.
        capacity = max(_SMALLEST_ARENA, sum(sizes.values()) // 16)
        if len(sizes) < _MOST_SEPARATE or size > capacity // 2:
            store = Store(file)
            _count(store, size)
        else:
            store = _in_arena(file.to_bytes(), file.content_id, capacity)
        store.file.populate()
        return store

    def own_file(self) -> File:
        """The pack with a descriptor of its own, which one in an arena lacks."""
        return self.file if self._place is None else File.from_bytes(self.file.to_bytes())

    def __reduce__(self) -> tuple[Any, ...]:
        content_id = self.file.content_id
        state = None if self.common is None else {"common": self.common}
        if self.file.descriptor is None or not can_send():
            return _restore, (self.file.to_bytes(), content_id), state
        if self._place is not None:
            return _open_in_arena, (*self._place, content_id), state
        return _borrow, (_send(self, self.file.descriptor), content_id), state


def _count(holder: Store | _Arena, size: int) -> None:
    _sizes[weakref.ref(holder, _sizes.pop)] = size


def _in_arena(data: bytes, content_id: str, capacity: int) -> Store:
    holders = (reference() for reference in reversed(_sizes.copy()))
    arena = next((it for it in holders if isinstance(it, _Arena)), None)
    while arena is None or (start := arena.append(data)) is None:
        arena = _Arena(capacity)
        _count(arena, capacity)
    return _open_in_arena(arena, start, start + len(data), content_id)


def can_send() -> bool:
    """Whether a worker is being launched, and can be given another descriptor."""
    from multiprocessing import context

    launch = context.get_spawning_popen()
    if launch is None:
        return False
    has_room = len(_sent.get(launch, ())) < _MOST_DESCRIPTORS
    return has_room or sys.platform == "win32" or os.path.isdir("/proc/self/fd")


def _send(holder: Store | _Arena, descriptor: int) -> Any:
    """What `_take` makes a descriptor of, in the worker that is being launched."""
    from multiprocessing import context, reduction

    sent = _sent.setdefault(context.get_spawning_popen(), [])
    has_room = len(sent) < _MOST_DESCRIPTORS and holder not in sent
    sent.append(holder)
    if sys.platform == "win32":
        return reduction.DupHandle(descriptor, 0x80000000)
    if has_room:
        return reduction.DupFd(descriptor)
    return f"/proc/{os.getpid()}/fd/{descriptor}"


def _take(sent: Any) -> int:
    if sys.platform != "win32" and isinstance(sent, str):
        # A number that was reused may be a pipe, which would block.
        return os.open(sent, os.O_RDONLY | os.O_NONBLOCK)
    descriptor: int = sent.detach()
    if sys.platform != "win32":
        os.set_inheritable(descriptor, False)
    return descriptor


def _checked(file: File, content_id: str) -> File:
    if file.content_id != content_id:
        raise Error("the shared data that this process was sent is gone, and other data is there")
    return file


def _borrow(sent: Any, content_id: str) -> Store:
    return Store(_checked(File.adopt(_take(sent)), content_id))


def _borrow_arena(capacity: int, sent: Any) -> _Arena:
    return _Arena(capacity, _take(sent))


def _open_in_arena(arena: _Arena, start: int, stop: int, content_id: str) -> Store:
    return Store(_checked(arena.open(start, stop), content_id), (arena, start, stop))


def _restore(data: bytes, content_id: str) -> Store:
    """Stored pickles name this function."""
    return Store.owned(_checked(File.from_bytes(data), content_id))
