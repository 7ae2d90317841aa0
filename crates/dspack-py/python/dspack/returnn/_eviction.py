"""Keeps the cache's folder within its bound, and free of what nobody will read again."""

from __future__ import annotations

import contextlib
import gc
import os
import re
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from dspack._native import Claim, ReadLock

_UNUSED_DAYS = 30
_PACK = re.compile(r"[0-9a-f]{32}\.dspack")
# `PLACE.KEY.wanted` says which pack a source had when it was last read.
_NOTE = re.compile(r"[0-9a-f]{32}\.(digest|(?P<key>[0-9a-f]{32})\.wanted)")
_WORK_FOLDER = re.compile(r"\.(?P<output>.+)\.tmp-\w{8}")


def evict(folder: Path, bound: int | None, needed: int) -> Iterator[tuple[Path, str]]:
    """Makes room for `needed` more bytes, and yields each pack that it removed, with the reason.

    A pack that some process has open stays. The default bound is half of the space there is.
    """
    cutoff = time.time() - _UNUSED_DAYS * 24 * 3600
    packs: list[tuple[float, int, Path]] = []
    wanted = set()
    for name in os.listdir(folder):
        path = folder / name
        # Other processes tidy up at the same time.
        with contextlib.suppress(FileNotFoundError):
            if _PACK.fullmatch(name):
                status = path.stat()
                packs.append((status.st_mtime, status.st_size, path))
            elif (note := _NOTE.fullmatch(name)) and path.stat().st_mtime >= cutoff:
                wanted.add(note["key"])
            elif note:
                path.unlink()
            elif work := _WORK_FOLDER.fullmatch(name):
                Claim.remove_stale(folder, work["output"])

    total = sum(size for _, size, _ in packs)
    space = total + shutil.disk_usage(folder).free
    bound = space // 2 if bound is None else min(bound, space)
    has_collected = False
    for _, size, path in sorted(packs, key=lambda pack: (pack[2].stem in wanted, pack[0])):
        if path.stem in wanted and total + needed <= bound:
            break
        if not has_collected:
            # A dataset that was dropped keeps its locks until its reference cycles are collected.
            gc.collect()
            has_collected = True
        if ReadLock.remove_unless_locked(path):
            total -= size
            yield path, "the cache is full" if path.stem in wanted else "it is outdated or unused"
