"""The packs of format 1 read as they did when it was frozen. Never change them."""

import datetime
import decimal
import pickle
import struct

import numpy
import pyarrow
import pytest

import dspack
from frozen import FROZEN, by_the_specification, expected, reader, short

PACKS = sorted(FROZEN.rglob("*.dspack"))
SET_FILES = [it for it in PACKS if it.name.startswith("set")]
PARTS = [it for it in PACKS if it.parent.name == "parts" and it not in SET_FILES]
DTYPES = "- bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64"
EPOCH = datetime.datetime(1970, 1, 1)


def name_of(path):
    return path.stem


def logical(text, count):
    kind, _, unit = text.rstrip("])").replace("(", "[").partition("[")
    unit, _, zone = unit.partition(",")
    if kind == "decimal":
        return decimal.Decimal(count).scaleb(-int(zone))
    if kind == "date":
        return EPOCH.date() + datetime.timedelta(count)
    if unit == "ns":
        return (numpy.datetime64 if kind == "timestamp" else numpy.timedelta64)(count, unit)
    span = numpy.timedelta64(count, unit).item()
    if zone:
        offset = {"UTC": 0, "+05:30": 330}[zone]
        shown_in = datetime.timezone(datetime.timedelta(minutes=offset))
        return (EPOCH + span).replace(tzinfo=datetime.UTC).astimezone(shown_in)
    return {"duration": span, "timestamp": EPOCH + span, "time": (EPOCH + span).time()}[kind]


def tensor(array):
    """The code of its dtype, its shape and its bytes."""
    dtype = str(array.dtype).removeprefix("torch.")
    if dtype == "object":
        data = b"".join(it.to_bytes(16, "little", signed=True) for it in array.flat)
        return [14, list(array.shape), data.hex()]
    if dtype == "bfloat16":
        data = (array.float().numpy().view("uint32") >> 16).astype("uint16").tobytes()
    else:
        data = array.tobytes()
    return [DTYPES.split().index(dtype), list(array.shape), short(data.hex())]


def assert_is(found, shown):
    match shown:
        case ["int", digits]:
            assert (type(found), found) == (int, int(digits))
        case ["float", bits]:
            assert type(found) is float
            assert bits == ("nan" if found != found else struct.pack(">d", found).hex())
        case ["raw", digits]:
            assert found.encode("utf-8", "surrogatepass").hex() == digits
        case ["bytes", digits, "pickle", _]:
            assert found == pickle.loads(bytes.fromhex(digits))
        case ["bytes", digits, _, attributes] if "start" in dict(attributes):
            assert short(found.recording.hex()) == digits
            assert (found.start, found.frames) == tuple(
                map(dict(attributes).get, ("start", "frames"))
            )
        case ["bytes", digits, _, _]:
            assert (type(found), short(found.hex())) == (bytes, digits)
        case ["logical", text, count]:
            wanted = logical(text, int(count))
            assert (type(found), str(found)) == (type(wanted), str(wanted))
        case ["tensor", *described]:
            assert tensor(found) == described
        case ["list" | "tuple" as kind, items]:
            assert type(found).__name__ == kind
            for pair in zip(found, items, strict=True):
                assert_is(*pair)
        case ["object", entries]:
            assert type(found) is dict
            assert_is(list(found.items()), ["list", [["tuple", it] for it in entries]])
        case _:
            assert (type(found), found) == (type(shown), shown)


def key_of(kind, text):
    if kind == "int":
        return int(text)
    return bytes.fromhex(text) if kind == "bytes" else bytes.fromhex(text).decode()


def test_none_is_lost():
    assert (len(PACKS), len(PARTS), len(SET_FILES)) == (12, 3, 2)


@pytest.mark.parametrize("path", PACKS, ids=name_of)
def test_the_specifications_reader(path):
    assert by_the_specification(path) == expected(path)


@pytest.mark.parametrize("path", [it for it in PACKS if it not in SET_FILES], ids=name_of)
def test_the_package(path):
    pack, contents = dspack.open(path, allow_pickle=True), expected(path)
    assert pack.content_id == contents["content_id"]
    assert_is(list(pack), ["list", contents["rows"]])
    assert_is(pack.__getitems__(range(len(pack))), ["list", contents["rows"]])
    assert_is(pack.metadata or None, contents["metadata"])
    for shown in contents["tables"]:
        table = pack.key_table(shown["name"])
        assert table.range() == [row for _, row in shown["entries"]]
        for (key, row), found in zip(shown["entries"], shown["found"], strict=True):
            assert row in table.rows(key_of(*key))
            if shown["primary"]:
                assert_is(pack.by_key[key_of(*key)], contents["rows"][found])
    if path.stem == "by-hand":
        # Its recordings are a few words, from which no segment can be cut.
        with pytest.raises(pyarrow.ArrowInvalid, match=r"`audio` .* does not decode"):
            pyarrow.table(pack.select("audio"))
        pack = pack.select(*(name for name in pack.schema if name != "audio"))
    table = pyarrow.table(dspack.as_arrow(pack, json_text=True))
    table.validate(full=True)
    assert len(table) == len(pack)


@pytest.mark.parametrize("path", [FROZEN / "parts", *SET_FILES], ids=name_of)
def test_the_parts_as_a_set(path):
    data, rows = dspack.open(path), [row for part in PARTS for row in expected(part)["rows"]]
    assert_is(list(data), ["list", rows])
    assert_is([data.by_key[f"k{n}"] for n in range(len(rows))], ["list", rows])
    assert data.metadata == {"name": "parts"}


def test_a_set_file_has_the_hashes_of_the_specification():
    hashes = [reader.key_hash(reader.key_of(f"k{n}")) >> 32 for n in range(6)]
    rows = expected(FROZEN / "parts" / "set.dspack")["rows"]
    assert_is([{"hash": it} for it in hashes], ["list", rows])


def test_the_parts_merge(tmp_path):
    merged = dspack.merge(PARTS, tmp_path / "merged.dspack")
    assert_is(list(merged), ["list", [row for part in PARTS for row in expected(part)["rows"]]])
