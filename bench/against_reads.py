"""The reads that `against.py` measures. Each runs in a new process, and prints its result as JSON.

python bench/against_reads.py WORK PACK [ARGUMENT]. It uses only what every release has.
"""

from __future__ import annotations

import json
import random
import re
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy

import dspack

BATCH = 256
COLD_BATCH, COLD_BATCHES = 16, 256


def counter(file: str, name: str) -> int:
    found = re.search(rf"^{name}:\s+(\d+)", Path("/proc/self", file).read_text(), re.MULTILINE)
    assert found
    return int(found[1])


def memory() -> dict[str, int]:
    """In kB."""
    return {
        "anonymous": counter("smaps_rollup", "Anonymous"),
        "rss": counter("status", "VmRSS"),
        "tables": counter("status", "VmPTE"),
    }


def gained(work: Callable[[], object]) -> dict[str, int]:
    before = memory()
    work()
    return {name: now - before[name] for name, now in memory().items()}


def drain(items: Iterable[object]) -> None:
    deque(items, maxlen=0)


def nanoseconds_each(items: Iterable[object], count: int) -> float:
    start = time.process_time_ns()
    drain(items)
    return (time.process_time_ns() - start) / count


def shuffled(count: int) -> list[int]:
    order: list[int] = numpy.random.default_rng(0).permutation(count).tolist()
    return order


def rows(path: str) -> float:
    pack = dspack.open(path)
    return nanoseconds_each(map(pack.__getitem__, shuffled(len(pack))), len(pack))


def batches(path: str) -> float:
    pack = dspack.open(path)
    order = shuffled(len(pack))
    each = [order[at : at + BATCH] for at in range(0, len(order), BATCH)]
    return nanoseconds_each(map(pack.__getitems__, each), len(pack))


def keys(path: str) -> float:
    # From a pack of their own, so that the timed one has checked nothing yet.
    other, pack = dspack.open(path), dspack.open(path)
    wanted: list[Any] = [other.key(row) for row in shuffled(len(pack))]
    return nanoseconds_each(map(pack.by_key.__getitem__, wanted), len(pack))


def loader(path: str, io: Any = "pread") -> float:
    pack = dspack.open(path, io=io)
    each = dspack.Loader(pack, batch_size=BATCH, shuffle=True, threads=1)
    return nanoseconds_each(each, len(pack))


def cold(path: str) -> float:
    """The bytes that are read from the disk for each row."""
    before, pack = counter("io", "read_bytes"), dspack.open(path)
    each = dspack.Loader(pack, batch_size=COLD_BATCH, shuffle=True, threads=1)
    count = sum(len(batch.indices) for batch in islice(each, COLD_BATCHES))
    return (counter("io", "read_bytes") - before) / count


def growth(path: str, way: str) -> dict[str, int]:
    pack = dspack.open(path)
    if way == "loader":
        return gained(lambda: drain(dspack.Loader(pack, batch_size=32, shuffle=True)))
    order = shuffled(len(pack))
    return gained(lambda: drain(map(pack.__getitem__, order)))


def worker(path: str, file_of_keys: str) -> dict[str, int]:
    """What it gains by opening the pack, by lookups of these keys, and by as many random reads."""
    wanted, source, packs = Path(file_of_keys).read_text().split(), random.Random(0), []

    def work() -> None:
        packs.append(pack := dspack.open(path))
        for key in wanted:
            if pack.by_key[key]["key"] != key or not pack[source.randrange(len(pack))]:
                raise ValueError(f"the row of {key} is wrong")

    return gained(work)


WORKS: dict[str, Callable[..., object]] = {
    it.__name__: it for it in (rows, batches, keys, loader, cold, growth, worker)
}

if __name__ == "__main__":
    print(json.dumps(WORKS[sys.argv[1]](*sys.argv[2:])))
