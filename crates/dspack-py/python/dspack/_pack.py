"""An open pack, and views of it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsIndex, overload

from . import _native
from ._arguments import Field, Path, absolute, field_path, listed, printable
from ._keys import ByKey
from ._schema import Column, no_such_field, require_field
from ._viewing import Viewing

if TYPE_CHECKING:
    from ._view import View

_REPR_FIELDS = 12
_REPR_TYPE_LENGTH = 60


class _Origin(NamedTuple):
    """How a file was opened, and so how another process opens it."""

    path: str
    mmap: bool
    allow_pickle: bool


def open(path: Path, *, io: str = "pread", allow_pickle: bool = False) -> Pack:
    """One file, whatever its name. `dspack.open` also takes sets."""
    return open_absolute(absolute(path), io == "mmap", bool(allow_pickle))


def open_absolute(path: str, mmap: bool, allow_pickle: bool) -> Pack:
    file = _native.File.open(path, mmap, allow_pickle)
    return Pack(_Origin(path, mmap, allow_pickle), file, range(file.row_count), None)


def _reopen(
    origin: tuple[str, bool, bool], content_id: str, window: range, names: tuple[str, ...] | None
) -> Pack:
    file = _native.File.open(*origin)
    if file.content_id != content_id:
        raise _native.Error(
            f"{origin[0]!r} is not the pack that was pickled: its content id is {file.content_id}, "
            f"not {content_id}; put the old file back, or use `dspack.open` to read the new one"
        )
    return Pack(_Origin(*origin), file, window, names)


class Pack(_native.Rows, Viewing, Sequence[Any]):
    """The rows of a pack, as ordinary objects that the caller owns. Made by `dspack.open`.

    It is immutable, safe to share between threads and across fork, and pickles as a reference.
    """

    __slots__ = ("__weakref__", "_by_key", "_names", "_origin", "_primary", "_window")
    _origin: _Origin
    _window: range
    _names: tuple[str, ...] | None
    _primary: _native.Table | None
    _by_key: ByKey | None

    def __new__(
        cls, origin: _Origin, file: _native.File, window: range, names: tuple[str, ...] | None
    ) -> Pack:
        self = super().__new__(cls, file, window, names)
        self._origin, self._window, self._names = origin, window, names
        self._primary = self._by_key = None
        return self

    if TYPE_CHECKING:

        @overload
        def __getitem__(self, index: SupportsIndex, /) -> Any: ...
        @overload
        def __getitem__(self, index: slice, /) -> Pack: ...
        def __getitem__(self, index: SupportsIndex | slice, /) -> Any: ...

    def _slice(self, part: slice) -> Pack:
        return Pack(self._origin, self._file, self._window[part], self._names)

    def _as_view(self) -> View:
        from ._view import of_pack

        return of_pack(self)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    @property
    def path(self) -> str:
        """The absolute path that it was opened by."""
        return self._origin.path

    @property
    def content_id(self) -> str:
        """32 hex digits that tell files apart by their content. Views have their file's."""
        return self._file.content_id

    @property
    def metadata(self) -> dict[str, Any]:
        """What is stored beside the rows. Each access reads a new copy."""
        return self._file.metadata()

    @property
    def schema(self) -> dict[str, str]:
        """The type of each field that has a column. If rows have none, their type is under ""."""
        root = Column.of(self._file)
        types = root.field_types()
        if self._names is not None:
            return {name: types.get(name, "any") for name in self._names}
        return types if root.kind == "struct" or not root.length else {"": root.full_type()}

    @property
    def by_key(self) -> ByKey:
        """A mapping from the primary key to the row."""
        if self._by_key is None:
            # Of a twin, since a cycle would keep the file open until the collector runs.
            twin = self[:]
            self._by_key = ByKey(twin, twin)
        return self._by_key

    def _primary_table(self) -> _native.Table:
        if self._primary is None:
            self._primary = _native.Table(self._file, self._window, None)
        return self._primary

    def select(self, *names: str) -> Pack:
        """A view whose rows have only these fields, in this order. The others are not read."""
        for name in names:
            if not isinstance(name, str):
                raise TypeError(f"select() takes names of the row's own fields, not {name!r}")
        root = Column.of(self._file)
        for name in names:
            require_field(root, *self._path((name,)))
        return Pack(self._origin, self._file, self._window, tuple(dict.fromkeys(names)))

    def column(self, field: Field = (), *, attr: str | None = None, copy: bool = False) -> Any:
        """A field of every row: an array of numbers or of equal tensors, or else a `Ragged`.

        It is a read-only view of the file, or a `ValueError` where the layout allows none.
        `copy=True` always works. `attr` picks an attribute of payloads, such as "frames".
        """
        from . import _columns

        column, path = Column.of(self._file), self._path(field)
        if path and column.kind in ("struct", "map"):
            require_field(column, path[0])
        if attr is not None:
            column, rest = column.descend(path)
            if rest or column.kind != "bytes" or attr not in column.members:
                valid = listed(column.members) if column.kind == "bytes" and not rest else ""
                raise KeyError(f"{field!r} has no attribute {attr!r}; it has {valid or 'none'}")
            column, path = Column.of(self._file, column.members[attr]), ()
        return (_columns.copied if copy else _columns.borrowed)(column, self._window, path)

    def view(self, index: SupportsIndex, field: Field = ()) -> Any:
        """Borrows bytes as a memoryview, or a tensor or a list of numbers as an array.

        It is read-only, and has passed its checksum. A null or absent field gives None,
        and a segment its `Segment`.
        """
        found = self._borrow(index, self._path(field))
        if not isinstance(found, tuple):
            return found
        lent, dtype, shape = found
        data = memoryview(lent)
        if dtype is None:
            return data
        if dtype in ("bfloat16", "int128"):
            raise ValueError(f"NumPy has no {dtype}, so there is no view; read the row")
        import numpy

        return numpy.frombuffer(data, dtype).reshape(shape)

    def read(
        self,
        index: SupportsIndex,
        field: Field = (),
        start: SupportsIndex | None = None,
        stop: SupportsIndex | None = None,
    ) -> Any:
        """`pack[index][field][start:stop]` of bytes or a tensor, reading and checking only that.

        The bytes of a segment are those of its `wav()`.
        """
        return self._read(index, self._path(field), slice(start, stop))

    def attributes(self, index: SupportsIndex, field: Field = ()) -> dict[str, int]:
        """What a payload's header said: "channels", "frames" and "sample_rate" for audio."""
        return dict(self._attributes(index, self._path(field)))

    def _path(self, field: Field) -> tuple[str, ...]:
        path = field_path(field)
        if self._names is not None and not (path and path[0] in self._names):
            raise no_such_field(path[0] if path else "", self._names)
        return path

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Arrow's PyCapsule interface. A consumer that wants another schema casts by itself."""
        return self._arrow_stream()

    def __arrow_c_schema__(self) -> object:
        return self._arrow_schema()

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (tuple(self._origin), self.content_id, self._window, self._names)

    def __copy__(self) -> Pack:
        return self

    def __deepcopy__(self, memo: object) -> Pack:
        return self

    def __repr__(self) -> str:
        total = self._file.row_count
        rows = f"{len(self):,}" if len(self) == total else f"{len(self):,} of {total:,}"
        fields = []
        for name, type in self.schema.items():
            short = type if len(type) <= _REPR_TYPE_LENGTH else type[:_REPR_TYPE_LENGTH] + "..."
            fields.append(printable(f"{name}: {short}" if name else short))
        if len(fields) > _REPR_FIELDS:
            fields[_REPR_FIELDS:] = [f"and {len(fields) - _REPR_FIELDS} more"]
        try:
            key = f", key {self.key_table().name!r}"
        except KeyError:
            key = ""
        noun = "row" if total == 1 else "rows"
        return f"<dspack.Pack {self.path!r}: {rows} {noun}{key}, {{{', '.join(fields)}}}>"
