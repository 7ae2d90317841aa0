"""`column`, `view` and `read`."""

import datetime
import decimal
import gc
import os
import random
from pathlib import Path
from typing import Any

import numpy
import pytest

import dspack
from exact import assert_same

BLOB = random.Random(0).randbytes(200_000)
ROWS: list[dict[str, Any]] = [
    {
        "n": n,
        "flag": n % 3 == 0,
        "maybe": n if n % 4 else None,
        "text": "é" * n,
        "label": "ab"[n % 2] * 9,
        "tokens": [n] * (n % 5),
        "boxes": [{"xy": [n + 0.5] * k} for k in range(n % 3)],
        "vector": numpy.full((2, 3), n, "float16"),
        "frames": numpy.arange(n * 2, dtype="int16").reshape(n, 2),
        "blob": BLOB[n:] if n < 3 else b"",
        "mixed": n if n % 2 else str(n),
    }
    for n in range(200)
]


@pytest.fixture(scope="module")
def pack(tmp_path_factory: pytest.TempPathFactory) -> dspack.Pack:
    return dspack.write(tmp_path_factory.mktemp("columns") / "p", ROWS)


def as_lists(column: Any) -> Any:
    if isinstance(column, dspack.Ragged):
        return [as_lists(column[row]) for row in range(len(column))]
    return column if isinstance(column, str) else column.tolist()


def test_numbers_and_equal_tensors_are_borrowed(pack: dspack.Pack) -> None:
    assert_same(pack.column("n"), numpy.arange(200))
    assert_same(pack[150:20:-7].column("n"), numpy.arange(150, 20, -7))
    assert_same(pack.column("vector"), numpy.stack([row["vector"] for row in ROWS]))
    assert numpy.shares_memory(pack.column("n"), pack[5:].column("n"))
    with pytest.raises(ValueError, match="WRITEABLE"):
        pack.column("n").flags.writeable = True


def test_lists_and_strings_are_values_and_offsets(pack: dspack.Pack) -> None:
    tokens = pack[6:9].column("tokens")
    assert tokens.values.tolist() == [6, 7, 7, 8, 8, 8]
    assert tokens.offsets.tolist() == [0, 1, 3, 6]
    assert tokens.values.itemsize < 8 == pack.column("tokens", copy=True).values.itemsize
    assert pack.column("text")[-1] == ROWS[-1]["text"]
    assert type(pack.column("text")[-1]) is str
    assert as_lists(pack.column(("boxes", "xy"))[2]) == [[], [2.5]]


@pytest.mark.parametrize("field", ["flag", "maybe", "label", "frames", "blob", "mixed", "boxes"])
def test_other_layouts_have_no_view(pack: dspack.Pack, field: str) -> None:
    with pytest.raises(ValueError, match="copy=True"):
        pack.column(field)


@pytest.mark.parametrize("part", [slice(None), slice(3, 50), slice(None, 2, -7), slice(4, 4)])
def test_every_layout_has_a_copy(pack: dspack.Pack, part: slice) -> None:
    view, rows = pack[part], ROWS[part]
    for field in ("n", "flag", "maybe", "tokens", "boxes", "mixed", "text", "label"):
        assert_same(as_lists(view.column(field, copy=True)), [row[field] for row in rows])
    for field in ("vector", "frames"):
        assert_same(list(view.column(field, copy=True)), [row[field] for row in rows])
    nested = [[box["xy"] for box in row["boxes"]] for row in rows]
    assert as_lists(view.column("/boxes/xy", copy=True)) == nested
    assert view.column("n", copy=True).flags.writeable


def test_a_path_through_lists_that_may_be_absent(tmp_path: Path) -> None:
    pack = dspack.write(tmp_path / "p", [{"xs": [{"a": 1}], "none": []}, {"none": []}])
    first, second = pack.column(("xs", "a"), copy=True)
    assert (first.tolist(), second) == ([1], None)
    assert pack.view(0, "none").size == pack.column("none").values.size == 0


def test_view_borrows_one_value(pack: dspack.Pack) -> None:
    assert pack.view(1, "blob") == BLOB[1:]
    assert pack.view(1, "blob").readonly
    assert_same(pack.view(7, "frames"), ROWS[7]["frames"])
    assert pack[10:].view(3, "tokens").tolist() == [13] * 3
    assert pack.view(0, "maybe") is None
    with pytest.raises(TypeError, match="holds a string"):
        pack.view(0, "text")


@pytest.mark.parametrize("ends", [(None, None), (65_000, 140_000), (-5, None), (9, 3), (4, 10**20)])
def test_read_is_a_slice(pack: dspack.Pack, ends: tuple[Any, Any]) -> None:
    assert pack.read(0, "blob", *ends) == BLOB[slice(*ends)]
    assert_same(pack.read(50, "frames", *ends), ROWS[50]["frames"][slice(*ends)])


def test_views_outlive_their_pack_and_its_file(tmp_path: Path) -> None:
    pack = dspack.write(tmp_path / "p", ROWS)
    numbers, blob = pack.column("n"), pack.view(0, "blob")
    os.remove(pack.path)
    del pack
    gc.collect()
    assert (numbers.sum(), blob) == (sum(range(200)), BLOB)


def test_torch_may_write_to_a_rows_array(pack: dspack.Pack) -> None:
    import torch

    for field in ("vector", "frames"):
        torch.from_numpy(pack[9][field]).add_(1)
        assert_same(pack[9][field], ROWS[9][field])


def test_audio_has_attributes(tmp_path: Path) -> None:
    import soundfile

    files = sorted((Path(__file__).parents[2] / "fixtures/audio").glob("16000_*"))
    pack = dspack.write(tmp_path / "p", ({"audio": file.read_bytes()} for file in files))
    frames = [soundfile.info(file).frames for file in files]
    assert pack.column("audio", attr="frames", copy=True).tolist() == frames
    assert pack.attributes(0, "audio") == {"channels": 1, "frames": frames[0], "sample_rate": 16000}
    with pytest.raises(KeyError, match="'channels', 'frames', 'sample_rate'"):
        pack.column("audio", attr="length")


@pytest.mark.parametrize(
    ("pinned", "count", "expected"),
    [
        ("date", -1, datetime.date(1969, 12, 31)),
        ("date", 10**7, numpy.datetime64(10**7, "D")),
        ("timestamp[ms]", -1, datetime.datetime(1969, 12, 31, 23, 59, 59, 999000)),
        ("timestamp[s,+02:00]", 60, datetime.datetime(1970, 1, 1, 0, 1, tzinfo=datetime.UTC)),
        ("timestamp[ns]", 1, numpy.datetime64(1, "ns")),
        ("time[us]", 1_000_001, datetime.time(0, 0, 1, 1)),
        ("duration[s]", -90, datetime.timedelta(seconds=-90)),
        ("decimal(38,2)", 10**35 + 1, decimal.Decimal("1" + "0" * 34 + "1.00")),
    ],
)
def test_times_and_decimals(tmp_path: Path, pinned: str, count: int, expected: object) -> None:
    pack = dspack.write(
        tmp_path / "p", [{"x": count, "xs": [count]}], types={"x": pinned, "xs": pinned}
    )
    assert_same(pack[0], {"x": expected, "xs": [expected]})
