"""Every way of reading from Python, on packs that were changed and given matching checksums.

DSPACK_EVERY_BYTE=1 changes every byte in several ways, which takes minutes.
"""

import contextlib
import os
import random
import shutil
import struct
import warnings

import numpy
import pyarrow
import pytest

import dspack
from frozen import FROZEN, reader, resealed

# What the manual lists. A panic is none of them, and nor is a `MemoryError`.
REFUSALS = (dspack.Error, KeyError, IndexError, TypeError, ValueError, OSError)


def changed(path, count):
    """Padding is left alone, since nothing reads it."""
    sound, rng = path.read_bytes(), random.Random(0)
    pack = reader.Pack(sound)
    spans = [(64, pack.heap_end), *pack.extents, (pack.checksums + 4, len(sound) - 64)]
    places = [at for start, end in spans for at in range(start, end)]
    changes = [(at, mask) for at in places for mask in (1, 1 << rng.randrange(1, 7), 0x80, 0xFF)]
    for at, mask in changes if os.getenv("DSPACK_EVERY_BYTE") else rng.sample(changes, count):
        data = bytearray(sound)
        data[at] ^= mask
        yield f"byte {at} ^ {mask}", resealed(data)


def as_arrow(data):
    try:
        batches = list(pyarrow.RecordBatchReader.from_stream(data))
    except pyarrow.ArrowInvalid as error:
        assert "damaged" in str(error) or "cannot read" in str(error)
        raise
    try:
        for batch in batches:
            batch.validate(full=True)
    except pyarrow.ArrowInvalid as error:
        pytest.fail(f"invalid Arrow was handed over: {error}")


def loaded(data, **options):
    try:
        list(dspack.Loader(data, batch_size=2, threads=1, on_error="skip", **options))
    except REFUSALS as error:
        assert "panic" not in str(error).lower() and "bug" not in str(error)
        raise


def of_field(pack, name):
    yield lambda: pack.column(name)
    yield lambda: pack.column(name, copy=True)
    yield lambda: pack[::-2].column(name, copy=True)
    yield lambda: pack.select(name).__getitems__([-1, 0])
    yield lambda: numpy.array(pack.view(-1, name))
    yield lambda: (pack.read(-1, name, 1), pack.attributes(-1, name))


def reads(data):
    yield from (lambda it=it: data[it] for it in range(min(len(data), 6)))
    yield lambda: (repr(data), data.metadata)
    yield lambda: [data.by_key.get(data.key(it)) for it in range(min(len(data), 6))]
    yield lambda: (data.key_table().prefix("k"), data.key_table("other").range(0))
    yield lambda: as_arrow(data)
    yield lambda: as_arrow(data[::-2])
    yield lambda: loaded(data)
    yield lambda: list(data.subset([-1, 0]))
    with contextlib.suppress(*REFUSALS):
        for name in data.schema:
            yield from of_field(data, name)


def refusals(path):
    try:
        data = dspack.open(path)
    except REFUSALS:
        return 0
    count = 0
    for read in reads(data):
        try:
            read()
        except REFUSALS as error:
            count += "damaged" in str(error)
    return count


@pytest.mark.parametrize(
    ("name", "count"), [("by-hand", 500), ("values", 150), ("parts/a-00000", 60), ("parts/set", 60)]
)
def test_no_change_breaks_a_reader(name, count, tmp_path):
    shutil.copytree(FROZEN / "parts", tmp_path / "parts")
    path, reported = tmp_path / f"{name}.dspack", 0
    with warnings.catch_warnings(action="ignore"):
        for change, data in changed(FROZEN / f"{name}.dspack", count):
            path.unlink(missing_ok=True)
            path.write_bytes(data)
            try:
                reported += refusals(path.parent if name == "parts/a-00000" else path) > 0
            except BaseException as error:
                error.add_note(change)
                raise
    assert reported > 0, "the changes reach the checks of reads"


def test_lists_that_share_their_items_are_refused_at_once(tmp_path):
    row = [1, 2, 3]
    for _ in range(60):
        row = [row, None, []]
    dspack.write(tmp_path / "sound", [{"deep": row}])
    # The null now hides that the first and the last list are the same, at every level.
    sound, shared = struct.pack("<4I", 0, 3, 3, 3), struct.pack("<4I", 0, 3, 0, 3)
    data = bytearray((tmp_path / "sound").read_bytes().replace(sound, shared))
    (tmp_path / "p").write_bytes(resealed(data))
    pack = dspack.open(tmp_path / "p")
    for read in (list, as_arrow, lambda it: it.column("deep", copy=True), dspack.Loader):
        with pytest.raises((dspack.Error, pyarrow.ArrowInvalid), match="damaged"):
            list(read(pack))


def version(folder, part, mark):
    rows = [{"id": f"{part}.{n}", "mark": mark, "data": bytes([mark]) * 100} for n in range(4)]
    dspack.write(folder / f"{part}.dspack", rows, key="id", overwrite=True)


def marks(data, start):
    """By each way of reading, what the four rows from `start` on say of their version."""
    rows, data = range(start, start + 4), data[start : start + 4]
    yield lambda: {it for row in data for it in (row["mark"], *row["data"])}
    yield lambda: {data.by_key[f"{it // 4}.{it % 4}"]["mark"] for it in rows}
    yield lambda: {*data.column("mark", copy=True), *data.view(0, "data"), *data.read(3, "data")}
    yield lambda: {it for row in pyarrow.table(data)["data"] for it in row.as_py()}
    yield lambda: {it for batch in dspack.Loader(data) for it in batch["data"][0]}


@pytest.mark.skipif(os.name == "nt", reason="Windows does not replace a file that is mapped")
@pytest.mark.parametrize("io", ["pread", "mmap"])
def test_a_replaced_pack_keeps_serving(io, tmp_path):
    version(tmp_path, 0, 1)
    pack = dspack.open(tmp_path / "0.dspack", io=io)
    version(tmp_path, 0, 2)
    assert [read() for read in marks(pack, 0)] == [{1}] * 5


@pytest.mark.skipif(os.name == "nt", reason="Windows does not replace a file that is mapped")
@pytest.mark.parametrize("max_open", [1, 2, None])
@pytest.mark.parametrize("has_set_file", [False, True])
def test_a_replaced_part_gives_its_old_rows_or_an_error(max_open, has_set_file, tmp_path):
    for part in range(4):
        version(tmp_path, part, 1)
    dspack.open(tmp_path).write_set_file(tmp_path / "set")
    data = dspack.open(tmp_path / "set" if has_set_file else tmp_path, max_open=max_open)
    assert data[0]["mark"] == data[4]["mark"] == 1
    for part in range(4):
        version(tmp_path, part, 2)
    outcomes = []
    for read in (read for start in (4, 0, 8, 12, 4) for read in marks(data, start)):
        try:
            outcomes.append(read())
        except (dspack.Error, pyarrow.ArrowInvalid) as error:
            assert "is not the part that the set was made with" in str(error)
            outcomes.append("refused")
    assert outcomes[0] == {1} and "refused" in outcomes
    assert all(it in ({1}, "refused") for it in outcomes)
