"""Several packs as one dataset."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, SupportsIndex

from ._arguments import Path, absolute
from ._view import Pack, View


class PackSet(View):
    """The rows of several packs, end to end. Made by `dspack.open`, and read as a `Pack` is.

    Parts are opened as they are read.
    """

    __slots__ = ()

    @property
    def parts(self) -> Sequence[Pack]:
        """The packs, in the order of their rows. Each is opened when it is asked for."""
        return Parts(self)

    def write_set_file(self, path: Path, *, keys: bool = True, overwrite: bool = False) -> PackSet:
        """Writes a file that opens as this set, but without opening its parts, and opens it.

        With `keys`, at about 8 bytes a row, a lookup opens only the part that has the key.
        """
        return PackSet(self._view.write_set_file(absolute(path), bool(keys), bool(overwrite)))

    def __repr__(self) -> str:
        count = len(self.parts)
        parts = f"{count:,} part{'' if count == 1 else 's'}"
        return f"<dspack.PackSet {self._label()}: {len(self):,} rows in {parts}>"


class Parts(Sequence[Pack]):
    def __init__(self, whole: PackSet) -> None:
        self._whole = whole

    def _open(self, number: int) -> Pack:
        return Pack(self._whole._view.part(number))

    def __len__(self) -> int:
        return self._whole._view.part_count

    def __getitem__(self, index: SupportsIndex | slice) -> Any:
        try:
            numbers = range(len(self))[index]
        except IndexError:
            raise IndexError(f"index {index} is out of range for {len(self)} parts") from None
        return self._open(numbers) if isinstance(numbers, int) else [*map(self._open, numbers)]

    def __iter__(self) -> Iterator[Pack]:
        return map(self._open, range(len(self)))

    def __repr__(self) -> str:
        return f"<the {len(self):,} parts of {self._whole._label()}>"
