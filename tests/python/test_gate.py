"""A flipped bit in each kind of buffer gives every way of reading the right value or an error."""

import io
import shutil
import struct
import subprocess
import sys
import wave
from functools import partial

import numpy
import pyarrow
import pyarrow.parquet
import pytest

import dspack
from frozen import FROZEN, reader, resealed

# An export says what it changes, and a loader what it skips.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# Enough for a bitmap to fill a page by itself, so that no other buffer's check covers for it.
ROWS, WORDS = 70_500, 1500
# The rows that the middle of every buffer belongs to.
MIDDLE = range(ROWS // 2 - 10, ROWS // 2 + 10)
NAMES = ["validity", "offsets", "values", "codes", "integers", "bounds", "records", "order", "dims"]
ROLES = dict(enumerate(NAMES, 1))


def wav(n):
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, 8000 + n, 0, "NONE", ""))
        writer.writeframes(struct.pack("<q", n) * 3)
    return file.getvalue()


def row(n):
    return {
        "id": f"k{n:06}",
        "maybe": None if n % 2 else n,
        "flag": n % 2 == 0,
        "number": 0.5 if n % 2 else n,
        "word": f"wörd-{n % WORDS:07}",
        "short": struct.pack("<q", n),
        "audio": wav(n),
        "tokens": [n, 1],
        "dense": numpy.array([n, 2], "uint32"),
        "ragged": numpy.full(2 + n % 2, n, "uint32"),
        "shaped": {"a": 1, "b": 2} if n % 2 else {"b": 3, "a": 4},
        "map": {f"w{n:06}": n, "zzzzzzz": 0},
        "any": [n] if n % 2 else n,
    }


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    path = tmp_path_factory.mktemp("gate") / "sound.dspack"
    dspack.write(path, map(row, range(ROWS)), key="id", metadata={"source": "made up"})
    return path.read_bytes()


def without_page_checksums(data):
    """As the first release wrote it, to a reader: the section has a kind that is unknown."""
    changed = bytearray(data)
    changed[data.rindex(struct.pack("<HHI", 7, 0, 18))] = 99
    return bytes(resealed(changed))


def places(data):
    """A byte of each buffer that the rows of MIDDLE depend on, and the field that it belongs to."""
    pack = reader.Pack(data)
    yield "audio", "a payload", data.index(wav(ROWS // 2)) + 50
    yield None, "the metadata", data.index(b"made up")
    for number, column in enumerate(pack.columns):
        field = column
        while field.parent and field.parent.parent:
            field = field.parent
        for role, buffer in column.buffers.items():
            if buffer.count:
                at = buffer.offset + buffer.count * buffer.width // 2
                yield field.name or None, f"the {ROLES[role]} of column {number}", at
    order, hashes = pack.tables[0].order, pack.tables[0].hashes
    yield None, "the key table's order", order.offset + ROWS // 2 * order.width
    rows = numpy.frombuffer(data, "<u8", hashes.count, hashes.offset) % (1 << ROWS.bit_length())
    yield None, "the key table's hashes", hashes.offset + 8 * int(numpy.argmax(rows == ROWS // 2))


def plain(value):
    """Something that compares exactly."""
    match value:
        case dspack.Ragged():
            return plain(value.values), plain(value.offsets)
        case numpy.ndarray():
            return str(value.dtype), plain(value.tolist())
        case memoryview():
            return bytes(value)
        case dict():
            return [(name, plain(it)) for name, it in value.items()]
        case list() | tuple():
            return [plain(it) for it in value]
    return repr(value)


def command(*arguments):
    done = subprocess.run([sys.executable, "-m", "dspack", *arguments], capture_output=True)
    if done.returncode:
        raise dspack.Error(done.stderr.decode())
    return done.stdout


def ways_to_read_a_field(pack, rows, name):
    part = pack[rows.start : rows.stop]
    yield "select", lambda: list(part.select(name))
    yield "column", lambda: part.column(name)
    yield "a copied column", lambda: part.column(name, copy=True)
    yield "a column with a step", lambda: part[::-1].column(name, copy=True)
    yield "a view's column", lambda: pack.subset(list(rows)).column(name, copy=True)
    yield "an attribute", lambda: part.column(name, attr="sample_rate")
    yield "attributes", lambda: [pack.attributes(it, name) for it in rows]
    yield "view", lambda: [pack.view(it, name) for it in rows]
    yield "read", lambda: [pack.read(it, name, 1) for it in rows]


def ways_to_read_rows(pack, rows, out):
    part = pack[rows.start : rows.stop]

    def exported(data, name, read):
        dspack.export(data, out / name, overwrite=True, lossy=True)
        return read(out / name)

    def arrow(data):
        return pyarrow.table(data).to_pylist()

    def parquet(path):
        return pyarrow.parquet.read_table(path).to_pylist()

    yield "rows", lambda: list(part)
    yield "a batch", lambda: pack.__getitems__(list(rows))
    yield "a view", lambda: list(pack.subset(list(rows)))
    yield "keys", lambda: [pack.by_key[pack.key(it)] for it in rows]
    yield "a prefix", lambda: [list(pack.key_table().prefix(pack.key(it))) for it in rows]
    yield "metadata", lambda: pack.metadata
    yield "the schema", lambda: pack.schema
    yield "Loader", lambda: [dict(it) for it in dspack.Loader(part, batch_size=4)]
    yield "Arrow", lambda: arrow(part)
    yield "Arrow with a step", lambda: arrow(part[::-1])
    yield "Arrow of a view", lambda: arrow(pack.subset(list(rows)))
    yield "JSON Lines", lambda: exported(part, "out.jsonl", lambda it: it.read_text())
    yield "Parquet", lambda: exported(part, "out.parquet", parquet)
    yield "save", lambda: list(part.save(out / "saved.dspack", overwrite=True))


def ways(path, rows, fields):
    pack, span = dspack.open(path), f"{rows.start}:{rows.stop}"
    yield from ways_to_read_rows(pack, rows, path.parent)
    yield "cat", lambda: command("cat", path, "--rows", span)
    for name in fields:
        yield from ((f"{way}, {name}", it) for way, it in ways_to_read_a_field(pack, rows, name))


def outcomes(sound_path, rows, fields):
    """What each way gives that works on this pack."""
    found = {}
    for way, read in ways(sound_path, rows, fields):
        try:
            found[way] = plain(read())
        except (KeyError, TypeError, ValueError, dspack.Error) as error:
            assert "damaged" not in str(error)
    return found


def refusals(path, rows, fields, expected, place):
    """Each way must give what is `expected`, or name the file as damaged."""
    messages = []
    for way, read in ways(path, rows, fields):
        try:
            assert way not in expected or plain(read()) == expected[way], f"{way}: {place}"
        except (dspack.Error, pyarrow.ArrowInvalid) as error:
            assert path.name in str(error) and "is damaged" in str(error), f"{way}: {place}"
            messages.append(str(error))
    return messages


def put(path, data, flipped=None):
    changed = bytearray(data)
    if flipped is not None:
        changed[flipped] ^= 1
    # Not in place, where readers may still have it mapped.
    path.unlink(missing_ok=True)
    path.write_bytes(changed)
    return path


@pytest.mark.parametrize("has_page_checksums", [True, False])
def test_a_flipped_bit_in_each_buffer(sound, has_page_checksums, tmp_path):
    data = sound if has_page_checksums else without_page_checksums(sound)
    path = put(tmp_path / "rows.dspack", data)
    expected = outcomes(path, MIDDLE, list(row(0)))
    assert all(way in expected for way, _ in ways(path, MIDDLE, ()))
    # One buffer of each role is enough to show that the large blocks are used.
    seen = set()
    for field, place, at in places(data):
        if has_page_checksums or place.split(" of ")[0] not in seen:
            fields = [field] if field else []
            messages = refusals(put(path, data, at), MIDDLE, fields, expected, place)
            assert any(field is None or field in it for it in messages), place
        seen.add(place.split(" of ")[0])
    assert {f"the {it}" for it in NAMES} <= seen


@pytest.mark.parametrize("name", ["keys", "numbers", "blocks"])
def test_a_flipped_bit_in_a_frozen_pack(name, tmp_path):
    data = (FROZEN / f"{name}.dspack").read_bytes()
    path = put(tmp_path / "rows.dspack", data)
    pack, layout = dspack.open(path), reader.Pack(data)
    rows, fields = range(min(len(pack), 3)), [it for it in pack.schema if it][:3]
    expected = outcomes(path, rows, fields)
    extents = [it for it in layout.extents if it[0] < it[1]]
    for at, _ in extents[:: len(extents) // 4 + 1]:
        assert refusals(put(path, data, at), rows, fields, expected, f"byte {at}")


def test_damage_names_its_column_and_leaves_other_rows_readable(sound, tmp_path):
    path = put(tmp_path / "rows.dspack", sound, sound.index(b"k035250") + 6)
    pack = dspack.open(path)
    with pytest.raises(dspack.Error, match=r"rows\.dspack` is damaged: .*`values` of column `id`"):
        pack[35250]
    assert pack.select("tokens")[35250] == {"tokens": [35250, 1]}
    for n in (0, 34600, 35900, ROWS - 1):
        assert plain(pack[n]) == plain(row(n))
    assert len(pack[:30_000].column("id")) == 30_000

    loader = dspack.Loader(pack.select("id")[34_000:37_000], batch_size=100, on_error="skip")
    ids = [it for batch in loader for it in batch["id"]]
    assert 3000 - len(ids) in (586, 587) and "k035250" not in ids
    with pytest.raises(dspack.Error, match="column `id`"):
        dspack.merge([path], tmp_path / "merged.dspack")


@pytest.mark.parametrize(
    "arguments",
    [
        ["get", "--by-key", "k035250"],
        ["get", "35250", "--field", "id"],
        ["info", "--stats"],
        ["export", "-o", "out.csv", "--fields", "id"],
        ["report", "-o", "out.html"],
        ["verify"],
    ],
)
def test_the_command_refuses_damage_and_writes_nothing(sound, arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = put(tmp_path / "rows.dspack", sound, sound.index(b"k035250") + 6)
    with pytest.raises(dspack.Error, match=r"rows\.dspack` is damaged: .*column `id`"):
        command(arguments[0], path, *arguments[1:])
    assert list(tmp_path.iterdir()) == [path]


def test_a_large_payload_is_checked_before_it_is_borrowed(tmp_path):
    content = numpy.random.default_rng(0).bytes(300_000)
    path = tmp_path / "rows.dspack"
    dspack.write(path, [{"data": content}, {"data": content[::-1]}])
    data = path.read_bytes()
    pack = dspack.open(put(path, data, data.index(content) + 200_000))
    for _ in range(2):
        assert pack.view(1, "data") == content[::-1]
        with pytest.raises(dspack.Error, match="slot 0 of column `data`"):
            pack.view(0, "data")


@pytest.mark.parametrize("source", ["oggzip/out.ogg.zip", "returnn-hdf"])
@pytest.mark.parametrize("has_page_checksums", [True, False])
def test_returnn(source, has_page_checksums, tmp_path):
    from returnn.datasets import init_dataset

    from dspack.returnn import HDFDataset
    from returnn_support import FIXTURES, RAW_AUDIO, ours, read_epoch

    path = tmp_path / "rows.dspack"
    if source == "returnn-hdf":
        dspack.convert(min((FIXTURES / source).glob("*.hdf")), path)
        dataset = partial(init_dataset, {"class": HDFDataset, "files": [str(path)]})
    else:
        dspack.convert(shutil.copy(FIXTURES / source, tmp_path), path)
        dataset = partial(ours, str(path), audio=RAW_AUDIO, seq_ordering="sorted")
    data = path.read_bytes() if has_page_checksums else without_page_checksums(path.read_bytes())
    put(path, data)
    expected, refused = read_epoch(dataset()), 0
    for at in [100, *(start for start, end in reader.Pack(data).extents if start < end)]:
        put(path, data, at)
        try:
            assert read_epoch(dataset()) == expected, f"byte {at}"
        except dspack.Error as error:
            assert "rows.dspack` is damaged" in str(error)
            refused += 1
    assert refused > 3
