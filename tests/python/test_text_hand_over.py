"""A string reaches Arrow and Parquet as that string, or the hand-over is refused."""

import csv
import json
import subprocess
import sys

import pytest

import dspack

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

CODE = 'def f():\n    return "x"'
CHAT = [
    {"messages": [{"role": "user", "content": "hi"}]},
    {"messages": []},
    {"messages": [{"role": "user", "content": [{"type": "text", "text": "hi"}]}]},
]
# The rows, the field, the row that forces JSON text, and how many rows before it are plain.
MIXED = {
    "chat": (CHAT, "/messages/content", 2),
    "surrogate": ([{"text": it} for it in (CODE, None, CODE, "cut \ud83d", CODE)], "text", 3),
    "number": ([{"id": 1, "score": it} for it in ("N/A", "", 7)], "score", 2),
    "no objects": ([CODE, 1], "value", 1),
}


@pytest.fixture(params=MIXED)
def case(request, tmp_path):
    rows, field, row = MIXED[request.param]
    table = [it if isinstance(it, dict) else {"value": it} for it in rows]
    return dspack.write(tmp_path / "a.dspack", rows), table, field, row


def test_arrow_is_refused_with_the_field_the_row_and_the_option(case):
    pack, _, field, row = case
    for data in (pack, pack.subset(range(len(pack)))):
        with pytest.raises(TypeError, match=f"`{field}` [^0-9]* in row {row}.*json_text=True"):
            pa.table(data).to_pylist()


def test_rows_that_have_only_strings_are_text(case, tmp_path):
    pack, rows, _, row = case
    assert pa.table(pack[:row]).to_pylist() == rows[:row]
    assert pa.table(pack[:row]).schema.equals(pa.schema(pack[:row]), check_metadata=True)
    assert pa.table(pack.subset(range(row)[::-1])).to_pylist() == rows[:row][::-1]
    dspack.export(pack, tmp_path / "a.parquet", rows=slice(row))
    assert pq.read_table(tmp_path / "a.parquet").to_pylist() == rows[:row]


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow"])
def test_an_export_is_refused_even_if_it_is_lossy(case, tmp_path, name):
    pack, _, field, row = case
    with pytest.raises(dspack.Error, match=f"row {row}, field `{field}`.*json_text"):
        dspack.export(pack, tmp_path / name, lossy=True)
    assert not (tmp_path / name).exists()


def test_json_text_is_given_when_it_is_asked_for(tmp_path):
    values = ["a", 1, [CODE], "cut \ud83d"]
    pack = dspack.write(tmp_path / "a.dspack", [{"n": 0, "x": it} for it in values])
    export = ["export", pack.path, "-o", tmp_path / "a.parquet", "--json-text"]
    subprocess.run([sys.executable, "-m", "dspack", *export], check=True, capture_output=True)
    tables = [pa.table(dspack.as_arrow(it, json_text=True)) for it in (pack, pack.subset(range(4)))]
    for table in (*tables, pq.read_table(tmp_path / "a.parquet")):
        assert table.column_names == ["n", "x"]
        assert [json.loads(it) for it in table["x"].to_pylist()] == values


def test_a_view_is_judged_by_its_own_rows(tmp_path):
    for name, values in (("a", ["x", "y"]), ("b", ["z", 5, "w"]), ("c", [6])):
        dspack.write(tmp_path / f"{name}.dspack", [{"part": name, "v": it} for it in values])
    data = dspack.open(tmp_path)
    table = pa.table(data.subset([4, 0, 2]))
    assert table.to_pydict() == {"part": ["b", "a", "b"], "v": ["w", "x", "z"]}
    with pytest.raises(TypeError, match=r"`v` .* an integer in row 3 and a string in row 0"):
        pa.table(data)
    with pytest.raises(TypeError, match=r"a string in row 1 and an integer in row 0.*json_text"):
        pa.table(dspack.open([tmp_path / "c.dspack", tmp_path / "a.dspack"]))


def test_a_rare_field_of_strings_is_text_among_others_of_any_type(tmp_path):
    rows = [{"n": n, f"k{n}": f"v{n}" if n % 2 else n} for n in range(300)]
    pack = dspack.write(tmp_path / "a.dspack", rows)
    assert pa.table(pack.select("k1"))["k1"].to_pylist()[:3] == [None, "v1", None]
    assert pa.table(pack[1:4:2]).to_pydict()["$rest"] == [[("k1", "v1")], [("k3", "v3")]]
    with pytest.raises(TypeError, match=r"`\$rest` .* a string in row 1"):
        pa.table(pack)


@pytest.mark.filterwarnings("ignore:.*(which read as text|written as JSON text)")
def test_csv_has_the_strings_as_they_are(tmp_path):
    pack = dspack.write(tmp_path / "a.dspack", [{"x": it} for it in (CODE, 1, "a", [2])])
    dspack.export(pack, tmp_path / "a.csv")
    with open(tmp_path / "a.csv", newline="") as file:
        assert [row["x"] for row in csv.DictReader(file)] == [CODE, "1", "a", "[2]"]
