"""What a cache was built from.

It is kept outside the pack's bytes, so that equal rows give equal packs on every machine, and a
sampler's state outlives a rebuild.
"""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import json
import os
import sys
from pathlib import Path

from ._file_state import observe_file
from ._inputs import Input, Recorder, find_names, without_caches

_ATTRIBUTE = "user.dspack.inputs"


@dataclasses.dataclass
class BuildRecord:
    content_id: str
    #: Of the builders that gave this pack from these inputs. Ranks may differ in what they print.
    fingerprints: list[str]
    #: The working folder.
    folder: str
    #: The digest and the state of each file.
    files: dict[str, tuple[str, str]]
    #: The parts of an `Input` that finds names, and the digest of those.
    listings: list[tuple[str, str, str, str]]
    #: Tells builds apart that had nothing to go by, and is empty for others.
    untracked: str

    @staticmethod
    def of(content_id: str, fingerprint: str, recorder: Recorder, cache: Path) -> BuildRecord:
        record = BuildRecord(content_id, [fingerprint], recorder.folder, recorder.files, [], "")
        for source, names in recorder.names.items():
            record.listings.append((*source, record._digest(source, names, cache)))
        return record

    @staticmethod
    def load(cache: Path) -> BuildRecord | None:
        try:
            if sys.platform == "linux" and not _beside(cache).exists():
                text = os.getxattr(cache, _ATTRIBUTE)
            else:
                text = _beside(cache).read_bytes()
            return BuildRecord(**json.loads(text))
        except (OSError, ValueError, TypeError):
            return None

    def save(self, cache: Path, scratch: Path) -> None:
        """As an extended attribute, or beside the pack if the file system has no room for one."""
        text = json.dumps(vars(self)).encode()
        if sys.platform == "linux":
            with contextlib.suppress(OSError):
                os.setxattr(cache, _ATTRIBUTE, text)
                _beside(cache).unlink(missing_ok=True)
                return
        scratch.write_bytes(text)
        scratch.replace(_beside(cache))

    def inputs(self) -> list[Input]:
        files = [Input("file", path) for path in self.files]
        return files + [Input(*listing[:3]) for listing in self.listings]

    def outcome(self) -> object:
        """Equal for two builds that made the same pack from the same inputs."""
        digests = {path: digest for path, (digest, _) in self.files.items()}
        return self.content_id, digests, set(map(tuple, self.listings))

    def observed(self, cache: Path) -> BuildRecord | None:
        """This record with the files' present states, or None if an input has changed."""
        for kind, path, pattern, digest in self.listings:
            for place in self._places(path):
                source = Input(kind, place, pattern)
                if self._digest(source, find_names(source), cache) != digest:
                    return None
        files = {}
        for path, (digest, state) in self.files.items():
            for place in self._places(path):
                files[path] = observe_file(place, (digest, state))
                if files[path][0] != digest:
                    return None
        return dataclasses.replace(self, files=files)

    def has_other_states(self, other: BuildRecord) -> bool:
        return any(state != other.files[path][1] for path, (_, state) in self.files.items())

    def _places(self, path: str) -> list[str]:
        """A path that was made absolute in one working folder may mean another file in this one."""
        if path.startswith(self.folder + os.sep) and os.getcwd() != self.folder:
            here = os.path.relpath(path, self.folder)
            if os.path.exists(here):
                return [here, path]
        return [path]

    def _digest(self, source: Input, names: list[str], cache: Path) -> str:
        # Only where there are packs, since a builder may list thousands of folders.
        has_packs = any(name.endswith(".dspack") for name in names) and any(
            path.endswith(".dspack") for path in (source.pattern, *self.files)
        )
        kept = without_caches(source.path, names, cache, has_packs)
        return hashlib.sha256(ascii(kept).encode()).hexdigest()[:32]


def _beside(cache: Path) -> Path:
    return cache.with_name(f".{cache.name}.inputs")
