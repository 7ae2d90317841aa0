"""Whether time and memory hold at ten times the usual input, and on awkward shapes.

Each odd input races a plain one that differs from it in that one respect.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path

import dspack

from .. import readers, stores, variants
from ..bench import Bench
from ..outputs import (
    check_output,
    dspack_job,
    judge_memory,
    peak_megabytes,
    peer_job,
    race_jobs,
    sample,
)
from ..processes import MEGABYTE, apart
from ..race import Contender, Draw, check, expect, keys, race, row_numbers
from ..readers import BAGZ, LMDB
from ..results import Result
from .converting import CSV, JSON_LINES, JSON_TARGET, PARQUET
from .reading import KEY_TARGET, ROW_TARGET

# What counts as holding. It leaves room for caches, and for the log n of a sort or a search.
HOLDS = 1.5
ROUNDS = 3
# A virtual machine can take seconds to provide memory that it has not used lately, and the first
# rounds of a large output pay for that.
TENFOLD_ROUNDS = 5
PLAIN, ORJSON = "dspack, on the plain input", "orjson + msgpack"

WIDE, NARROW, VALUES = 5000, 50, 10_000_000
WIDE_ROW_TARGET = 1.4
PADDED_KEYS = 500_000
HUGE_ROW_BYTES = 64_000_000


class Case:
    """An odd input, and the plain one that it is held to."""

    def __init__(
        self, bench: Bench, result: Result, title: str, odd: Path, plain: Path, plain_title: str
    ) -> None:
        self.bench, self.result, self.title = bench, result, title
        self.odd, self.plain, self.plain_title = odd, plain, plain_title

    def convert(self, table: str, rounds: int, *peers: str, copies: int = 0) -> None:
        """Times are per byte of the source, or of that many `copies` of the plain one."""
        bench, result = self.bench, self.result
        jobs = {"dspack": dspack_job(bench, self.odd), PLAIN: dspack_job(bench, self.plain)}
        jobs |= {peer: peer_job(bench, self.odd, peer) for peer in peers}
        runs = race_jobs(jobs, bench.rounds(rounds))
        if self.odd.suffix == ".jsonl":
            expected = sample(self.odd)
            for name in ("dspack", *peers):
                check_output(name, jobs[name].output, expected)
        for peer in peers:
            jobs[peer].output.unlink()

        sizes = {name: job.source.stat().st_size / MEGABYTE for name, job in jobs.items()}
        if copies:
            sizes["dspack"] = copies * sizes[PLAIN]
        times = {name: [it.cpu_seconds / sizes[name] for it in runs[name]] for name in jobs}
        work, peaks = f"{self.title}: converting", peak_megabytes(runs)
        ours, plain = times["dspack"], times[PLAIN]
        result.within(f"{work}, per byte", ours, plain, self.plain_title, HOLDS, plot=False)
        for peer in peers:
            result.faster(f"{work}, per byte", times, peer, JSON_TARGET, plot=False)
        judge_memory(result, work, peaks)
        speeds = {name: [1 / it for it in its] for name, its in times.items()}
        result.figures(f"{table}: converting, MB per CPU second", self.title, speeds, True)
        result.figures(f"{table}: converting, peak RSS in MB", self.title, peaks)

    def read_rows(
        self,
        table: str,
        draw: Draw,
        bag: Path | None,
        plain_rows_each: int = 1,
        target: float = ROW_TARGET,
    ) -> None:
        """`plain_rows_each` plain rows hold as many values as an odd one."""
        odd, plain = (dspack.open(self.bench.pack(it)) for it in (self.odd, self.plain))
        contenders = {"dspack": Contender(draw, readers.pack_rows(odd).one)}
        if bag:
            contenders[BAGZ] = Contender(draw, readers.bag_rows(bag).one)
        check(contenders)
        contenders[PLAIN] = Contender(row_numbers(len(plain)), readers.pack_rows(plain).one)
        times = race(self.bench, contenders)
        times[PLAIN] = [it * plain_rows_each for it in times[PLAIN]]
        self._judge_reads(table, "a random row", times, BAGZ, target)

    def read_keys(
        self,
        table: str,
        odd_key: Callable[[int], str],
        plain_key: Callable[[int], str],
        lmdb: Path | None,
    ) -> None:
        """The odd input has the plain one's values, once or many times over."""
        odd, plain = (dspack.open(self.bench.pack(it)) for it in (self.odd, self.plain))
        for row in row_numbers(len(odd))():
            expected = plain.by_key[plain_key(row % len(plain))]["value"]
            expect("dspack", odd.by_key[odd_key(row)]["value"], expected)
        draw = keys(len(odd), odd_key)
        contenders = {"dspack": Contender(draw, readers.pack_values(odd))}
        if lmdb:
            contenders[LMDB] = Contender(draw, readers.lmdb_values(lmdb))
        check(contenders)
        contenders[PLAIN] = Contender(keys(len(plain), plain_key), readers.pack_values(plain))
        self._judge_reads(table, "a lookup", race(self.bench, contenders), LMDB, KEY_TARGET)

    def _judge_reads(
        self, table: str, read: str, times: dict[str, list[float]], peer: str, target: float
    ) -> None:
        result, work = self.result, f"{self.title}: {read}"
        result.within(work, times["dspack"], times[PLAIN], self.plain_title, HOLDS, plot=False)
        if peer in times:
            result.faster(work, times, peer, target, plot=False)
        result.figures(f"{table}: reading, CPU ns", self.title, times)

    def drop_pack(self) -> None:
        self.bench.pack(self.odd).unlink()


def tenfold(bench: Bench) -> Result:
    """The inputs are not kept: they are large, and quickly made."""
    result, table = Result(), "Ten times the input"
    for workload in (*JSON_LINES.workloads, "triplets"):
        plain, rows = bench.source(workload), bench.rows(workload)
        odd = bench.scratch / f"tenfold-{plain.name}"
        keyed = workload == "triplets"
        apart(variants.tenfold_triplets if keyed else variants.tenfold_lines, odd, plain)
        case = Case(bench, result, f"10 x `{workload}`", odd, plain, "the usual size")
        case.convert(table, TENFOLD_ROUNDS)
        if keyed:
            case.read_keys(table, partial(variants.user, rows_per_copy=rows), variants.user, None)
        else:
            bag = bench.store(odd, stores.bag) if workload == "manifest" else None
            case.read_rows(table, row_numbers(10 * rows), bag)
        case.drop_pack()
        odd.unlink()
    return result


def tenfold_tables(bench: Bench) -> Result:
    """The same for CSV and Parquet, whose packs are read like those above."""
    result = Result()
    for form, repeat in ((CSV, variants.tenfold_csv), (PARQUET, variants.tenfold_parquet)):
        for workload in form.workloads:
            plain = form.source(bench, workload)
            odd = bench.scratch / f"tenfold-{plain.name}"
            apart(repeat, odd, plain)
            case = Case(bench, result, f"10 x {form.title(workload)}", odd, plain, "the usual size")
            # Parquet's own size says little, since copies in one row group share a dictionary.
            case.convert(f"Ten times the {form.name}", TENFOLD_ROUNDS, copies=10)
            _check_tenfold(bench.pack(odd), bench.pack(plain))
            case.drop_pack()
            bench.pack(plain).unlink()
            odd.unlink()
    return result


def _check_tenfold(large_path: Path, usual_path: Path) -> None:
    large, usual = dspack.open(large_path), dspack.open(usual_path)
    expect("dspack, as its number of rows,", len(large), 10 * len(usual))
    for row in row_numbers(len(large))():
        expect(f"dspack, as row {row},", large[row], usual[row % len(usual)])


def wide(bench: Bench) -> Result:
    result, title, rows = Result(), f"{WIDE:,} fields", bench.scaled(VALUES // WIDE)
    odd = bench.kept("wide.jsonl", variants.fields, WIDE, rows)
    plain = bench.kept("narrow.jsonl", variants.fields, NARROW, rows * WIDE // NARROW)
    case = Case(bench, result, title, odd, plain, f"as many values in rows of {NARROW}")
    case.convert("Wide rows", ROUNDS, ORJSON)
    draw = row_numbers(rows, batch=8)
    case.read_rows("Wide rows", draw, bench.store(odd, stores.bag), WIDE // NARROW, WIDE_ROW_TARGET)
    case.drop_pack()
    return result


def prefix(bench: Bench) -> Result:
    result, source, rows = Result(), bench.source("triplets"), bench.scaled(PADDED_KEYS)
    before, after = variants.PADDING + "{}", "{}" + variants.PADDING
    odd = bench.kept("prefixed.json", variants.padded_keys, source, rows, before)
    plain = bench.kept("suffixed.json", variants.padded_keys, source, rows, after)
    title = f"Keys with a common prefix of {len(variants.PADDING)} bytes"
    case = Case(bench, result, title, odd, plain, "keys that end in it")
    case.convert("Long keys", ROUNDS)
    case.read_keys(
        "Long keys",
        lambda row: before.format(variants.user(row)),
        lambda row: after.format(variants.user(row)),
        bench.store(odd, stores.lmdb_by_key),
    )
    case.drop_pack()
    return result


def huge(bench: Bench) -> Result:
    """The reads are of the small rows around it."""
    result, size = Result(), bench.scaled(HUGE_ROW_BYTES)
    for workload, field in (("manifest", "text"), ("tokens", "tokens")):
        plain = bench.source(workload)
        odd = bench.kept(f"huge-{plain.name}", variants.huge_row, plain, field, size)
        title = f"`{workload}` with a row of {size / MEGABYTE:.3g} MB"
        case = Case(bench, result, title, odd, plain, "the usual input")
        case.convert("One huge row", ROUNDS)
        bag = bench.store(odd, stores.bag)
        case.read_rows("One huge row", _but_the_middle(bench.rows(workload)), bag)
        case.drop_pack()
    return result


def _but_the_middle(rows: int) -> Draw:
    draw = row_numbers(rows - 1)
    return lambda: [row + (row >= rows // 2) for row in draw()]
