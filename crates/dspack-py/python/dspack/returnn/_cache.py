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
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from returnn.log import log

import dspack
from dspack._claim import building
from dspack._file_state import file_digest, file_state
from dspack._native import ReadLock, parse_size

from ._eviction import evict

_ELSEWHERE = "choose another folder with cache_dir= or DSPACK_CACHE"
# A file that changed more recently could change again without its times moving.
_SETTLED_NS = 2 * 10**9
# The folders that this process has tidied. It does so once, and again for each conversion.
_tidied: set[Path] = set()


@dataclass(frozen=True)
class Recipe:
    """How one source becomes a pack."""

    source: str
    options: object
    """With the source's path, they name the pack that a newer one outdates."""
    key: str
    """Covers everything that decides the pack's content."""
    size: Callable[[], int]
    """The space that converting needs."""
    build: Callable[[Path], None]
    """Gets the path to write, in a folder of its own."""


class Cache:
    """Packs by key, up to a size."""

    def __init__(self, cache_dir: str | os.PathLike[str] | None) -> None:
        parent = cache_dir or os.environ.get("DSPACK_CACHE") or tempfile.gettempdir()
        size = os.environ.get("DSPACK_CACHE_SIZE")
        try:
            self._bound = parse_size(size) if size else None
        except ValueError as error:
            raise ValueError(f"DSPACK_CACHE_SIZE: {error}") from None
        self._folder = _private_folder(Path(parent).expanduser().absolute())

    def open(self, recipe: Recipe, damaged: CachedPack | None = None) -> CachedPack:
        """The pack, which one process builds while the others wait. It is never `damaged`."""
        path = self._folder / f"{recipe.key}.dspack"
        place = ascii((os.path.realpath(recipe.source), recipe.options)).encode()
        # Written first, so that no other process takes the new pack for an outdated one.
        wanted = self._folder / f"{hashlib.sha256(place).hexdigest()[:32]}.{recipe.key}.wanted"
        wanted.touch()
        for older in self._folder.glob(f"{wanted.name[:32]}.*.wanted"):
            if older != wanted:
                older.unlink(missing_ok=True)
        found = self._find(recipe, path, damaged)
        if found is None:
            with building(path) as draft:
                try:
                    found = self._find(recipe, path, damaged) or self._build(recipe, path, draft)
                except BaseException:
                    wanted.unlink(missing_ok=True)
                    raise
                # A builder that failed before this one has removed it.
                wanted.touch()
        elif self._folder not in _tidied:
            self._evict(0)
        return found

    def _find(self, recipe: Recipe, path: Path, damaged: CachedPack | None) -> CachedPack | None:
        try:
            found = CachedPack(self, recipe, path)
        except FileNotFoundError:
            return None
        except dspack.Error as error:
            _log(log.v2, f"the cached copy of {recipe.source} will be replaced: {error}")
            return None
        if damaged is not None and os.path.samestat(found.status, damaged.status):
            return None
        _log(log.v4, f"reading {recipe.source} from {path} ({_size(found.status.st_size)})")
        return found

    def _build(self, recipe: Recipe, path: Path, draft: Path) -> CachedPack:
        size = recipe.size()
        self._evict(size)
        self._require_space(recipe.source, size)
        _log(log.v2, f"converting {recipe.source} into {self._folder}")
        recipe.build(draft)
        draft.chmod(0o600)
        # Locked before it gets its name, so that it cannot be evicted in between.
        lock = ReadLock(draft) if sys.platform != "win32" else None
        draft.replace(path)
        built = CachedPack(self, recipe, path)
        del lock
        _log(log.v2, f"converted {recipe.source} to {path} ({_size(built.status.st_size)})")
        self._evict(0)
        return built

    def _evict(self, needed: int) -> None:
        _tidied.add(self._folder)
        for path, why in evict(self._folder, self._bound, needed):
            _log(log.v3, f"removed {path} from the cache: {why}")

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
                    note.touch()
                    return digest
            _log(log.v4, f"reading all of {source} to see whether it is in the cache")
            digest = file_digest(source)
            note.write_text(f"{state} {digest} \n", "ascii")
            return digest

    def _require_space(self, source: str, size: int) -> None:
        free = shutil.disk_usage(self._folder).free
        if free < size:
            raise OSError(
                errno.ENOSPC,
                f"converting {source} needs about {_size(size)} of space, but {self._folder} has"
                f" {_size(free)} free; {_ELSEWHERE}",
            )


class CachedPack:
    """An open pack of the cache. No process evicts it while this object lives."""

    def __init__(self, cache: Cache, recipe: Recipe, path: Path) -> None:
        self._cache = cache
        self._recipe = recipe
        self._lock = ReadLock(path)
        self.status = path.stat()
        self.pack: dspack.Pack = dspack.open(path)
        # Eviction goes by the time of the last use.
        os.utime(path)

    def repaired(self, error: dspack.Error) -> CachedPack:
        """The pack made again, by this process or by another that met the damage first."""
        _log(log.v2, f"the cached copy of {self._recipe.source} will be replaced: {error}")
        return self._cache.open(self._recipe, self)


def cache_key(*parts: object) -> str:
    # With the version, a correction to the converter reaches corpora that are already cached.
    return hashlib.sha256(ascii((dspack.__version__, *parts)).encode()).hexdigest()[:32]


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
