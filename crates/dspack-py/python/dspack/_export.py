"""`dspack export` as a function."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from functools import partial

from . import _native
from ._arguments import Path, refuse_unknown, require_text
from ._convert import Progress, refuse_existing, run_reporting
from ._open import open
from ._pack import Pack
from ._view import View


def export(
    pack: Pack | View | Path,
    output: Path,
    *,
    format: str | None = None,
    rows: slice | None = None,
    fields: str | Iterable[str] | None = None,
    lossy: bool = False,
    keep_formulas: bool = False,
    json_text: bool = False,
    overwrite: bool = False,
    progress: bool | Callable[[Progress], object] | None = None,
    **unknown: object,
) -> None:
    """Writes a pack, a set or a view in the format that `output`'s extension or `format` names.

    The options are those of `dspack export`. A value that changes its form is a warning, and one
    that would be lost is an error unless `lossy` is set. Ctrl-C leaves nothing behind.
    """
    refuse_unknown(export, unknown)
    require_text(format=format)
    if isinstance(pack, str | bytes | os.PathLike):
        pack = open(pack)
    if not isinstance(pack, Pack | View):
        raise TypeError(f"export() takes a pack or its path, not {type(pack).__name__}")
    chosen = None
    if rows is not None:
        if not isinstance(rows, slice):
            raise TypeError(f"`rows` is a slice, such as slice(0, 100), not {rows!r}")
        if isinstance(pack, View) and rows.step in (None, 1):
            # Rows keep their numbers, in messages and as the keys of shards.
            chosen = range(len(pack))[rows]
        else:
            pack = pack[rows]
    if fields is not None:
        pack = pack.select(*([fields] if isinstance(fields, str) else fields))
    path = os.fsdecode(output)
    refuse_existing(path, overwrite)
    data: _native.File | _native.View
    if isinstance(pack, Pack) and (pack._window.step == 1 or len(pack) <= 1):
        data, window = pack._file, pack._window
        span = (window[0], window[-1] + 1) if window else (0, 0)
    else:
        data = pack._as_view()._view
        span = (0, len(pack)) if chosen is None else (chosen.start, chosen.stop)
    options = {
        "format": format,
        "rows": span,
        "fields": pack._names,
        "lossy": bool(lossy),
        "keep_formulas": bool(keep_formulas),
        "json_text": bool(json_text),
        "overwrite": bool(overwrite),
    }
    run_reporting(export, partial(_native.export, data, path, options), progress)
