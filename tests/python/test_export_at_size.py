"""Exports of many files and of many columns."""

import os
import struct
import subprocess
import sys

import pyarrow.parquet
import pytest

import dspack

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="asks Linux about disks and memory")

FS_IOC_FIEMAP = 0xC020660B
FIEMAP_EXTENT_DELALLOC = 4


def is_only_in_memory(path):
    """Whether the filesystem has yet to find a place on the disk for the file's first bytes."""
    import fcntl

    request = struct.pack("QQIIII", 0, 2**63, 0, 0, 1, 0) + bytes(56)
    with open(path, "rb") as file:
        extent = fcntl.ioctl(file, FS_IOC_FIEMAP, request)[32:]
    return bool(struct.unpack_from("I", extent, 40)[0] & FIEMAP_EXTENT_DELALLOC)


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize("count", [5, 200])
def test_the_files_of_a_folder_are_on_the_disk(tmp_path, count, exists):
    rows = [{"path": f"{n % 3}/{n}.bin", "data": bytes([n]) * 20_000} for n in range(count)]
    dspack.write(tmp_path / "in.dspack", rows)
    (tmp_path / "unsynced").write_bytes(bytes(20_000))
    try:
        if not is_only_in_memory(tmp_path / "unsynced"):
            pytest.skip("the filesystem does not delay allocation")
    except OSError:
        pytest.skip("the filesystem does not say where a file is")
    if exists:
        (tmp_path / "out").mkdir()
    dspack.export(tmp_path / "in.dspack", tmp_path / "out", format="dir")
    assert not [row["path"] for row in rows if is_only_in_memory(tmp_path / "out" / row["path"])]


# A child's `ru_maxrss` starts at its parent's, so the child reports its own peak.
EXPORT = """
import re, sys, dspack
dspack.export(*sys.argv[1:])
print(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1])
"""


def test_a_wide_table_keeps_its_nested_columns_and_categories(tmp_path):
    columns = {f"c{n}": [n, None] for n in range(1100)}
    columns["nested"] = [{f"m{n}": [n] for n in range(1100)}, None]
    columns["kind"] = pyarrow.DictionaryArray.from_arrays([1, 0], ["z", "a", "unused"])
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "in.parquet")
    pack = dspack.convert(tmp_path / "in.parquet", tmp_path / "in.dspack")
    dspack.export(pack, tmp_path / "out.parquet")
    source, again = (pyarrow.parquet.read_table(tmp_path / f"{it}.parquet") for it in ("in", "out"))
    assert again.equals(source)


def test_a_parquet_file_of_15_000_columns_takes_under_300_mb(tmp_path):
    kinds = [lambda it: it + 0.5, lambda it: it, str]
    rows = [{f"c{n}": kinds[n % 3](row * n) for n in range(15_000)} for row in range(10)]
    paths = [os.fspath(tmp_path / name) for name in ("in.dspack", "out.parquet")]
    dspack.write(paths[0], rows)
    peak_kib = int(subprocess.check_output([sys.executable, "-c", EXPORT, *paths]))
    assert peak_kib * 1024 < 300e6
    assert pyarrow.parquet.read_table(paths[1]).to_pylist() == rows
