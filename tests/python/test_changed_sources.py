"""Shards and resumed runs of a source that does not stay as it was."""

import gzip
import io
import json
import os
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import dspack

RELEASED = Path(__file__).parents[2] / "fixtures" / "released"
PADDING = "x" * 1000


def text(line, head=""):
    return lambda path, ids: path.write_text(head + "".join(line % (it, PADDING) for it in ids))


jsonl = text('{"id": "%06d", "text": "%s"}\n')


def jsonl_gz(path, ids):
    jsonl(path, ids)
    path.write_bytes(gzip.compress(path.read_bytes(), compresslevel=0, mtime=0))


def json_list(path, ids):
    path.write_text(json.dumps([{"id": f"{it:06}", "text": PADDING} for it in ids]))


def coco(path, ids):
    images = [{"id": 10**6 + it, "file_name": PADDING} for it in ids]
    path.write_text(json.dumps({"images": images, "annotations": [], "categories": []}))


def matrix(ids):
    return np.repeat(np.array(ids)[:, None], 128, axis=1)


def npy(path, ids):
    with path.open("wb") as file:
        np.save(file, matrix(ids))


def npz(path, ids):
    with path.open("wb") as file:
        np.savez(file, x=matrix(ids))


def hdf5(path, ids):
    with h5py.File(path, "w") as file:
        file["x"] = matrix(ids)


def table(ids):
    return pa.table({"text": [f"{it:06}{PADDING}" for it in ids]})


def parquet_folder(path, ids):
    path.mkdir(exist_ok=True)
    for start in range(0, len(ids), 100):
        part = table(ids[start : start + 100])
        pq.write_table(part, path / f"{start}.parquet", compression="none")


def arrow(path, ids):
    with pa.ipc.new_stream(path, table(ids).schema) as stream:
        stream.write_table(table(ids), max_chunksize=50)


def zip_(path, ids):
    with zipfile.ZipFile(path, "w") as archive:
        for it in ids:
            archive.writestr(zipfile.ZipInfo(f"{it:06}.txt"), PADDING)


def tar(path, ids):
    with tarfile.open(path, "w") as archive:
        for it in ids:
            member = tarfile.TarInfo(f"{it:06}.txt")
            member.size = len(PADDING)
            archive.addfile(member, io.BytesIO(PADDING.encode()))


def folder(path, ids):
    (path / "cat").mkdir(parents=True, exist_ok=True)
    for number, it in enumerate(ids):
        (path / "cat" / f"{number:06}.jpg").write_text(f"{it:06}")


def kaldi(path, ids):
    path.mkdir(exist_ok=True)
    text("%06d %s\n")(path / "text", ids)


SOURCES = [
    ("jsonl", jsonl),
    ("jsonl", jsonl_gz),
    ("lines", jsonl),
    ("filelist", text("%06d%s\n")),
    ("csv", text("%06d,%s\n", head="id,text\n")),
    ("json", json_list),
    ("coco", coco),
    ("nemo", text('{"audio_filepath": "%06d.wav", "text": "%s"}\n')),
    ("kaldi", kaldi),
    ("npy", npy),
    ("npz", npz),
    ("hdf5", hdf5),
    ("parquet", parquet_folder),
    ("arrow", arrow),
    ("zip", zip_),
    ("tar", tar),
    ("webdataset", tar),
    ("dir", folder),
    ("imagefolder", folder),
]


def shard(source, index, **options):
    output = source.parents[1] / "parts" / f"{index}.dspack"
    output.parent.mkdir(exist_ok=True)
    return dspack.convert(source, output, shard=(index, 2), overwrite=True, **options)


def source_in(tmp_path, machine):
    (tmp_path / machine).mkdir()
    return tmp_path / machine / "source"


def assert_refused(tmp_path):
    with pytest.raises(dspack.Error, match="the source changed between shard 0/2"):
        dspack.merge(tmp_path / "parts", tmp_path / "merged.dspack", overwrite=True)
    with pytest.raises(dspack.Error, match="the source changed between shard 0/2"):
        dspack.open(tmp_path / "parts", allow_missing=True)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("format", "write"), SOURCES)
def test_copies_merge_and_a_source_that_was_reordered_does_not(tmp_path, format, write):
    options = {"format": format, "no_embed": format in ("filelist", "coco", "nemo", "kaldi")}
    ids = list(range(300))
    source = source_in(tmp_path, "a")
    write(source, ids)
    shard(source, 0, **options)
    copy = shutil.copytree(tmp_path / "a", tmp_path / "b", copy_function=shutil.copy) / "source"
    shard(copy, 1, **options)
    assert len(dspack.merge(tmp_path / "parts", tmp_path / "merged.dspack")) == len(ids)

    write(copy, ids[:100] + ids[:99:-1])
    shard(copy, 1, **options)
    if format == "npz":  # Its checksum is at its start, by which sources are told apart.
        with pytest.raises(dspack.Error, match="of another source"):
            dspack.open(tmp_path / "parts")
    else:
        assert_refused(tmp_path)


@pytest.mark.parametrize(("format", "write"), [("lines", jsonl), ("npy", npy), ("tar", tar)])
def test_two_rows_that_change_places_at_the_border_of_a_large_source(tmp_path, format, write):
    ids = list(range(6000))
    source = source_in(tmp_path, "a")
    write(source, ids)
    last = len(shard(source, 0, format=format)) - 1
    ids[last : last + 2] = ids[last + 1], ids[last]
    write(source, ids)
    shard(source, 1, format=format)
    assert_refused(tmp_path)


def test_a_file_that_moves_to_the_folder_of_the_next_shard(tmp_path):
    folders = [tmp_path / "a", tmp_path / "b"]
    (tmp_path / "parts").mkdir()
    for path in folders:
        path.mkdir()
        (path / f"{path.name}.txt").write_text("text")
    dspack.convert(folders, tmp_path / "parts/0.dspack", shard=(0, 2))
    (tmp_path / "a/a.txt").rename(tmp_path / "b/a.txt")
    dspack.convert(folders, tmp_path / "parts/1.dspack", shard=(1, 2))
    assert_refused(tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_shard_reads_little_beyond_its_own_rows(tmp_path):
    def bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    jsonl(tmp_path / "rows", range(20_000))
    before = bytes_read()
    dspack.convert(tmp_path / "rows", tmp_path / "p", shard=(50, 100), format="lines")
    assert bytes_read() - before < 3_000_000


def test_released_shards_merge_with_each_other_and_with_new_ones(tmp_path):
    source, options = RELEASED / "shards/rows.csv", {"key": "id", "null": "NA", "delimiter": ";"}
    whole = dspack.convert(source, tmp_path / "whole", **options)
    dspack.convert(source, tmp_path / "new", shard=(1, 2), **options)
    for second in [RELEASED / "shards/1.dspack", tmp_path / "new"]:
        shards = [second, RELEASED / "shards/0.dspack"]
        assert list(dspack.open(shards)) == list(whole)
        assert dspack.merge(shards, tmp_path / "m", overwrite=True).content_id == whole.content_id


def interrupted(tmp_path, **options):
    """A source of 3 MB whose last row is bad, and a call that has failed there."""
    source = tmp_path / "rows.jsonl"
    jsonl(source, range(3000))
    with source.open("a") as file:
        file.write('{"id": oops}\n')

    def convert():
        return dspack.convert(source, tmp_path / "p.dspack", resume=True, memory="1M", **options)

    with pytest.raises(dspack.Error, match="line 3001"):
        convert()
    return source, convert


def replace_keeping_the_time(path, *pairs):
    before, content = path.stat(), path.read_text()
    for old, new in pairs:
        content = content.replace(old, new)
    path.write_text(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


def test_resume_refuses_a_rewritten_source_of_the_same_size_and_time(tmp_path):
    source, convert = interrupted(tmp_path)
    replace_keeping_the_time(source, ("oops", '"ok"'), ('"001', '"991'))
    with pytest.raises(dspack.Error, match=r"cannot resume: .*rows\.jsonl` has changed"):
        convert()


@pytest.mark.skipif(sys.platform == "win32", reason="files have no status time")
@pytest.mark.parametrize("part_size", [None, "1M"])
def test_resume_takes_no_old_row_after_a_change_that_no_sample_shows(tmp_path, part_size):
    source, convert = interrupted(tmp_path, part_size=part_size)
    replace_keeping_the_time(source, ('"000007"', '"999999"'))
    if part_size:
        with pytest.raises(dspack.Error, match=r"cannot resume: .*rows\.jsonl` has changed"):
            convert()
        return
    # The source stays bad, so it takes a second checkpoint to show what the first one held.
    with pytest.raises(dspack.Error, match="line 3001"):
        convert()
    (spill,) = tmp_path.glob(".p.dspack.tmp-*/rows-0")
    assert b"999999" in spill.read_bytes()


@pytest.mark.skipif(sys.platform == "win32", reason="files have no status time")
def test_resume_takes_no_old_content_of_a_file_that_a_row_names(tmp_path):
    names = [f"{number}.txt" for number in range(40)]
    (tmp_path / "list").write_text("\n".join([*names, "missing"]))
    for name in names:
        (tmp_path / name).write_text("old" * 10_000)
    options = {"format": "filelist", "resume": True, "memory": "128K"}
    with pytest.raises(dspack.Error, match="missing"):
        dspack.convert(tmp_path / "list", tmp_path / "p", **options)
    (tmp_path / "missing").write_text("")
    replace_keeping_the_time(tmp_path / "3.txt", ("old", "new"))
    with pytest.warns(UserWarning, match=r"started again from the first row: .*3\.txt"):
        pack = dspack.convert(tmp_path / "list", tmp_path / "p", **options)
    assert pack[3]["data"] == b"new" * 10_000
