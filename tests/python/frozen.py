"""The frozen packs, and the notation of their contents, which fixtures/README.md explains."""

import hashlib
import importlib.util
import json
import struct
import sys
import zlib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FROZEN = ROOT / "fixtures" / "format-1"
LONGEST_HEX = 256

_spec = importlib.util.spec_from_file_location("reader", ROOT / "formats-spec" / "reader.py")
reader = sys.modules["reader"] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(reader)


def expected(path):
    head, *rows = map(json.loads, path.with_suffix(".jsonl").read_text().splitlines())
    return {**head, "rows": rows}


def resealed(data):
    """Makes a changed bytearray pass the checksums that reads go by. The digest stays as it is."""
    heap_end, checksums, directory = struct.unpack_from("<3Q", data, len(data) - 64)
    if (section := data.rfind(struct.pack("<HHI", 7, 0, 18), directory)) > 0:
        (end,) = struct.unpack_from("<Q", data, section + 10)
        for number, at in enumerate(range(heap_end - heap_end % 4096, end, 4096)):
            page = data[max(at, heap_end) : min(at + 4096, end)]
            struct.pack_into("<I", data, end + 4 * number, zlib.crc32(page))
    for number, at in enumerate(range(64, checksums, 1 << 20)):
        block = data[at : min(at + (1 << 20), checksums)]
        struct.pack_into("<I", data, checksums + 4 * number, zlib.crc32(block))
    data[-32:-16] = hashlib.sha256(data[checksums:-64]).digest()[:16]
    struct.pack_into("<I", data, len(data) - 16, zlib.crc32(data[directory:-64]))
    struct.pack_into("<I", data, len(data) - 12, zlib.crc32(data[-64:-12]))
    return data


def short(digits):
    if len(digits) <= LONGEST_HEX:
        return digits
    return f"{len(digits) // 2} bytes, whose hex has the CRC {zlib.crc32(digits.encode()):08x}"


def legible(shown):
    """What reader.py prints, with strings as themselves and long bytes in short."""
    match shown:
        case ["str", str(digits)]:
            return bytes.fromhex(digits).decode()
        case list() | tuple():
            return [legible(it) for it in shown]
        case dict():
            return {name: legible(it) for name, it in shown.items()}
    return short(shown) if isinstance(shown, str) else shown


def by_the_specification(path):
    pack = reader.Pack(path.read_bytes())
    pack.verify()
    shown = {
        "content_id": pack.content_id,
        "metadata": reader.show(pack.metadata()),
        "recipe": reader.show(pack.recipe()),
        "tables": [reader.show_table(table) for table in pack.tables],
        "rows": [reader.show(pack[row]) for row in range(len(pack))],
    }
    return legible(shown)
