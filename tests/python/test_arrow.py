"""Packs as pyarrow, polars and duckdb read them."""

import datetime as dt
import gc
import json
from collections.abc import Callable, Iterable
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import dspack
from frozen import resealed

pa = pytest.importorskip("pyarrow")
pl = pytest.importorskip("polars")
duckdb = pytest.importorskip("duckdb")

Write = Callable[..., Any]


@pytest.fixture
def write(tmp_path: Path) -> Write:
    def write(rows: Iterable[Any], **options: Any) -> Any:
        dspack.write(tmp_path / "rows.dspack", rows, **options)
        return dspack.open(tmp_path / "rows.dspack")

    return write


def table_of(pack: Any) -> Any:
    table = pa.table(pack)
    table.validate(full=True)
    return table


def query(pack: Any, sql: str = "select * from pack") -> Any:
    offline = {"autoinstall_known_extensions": False, "threads": 2}
    with duckdb.connect(config=offline) as connection:
        connection.register("pack", pack)
        return pa.table(connection.sql(sql))


def assert_all_read(pack: Any, expected: list[dict[str, Any]]) -> None:
    table = table_of(pack)
    assert table.to_pylist() == expected
    assert pl.from_dataframe(pack).to_dicts() == pl.DataFrame(table).to_dicts()
    assert pl.from_dataframe(pack).shape == table.shape
    assert query(pack).equals(query(pa.Table.from_pylist(expected, schema=table.schema)))


def case(values: list[Any], arrow: Any, expected: list[Any] | None = None) -> Any:
    return values, arrow, values if expected is None else expected


def fixed(*dims: int, of: Any) -> Any:
    return pa.list_(fixed(*dims[1:], of=of), dims[0]) if dims else of


JSON = pa.large_string()
SHAPED = pa.struct({"data": pa.large_list(pa.int16()), "shape": pa.list_(pa.uint64())})
CASES = {
    "null": case([None], pa.null()),
    "bool": case([True, False], pa.bool_()),
    "int": case([-(2**63), 7], pa.int64()),
    "unsigned": case([2**64 - 1, 0], pa.uint64()),
    "float": case([0.1, float("inf")], pa.float64()),
    "mixed numbers": case([2**53, 0.5], pa.float64()),
    "strings": case([f"é{i}\0" for i in range(80)], pa.string()),
    "repeated strings": case(["cat", "dög", ""] * 30, pa.string()),
    "short bytes": case([b"\xff\0", b""], pa.large_binary()),
    "payloads": case([b"\xff" * 70_000, b"", b"ab"], pa.large_binary()),
    "narrow items": case([[1, None, 200], []], pa.list_(pa.int64())),
    "empty lists": case([[]], pa.list_(pa.null())),
    "nested": case(
        [[{"a": ["x"], "b": b"y" * 99}, None], [{"a": None, "b": b""}]],
        pa.list_(pa.struct({"a": pa.list_(pa.string()), "b": pa.large_binary()})),
    ),
    "absent": case(
        [{"a": 1}, {"b": True}],
        pa.struct({"a": pa.int64(), "b": pa.bool_()}),
        [{"a": 1, "b": None}, {"a": None, "b": True}],
    ),
    "empty struct": case([{}], JSON, ["{}"]),
    "NUL in a name": case([{"a\0b": 1}], JSON, ['{"a\\u0000b": 1}']),
    "map": case([{2: "b", 1: "a"}], pa.map_(pa.int64(), pa.string()), [[(2, "b"), (1, "a")]]),
    "map of mixed keys": case(
        [{1: 1, (1,): 2, None: 3}],
        pa.list_(pa.struct({"key": JSON, "value": pa.int64()})),
        [[{"key": "1", "value": 1}, {"key": "[1]", "value": 2}, {"key": None, "value": 3}]],
    ),
    "any": case(
        [1, "1", 2**70, (1.0, [True]), "\ud800", b"\x01" * 100],
        JSON,
        ["1", '"1"', str(2**70), "[1.0, [true]]", '"\\ud800"', json.dumps({"$bytes": "01" * 100})],
    ),
    "dense tensors": case(
        [np.arange(6, dtype="f4").reshape(2, 3), np.ones((2, 3), "f4")],
        fixed(2, 3, of=pa.float32()),
        [[[0, 1, 2], [3, 4, 5]], [[1, 1, 1], [1, 1, 1]]],
    ),
    "half floats": case([np.array([0.5, 65504], "f2")], fixed(2, of=pa.float32()), [[0.5, 65504]]),
    "masks": case([np.array([True, False])], fixed(2, of=pa.bool_()), [[True, False]]),
    "scalar tensors": case([np.array(3, "u1")], pa.uint8(), [3]),
    "vectors": case(
        [np.arange(9000, dtype="u2"), np.arange(0, dtype="u2")],
        pa.large_list(pa.uint16()),
        [list(range(9000)), []],
    ),
    "ragged tensors": case(
        [np.array([[1], [2]], "i2"), np.zeros((0, 3), "i2")],
        SHAPED,
        [{"data": [1, 2], "shape": [2, 1]}, {"data": [], "shape": [0, 3]}],
    ),
    "empty tensors": case([np.zeros((2, 0), "i2")], SHAPED, [{"data": [], "shape": [2, 0]}]),
}


@pytest.mark.parametrize("name", CASES)
def test_every_type(write: Write, name: str) -> None:
    values, arrow, expected = CASES[name]
    pack = write({"x": value} for value in [*values, None, *values])
    rows = [{"x": value} for value in [*expected, None, *expected]]
    assert pa.schema(pack).types == [arrow]
    # Only this case has strings among other values.
    whole, tail, stepped = (
        dspack.as_arrow(it, json_text=name == "any") for it in (pack, pack[1:], pack[::-2])
    )
    assert_all_read(whole, rows)
    assert_all_read(tail, rows[1:])
    assert table_of(stepped).to_pylist() == rows[::-2]


LOGICAL = {
    "timestamp[ms]": (pa.timestamp("ms"), dt.datetime(1970, 1, 1, 0, 0, 1, 500_000)),
    "timestamp[s,UTC]": (pa.timestamp("s", "UTC"), dt.datetime(1970, 1, 1, 0, 25, tzinfo=dt.UTC)),
    "date": (pa.date32(), dt.date(1974, 2, 9)),
    "time[s]": (pa.time32("s"), dt.time(0, 25)),
    "time[us]": (pa.time64("us"), dt.time(0, 0, 0, 1500)),
    "duration[ms]": (pa.duration("ms"), dt.timedelta(seconds=1.5)),
    "decimal(9,2)": (pa.decimal128(9, 2), Decimal("1500.00")),
}


@pytest.mark.parametrize("logical", LOGICAL)
def test_logical_types(write: Write, logical: str) -> None:
    arrow, expected = LOGICAL[logical]
    pack = write([{"x": 1500}, {}], types={"x": logical})
    assert pa.schema(pack).types == [arrow]
    assert_all_read(pack, [{"x": expected}, {"x": None}])


def test_pinned_types_stay(write: Write) -> None:
    types = {"ids": "list<uint16>", "score": "float32"}
    table = table_of(write([{"ids": [1, 2], "score": 0.5}], types=types))
    assert table.schema.types == [pa.list_(pa.uint16()), pa.float32()]
    assert table.to_pylist() == [{"ids": [1, 2], "score": 0.5}]


def test_metadata_names_the_type_that_arrow_lacks(write: Write) -> None:
    pack = write([{"n": 1, "any": 1, "t": np.ones(2, "f2"), "int": 1}, {"n": 0.5, "any": "a"}])
    noted = [(field.metadata or {}).get(b"dspack.type") for field in pa.schema(pack)]
    assert noted == [b"number", b"json", b"tensor<float16>[2]", None]


def test_rows_that_are_not_structs_make_one_column(write: Write) -> None:
    assert_all_read(write(["a", None]), [{"value": "a"}, {"value": None}])


def test_no_rows(write: Write) -> None:
    assert_all_read(write([]), [])


def test_views(write: Write) -> None:
    rows = [{"id": i, "text": str(i), "odd": bool(i % 2)} for i in range(20)]
    pack = write(rows)
    for part in (slice(3, 11), slice(None, None, -1), slice(1, None, 7), slice(5, 5)):
        expected = [{"odd": row["odd"], "id": row["id"]} for row in rows[part]]
        view = pack.select("odd", "id")[part]
        assert table_of(view).column_names == ["odd", "id"]
        assert_all_read(view, expected)


def test_rare_fields_are_kept_and_can_be_selected(write: Write) -> None:
    pack = write({"$rest": 0, f"rare{i}": i} for i in range(600))
    assert_all_read(pack, [{"$rest": 0, "$$rest": [(f"rare{i}", i)]} for i in range(600)])
    assert_all_read(pack.select("rare2")[:4], [{"rare2": x} for x in (None, None, 2, None)])


def test_fields_of_rows_of_no_one_type_can_be_selected(write: Write) -> None:
    assert_all_read(write([{"a": [1]}, 5]).select("a"), [{"a": "[1]"}, {"a": None}])


def test_what_is_nested_too_deeply_for_pyarrow_is_json(write: Write) -> None:
    deep = json.loads("[" * 200 + "]" * 200)
    value, levels = table_of(write([deep]))["value"][0].as_py(), 0
    while isinstance(value, list):
        value, levels = value[0], levels + 1
    assert json.loads("[" * levels + value + "]" * levels) == deep


def test_a_table_shares_the_map_and_outlives_the_pack(write: Write) -> None:
    count = 70_001
    pack = write({"id": i, "text": f"é{i}", "tokens": [i % 9] * (i % 3)} for i in range(count))
    sums = "select sum(id)::bigint a, max(text) b, sum(list_sum(tokens))::bigint c from pack"
    tokens = sum(i % 9 * (i % 3) for i in range(count))
    assert query(pack, sums).to_pylist() == [{"a": sum(range(count)), "b": "é9999", "c": tokens}]
    assert pl.from_dataframe(pack)["text"].to_list() == [f"é{i}" for i in range(count)]
    table = table_of(pack)
    assert table["id"].chunk(0).buffers()[1].address == pack.column("id").ctypes.data
    del pack
    gc.collect()
    assert table.slice(count - 1).to_pylist() == [{"id": 70_000, "text": "é70000", "tokens": [7]}]


DAMAGE = {
    "text": (b"needle", b"\xffeedle", "not UTF-8"),
    "offsets": (np.array([0, 6, 9], "<u4").tobytes(), b"\0" * 4 + b"\xff" * 8, "column `text`"),
    "codes": (b"\0\1" * 40, b"\0\1" * 39 + b"\0\x09", "points outside"),
    "payload": (b"p" * 500, b"p" * 499 + b"q", "checksum"),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_damage_is_an_error_in_every_consumer(tmp_path: Path, name: str) -> None:
    intact, damaged, message = DAMAGE[name]
    path = tmp_path / "rows.dspack"
    rows: list[dict[str, Any]] = [{"label": "ab"[i % 2]} for i in range(80)]
    rows[0] |= {"text": "needle", "data": b"p" * 500}
    rows[1] |= {"text": "hay"}
    dspack.write(path, rows)
    assert path.read_bytes().count(intact) == 1
    # With matching checksums, so that the checks behind them are reached.
    path.write_bytes(resealed(bytearray(path.read_bytes().replace(intact, damaged))))
    pack = dspack.open(path)
    for read in (pa.table, pl.from_dataframe, query, lambda pack: pa.table(pack[::-1])):
        with pytest.raises(Exception, match=f"is damaged: .*{message}"):
            read(pack)
