"""`dspack.cached`, between real processes."""

import contextlib
import errno
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest

import dspack

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs fork or signals")

# Says what it does on stdout. As the builder, it stops halfway until its stdin is closed.
RANK = """
import os, sys, time
import dspack

path, *quirks = sys.argv[1:]

def say(word):
    print(word, flush=True)

def sleep(seconds, sleep=time.sleep):
    time.sleep = sleep
    say("waiting")
    sleep(seconds)

def rows():
    yield from range(500)
    if "fork" in quirks and os.fork() == 0:
        os.read(0, 1)
        say("orphan")
        os._exit(0)
    say("building")
    os.read(0, 1)
    yield from range(500, 1000)

time.sleep = sleep
try:
    say("whole" if list(dspack.cached(path, rows, version="1")) == list(range(1000)) else "partial")
except KeyboardInterrupt:
    say("interrupted")
"""


class Rank:
    def __init__(self, path: Path, *quirks: str) -> None:
        command = [sys.executable, "-c", RANK, str(path), *quirks]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)

    def says(self) -> str:
        assert self.process.stdout is not None
        return self.process.stdout.readline().strip()

    def go_on(self) -> None:
        assert self.process.stdin is not None
        self.process.stdin.close()


Start = Callable[..., Rank]


@pytest.fixture
def path(tmp_path: Path) -> Path:
    return tmp_path / "rows.dspack"


@pytest.fixture
def start(path: Path) -> Iterator[Start]:
    with contextlib.ExitStack() as stack:

        def start(*quirks: str) -> Rank:
            rank = Rank(path, *quirks)
            stack.enter_context(rank.process)
            stack.callback(rank.process.kill)
            return rank

        yield start


def left_beside(path: Path) -> list[str]:
    """What is there besides the pack and, on some file systems, its record."""
    assert path.is_file()
    return sorted(set(os.listdir(path.parent)) - {path.name, f".{path.name}.inputs"})


def never() -> list[Any]:
    raise AssertionError("it built again")


def test_one_of_eight_builds_and_the_others_wait(start: Start, path: Path) -> None:
    ranks = [start() for _ in range(8)]
    assert sorted(rank.says() for rank in ranks) == ["building"] + ["waiting"] * 7
    assert not path.exists()
    for rank in ranks:
        rank.go_on()
    assert [rank.says() for rank in ranks] == ["whole"] * 8
    assert left_beside(path) == []


def test_another_takes_over_from_a_killed_builder(start: Start, path: Path) -> None:
    builder = start()
    assert builder.says() == "building"
    waiters = [start(), start()]
    assert [waiter.says() for waiter in waiters] == ["waiting"] * 2
    builder.process.kill()
    for waiter in waiters:
        waiter.go_on()
    said = sorted([waiter.says(), waiter.says()] for waiter in waiters)
    assert said == [["building", "whole"], ["whole", ""]]
    assert left_beside(path) == []


@posix_only
def test_the_children_of_a_killed_builder_hold_nobody_up(start: Start) -> None:
    builder = start("fork")
    assert builder.says() == "building"
    waiter = start()
    assert waiter.says() == "waiting"
    builder.process.kill()
    waiter.go_on()
    assert [waiter.says(), waiter.says()] == ["building", "whole"]
    builder.go_on()
    assert builder.says() == "orphan"


@posix_only
def test_ctrl_c_ends_the_wait_and_leaves_the_lock(start: Start) -> None:
    builder = start()
    assert builder.says() == "building"
    waiter = start()
    assert waiter.says() == "waiting"
    waiter.process.send_signal(signal.SIGINT)
    assert waiter.says() == "interrupted"
    assert start().says() == "waiting"
    builder.go_on()
    assert builder.says() == "whole"


@posix_only
def test_without_locks_both_build_and_both_get_a_whole_pack(start: Start, path: Path) -> None:
    # No lock file can be made where a folder has its name.
    obstacle = path.with_name(f".{path.name}.lock")
    obstacle.mkdir()
    ranks = [start(), start()]
    assert [rank.says() for rank in ranks] == ["building"] * 2
    for rank in ranks:
        rank.go_on()
        assert rank.says() == "whole"
    obstacle.rmdir()
    assert left_beside(path) == []


def test_one_of_several_threads_builds(path: Path) -> None:
    builds = []

    def rows() -> list[int]:
        builds.append(1)
        time.sleep(0.1)
        return [1, 2]

    with ThreadPoolExecutor(4) as pool:
        packs = list(pool.map(lambda _: list(dspack.cached(path, rows)), range(4)))
    assert (packs, builds) == ([[1, 2]] * 4, [1])


def test_a_changed_version_or_key_rebuilds(tmp_path: Path) -> None:
    path, builds = tmp_path / "new" / "folder" / "rows[1].dspack", []

    def rows() -> list[dict[str, str]]:
        builds.append(1)
        return [{"id": "a"}]

    assert len(dspack.cached(path, rows, version="1", metadata={"by": "me"})) == 1
    pack = dspack.cached(str(path), rows, version="1", metadata={"by": "me"})
    assert (pack.metadata["by"], len(builds)) == ("me", 1)
    assert (list(dspack.cached(path, rows, version="2")), len(builds)) == ([{"id": "a"}], 2)
    assert list(dspack.cached(path, rows, version="2", key="id").by_key) == ["a"]
    assert len(dspack.cached(path, rows, version="2", key="id", threads=1)) == 1
    assert len(builds) == 3


def test_an_option_counts_by_its_content(path: Path) -> None:
    builds = []

    def rows() -> list[dict[str, int]]:
        builds.append(1)
        return [{"a": 1, "b": 2}]

    dspack.cached(path, rows, index=iter("ab"))
    assert dspack.cached(path, rows, index={"b", "a"}).key_table("b").rows(2) == [0]
    assert builds == [1]


def test_a_failed_build_keeps_the_old_cache_and_frees_the_lock(path: Path) -> None:
    def failing() -> Iterator[int]:
        yield 2
        raise OSError(errno.EIO, "the source broke")

    def first() -> list[int]:
        builds.append(1)
        return [1]

    builds: list[int] = []
    dspack.cached(path, first, version=1)
    with pytest.raises(OSError, match="the source broke"):
        dspack.cached(path, failing, version=2)
    assert left_beside(path) == []
    assert (list(dspack.cached(path, first, version=1)), builds) == ([1], [1])
    assert list(dspack.cached(path, lambda: [2], version=2)) == [2]


@pytest.mark.parametrize("kind", ["text", "empty", "pack", "cut short"])
def test_a_file_that_is_not_its_cache_stays(path: Path, kind: str) -> None:
    dspack.write(path, [1, 2, 3])
    pack = path.read_bytes()
    content = {"text": b"results", "empty": b"", "pack": pack, "cut short": pack[:-9]}[kind]
    path.write_bytes(content)
    with pytest.raises(FileExistsError, match="choose another path"):
        dspack.cached(path, never)
    assert path.read_bytes() == content


def test_a_folder_is_refused(tmp_path: Path) -> None:
    dspack.cached(tmp_path / "rows.dspack", lambda: [1])
    with pytest.raises(FileExistsError):
        dspack.cached(tmp_path, never)


@pytest.mark.parametrize("is_stale", [False, True])
def test_a_file_that_appears_during_the_build_stays(path: Path, is_stale: bool) -> None:
    def rows() -> Iterator[int]:
        yield 1
        path.write_text("results")

    if is_stale:
        dspack.cached(path, lambda: [0], version="old")
    with pytest.raises(FileExistsError):
        dspack.cached(path, rows)
    assert path.read_text() == "results"


def test_misuse_is_an_error(path: Path) -> None:
    with pytest.raises(TypeError, match="a function"):
        dspack.cached(path, [1])  # type: ignore[arg-type]
    with pytest.raises(TypeError, match="version"):
        dspack.cached(path, never, version=object())  # type: ignore[arg-type]
    with pytest.raises(TypeError, match="overwrite"):
        dspack.cached(path, never, overwrite=True)
    with pytest.raises(RuntimeError, match="wait for itself"):
        dspack.cached(path, lambda: dspack.cached(path, never))
    assert os.listdir(path.parent) == []
