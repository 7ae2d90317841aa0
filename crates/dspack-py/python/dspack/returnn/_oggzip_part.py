"""The entries of one source of an OggZipDataset, left in their pack."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, NamedTuple

import dspack

from ._cache import CachedPack
from ._corpus import primary_table
from ._part import PackPart, repairing

_TAG_FIELDS = ("seq_name", "file")
_FIELDS = (*_TAG_FIELDS, "text", "duration", "audio")


class Entry(NamedTuple):
    tag: str
    text: str
    audio: bytes | None


class Part(PackPart):
    """One source's entries. Its audio is in the pack, or else in ``audio_folder``."""

    def __init__(
        self,
        source: dspack.Pack | CachedPack,
        label: str,
        *,
        with_audio: bool,
        audio_folder: str | None = None,
    ) -> None:
        self._with_audio = with_audio
        self._audio_folder = audio_folder
        super().__init__(source, label)

    def attach(self, pack: dspack.Pack) -> None:
        fields = [field for field in _FIELDS if _may_have(pack, field)]
        tag_fields = [field for field in _TAG_FIELDS if field in fields]
        if not pack or not tag_fields or "text" not in fields or "duration" not in fields:
            raise ValueError(
                f"{self.label} is not an OggZip corpus: its entries need text, duration, and"
                f" seq_name or file, but it is {pack!r}"
            )
        if self._with_audio and ("audio" if self._audio_folder is None else "file") not in fields:
            raise ValueError(f"{self.label} holds no audio; pass audio=None to read only its text")
        audio_fields = ["audio"] if self._with_audio and self._audio_folder is None else []
        self.tag_table = primary_table(pack, tag_fields[0])
        self._tags = pack.select(*tag_fields)
        self._durations = pack.select("duration")
        self._entries = pack.select("text", *tag_fields, *audio_fields)

    def __len__(self) -> int:
        return len(self._entries)

    @repairing
    def tag(self, row: int) -> str:
        return _tag(self._tags[row])

    @repairing
    def tags(self, rows: list[int]) -> list[str]:
        return [_tag(fields) for fields in self._tags.__getitems__(rows)]

    @repairing
    def sort_lengths(self, rows: list[int]) -> list[int]:
        lengths = []
        for row, fields in zip(rows, self._durations.__getitems__(rows), strict=True):
            duration = fields.get("duration")
            if not isinstance(duration, int | float) or not abs(duration) < 1e15:
                raise self._bad_entry(row, f"its duration is {duration!r}")
            # Truncated as RETURNN does it: 0.29 gives 28.
            lengths.append(int(duration * 100))
        return lengths

    @repairing
    def entry(self, row: int) -> Entry:
        fields = self._entries[row]
        text = fields.get("text")
        if not isinstance(text, str):
            raise self._bad_entry(row, f"its text is {text!r}")
        return Entry(_tag(fields), text, self._audio(row, fields) if self._with_audio else None)

    def _audio(self, row: int, fields: dict[str, Any]) -> bytes:
        audio = fields.get("audio")
        if self._audio_folder is not None and isinstance(fields.get("file"), str):
            audio = Path(f"{self._audio_folder or os.curdir}/{fields['file']}").read_bytes()
        if isinstance(audio, dspack.Segment):
            return audio.wav()
        if not isinstance(audio, bytes):
            raise self._bad_entry(row, "it has no audio")
        return audio

    def _bad_entry(self, row: int, cause: str) -> ValueError:
        return ValueError(f"{self.label}, entry {row} ({self.tag(row)!r}): {cause}")


def _may_have(pack: dspack.Pack, field: str) -> bool:
    # Not by the schema, which lists only the fields that have a column of their own.
    try:
        pack.select(field)
    except KeyError:
        return False
    return True


def _tag(fields: dict[str, Any]) -> str:
    tag: str = fields.get("seq_name", fields.get("file", ""))
    return tag
