"""What an OggZipDataset's ``path`` names, and how each form of it becomes a pack."""

from __future__ import annotations

import gzip
import hashlib
import os
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from returnn.util.basic import cf

import dspack
from dspack._file_state import file_digest
from dspack._native import survey_zip

from ._cache import Cache, Recipe, cache_key, convert, require_unchanged
from ._dataset import StrPath, as_paths
from ._oggzip_part import Part

_REPLACEMENT = ".txt.gz"
# While a pack is assembled, its index is on disk as spilled rows, as columns and as a key table.
_SPACE_PER_INDEX_BYTE = 3


@dataclass(frozen=True)
class Reading:
    """The dataset's options that decide how its sources are opened."""

    with_audio: bool
    audio_has_prefix: bool
    cache_dir: StrPath | None


@dataclass(frozen=True)
class PackSource:
    path: str
    name: str

    def open(self, reading: Reading) -> Part:
        return Part(dspack.open(self.path), self.path, with_audio=reading.with_audio)


@dataclass(frozen=True)
class FolderSource:
    """An unzipped corpus. Only its index is cached, as nothing tells whether the audio changed."""

    path: str
    name: str

    def open(self, reading: Reading) -> Part:
        index = f"{self.path}.txt"
        key = cache_key("folder", file_digest(index))

        def build(out: Path) -> None:
            convert([self.path], out, "--from=oggzip", "--no-embed")
            require_unchanged(index, key == cache_key("folder", file_digest(index)))

        def size() -> int:
            return os.path.getsize(index) * _SPACE_PER_INDEX_BYTE

        pack = Cache(reading.cache_dir).open(Recipe(index, "folder", key, size, build))
        folder = self.path if reading.audio_has_prefix else os.path.dirname(self.path)
        return Part(pack, self.path, with_audio=reading.with_audio, audio_folder=folder)


@dataclass(frozen=True)
class ZipSource:
    path: str
    name: str
    """The index is the member ``NAME.txt``."""
    name_was_given: bool
    replacement: str | None = None
    """A ``.txt.gz`` to read in place of the index."""

    def open(self, reading: Reading) -> Part:
        digests, index_sizes, other_size = self._survey()
        source = replace(self, name=self._index_name(index_sizes))

        def size() -> int:
            index = (
                _unpacked_size(self.replacement) if self.replacement else index_sizes[source.name]
            )
            return index * _SPACE_PER_INDEX_BYTE + (other_size if reading.with_audio else 0)

        def build(out: Path) -> None:
            source._convert(out, reading)
            require_unchanged(self.path, digests == self._survey()[0])

        # One ZIP may hold several indexes, so the key names the one that is read.
        options = source.name, reading.with_audio, reading.audio_has_prefix
        key = cache_key("zip", digests, options)
        replacement = self.replacement and os.path.realpath(self.replacement)
        pack = Cache(reading.cache_dir).open(
            Recipe(self.path, (options, replacement), key, size, build)
        )
        return Part(pack, self.path, with_audio=reading.with_audio)

    def _survey(self) -> tuple[object, dict[str, int], int]:
        """What identifies the content, and the unpacked sizes of each index and of all the rest."""
        with open(self.path, "rb") as file:
            start, index_sizes, other_size = survey_zip(self.path)
            # The directory holds each member's name, size and CRC.
            file.seek(start)
            directory = hashlib.file_digest(file, "sha256").hexdigest()
        replacement = self.replacement and file_digest(self.replacement)
        return (start, directory, replacement), index_sizes, other_size

    def _index_name(self, index_sizes: dict[str, int]) -> str:
        if self.name in index_sizes:
            return self.name
        if len(index_sizes) == 1 and not self.name_was_given:
            return next(iter(index_sizes))
        choices = f"; content_name may be one of {sorted(index_sizes)[:10]}" if index_sizes else ""
        raise ValueError(f"{self.path} has no index {self.name}.txt{choices}")

    def _convert(self, out: Path, reading: Reading) -> None:
        sources = [_called(f"{self.name}.zip", self.path, out.parent)]
        if self.replacement:
            sources.append(_called(self.name + _REPLACEMENT, self.replacement, out.parent))
        options = []
        if not reading.with_audio:
            options = ["--no-embed"]
        elif not reading.audio_has_prefix:
            # The format itself would prefer NAME/FILE to FILE, where a ZIP has both.
            options = ["--no-embed", "--embed=file=audio", f"--root={self.path}"]
        convert(sources, out, "--from=oggzip", *options)


Source = PackSource | FolderSource | ZipSource


def find_sources(
    path: StrPath | Sequence[StrPath],
    content_name: str | Sequence[str] | None,
    *,
    resolve_symlink_for_name: bool,
    use_cache_manager: bool,
) -> list[Source]:
    """The sources in corpus order. None is opened yet."""
    paths = as_paths(path, "path")
    if not paths:
        raise ValueError("path is an empty list")
    if content_name is None or isinstance(content_name, str):
        given_names: Sequence[str | None] = [content_name] * len(paths)
    elif len(given_names := content_name) != len(paths):
        raise ValueError(f"content_name has {len(given_names)} names for {len(paths)} paths")

    sources: list[Source] = []
    replacements = {}
    for location, given_name in zip(paths, given_names, strict=True):
        if not location.endswith(".zip") and _is_unzipped(location):
            sources.append(FolderSource(location, os.path.basename(location)))
            continue
        name, suffix = _split(os.path.realpath(location) if resolve_symlink_for_name else location)
        name = given_name or name
        local = cf(location) if use_cache_manager else location
        if suffix == _REPLACEMENT:
            replacements[name] = local
        elif suffix == ".zip":
            sources.append(ZipSource(local, name, name_was_given=given_name is not None))
        else:
            sources.append(PackSource(local, name))

    zip_names = {source.name for source in sources if isinstance(source, ZipSource)}
    for name, location in replacements.items():
        if name not in zip_names:
            raise ValueError(
                f"{location} replaces the index of a ZIP called {name!r}, but path has none;"
                " for a pack, give the index to `dspack convert` along with the ZIP"
            )
    return [
        replace(source, replacement=replacements.get(source.name))
        if isinstance(source, ZipSource)
        else source
        for source in sources
    ]


def _is_unzipped(path: str) -> bool:
    return os.path.isdir(path) and os.path.isfile(f"{path}.txt")


def _split(path: str) -> tuple[str, str]:
    base = os.path.basename(path)
    if base.endswith(_REPLACEMENT):
        return base.removesuffix(_REPLACEMENT), _REPLACEMENT
    return os.path.splitext(base)


def _called(name: str, path: str, folder: Path) -> str:
    """``path`` or a link to it, since the converter picks an index by the file's name."""
    if os.path.basename(path) == name:
        return path
    (folder / name).symlink_to(os.path.realpath(path))
    return str(folder / name)


def _unpacked_size(path: str) -> int:
    try:
        with gzip.open(path) as file:
            return file.seek(0, os.SEEK_END)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise dspack.Error(f"{path} is not a whole gzip file: {error}") from None
