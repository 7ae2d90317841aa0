"""Reports the calls by which a builder learns something, and which raise no audit event."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any

Listener = Callable[[str, tuple[Any, ...]], None]

# `exists` and `getsize` call `stat`, and `resolve` and `realpath` call `readlink`.
_EVENT_OF = {"stat": "os.stat", "access": "os.stat", "readlink": "os.readlink"}
_FEATURES = (
    os.supports_dir_fd,
    os.supports_effective_ids,
    os.supports_fd,
    os.supports_follow_symlinks,
)


class StandIns:
    """Take the place of functions of `os` during a build."""

    def __init__(self, listener: Listener) -> None:
        variables = type(os.environ)
        lookup = variables.__getitem__
        names = variables.__iter__

        def variable(self: Any, name: Any) -> Any:
            if isinstance(name, str | bytes):
                listener("os.environ", (name,))
            return lookup(self, name)

        def all_variables(self: Any) -> Any:
            listener("os.environ", (None,))
            return names(self)

        #: An object, the name of its attribute, the original and the stand-in.
        self._places: list[tuple[Any, str, Any, Any]] = [
            (variables, "__getitem__", lookup, variable),
            (variables, "__iter__", names, all_variables),
        ]
        for name, event in _EVENT_OF.items():
            original = getattr(os, name)
            stand_in = _reporting(original, event, listener)
            self._places.append((os, name, original, stand_in))
            for functions in _FEATURES:
                if original in functions:
                    functions.add(stand_in)

    def install(self) -> None:
        for owner, name, _, stand_in in self._places:
            setattr(owner, name, stand_in)

    def remove(self) -> None:
        for owner, name, original, _ in self._places:
            setattr(owner, name, original)


def _reporting(original: Callable[..., Any], event: str, listener: Listener) -> Callable[..., Any]:
    @functools.wraps(original)
    def stand_in(path: Any, *arguments: Any, **options: Any) -> Any:
        if isinstance(path, str | bytes | os.PathLike) and options.get("dir_fd") is None:
            listener(event, (path,))
        return original(path, *arguments, **options)

    return stand_in
