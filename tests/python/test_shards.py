"""Shards, parts, resuming and merging, from Python."""

import json
import subprocess
import sys

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dspack


def assert_shards_merge_to_the_whole(folder, sources, count, **options):
    whole = dspack.convert(sources, folder / "whole.dspack", overwrite=True, **options)
    paths = [folder / f"shard-{index}.dspack" for index in range(count)]
    shards = [
        dspack.convert(sources, path, shard=(index, count), overwrite=True, **options)
        for index, path in enumerate(paths)
    ]
    assert sum(map(len, shards)) == len(whole)
    dspack.merge(reversed(paths), folder / "merged.dspack", overwrite=True)
    assert (folder / "merged.dspack").read_bytes() == (folder / "whole.dspack").read_bytes()
    return list(map(len, shards))


def table(rows):
    return pa.table(
        {
            "id": pa.array(rows, pa.int32()),
            "tokens": pa.array([[row, 1] for row in rows], pa.list_(pa.int64())),
            "score": pa.array([row / 3 if row % 5 else None for row in rows], pa.float32()),
            "kind": pa.array(["ab"[row % 2] for row in rows]).dictionary_encode(),
            "data": [bytes([row % 256]) * 100 for row in rows],
        }
    )


@pytest.mark.parametrize("count", [2, 7])
def test_tables_are_cut_inside_their_row_groups_and_batches(tmp_path, count):
    (tmp_path / "set").mkdir()
    for start in range(0, 300, 100):
        part = table(range(start, start + 100))
        pq.write_table(part, tmp_path / f"set/{start}.parquet", row_group_size=30)
    with pa.ipc.new_stream(tmp_path / "rows.arrows", part.schema) as stream:
        stream.write_table(table(range(300)), max_chunksize=40)
    for source, format in [("set", "parquet"), ("rows.arrows", "arrow")]:
        lengths = assert_shards_merge_to_the_whole(
            tmp_path, tmp_path / source, count, format=format, key="id"
        )
        assert max(lengths) - min(lengths) < 10


def test_a_shard_decodes_no_other_row_group_or_chunk(tmp_path):
    parquet, hdf5 = tmp_path / "rows.parquet", tmp_path / "rows.h5"
    pq.write_table(table(range(100)).drop(["kind"]), parquet, row_group_size=50)
    with h5py.File(hdf5, "w") as file:
        array = file.create_dataset("x", data=np.arange(100), chunks=(50,), compression="gzip")
        chunk = array.id.get_chunk_info(0).byte_offset
    for source, offset in [(parquet, 4), (hdf5, chunk)]:
        with source.open("r+b") as file:
            file.seek(offset)
            file.write(b"\xff" * 20)
        assert len(dspack.convert(source, tmp_path / "1.dspack", shard="1/2", overwrite=True)) == 50
        with pytest.raises(dspack.Error):
            dspack.convert(source, tmp_path / "0.dspack", shard="0/2")


def test_compressed_arrays_and_returnn_streams(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", x=np.arange(3000.0).reshape(-1, 3), scale=np.float32(2))
    assert assert_shards_merge_to_the_whole(tmp_path, tmp_path / "a.npz", 4) == [250] * 4
    with h5py.File(tmp_path / "a.hdf", "w") as file:
        file["seq_names"] = [f"s{index}" for index in range(5)]
        file.require_group("streams/features").attrs["parser"] = "feature_sequence"
        for index in range(5):
            file[f"streams/features/data/s{index}"] = np.full((index + 1, 2), index, np.float32)
    assert assert_shards_merge_to_the_whole(tmp_path, tmp_path / "a.hdf", 2) == [2, 3]


def test_packs_of_tables_with_different_schemas_merge(tmp_path):
    for name, rows in [("a", table([1])), ("b", table([2]).drop(["score"]))]:
        pq.write_table(rows, tmp_path / f"{name}.parquet")
        dspack.convert(tmp_path / f"{name}.parquet", tmp_path / f"{name}.dspack")
    with pytest.warns(UserWarning, match="Arrow schemas differ"):
        merged = dspack.merge(tmp_path, tmp_path / "merged.dspack")
    assert [row["id"] for row in merged] == [1, 2]


def test_parts_are_resumed_after_an_error_and_merged(tmp_path):
    rows = [{"name": f"{index}.bin"} for index in range(30)]
    source, out = tmp_path / "rows.jsonl", tmp_path / "rows.dspack"
    source.write_text("\n".join(map(json.dumps, rows)))
    for row in rows[:-1]:
        (tmp_path / row["name"]).write_bytes(b"x" * 1000)
    options = {"embed": "name", "part_size": "10K", "resume": True, "memory": "128K"}
    with pytest.raises((dspack.Error, OSError), match=r"29\.bin"):
        dspack.convert(source, out, **options)
    first = (tmp_path / "rows-00000.dspack").stat().st_ino
    with pytest.raises(dspack.Error, match="is missing"):
        dspack.merge(tmp_path, tmp_path / "merged.dspack")
    (tmp_path / "29.bin").write_bytes(b"x" * 1000)
    parts = [str(part.path) for part in dspack.convert(source, out, **options).parts]
    assert parts == [str(tmp_path / f"rows-0000{number}.dspack") for number in range(3)]
    assert (tmp_path / "rows-00000.dspack").stat().st_ino == first
    merged = dspack.merge(parts, tmp_path / "merged.dspack")
    assert list(merged) == [{**row, "data": b"x" * 1000} for row in rows]


def test_a_wrong_shard_is_refused(tmp_path):
    with pytest.raises(ValueError, match="the last is 1/2"):
        dspack.convert("rows.jsonl", tmp_path / "a.dspack", shard=(2, 2))
    with pytest.raises(TypeError, match="`shard` is"):
        dspack.convert("rows.jsonl", tmp_path / "a.dspack", shard=1)


def test_a_merge_orders_a_folder_as_a_set_does(tmp_path):
    for name in ("99", "010", "9"):
        dspack.write(tmp_path / f"{name}.dspack", [name])
    assert list(dspack.open(tmp_path)) == ["9", "010", "99"]
    assert list(dspack.merge(tmp_path, tmp_path / "all")) == ["9", "010", "99"]
    with pytest.raises(TypeError, match="`save`"):
        dspack.merge(dspack.open(tmp_path), tmp_path / "again")


@pytest.mark.parametrize("as_shards", [True, False])
def test_a_folder_that_holds_packs_and_their_merge_is_refused(tmp_path, as_shards):
    source, folder = tmp_path / "rows.jsonl", tmp_path / "parts"
    folder.mkdir()
    source.write_text("".join(f'{{"i": {number}}}\n' for number in range(1000)))
    for index in range(2):
        path = folder / f"{index}.dspack"
        if as_shards:
            dspack.convert(source, path, shard=(index, 2))
        else:
            dspack.write(path, [{"i": index * 500 + number} for number in range(500)])
    for _ in range(2):
        assert len(dspack.merge(folder, folder / "all.dspack", overwrite=True)) == 1000
    for both in [folder, folder / "*.dspack"]:
        with pytest.raises(dspack.Error, match=r"all\.dspack` has the rows of .* read twice"):
            dspack.open(both)
        with pytest.raises(dspack.Error, match="read twice"):
            dspack.merge(both, tmp_path / "again.dspack")
    assert len(dspack.open(sorted(folder.iterdir()))) == 2000

    dspack.write(folder / "all.dspack", [{"i": min(it, 998)} for it in range(1000)], overwrite=True)
    assert len(dspack.open(folder)) == 2000


PEAK = """
import resource, sys, dspack
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
dspack.convert(*sys.argv[1:], threads=64, memory="48M")
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak in kilobytes")
def test_memory_holds_with_many_threads_and_large_rows(tmp_path):
    source, pack = tmp_path / "rows.jsonl", tmp_path / "rows.dspack"
    with source.open("w") as file:
        file.writelines(f'{{"text": "{number}{"x" * 2_000_000}"}}\n' for number in range(64))
    assert int(subprocess.check_output([sys.executable, "-c", PEAK, source, pack])) < 48 << 10
