"""A set or a view as Arrow batches. The parts' types may differ, and pyarrow unifies them."""

from __future__ import annotations

import importlib
import os
import tempfile
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ._gather import GAP, runs
from ._pack import Pack
from ._parts import Names

if TYPE_CHECKING:
    from ._view import View

_BATCH_ROWS = 1 << 16
_BATCH_ROWS_WITH_PAYLOADS = 256


def reader(view: View, json_text: bool = False) -> Any:
    try:
        arrow = importlib.import_module("pyarrow")
    except ImportError as error:
        raise ImportError(
            "a set or a view needs pyarrow to become Arrow; install it, or `save` one pack first"
        ) from error
    # Whether such fields are text, JSON text or an error depends on all the view's rows together.
    mixed = _mixed_fields(arrow, view)
    if not set(mixed) <= view.schema.keys():
        # They are `$rest` or the whole row, which cannot be selected.
        return _stream(arrow, view, _saved(view), json_text)
    saved = _selected(_saved(view.select(*mixed)), mixed) if mixed else None
    settled = {name: arrow.field(name, arrow.null()) for name in mixed}
    if saved is not None and saved._names:
        settled.update({it.name: it for it in _stream(arrow, view, saved, json_text).schema})
    schemas = {side: _schema(arrow, view, side, settled) for side in view._sides}
    fields = {field.name: field for schema in schemas.values() for field in schema}
    schema = arrow.schema(fields[name] for name in view._names or fields if name in fields)
    batches = _batches(arrow, view, schemas, schema, mixed, saved, json_text)
    return arrow.RecordBatchReader.from_batches(schema, batches)


def part_schema(arrow: Any, pack: Pack, names: Names) -> Any:
    """With JSON text for all that has no one type in the part, whichever rows are read."""
    return arrow.schema(_selected(pack, names)._with_json_text())


def _mixed_fields(arrow: Any, view: View) -> tuple[str, ...]:
    """Those that some part has as JSON text, or as text where another has other values."""
    known: dict[Any, set[str]] = {}
    for side, names in view._sides.items():
        for pack in filter(None, view._sources[side]):
            _note_kinds(arrow, part_schema(arrow, pack, names), known)
    mixed = (path[0] for path, kinds in known.items() if "JSON" in kinds or len(kinds) > 1)
    return tuple(dict.fromkeys(mixed))


def _note_kinds(arrow: Any, fields: Any, known: dict[Any, set[str]], path: Any = ()) -> None:
    for field in fields:
        type, here = field.type, (*path, field.name)
        if arrow.types.is_null(type):
            continue
        is_json = (field.metadata or {}).get(b"dspack.type") == b"json"
        is_text = arrow.types.is_string(type) or arrow.types.is_large_string(type)
        known.setdefault(here, set()).add("JSON" if is_json else "text" if is_text else "other")
        _note_kinds(arrow, map(type.field, range(type.num_fields)), known, here)


def _saved(view: View) -> Pack:
    """The rows as one pack, which lasts as long as it is open."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        return view.save(os.path.join(folder, "rows"), on_duplicate="last", drop_metadata=True)


def _stream(arrow: Any, view: View, saved: Pack, json_text: bool) -> Any:
    try:
        return arrow.RecordBatchReader.from_stream(saved._with_json_text() if json_text else saved)
    except TypeError as error:
        label = view._sources[0].label
        raise TypeError(f"these rows of {label} have no one Arrow schema: {error}") from None


def _selected(pack: Pack, names: Names) -> Pack:
    """With those of `names` that it has."""
    if names is None:
        return pack
    found = []
    for name in names:
        try:
            pack.select(name)
        except KeyError:
            continue
        found.append(name)
    return Pack(pack._origin, pack._file, pack._window, tuple(found))


def _schema(arrow: Any, view: View, side: int, settled: dict[str, Any]) -> Any:
    parts, names = view._sources[side], view._sides[side]
    own = (part_schema(arrow, pack, names) for pack in parts if pack)
    schemas = [arrow.schema(settled.get(field.name, field) for field in it) for it in own]
    if not schemas:
        return arrow.schema([])
    if all(it.equals(schemas[0], check_metadata=True) for it in schemas):
        return schemas[0]
    plain = [arrow.schema(_plain(arrow, field) for field in it) for it in schemas]
    try:
        unified = arrow.unify_schemas(plain, promote_options="permissive")
    except (arrow.ArrowException, TypeError) as error:
        raise TypeError(
            f"the parts of {parts.label} have no one Arrow schema ({error}); leave that field out "
            "with `select`, or `save` them as one pack first"
        ) from None
    return unified


def _plain(arrow: Any, field: Any) -> Any:
    """Without dictionaries, which only some parts may have. Any part may lack the field."""
    types, type = arrow.types, field.type
    if types.is_dictionary(type):
        type = type.value_type
    elif types.is_struct(type):
        type = arrow.struct([_plain(arrow, it) for it in type])
    elif types.is_list(type) or types.is_large_list(type):
        type = arrow.large_list(_plain(arrow, type.value_field))
    return field.with_type(type).with_nullable(True)


def _batches(
    arrow: Any,
    view: View,
    schemas: dict[int, Any],
    schema: Any,
    mixed: tuple[str, ...],
    saved: Pack | None,
    json_text: bool,
) -> Iterator[Any]:
    """The `mixed` fields come from `saved`, and the others from the parts."""
    sources = [view._sources[side] for side in schemas]
    has_payloads = any(it.whole.has_payloads(part) for it in sources for part in range(len(it)))
    step = _BATCH_ROWS_WITH_PAYLOADS if has_payloads else _BATCH_ROWS
    for start in range(0, len(view), step):
        rows = view[start : start + step]
        columns = {name: arrow.nulls(len(rows)) for name in mixed}
        if saved is not None and saved._names:
            table = _stream(arrow, view, saved[start : start + step], json_text).read_all()
            columns.update(zip(table.column_names, table.columns, strict=True))
        for side, own in schemas.items():
            if fields := [it for it in own if it.name not in mixed]:
                table = _table(arrow, rows, side, arrow.schema(fields))
                columns.update(zip(table.column_names, table.columns, strict=True))
        yield from arrow.table([columns[it] for it in schema.names], schema=schema).to_batches()


def _table(arrow: Any, view: View, side: int, schema: Any) -> Any:
    parts, tables = view._sources[side], []
    found, places = runs(view, side, lambda part: 1 if parts.whole.has_payloads(part) else GAP)
    packs = {part: _selected(parts[part], view._sides[side]) for part in {it.part for it in found}}
    for part, span, rows in found:
        table = arrow.table(packs[part][span]._with_json_text())
        columns = [
            table[it.name].take(rows).cast(it.type)
            if it.name in table.column_names
            else arrow.nulls(len(rows), it.type)
            for it in schema
        ]
        tables.append(arrow.table(columns, schema=schema))
    return arrow.concat_tables(tables).take(places)
