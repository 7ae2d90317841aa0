"""One call of `cached`: whether its pack is current, and how it is built."""

from __future__ import annotations

import contextlib
import dataclasses
import errno
import filecmp
import glob
import os
import sys
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from . import _inputs, _libraries, _open
from ._build_record import BuildRecord
from ._claim import building, try_building
from ._file_state import file_state
from ._fingerprint import Fingerprint
from ._native import Error
from ._view import Pack
from ._write import write

# The metadata entry that marks a pack as a cache.
_STAMP = "dspack.cached"
# These may differ between the processes of one job, which must not rebuild each other's cache.
_OPTIONS_OF_THE_PROCESS = frozenset({"memory", "progress", "threads"})
# A builder may change what it refers to, such as a counter or a vocabulary. That is no reason to
# build again, so this has the fingerprint before each build, by the path and the one after it.
_before_build: dict[tuple[Path, str], str] = {}


@dataclasses.dataclass
class CacheFile:
    path: Path
    build_rows: Callable[[], Iterable[Any]]
    version: str | int | None
    inputs: list[str] | None
    options: dict[str, Any]
    #: The module that called `cached`.
    caller: str

    def open(self) -> Pack:
        with _inputs.paused():
            before = BuildRecord.load(self.path)
            found = self._current(before, self._fingerprint(), before)
            if found is None:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                with building(self.path) as draft:
                    record = BuildRecord.load(self.path)
                    fingerprint = self._fingerprint()
                    found = self._current(record, fingerprint, before)
                    found = found or self._build(draft, fingerprint, record)
            elif before is not None and found[1].has_other_states(before):
                self._refresh(before, found[1])
            _inputs.pass_on([_inputs.Input("file", str(self.path)), *found[1].inputs()])
            return found[0]

    def _fingerprint(self) -> Fingerprint:
        options = sorted(it for it in self.options.items() if it[0] not in _OPTIONS_OF_THE_PROCESS)
        return Fingerprint(self.build_rows, (self.version, self.inputs, options), self.caller)

    def _current(
        self, record: BuildRecord | None, fingerprint: Fingerprint, before: BuildRecord | None
    ) -> tuple[Pack, BuildRecord] | None:
        """`before` is the record as it was when this call began."""
        pack = self._open_cache()
        if pack is None or record is None or record.content_id != pack.content_id:
            return None
        # A build with nothing to go by serves only those who waited for it.
        if record.untracked and before is not None and record.untracked == before.untracked:
            return None
        digests = fingerprint.digest, _before_build.get((self.path, fingerprint.digest))
        if not any(digest in record.fingerprints for digest in digests):
            return None
        observed = record.observed(self.path)
        return None if observed is None else (pack, observed)

    def _refresh(self, old: BuildRecord, new: BuildRecord) -> None:
        """Notes the states of files that were touched, so that the next call need not read them."""
        with contextlib.suppress(OSError), try_building(self.path) as scratch:
            if scratch is not None and BuildRecord.load(self.path) == old:
                new.save(self.path, scratch)

    def _build(
        self, draft: Path, fingerprint: Fingerprint, old: BuildRecord | None
    ) -> tuple[Pack, BuildRecord]:
        known = old.files if old else {}
        recorder = _inputs.Recorder(self.path, known, fingerprint.names, fingerprint.strings)
        content_id = self._write(draft, fingerprint, recorder)
        _before_build[self.path, self._fingerprint().digest] = fingerprint.digest
        record = BuildRecord.of(content_id, fingerprint.digest, recorder, self.path)
        if why := self._why_untracked(fingerprint, recorder):
            record.untracked = os.urandom(8).hex()
            warnings.warn(f"`{self.path}` is built on every call, since {why}", stacklevel=4)
        elif old is not None and not old.untracked and old.outcome() == record.outcome():
            record.fingerprints += old.fingerprints

        # A build may take hours, in which somebody may put a file of their own at the path.
        # An equal pack stays, since replacing it would disturb its readers on NFS and Windows.
        if self._open_cache() is None or not filecmp.cmp(draft, self.path, shallow=False):
            draft.replace(self.path)
        record.save(self.path, draft)
        pack = self._open_cache()
        if pack is not None and pack.content_id == content_id:
            return pack, record
        # Where the lock does not reach, another builder may have finished at the same time.
        if pack is None or pack.metadata[_STAMP] != {"version": self.version}:
            raise RuntimeError(f"`{self.path}` was removed or replaced as it was built")
        return pack, record

    def _write(self, draft: Path, fingerprint: Fingerprint, recorder: _inputs.Recorder) -> str:
        """Runs the builder while `recorder` collects its inputs, and gives the content id."""
        for path in self.inputs or ():
            if not os.path.exists(path) and not glob.glob(path, recursive=True):
                raise FileNotFoundError(errno.ENOENT, "`inputs` names what does not exist", path)
            recorder.add_named(path)
        for path in fingerprint.open_files:
            recorder.add_named(path)
        mentioned = _states_of_files(fingerprint.strings)
        if fingerprint.remembered_reads and not mentioned:
            recorder.unseen.add(f"calls the memoized `{fingerprint.remembered_reads[0]}`")
        modules = set(sys.modules)
        metadata = {**(self.options.get("metadata") or {}), _STAMP: {"version": self.version}}
        with _inputs.recording(recorder):
            pack = write(draft, self.build_rows(), **{**self.options, "metadata": metadata})

        for name in set(sys.modules) - modules:
            source = getattr(sys.modules.get(name), "__file__", None)
            if isinstance(source, str) and not _libraries.is_installed(source):
                recorder.add_named(source)
        if fingerprint.is_memoized or _unseen_reads(fingerprint, recorder):
            # A file that the code mentions may be one of those reads, unless the build changed it.
            for path, _ in mentioned.items() & _states_of_files(mentioned).items():
                if Path(path).resolve() != self.path:
                    recorder.add_named(path)
        recorder.finish()
        return pack.content_id

    def _why_untracked(self, fingerprint: Fingerprint, recorder: _inputs.Recorder) -> str | None:
        if self.version is not None:
            return None
        if fingerprint.opaque:
            return f"its builder uses {fingerprint.opaque[0]}; give `cached` a `version`"
        if self.inputs is None and (reads := _unseen_reads(fingerprint, recorder)):
            return (
                f"its builder {reads[0]}, which hides what it reads; "
                "name those files in `inputs=[...]`, or give `cached` a `version`"
            )
        return None

    def _open_cache(self) -> Pack | None:
        """The cache, however stale, or None if there is no file. Raises for any other file."""
        if not self.path.exists():
            return None
        why = "it was not written by dspack.cached"
        if self.path.is_file():
            try:
                pack = _open.open(self.path)
            except FileNotFoundError:
                return None
            except Error as error:
                why = str(error).splitlines()[0]
            else:
                if isinstance(pack, Pack) and _STAMP in pack.metadata:
                    return pack
        message = f"cannot use this file as a cache ({why}); remove it, or choose another path"
        raise FileExistsError(errno.EEXIST, message, str(self.path))


def _unseen_reads(fingerprint: Fingerprint, recorder: _inputs.Recorder) -> list[str]:
    """The ways in which the builder may have read files without being seen."""
    native = [it for it in fingerprint.libraries if _libraries.reads_unseen(it, fingerprint.names)]
    return sorted(recorder.unseen) + [f"uses {it}" for it in sorted(native) + fingerprint.handles]


def _states_of_files(paths: Iterable[str]) -> dict[str, tuple[int, ...]]:
    return {path: file_state(path) for path in paths if os.path.isfile(path)}
