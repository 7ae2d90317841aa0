"""Opens one pack."""

from __future__ import annotations

from . import _native
from ._arguments import Path, absolute
from ._view import Pack


def open(path: Path) -> Pack:
    """One file, whatever its name. `dspack.open` also takes sets."""
    return Pack(_native.View.open(absolute(path), is_pack=True))


def _reopen(
    origin: tuple[str, bool, bool], content_id: str, window: range, names: tuple[str, ...] | None
) -> Pack:
    """Stored pickles of samplers and of shared lists that hold a pack name this function."""
    path, mmap, allow_pickle = origin
    view = _native.View.open(path, is_pack=True, mmap=mmap, allow_pickle=allow_pickle)
    if view.content_id != content_id:
        raise _native.Error(f"{path!r} is not the pack that was pickled; put the old file back")
    view = view.slice(window)
    return Pack(view if names is None else view.select(names))
