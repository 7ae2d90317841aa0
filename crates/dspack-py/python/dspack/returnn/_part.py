"""The sequences of one source, in a pack that is made again if the cache's copy is damaged."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

import dspack

from ._cache import CachedPack

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
AnyPart = TypeVar("AnyPart", bound="PackPart")


def repairing(
    read: Callable[Concatenate[AnyPart, Arguments], Result],
) -> Callable[Concatenate[AnyPart, Arguments], Result]:
    """For each method that reads the pack, since damage shows only when its place is read."""

    @functools.wraps(read)
    def call(part: AnyPart, /, *arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        try:
            return read(part, *arguments, **named)
        except dspack.Error as error:
            if not isinstance(part.source, CachedPack):
                raise
            part.source = part.source.repaired(error)
        part.attach(part.source.pack)
        return read(part, *arguments, **named)

    return call


class PackPart:
    tag_table: dspack.KeyTable | None

    def __init__(self, source: dspack.Pack | CachedPack, label: str) -> None:
        self.source = source
        self.label = label
        self._open()

    @repairing
    def _open(self) -> None:
        self.attach(self.source.pack if isinstance(self.source, CachedPack) else self.source)

    def attach(self, pack: dspack.Pack) -> None:
        """Makes the views that the part reads, and sets `tag_table`."""
        raise NotImplementedError

    @repairing
    def rows_with_tag(self, tag: str) -> list[int]:
        return [] if self.tag_table is None else self.tag_table.rows(tag)
