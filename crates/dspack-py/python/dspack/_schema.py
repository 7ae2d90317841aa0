"""A pack's columns: their types, and their buffers."""

from __future__ import annotations

from typing import Any, NamedTuple

from . import _native
from ._arguments import listed


class Column(NamedTuple):
    file: _native.File
    number: int
    kind: str
    type: str
    encoding: str
    dtype: Any
    stored_dtype: Any
    logical: str | None
    # Of tensors that lie in one dense array.
    shape: list[int] | None
    length: int
    # The numbers of a struct's fields, or of the attributes of bytes.
    members: dict[str, int]
    items: int | None
    # Whether a value may have fields that are not among `members`.
    has_unlisted_fields: bool
    # Each role's size and element width.
    buffers: dict[str, tuple[int, int]]

    @staticmethod
    def of(file: _native.File, number: int = 0) -> Column:
        return Column(file, **file.describe(number))

    @property
    def fields(self) -> dict[str, int]:
        return self.members if self.kind == "struct" else {}

    def buffer(self, role: str, start: int, stop: int) -> memoryview:
        """Checks these bytes of a buffer, and borrows them."""
        return memoryview(self.file.lend(self.number, role, start, stop))

    def full_type(self) -> str:
        """The type, with the fields of structs spelled out."""
        if self.items is not None:
            return f"list<{Column.of(self.file, self.items).full_type()}>"
        if self.kind != "struct":
            return self.type
        fields = [f"{name}: {type}" for name, type in self.field_types().items()]
        return f"struct<{', '.join(fields + ['...'] * self.has_unlisted_fields)}>"

    def field_types(self) -> dict[str, str]:
        return {name: Column.of(self.file, it).full_type() for name, it in self.fields.items()}

    def descend(self, path: tuple[str, ...]) -> tuple[Column, tuple[str, ...]]:
        """Follows `path` as far as fields have columns, and gives what is left of it."""
        if path and path[0] in self.fields:
            return Column.of(self.file, self.fields[path[0]]).descend(path[1:])
        if path and not self.has_unlisted_fields and self.items is None:
            raise no_such_field(path[0], list(self.fields))
        return self, path


def require_field(root: Column, name: str) -> None:
    """Raises unless some row has the field. One with no column is looked for row by row."""
    if name in root.fields or not root.length:
        return
    try:
        _native.View.of_file(root.file).require_field(name)
    except KeyError:
        raise no_such_field(name, list(root.fields)) from None


def no_such_field(name: str, valid: list[str] | tuple[str, ...]) -> KeyError:
    return KeyError(f"no field {name!r}" + (f"; there is {listed(valid)}" if valid else ""))
