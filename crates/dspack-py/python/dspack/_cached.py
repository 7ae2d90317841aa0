"""Builds a pack once, however many processes ask for it."""

from __future__ import annotations

import errno
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._claim import building

if TYPE_CHECKING:
    from . import Pack

# The metadata entry that marks a pack as a cache, and says what it was built for.
_STAMP = "dspack.cached"

# These may differ between the processes of one job, which must not rebuild each other's cache.
_UNSTAMPED_OPTIONS = frozenset({"memory", "metadata", "progress", "threads"})


def cached(
    path: str | os.PathLike[str],
    build_rows: Callable[[], Iterable[Any]],
    *,
    version: str | int | None = None,
    **options: Any,
) -> Pack:
    """Opens the pack at `path`, after writing `build_rows()` to it if it is missing or stale.

    Of several processes, one builds and the others wait; if it dies, another takes over. The pack
    is stale if `version` has changed, or an option that shapes the file, such as `key`. `options`
    are those of `write`.

    Raises `FileExistsError` if `path` holds anything that `cached` did not write.
    """
    if not callable(build_rows):
        found = type(build_rows).__name__
        raise TypeError(f"build_rows must be a function that gives the rows, not {found}")
    if not isinstance(version, str | int | None):
        raise TypeError(f"version must be a str or an int, not {type(version).__name__}")
    if "overwrite" in options:
        raise TypeError("cached takes no `overwrite`; change `version` to rebuild")
    options = {name: _repeatable(value) for name, value in options.items()}
    shaping = sorted(item for item in options.items() if item[0] not in _UNSTAMPED_OPTIONS)
    stamp = {"version": version, "options": repr(dict(shaping))}
    target = Path(os.path.realpath(path))

    pack = _open_if_current(target, stamp)
    if pack is None:
        target.parent.mkdir(parents=True, exist_ok=True)
        with building(target):
            pack = _open_if_current(target, stamp)
            if pack is None:
                pack = _build(target, build_rows(), stamp, options)
    return pack


def _repeatable(option: object) -> object:
    """The option in a form whose `repr` is the same in every process."""
    if isinstance(option, set | frozenset):
        return sorted(option, key=repr)
    return list(option) if isinstance(option, Iterator) else option


def _build(path: Path, rows: Iterable[Any], stamp: dict[str, Any], options: dict[str, Any]) -> Pack:
    from . import write

    metadata = {**(options.get("metadata") or {}), _STAMP: stamp}
    is_stale = _open_cache(path) is not None
    if isinstance(rows, Iterator):
        rows = _then_check_owner(rows, path)
    try:
        write(path, rows, **{**options, "metadata": metadata, "overwrite": is_stale})
    except OSError:
        # Where the lock does not reach, another builder may have finished first.
        if _open_if_current(path, stamp) is None:
            raise
    pack = _open_if_current(path, stamp)
    if pack is None:
        raise RuntimeError(f"`{path}` was removed or replaced by another version as it was built")
    return pack


def _then_check_owner(rows: Iterator[Any], path: Path) -> Iterator[Any]:
    """A build may take hours, in which somebody may put a file of their own at `path`."""
    yield from rows
    _open_cache(path)


def _open_if_current(path: Path, stamp: dict[str, Any]) -> Pack | None:
    pack = _open_cache(path)
    return pack if pack is not None and pack.metadata[_STAMP] == stamp else None


def _open_cache(path: Path) -> Pack | None:
    """Returns the cache of any version, or None if there is no file. Raises for any other file."""
    from . import Error, Pack, open

    if not path.exists():
        return None
    why = "it was not written by dspack.cached"
    if path.is_file():
        try:
            pack = open(path)
        except FileNotFoundError:
            return None
        except Error as error:
            why = str(error).splitlines()[0]
        else:
            if isinstance(pack, Pack) and _STAMP in pack.metadata:
                return pack
    message = f"cannot use this file as a cache ({why}); remove it, or choose another path"
    raise FileExistsError(errno.EEXIST, message, str(path))
