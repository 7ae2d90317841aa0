"""Lets one of several threads or processes build a file while the others wait."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ._native import Claim

# Waiting polls, because a sleep is the one wait that Ctrl-C ends on every system.
_POLL_SECONDS = 0.05
# By thread and path.
_held: dict[tuple[int, Path], Claim] = {}


@contextmanager
def building(path: Path) -> Iterator[Path]:
    """Waits until nobody else builds `path`, and gives a path to write in a temporary folder."""
    if (threading.get_ident(), path) in _held:
        raise RuntimeError(f"a build would wait for itself: it is already building `{path}`")
    while True:
        with try_building(path) as draft:
            if draft is not None:
                yield draft
                return
        time.sleep(_POLL_SECONDS)


@contextmanager
def try_building(path: Path) -> Iterator[Path | None]:
    """As `building`, but gives None in place of waiting."""
    claim = Claim.try_acquire(path.parent, path.name)
    if claim is None:
        yield None
        return
    key = threading.get_ident(), path
    try:
        _held[key] = claim
        yield claim.join("draft.dspack")
    finally:
        _held.pop(key, None)
        claim.release()


def _release_inherited() -> None:
    """A forked child would keep the locks after the builder died."""
    while _held:
        _held.popitem()[1].release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_release_inherited)
