"""Parquet and Arrow files as pyarrow, polars and DuckDB write them, and as they read exports."""

import datetime as dt
import gzip
import io
import json
import random
import re
import warnings
import wave
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

import dspack
from columnar_tables import expected_rows, random_table
from exact import assert_same

pytestmark = pytest.mark.filterwarnings("ignore:.*maps kept as lists")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def convert(source, **options):
    return dspack.convert(source, "out.dspack", overwrite=True, **options)


def read(path):
    table = pq.read_table(path) if path.endswith("parquet") else pa.ipc.open_file(path).read_all()
    table.validate(full=True)
    return table


def export(pack, extension, **options):
    """The table that pyarrow reads, and the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        dspack.export(pack, f"out.{extension}", overwrite=True, **options)
    return read(f"out.{extension}"), "\n".join(str(it.message) for it in caught)


def write_ipc(table, path="in.arrow", new=pa.ipc.new_file, rows=None, **options):
    with new(path, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, max_chunksize=rows)
    return path


def write_parquet(table, path="in.parquet", **options):
    pq.write_table(table, path, **options)
    return path


def written(rows, **options):
    dspack.write("rows.dspack", rows, overwrite=True, **options)
    return dspack.open("rows.dspack")


def assert_comes_back(pack, table, extension):
    back, said = export(pack, extension)
    assert (back.schema, back.schema.metadata, said) == (table.schema, table.schema.metadata, "")
    for name in table.column_names:
        assert back[name].equals(table[name]), table[name].type


@pytest.mark.parametrize("seed", range(30))
def test_parquet_gives_pyarrows_rows_and_comes_back(seed):
    rng, table = random.Random(seed), random_table(seed, for_parquet=True)
    # pyarrow cannot cut the views in a struct or a map into row groups or pages.
    is_cut = not any(re.search("(struct|map).*_view", str(it)) for it in table.schema.types)
    path = write_parquet(
        table,
        compression=rng.choice(["none", "snappy", "gzip", "zstd", "lz4", "brotli"]),
        data_page_version=rng.choice(["1.0", "2.0"]),
        row_group_size=rng.choice([7, 1000]) if is_cut else 1000,
        data_page_size=rng.choice([50, 1 << 20]),
        write_batch_size=5 if is_cut else 1000,
        write_page_checksum=rng.random() < 0.5,
        store_schema=seed % 5 > 0,
    )
    table = read(path)
    pack = convert(path, memory=rng.choice([None, "64K"]))
    assert_same(list(pack), expected_rows(table))
    assert_comes_back(pack, table, "parquet")


@pytest.mark.parametrize("seed", range(30))
def test_arrow_gives_pyarrows_rows_and_comes_back(seed):
    rng, table = random.Random(seed), random_table(seed, for_parquet=False)
    path = write_ipc(
        table,
        new=rng.choice([pa.ipc.new_file, pa.ipc.new_stream]),
        rows=rng.choice([7, None]),
        compression=rng.choice([None, "lz4", "zstd"]),
        use_legacy_format=seed % 7 == 0,
    )
    pack = convert(path, memory=rng.choice([None, "64K"]), threads=2)
    assert_same(list(pack), expected_rows(table))
    assert_comes_back(pack, table, "arrow")
    assert export(pack, "parquet", json_text=True)[0].shape == table.shape


def test_the_pack_does_not_depend_on_threads_or_memory():
    table = random_table(5, for_parquet=True)
    for path in [write_parquet(table), write_ipc(table)]:
        contents = set()
        for options in [{"threads": 1}, {"threads": 3, "memory": "64K"}]:
            convert(path, **options)
            with open("out.dspack", "rb") as file:
                contents.add(file.read())
        assert len(contents) == 1


@pytest.mark.parametrize(
    ("compression", "version", "dictionary"),
    [
        ("snappy", "1.0", True),
        ("snappy", "2.0", False),
        ("lz4", "1.0", False),
        ("zstd", "2.0", True),
        ("gzip", "1.0", False),
        ("brotli", "1.0", False),
        ("none", "2.0", False),
    ],
)
def test_large_pages(compression, version, dictionary):
    rng = random.Random(1)
    words = [rng.randbytes(rng.choice([3, 40, 300])) for _ in range(100)]
    texts = [b"".join(rng.choices(words, k=100)) + bytes(90_000) for _ in range(120)]
    texts += [rng.randbytes(200_000), b"ab" * 200_000, b""]
    rows = [{"files": rng.choices([*texts, None], k=2)} for _ in range(10)]
    rows += [{"files": None}, {"files": []}, {"files": texts}, {"files": texts[:1]}]
    path = write_parquet(
        pa.Table.from_pylist(rows),
        compression=compression,
        compression_level=1 if compression in ("gzip", "brotli") else None,
        data_page_version=version,
        use_dictionary=dictionary,
    )
    assert list(convert(path)) == rows


def test_a_large_page_of_numbers():
    values = np.arange(1_100_000)
    tokens = pa.ListArray.from_arrays(values[::1000], pa.array(values, mask=values % 999 == 0))
    table = pa.table({"tokens": tokens})
    options = {"use_dictionary": False, "data_page_size": 1 << 30, "max_rows_per_page": 1 << 30}
    assert pa.table(convert(write_parquet(table, **options))).equals(table)


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_delta_encodings(encoding, version):
    rows = [{"words": [f"w{n * n}", None] * (n % 3), "none": None} for n in range(500)]
    schema = pa.schema([("words", pa.list_(pa.string())), ("none", pa.string())])
    options = {"use_dictionary": False, "column_encoding": encoding, "data_page_version": version}
    assert list(convert(write_parquet(pa.Table.from_pylist(rows, schema), **options))) == rows


def test_a_large_compressed_batch_with_uneven_rows():
    values = [b"%d" % n * (1_500_000 if 300 <= n < 304 else 1) for n in range(1000)]
    views = pa.array([value[:3000] for value in values], pa.binary_view())
    table = pa.table({"plain": values, "views": views})
    pyarrow.feather.write_feather(table, "in.feather")
    assert list(convert("in.feather")) == table.to_pylist()


def test_hugging_face_audio_gets_its_attributes():
    content = io.BytesIO()
    with wave.open(content, "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(600))
    rows = [{"audio": {"bytes": content.getvalue(), "path": "a.wav"}, "label": 3}]
    features = json.dumps({"info": {"features": {"audio": {"_type": "Audio"}}}})
    table = pa.Table.from_pylist(rows, metadata={"huggingface": features})
    for path in [write_parquet(table), write_ipc(table, "data-0-of-1", pa.ipc.new_stream)]:
        pack = convert(path)
        assert pack.column(("audio", "bytes"), attr="frames", copy=True).tolist() == [300]
        assert pack.metadata["huggingface"] == features
        assert_comes_back(pack, table, "parquet")


@pytest.mark.parametrize("permutation", [[0, 1, 2], [2, 0, 1]])
def test_the_tensor_extension_gives_tensors(permutation):
    arrow = pa.fixed_shape_tensor(pa.float32(), [2, 3, 4], permutation=permutation)
    stored = np.arange(72, dtype="f4").reshape(3, 2, 3, 4)
    storage = pa.FixedSizeListArray.from_arrays(stored.ravel(), 24)
    table = pa.table({"x": pa.ExtensionArray.from_storage(arrow, storage)})
    for path, extension in [(write_parquet(table), "parquet"), (write_ipc(table), "arrow")]:
        pack = convert(path)
        assert_same([row["x"] for row in pack], [it.transpose(permutation) for it in stored])
        assert_comes_back(pack, table, extension)


def test_tensors_whose_shape_varies():
    storage = pa.struct([("data", pa.list_(pa.int8())), ("shape", pa.list_(pa.int32(), 2))])
    name = {"ARROW:extension:name": "arrow.variable_shape_tensor", "ARROW:extension:metadata": "{}"}
    values = [{"data": [1, 2], "shape": [2, 1]}, None, {"data": [None], "shape": [1, 1]}]
    path = write_ipc(pa.table([values], schema=pa.schema([pa.field("x", storage, metadata=name)])))
    pack = convert(path)
    assert_same([row["x"] for row in pack], [np.array([[1], [2]], "i1"), None, values[2]])
    assert_comes_back(pack, read(path), "arrow")


def test_int96_is_nanoseconds_unless_a_file_needs_more_years():
    def times(name, *values, unit="us"):
        table = pa.table({"t": pa.array(values, pa.timestamp(unit))})
        return write_parquet(table, name, use_deprecated_int96_timestamps=True, store_schema=False)

    near, far = dt.datetime(2020, 1, 2, 3, 4, 5, 6), dt.datetime(9999, 12, 31)
    assert convert(times("a.parquet", near))[0]["t"].dtype == "datetime64[ns]"
    pack = convert(["a.parquet", times("b.parquet", None, far)])
    assert [row["t"] for row in pack] == [near, None, far]
    with pytest.raises(dspack.Error, match="`t` has nanoseconds, and also times outside"):
        convert([times("c.parquet", 1, unit="ns"), "b.parquet"])


def test_pandas_gets_its_frame_back():
    pd = pytest.importorskip("pandas")
    size = pd.Categorical(["high", None, "low"] * 9000, ["low", "mid", "high"], ordered=True)
    frame = pd.DataFrame({"size": size, "n": pd.array([1, None, 3] * 9000, "Int16")})
    frame.index = pd.Index([f"r{n}" for n in range(len(frame))], name="id")
    frame.to_parquet("in.parquet")
    pack = convert("in.parquet")
    assert pack.metadata["ARROW:dictionaries"] == {"size": ["low", "mid", "high"]}
    for extension in ["parquet", "arrow"]:
        pd.testing.assert_frame_equal(export(pack, extension)[0].to_pandas(), frame)
    assert pytest.importorskip("polars").read_parquet("out.parquet")["size"][2] == "low"


def test_files_of_duckdb_and_polars():
    duckdb, pl = pytest.importorskip("duckdb"), pytest.importorskip("polars")
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        connection.sql(
            """copy (select interval '3 months 2 days' i, 1.5::decimal(4, 1) d, map([1], ['a']) m,
            '00000000-0000-0000-0000-000000000007'::uuid u) to 'in.parquet'"""
        )
    pack = convert("in.parquet")
    months_and_days = bytes([3, 0, 0, 0, 2, 0, 0, 0, 0, 0, 0, 0])
    uuid = (7).to_bytes(16)
    assert pack[0] == {"i": months_and_days, "d": Decimal("1.5"), "m": {1: "a"}, "u": uuid}
    assert export(pack, "parquet")[0].equals(read("in.parquet"))

    frame = pl.DataFrame(
        {"text": ["short", None, "longer than twelve bytes"] * 50, "n": range(150)}
    )
    frame = frame.with_columns(kind=pl.col("text").cast(pl.Categorical)).reverse()
    frame.write_parquet("in.parquet")
    frame.write_ipc("in.arrow", compression="zstd")
    for extension, reader in [("parquet", pl.read_parquet), ("arrow", pl.read_ipc)]:
        pack = convert(f"in.{extension}")
        assert list(pack) == frame.to_dicts()
        export(pack, extension)
        assert reader(f"out.{extension}").equals(frame)


def test_dictionaries_that_change_within_a_stream():
    def batch(start):
        words = pa.array([f"w{n}" for n in range(start, start + 100)])
        return pa.table({"w": pa.DictionaryArray.from_arrays(pa.array(range(100), "int8"), words)})

    table = pa.concat_tables([batch(0), batch(100)])
    pack = convert(write_ipc(table, new=pa.ipc.new_stream))
    back, said = export(pack, "arrow")
    assert back.to_pylist() == list(pack) == table.to_pylist()
    assert "`w` is written as Utf8, not as Dictionary" in said


def test_odd_columns_come_back():
    schema = pa.schema([pa.field("n" * 300, pa.int8(), nullable=False), ("", pa.string())])
    table = pa.table([[1, 2], ["a", None]], schema=schema)
    assert_comes_back(convert(write_parquet(table)), table, "parquet")
    with pytest.raises(dspack.Error, match="named `a`"):
        convert(write_ipc(pa.table([[1], [2]], names=["a", "a"])))


def test_a_folder_of_parts_gets_its_partitions(folder):
    table = pa.table({"n": [1, 2, 3], "lang": ["a/b", "007", None]})
    pq.write_to_dataset(table, "data", partition_cols=["lang"])
    (folder / "data" / "_SUCCESS").touch()
    with pytest.warns(UserWarning, match="no part of the table"):
        pack = convert("data", format="parquet")
    assert sorted(pack, key=lambda row: row["n"]) == table.to_pylist()
    with pytest.warns(UserWarning, match="rules out: 3"):
        pack = convert("data", format="parquet", include="lang=007")
    assert list(pack) == [{"n": 2, "lang": "007"}]
    (folder / "data" / "_delta_log").mkdir()
    (folder / "data" / "_delta_log" / "0.json").touch()
    with pytest.raises(dspack.Error, match="is a Delta Lake table"):
        convert("data", format="parquet")


def test_files_that_disagree_keep_their_values():
    first = pa.table({"n": pa.array([1], "int8"), "x": [None], "only": ["a"]})
    second = pa.table({"n": [300], "x": pa.array([0.5], "float32")})
    with pytest.warns(UserWarning) as caught:
        pack = convert([write_parquet(first, "a.parquet"), write_parquet(second, "b.parquet")])
    said = "\n".join(str(it.message) for it in caught)
    assert "`n` is Int8 in `a.parquet`, but Int64 in `b.parquet`" in said
    assert "columns that some files lack: 1, such as `only`" in said
    assert list(pack) == first.to_pylist() + second.to_pylist()
    assert export(pack, "parquet")[0].schema.types == [pa.int64(), pa.float32(), pa.string()]


def test_a_pin_wins_over_the_sources_type():
    path = write_parquet(pa.table({"tokens": [[1, 2]], "n": pa.array([1], "int32")}))
    table, said = export(convert(path, types={"tokens": "list<uint16>"}), "parquet")
    assert (table.schema.types, said) == ([pa.list_(pa.uint16()), pa.int32()], "")


def test_a_file_that_is_compressed_as_a_whole(folder):
    write_parquet(pa.table({"n": [1]}))
    (folder / "in.parquet.gz").write_bytes(gzip.compress((folder / "in.parquet").read_bytes()))
    assert list(convert("in.parquet.gz")) == [{"n": 1}]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("extension", ["parquet", "arrow"])
def test_damage_is_an_error_and_never_a_panic(extension, folder, capfd):
    rng, refused = random.Random(0), 0
    for seed in range(5, 11):
        table = random_table(seed, extension == "parquet").slice(0, 10)
        path = (
            write_parquet(table, compression="none") if extension == "parquet" else write_ipc(table)
        )
        whole = (folder / path).read_bytes()
        for _ in range(25):
            content = bytearray(whole)
            for _ in range(4):
                content[rng.randrange(len(content))] = rng.choice([0, 1, 0x7F, 0x80, 0xFF])
            (folder / path).write_bytes(content)
            try:
                convert(path, format=extension, threads=1)
            except dspack.Error as error:
                assert f"`in.{extension}`" in str(error)
                refused += 1
    assert refused > 60
    assert "panic" not in capfd.readouterr().err


def test_a_checksum_is_checked(folder):
    path = write_parquet(pa.table({"t": ["cat"]}), compression="none", write_page_checksum=True)
    (folder / path).write_bytes((folder / path).read_bytes().replace(b"\0cat", b"\0cut"))
    with pytest.raises(dspack.Error, match=r"row group 0, column `t`: .* fails its checksum"):
        convert(path)


def test_a_stream_that_just_stops(folder):
    path = write_ipc(pa.table({"n": [1, 2]}), new=pa.ipc.new_stream, rows=1)
    whole = (folder / path).read_bytes()
    (folder / path).write_bytes(whole[:-8])
    with pytest.warns(UserWarning, match="no end marker"):
        assert len(convert(path)) == 2
    for content, cause in [(whole[:-12], "ends within a message"), (whole * 2, "more after")]:
        (folder / path).write_bytes(content)
        with pytest.raises(dspack.Error, match=cause):
            convert(path)


@pytest.mark.parametrize("extension", ["parquet", "arrow"])
class TestExportOfOtherPacks:
    def test_tensors_and_bytes_come_back(self, extension):
        rows = [
            {
                "dense": np.full((2, 3), n, "f2"),
                "flags": np.array([True, False]),
                "scalar": np.array(n, "i4"),
                "vector": np.arange(n, dtype="u1"),
                "ragged": np.ones((n, 2), "f4") if n else None,
                "data": bytes(5000 * n),
                "counts": {n: [n]},
            }
            for n in range(4)
        ]
        pack = written(rows, metadata={"name": "x"})
        table, said = export(pack, extension)
        assert (said, table.schema.metadata) == ("", {b"name": b"x"})
        assert table["dense"].combine_chunks().to_numpy_ndarray().shape == (4, 2, 3)
        assert_same(list(convert(f"out.{extension}")), list(pack))

    def test_changes_of_form_are_warnings(self, extension):
        rows = [{"mixed": 1, "number": 1, "rare": "a"}, {"number": 0.5, "mixed": "x"}]
        pack = written(rows, metadata={"classes": ["a"]})
        table, said = export(pack, extension, json_text=True)
        assert table.to_pydict() == {"mixed": ["1", '"x"'], "number": [1, 0.5], "rare": ["a", None]}
        assert table.schema.metadata == {b"classes": b'["a"]'}
        for phrase in [
            "as JSON text: 2 in `mixed`",
            "as floats: 1 in `number`",
            "absent fields written as null: 1 in `rare`, the first in row 1",
            "put into one order: 1",
            "metadata values written as JSON text: 1",
        ]:
            assert phrase in said

    @pytest.mark.parametrize(
        ("rows", "lossy"),
        [
            ([{"a": {"b": None}}, {"a": {}}], [{"a": {"b": None}}] * 2),
            ([{"a": 1}, None], [{"a": 1}, {"a": None}]),
        ],
    )
    def test_a_loss_needs_lossy(self, extension, rows, lossy, folder):
        pack = written(rows)
        with pytest.raises(dspack.Error, match=r"(?s)row 1.*lossy"):
            export(pack, extension)
        assert not (folder / f"out.{extension}").exists()
        assert export(pack, extension, lossy=True)[0].to_pylist() == lossy

    def test_rare_fields_and_rows_that_are_no_objects(self, extension):
        pack = written([{"n": n, f"k{n}": n} for n in range(300)])
        table, said = export(pack[7:8], extension)
        assert table.to_pylist() == [{"n": 7, "$rest": [("k7", 7)]}]
        assert "rare fields" in said
        assert export(pack[7:9], extension, fields=["k8"])[0].to_pydict() == {"k8": [None, 8]}
        assert export(written(["a", None]), extension)[0].to_pydict() == {"value": ["a", None]}

    def test_a_kept_schema_that_no_longer_fits_is_not_forced(self, extension):
        old = convert(write_parquet(pa.table({"x": pa.array([0.5], "float32"), "s": [{"a": 1}]})))
        rows = [{"x": 0.1, "s": {"a": 1, "b": 2}}]
        table, said = export(written(rows, metadata=dict(old.metadata)), extension)
        assert table.to_pylist() == rows
        assert "`x` is written as Float64, not as Float32" in said
