"""Tells whether a file has changed, without reading it where that is safe."""

from __future__ import annotations

import hashlib
import os
import sys
import time

#: The digest of a file that is not there.
ABSENT = "absent"
# A file that changed more recently could change again without its times moving.
_SETTLED_NS = 2 * 10**9


def file_state(path: str) -> tuple[int, ...]:
    """What changes whenever a file's content does, though also at other times."""
    found = os.stat(path)
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def settled_state(path: str) -> str:
    """The file's state, or "" if it is too young for an equal state to prove equal content."""
    state = file_state(path)
    # Windows has no ctime, and a program can set the mtime back.
    if sys.platform == "win32" or abs(time.time_ns() - state[-1]) < _SETTLED_NS:
        return ""
    return " ".join(map(str, state))


def file_digest(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def observe_file(path: str, known: tuple[str, str] = ("", "")) -> tuple[str, str]:
    """A file's digest and state. It is read only if its state is not that of `known`."""
    try:
        state = settled_state(path)
        if state and state == known[1]:
            return known
        return (file_digest(path), state) if os.path.isfile(path) else (ABSENT, "")
    except OSError:
        return ABSENT, ""
