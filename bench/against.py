"""Measures what checked reads cost and gain, beside the build of another commit.

python bench/against.py FOLDER --own PATH [--commit COMMIT | --other PATH] [--scale F] [--only ...]

A build is a `target/release` as `bench/run` leaves it, with `dspack`, `bench-reader` and `python/`.
The two take turns. Times are CPU times, and a ratio is the median of the rounds' ratios. Each pass
is a new process that reads every row once, in random order, from the page cache: so it pays for
its page faults, and for checking every block. Both builds read the packs that this one wrote, once
the other has verified them. It needs Linux, a disk, and 12 GB in the folder.
"""

from __future__ import annotations

import argparse
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy
import pyarrow

import dspack
import workloads
from compare import cache
from scale import key_of, make_pack, print_table

ROOT = Path(__file__).resolve().parents[1]
RELEASED = "9fd49b7"
# The share of each workload's usual rows.
SCALES = {"manifest": 0.5, "tokens": 0.2, "triplets": 0.5, "ints": 0.5, "blobs": 0.25}
LONG_ROWS, LONG_BYTES = 100_000, 4096
LONG_KINDS = ("texts", "token lists", "tensors")


class Line(NamedTuple):
    work: str
    other: float
    own: float
    ratio: float
    target: str = ""
    holds: bool | None = None


@dataclass
class Bench:
    folder: Path
    other: Path
    own: Path
    scale: float
    rounds: int

    def source(self, name: str) -> Path:
        folder = self.folder / name
        if not folder.exists():
            workloads.generate(name, folder, SCALES[name] * self.scale)
        return min(folder.iterdir())

    def pack(self, name: str, build: Path | None = None) -> Path:
        path = self.folder / f"{name}-{'other' if build == self.other else 'own'}.dspack"
        if not path.exists():
            convert(build or self.own, self.source(name), path)
            self.verify(path)
        return path

    def verify(self, path: Path) -> None:
        subprocess.run([self.other / "dspack", "verify", path], check=True, capture_output=True)

    def by_turns(self, measure: Callable[[Path], Any]) -> tuple[list[Any], list[Any]]:
        found: dict[Path, list[Any]] = {self.other: [], self.own: []}
        for turn in range(self.rounds):
            for build in (self.other, self.own) if turn % 2 else (self.own, self.other):
                found[build].append(measure(build))
        return found[self.other], found[self.own]


def timed(work: str, other: list[float], own: list[float], most: float | None = 1.05) -> Line:
    ratio = statistics.median(mine / theirs for theirs, mine in zip(other, own, strict=True))
    line = Line(work, statistics.median(other), statistics.median(own), ratio)
    return line._replace(target=f"ratio <= {most}", holds=ratio <= most) if most else line


def bounded(work: str, other: float, own: float, most: float) -> Line:
    ratio = own / other if other else float("nan")
    return Line(work, other, own, ratio, f"<= {most:g}", own <= most)


def convert(build: Path, source: Path, output: Path) -> float:
    """The CPU milliseconds that it takes."""
    output.unlink(missing_ok=True)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([build / "dspack", "convert", source, "-o", output, "--quiet"], check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) * 1e3


def read(build: Path, work: str, path: Path, *more: str) -> Any:
    """Runs a function of `against_reads.py` in a new process, with that build's package."""
    command: list[str | Path] = [sys.executable, ROOT / "bench/against_reads.py", work, path, *more]
    environment = os.environ | {"PYTHONPATH": str(build / "python"), "OMP_NUM_THREADS": "1"}
    return json.loads(subprocess.check_output(command, env=environment))


def read_pass(bench: Bench, work: str, path: Path, *more: str) -> tuple[list[float], list[float]]:
    cache.load(path)
    return bench.by_turns(lambda build: read(build, work, path, *more))


def warm(bench: Bench) -> Iterator[Line]:
    for title, work, name in [
        ("Rows", "rows", "manifest"),
        ("Batches", "batches", "manifest"),
        ("`Loader`", "loader", "manifest"),
        ("Batches", "batches", "tokens"),
        ("`Loader`", "loader", "tokens"),
        ("Keys", "keys", "triplets"),
        ("Rows", "rows", "blobs"),
    ]:
        yield timed(f"{title}, `{name}`, ns", *read_pass(bench, work, bench.pack(name)))
    theirs = bench.pack("manifest", bench.other)
    yield timed("Rows, `manifest` by the other build, ns", *read_pass(bench, "rows", theirs))


def rust(bench: Bench) -> Iterator[Line]:
    """bench/reader times random reads after a first pass, so all blocks have been checked."""
    manifest, triplets = bench.pack("manifest"), bench.pack("triplets")
    texts, keys = bench.folder / "texts.arrow", bench.folder / "keys.txt"
    table = pyarrow.table(dspack.open(manifest).select("text")).combine_chunks()
    with pyarrow.ipc.new_file(str(texts), table.schema) as file:
        file.write_table(table)
    pack = dspack.open(triplets)
    keys.write_text("".join(f"{pack.key(row)!s}\n" for row in range(len(pack))))
    works: list[list[str | Path]] = [
        ["rows", manifest],
        ["strings", manifest, texts, "text"],
        ["keys", triplets, keys, bench.folder],
    ]

    def race(build: Path, work: list[str | Path]) -> dict[str, float]:
        output = subprocess.check_output([build / "bench-reader", "3", "100000", *work], text=True)
        lines = (line.split("\t") for line in output.splitlines())
        return {
            f"{title}{name.removeprefix('dspack')}": min(map(float, times))
            for title, name, *times in lines
            if name.startswith("dspack") and "last byte" not in title and "check_text" not in name
        }

    for work in works:
        other, own = bench.by_turns(partial(race, work=work))
        for name in own[0]:
            yield timed(f"Rust: {name}, ns", [it[name] for it in other], [it[name] for it in own])


def converting(bench: Bench) -> Iterator[Line]:
    output = bench.folder / "converted.dspack"
    for name in ("manifest", "tokens", "ints", "blobs"):
        times = bench.by_turns(partial(convert, source=bench.source(name), output=output))
        yield timed(f"Converting `{name}`, ms", *times)
        other, own = (bench.pack(name, it).stat().st_size / 1e6 for it in (bench.other, bench.own))
        yield timed(f"Size of `{name}`, MB", [other], [own], 1.002)


def long_rows(kind: str, count: int) -> Iterator[dict[str, Any]]:
    numbers = numpy.random.default_rng(0).integers(0, 50_000, count + LONG_BYTES, "uint16")
    letters = (numbers % 26 + 97).astype("uint8").tobytes().decode()
    for row in range(count):
        if kind == "texts":
            yield {"value": letters[row : row + LONG_BYTES - row % 2]}
        else:
            yield {"value": numbers[row : row + LONG_BYTES // 2]}


def long_values(bench: Bench) -> Iterator[Line]:
    path, count = bench.folder / "long.dspack", round(LONG_ROWS * bench.scale)
    for kind in LONG_KINDS:
        if kind == "token lists":
            flat = numpy.concatenate([row["value"] for row in long_rows(kind, count)])
            ends = numpy.arange(count + 1, dtype="int32") * (LONG_BYTES // 2)
            table = pyarrow.table({"value": pyarrow.ListArray.from_arrays(ends, flat)})
            with pyarrow.ipc.new_file(str(path.with_suffix(".arrow")), table.schema) as file:
                file.write_table(table, max_chunksize=1000)
            convert(bench.own, path.with_suffix(".arrow"), path)
        else:
            dspack.write(path, long_rows(kind, count), overwrite=True)
        bench.verify(path)
        builds, per_byte = (bench.other, bench.own), []
        for build in builds:
            cache.evict(path)
            per_byte.append(read(build, "cold", path) / LONG_BYTES)
        yield bounded(f"Cold {kind}: bytes read per byte wanted", per_byte[0], per_byte[1], 3)
        cache.load(path)
        for way in ("rows", "loader"):
            other, own = (read(build, "growth", path, way) for build in builds)
            title = f"All {kind}, by {way}"
            yield bounded(f"{title}: kB of page tables", other["tables"], own["tables"], 256)
            yield bounded(f"{title}: MB of RSS", other["rss"] / 1e3, own["rss"] / 1e3, 30)
        for io in ("pread", "mmap"):
            yield timed(f"`Loader`, warm {kind}, {io}, ns", *read_pass(bench, "loader", path, io))


def workers(bench: Bench) -> Iterator[Line]:
    path, keys = bench.folder / "rows.dspack", bench.folder / "wanted.txt"
    for rows in (round(1e6 * bench.scale), round(1e8 * bench.scale)):
        path.unlink(missing_ok=True)
        make_pack(bench.own / "dspack", path, rows)
        wanted = numpy.random.default_rng(0).integers(0, rows, 100_000).tolist()
        keys.write_text("\n".join(map(key_of, wanted)))
        cache.load(path)
        other, own = (read(it, "worker", path, str(keys)) for it in (bench.other, bench.own))
        title = f"A worker, {rows:,} rows"
        yield bounded(f"{title}: anonymous kB", other["anonymous"], own["anonymous"], 1000)
        # A map and the stack each start anywhere within a page table.
        most = other["tables"] + 8
        yield bounded(f"{title}: kB of page tables", other["tables"], own["tables"], most)


PARTS = {it.__name__: it for it in (warm, rust, converting, long_values, workers)}


def build_commit(commit: str, folder: Path) -> Path:
    """Its sources and its build stay in the folder, for the next run."""
    name = subprocess.check_output(["git", "rev-parse", "--short", commit], cwd=ROOT, text=True)
    checkout = folder / f"commit-{name.strip()}"
    release = checkout / "target/release"
    if not (release / "python/dspack/_native.abi3.so").exists():
        checkout.mkdir(exist_ok=True)
        sources = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", checkout], input=sources, check=True)
        packages = ["-p", "dspack-cli", "-p", "dspack-py", "-p", "dspack-bench"]
        options = ["--release", "--locked", "--quiet", "--features", "dspack-bench/heed"]
        build = ["cargo", "build", "--target-dir", "target", *options, *packages]
        environment = os.environ | {"PYO3_PYTHON": sys.executable}
        subprocess.run(build, cwd=checkout, env=environment, check=True)
        package = checkout / "crates/dspack-py/python"
        shutil.copytree(package, release / "python", dirs_exist_ok=True)
        shutil.copy(release / "libdspack_py.so", release / "python/dspack/_native.abi3.so")
    return release


def cells(line: Line) -> list[str]:
    verdict = {True: "yes", False: "**no**", None: ""}[line.holds]
    figures = [f"{it:,.0f}" if it >= 100 else f"{it:.1f}" for it in (line.other, line.own)]
    return [line.work, *figures, f"{line.ratio:.3f}", line.target, verdict]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--own", type=Path, required=True, help="this checkout's build")
    parser.add_argument("--commit", default=RELEASED, help="is built in the folder")
    parser.add_argument("--other", type=Path, help="an existing build, in place of --commit")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies all numbers of rows")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    args = parser.parse_args()
    other = args.other or build_commit(args.commit, args.folder)
    with tempfile.TemporaryDirectory(dir=args.folder) as scratch:
        bench = Bench(Path(scratch), other.resolve(), args.own.resolve(), args.scale, args.rounds)
        for part in args.only:
            heads = ["Work", "Other", "This", "Ratio", "Target", "Holds"]
            print_table(heads, [cells(line) for line in PARTS[part](bench)])


if __name__ == "__main__":
    main()
