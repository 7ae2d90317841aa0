"""Long texts, token lists and tensors in columns are read as payloads are."""

import os
import re
import sys
from pathlib import Path

import numpy
import pytest

import dspack

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")

ROWS, BYTES = 4000, 4096
NUMBERS = numpy.random.default_rng(0).integers(256, 50_000, ROWS + BYTES, "uint16")
LETTERS = (NUMBERS % 26 + 97).astype("uint8").tobytes().decode()
VALUES = {
    "text": lambda n: LETTERS[n : n + BYTES],
    "tokens": lambda n: (NUMBERS[n : n + BYTES // 8].astype("int64") << 32).tolist(),
    "tensor": lambda n: NUMBERS[n : n + BYTES // 2],
    "any": lambda n: LETTERS[n : n + BYTES] if n else 0,
    "messages": lambda n: [{"role": "user", "content": LETTERS[n : n + BYTES]}],
}


@pytest.fixture(scope="module", params=VALUES)
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def path(kind, tmp_path_factory):
    path = tmp_path_factory.mktemp("long") / "rows.dspack"
    dspack.write(path, ({"id": n, "value": VALUES[kind](n)} for n in range(ROWS)), key="id")
    return path


def mapped_bytes(path):
    """Of the file, in this process's page tables."""
    maps = re.split(r"(?m)^(?=[0-9a-f]+-[0-9a-f]+ )", Path("/proc/self/smaps").read_text())
    return sum(int(re.search(r"Rss: +(\d+)", it)[1]) for it in maps if str(path) in it) * 1024


def loaded(data):
    for batch in dspack.Loader(data, batch_size=64, shuffle=True):
        yield from zip(batch["id"].tolist(), batch["value"], strict=True)


def of_rows(rows):
    return ((row["id"], row["value"]) for row in rows)


WAYS = {
    "rows": lambda path: of_rows(dspack.open(path)),
    "a batch": lambda path: of_rows(dspack.open(path).__getitems__(range(ROWS))),
    "keys": lambda path: of_rows(map(dspack.open(path).by_key.__getitem__, range(ROWS))),
    "select": lambda path: of_rows(dspack.open(path).select("value", "id")),
    "a set": lambda path: of_rows(dspack.open(path.parent)),
    "a view": lambda path: of_rows(dspack.open(path).subset(range(ROWS))),
    "Loader": lambda path: loaded(dspack.open(path)),
    "Loader on a set": lambda path: loaded(dspack.open(path.parent)),
}


@pytest.mark.parametrize("way", WAYS)
def test_they_stay_out_of_the_page_tables(path, kind, way):
    before, seen = mapped_bytes(path), set()
    for n, value in WAYS[way](path):
        assert n % 97 or numpy.array_equal(value, VALUES[kind](n))
        seen.add(n)
        if len(seen) == ROWS - 1:
            # A fault on the offsets at either end may map up to 2 MB beside them.
            assert mapped_bytes(path) - before < ROWS * BYTES / 3
    assert len(seen) == ROWS


def test_mmap_reads_them_through_the_map(path, kind):
    pack = dspack.open(path, io="mmap")
    assert all(numpy.array_equal(row["value"], VALUES[kind](row["id"])) for row in pack[::7])
    assert mapped_bytes(path) > ROWS * BYTES / 2


def bytes_from_disk():
    return int(re.search(r"\nread_bytes: (\d+)", Path("/proc/self/io").read_text())[1])


@pytest.mark.parametrize("io", ["pread", "mmap"])
@pytest.mark.parametrize("is_set", [False, True])
def test_a_cold_batch_reads_little_more_than_it_wants(path, io, is_set, tmp_path):
    # A copy, since what any pack has mapped stays in the cache.
    with (tmp_path / "rows.dspack").open("wb") as file:
        file.write(path.read_bytes())
        file.flush()
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    data = dspack.open(tmp_path if is_set else tmp_path / "rows.dspack", io=io)
    loader = dspack.Loader(data.select("value")[5::11], batch_size=16, shuffle=True)
    before = bytes_from_disk()
    wanted = sum(len(batch["value"]) for batch in loader) * BYTES
    if bytes_from_disk() == before:
        pytest.skip("the temporary folder is on no disk")
    assert bytes_from_disk() - before <= 3 * wanted
