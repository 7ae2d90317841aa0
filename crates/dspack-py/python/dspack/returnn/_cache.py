"""The folder in which sources are converted once, for all of a user's processes."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import os
import platform
import shutil
import stat
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import TextIO

from returnn.log import log

import dspack
from dspack._claim import building

_ELSEWHERE = "choose another folder with cache_dir= or DSPACK_CACHE"
# A file that changed more recently could change again without its times moving.
_SETTLED_NS = 2 * 10**9


class Cache:
    """Packs by key. A key must cover everything that decides the pack's content."""

    def __init__(self, cache_dir: str | os.PathLike[str] | None) -> None:
        parent = cache_dir or os.environ.get("DSPACK_CACHE") or tempfile.gettempdir()
        self._folder = _private_folder(Path(parent).expanduser().absolute())

    def find(self, key: str, source: str) -> dspack.Pack | None:
        """The pack, if it is there and opens."""
        path = self._path(key)
        try:
            pack = dspack.open(path)
        except FileNotFoundError:
            return None
        except dspack.Error as error:
            _log(log.v2, f"the cached copy of {source} will be replaced: {error}")
            return None
        _log(log.v4, f"reading {source} from {path} ({_size(path.stat().st_size)})")
        return pack

    def find_or_build(
        self, key: str, source: str, size: int, build: Callable[[Path], None]
    ) -> dspack.Pack:
        """The pack, for which one process calls ``build`` while the others wait.

        ``build`` gets the path to write, in a folder of its own, and needs up to ``size`` bytes.
        """
        path = self._path(key)
        with building(path) as draft:
            if (pack := self.find(key, source)) is not None:
                return pack
            self._require_space(source, size)
            _log(log.v2, f"converting {source} into {self._folder}")
            build(draft)
            draft.chmod(0o600)
            draft.replace(path)
            _log(log.v2, f"converted {source} to {path} ({_size(path.stat().st_size)})")
            return dspack.open(path)

    def digest(self, source: str) -> str:
        """Of a file's whole content, which is read again only if the file may have changed."""
        found = os.stat(source)
        # Not the file's name: RETURNN's file cache and links give one file many.
        note = self._folder / f"{cache_key(platform.node(), found.st_dev, found.st_ino)}.digest"
        state = cache_key(*file_state(source))
        if time.time_ns() - max(found.st_mtime_ns, found.st_ctime_ns) < _SETTLED_NS:
            return file_digest(source)
        with building(note):
            with contextlib.suppress(FileNotFoundError, ValueError):
                noted_state, digest, end = note.read_text("ascii").split(" ")
                if (noted_state, end) == (state, "\n"):
                    return digest
            _log(log.v4, f"reading all of {source} to see whether it is in the cache")
            digest = file_digest(source)
            note.write_text(f"{state} {digest} \n", "ascii")
            return digest

    def _path(self, key: str) -> Path:
        return self._folder / f"{key}.dspack"

    def _require_space(self, source: str, size: int) -> None:
        free = shutil.disk_usage(self._folder).free
        if free < size:
            raise OSError(
                errno.ENOSPC,
                f"converting {source} needs about {_size(size)} of space, but {self._folder} has"
                f" {_size(free)} free; {_ELSEWHERE}",
            )


def cache_key(*parts: object) -> str:
    # With the version, a correction to the converter reaches corpora that are already cached.
    return hashlib.sha256(ascii((dspack.__version__, *parts)).encode()).hexdigest()[:32]


def file_digest(path: str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_state(path: str) -> tuple[int, ...]:
    """What changes whenever a file's content does, though also at other times."""
    found = os.stat(path)
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def require_unchanged(path: str, unchanged: bool) -> None:
    if not unchanged:
        raise dspack.Error(f"{path} changed while it was being converted")


def convert(sources: list[str], out: Path, *options: str) -> None:
    """Runs ``dspack convert``, with its warnings in RETURNN's log.

    In the worker itself, the allocator would keep 50 to 100 MB for the rest of the training.
    """
    command = ["dspack", "convert", "--quiet", f"--output={out}", *options, "--", *sources]
    done = subprocess.run(
        [sys.executable, "-P", "-m", *command],
        # A config may have put dspack on the path.
        env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        raise dspack.Error(
            f"`dspack convert` failed on {sources[0]} with status {done.returncode}; to give it"
            f" options, run it yourself and use the pack as path\n{done.stderr.rstrip()}"
        )
    for line in done.stderr.splitlines():
        _log(log.v2, line)


def _private_folder(parent: Path) -> Path:
    """Makes the user's own folder in ``parent``, to which others may be able to write."""
    if sys.platform == "win32":
        folder = parent / "dspack"
    else:
        folder = parent / f"dspack-{os.geteuid()}"
    try:
        parent.mkdir(parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        error.add_note(f"this is dspack's conversion cache; {_ELSEWHERE}")
        raise
    if sys.platform != "win32":
        # Whoever else can write here can choose the training data.
        found = folder.lstat()
        if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid():
            raise PermissionError(f"the cache {folder} is a link or another user's; {_ELSEWHERE}")
        if found.st_mode & 0o077:
            raise PermissionError(
                f"the cache {folder} is open to other users; delete it, or {_ELSEWHERE}"
            )
    return folder


def _size(size: float) -> str:
    for unit in ("B", "kB", "MB"):
        if size < 1000:
            return f"{size:.0f} {unit}"
        size /= 1000
    return f"{size:.1f} GB"


def _log(stream: TextIO | None, message: str) -> None:
    print(f"dspack: {message}", file=stream)
