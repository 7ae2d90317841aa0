"""`dspack.cached` builds again after each change that could alter the rows, and after no other."""

import functools
import glob
import importlib
import itertools
import os
import shutil
import sqlite3
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import numpy
import pytest

import dspack
from dspack import _file_state

builds = []


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    builds.clear()
    yield tmp_path
    sys.modules.pop("helpers", None)


def rows_of(build, **options):
    return list(dspack.cached("cache.dspack", build, **options))


def counted(build):
    def build_and_count():
        builds.append(1)
        return build()

    return build_and_count


def rewrite(path, text):
    """In place, and with the old mtime."""
    before = os.stat(path)
    Path(path).write_text(text)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


# Each gives the rows [N].
PROGRAMS = {
    "constant": "build = lambda: [N]",
    "global": "size = N\nbuild = lambda: [size]",
    "closure": "build = (lambda size: lambda: [size])(N)",
    "default": "def build(size=N): return [size]",
    "keyword default": "def build(*, size=N): return [size]",
    "helper": "def deep(): return N\ndef helper(): return deep()\nbuild = lambda: [helper()]",
    "recursion": "def f(n): return f(n - 1) if n else N\nbuild = lambda: [f(2)]",
    "comprehension": "size = N\nbuild = lambda: (size for _ in range(1))",
    "partial": "import functools\nbuild = functools.partial(lambda size: [size], size=N)",
    "nested data": "config = {'a': [{'b': {N}}]}\nbuild = lambda: list(config['a'][0]['b'])",
    "namespace": "import argparse\nargs = argparse.Namespace(n=N)\nbuild = lambda: [args.n]",
    "array": "import numpy\narray = numpy.array([N])\nbuild = lambda: array.tolist()",
    "pattern": "import re\nword = re.compile('N')\nbuild = lambda: [int(word.pattern)]",
    "share": "import dspack\nshared = dspack.share([N])\nbuild = lambda: list(shared)",
    "builtin method": "build = [N].copy",
    "variable": "import os\nos.environ['ROWS'] = 'N'\nbuild = lambda: [int(os.environ['ROWS'])]",
    "enum": "import enum\nKind = enum.Enum('Kind', {'A': N})\nbuild = lambda: [Kind.A.value]",
    "method": """
        class Source:
            def __init__(self, size): self.size = size
            def rows(self): return [self.helper()]
            def helper(self): return self.size
        build = Source(N).rows""",
    "property and base": """
        class Base:
            @property
            def size(self): return N
        class Source(Base):
            def __call__(self): return [self.size]
        build = Source()""",
    "super": """
        class Base:
            def rows(self): return [self.size]
        class Source(Base):
            size = N
            def rows(self): return super().rows()
        build = Source().rows""",
    "dataclass": """
        import dataclasses
        @dataclasses.dataclass(slots=True)
        class Config:
            size: int = N
            tags: list = dataclasses.field(default_factory=list)
        build = lambda: [Config().size]""",
    "decorators": """
        import contextlib, functools
        @functools.cache
        def size(): return N
        @contextlib.contextmanager
        def opened(): yield size()
        def build():
            with opened() as it: return [it]""",
}


@pytest.mark.parametrize("version", [None, 1])
@pytest.mark.parametrize("name", PROGRAMS)
def test_it_follows_code_and_values(name, version, monkeypatch):
    monkeypatch.setenv("ROWS", "")
    for blank_lines, number in enumerate([1, 1, 2, 2]):
        scope = {"__name__": "__main__"}
        program = (
            textwrap.dedent(PROGRAMS[name]).replace("Namespace", "@@").replace("N", str(number))
        )
        exec("\n" * blank_lines + program.replace("@@", "Namespace"), scope)
        assert rows_of(counted(scope["build"]), version=version) == [number]
        assert len(builds) == number


@pytest.mark.parametrize(
    "program",
    [
        "import helpers\nbuild = lambda: [helpers.size()]",
        "def build():\n import helpers\n return [helpers.size()]",
        "def build():\n from helpers import size\n return [size()]",
        "import importlib\nbuild = lambda: [importlib.import_module('helpers').size()]",
    ],
)
def test_it_follows_the_users_modules(program):
    for number in 1, 1, 2:
        Path("helpers.py").write_text(f"def size(): return {number}")
        sys.modules.pop("helpers", None)
        exec(program, scope := {"__name__": "__main__"})
        assert rows_of(counted(scope["build"])) == [number]
        assert len(builds) == number


def test_a_module_that_is_named_by_a_string():
    for number in 1, 2:
        Path("helpers.py").write_text(f"size = {number}")
        sys.modules.pop("helpers", None)
        importlib.import_module("helpers")
        assert rows_of(lambda: [importlib.import_module("helpers").size]) == [number]
    with pytest.warns(UserWarning, match="uses h5py"):
        rows_of(lambda: [importlib.import_module("h5py").__name__])
    with pytest.warns(UserWarning, match=r"uses `globals\(\)`"):
        rows_of(lambda: [globals()["__name__"]])


def test_it_follows_metadata():
    for classes in ["cat", "dog"], ["dog", "cat"]:
        pack = dspack.cached("cache.dspack", list, metadata={"classes": classes})
        assert pack.metadata["classes"] == classes


def test_what_the_builder_changes_itself_is_no_change():
    vocabulary = {}

    def build():
        return [vocabulary.setdefault(word, len(vocabulary)) for word in "aba"]

    assert rows_of(counted(build)) == rows_of(counted(build)) == [0, 1, 0]
    assert len(builds) == 1


RANK = """
import argparse, logging, os, random, re, sys, threading, dspack
args = argparse.Namespace(rank=int(os.environ["RANK"]), source="rows.txt")
config = {"rank": args.rank, "least": 1}
skipped, log, marker = {"a", "the", "of", ("x", frozenset("abc"))}, logging.getLogger(), object()

class Data:
    def __init__(self):
        self.pid, self.lock, self.word = os.getpid(), threading.Lock(), re.compile("\\\\w+")

    def rows(self):
        print("building")
        log.info("%s %d", marker, config["least"])
        if PRINTS and args.rank == 0:
            print("progress")
        with self.lock, open(args.source) as file:
            yield from (it for it in self.word.findall(file.read()) if it not in skipped)

print(dspack.cached("cache.dspack", Data().rows).content_id)
"""


def run_rank(program, rank):
    given = {"RANK": str(rank), "PYTHONHASHSEED": str(rank)}
    command = [sys.executable, "-W", "error", "-c", program]
    return subprocess.check_output(command, env={**os.environ, **given}, text=True).split()


def test_ranks_do_not_rebuild_in_turn():
    Path("rows.txt").write_text("the cat")
    program = RANK.replace("PRINTS and args.rank == 0", "False")
    first, *others = (run_rank(program, rank) for rank in range(3))
    assert [first, *others] == [["building", first[1]], [first[1]], [first[1]]]


def test_ranks_that_differ_only_in_what_they_print_keep_one_file():
    Path("rows.txt").write_text("the cat")
    program = RANK.replace("PRINTS", "True")
    content_id, inode = run_rank(program, 0)[-1], os.stat("cache.dspack").st_ino
    assert run_rank(program, 1) == ["building", content_id]
    assert run_rank(program, 0) == [content_id]
    assert os.stat("cache.dspack").st_ino == inode


def in_a_thread(path):
    texts = []
    thread = threading.Thread(target=lambda: texts.append(Path(path).read_text()))
    thread.start()
    thread.join()
    return texts[0]


def through_a_copy(path):
    shutil.copy(path, "scratch.txt")
    text = Path("scratch.txt").read_text()
    os.remove("scratch.txt")
    return text


@pytest.mark.parametrize("is_settled", [False, True])
@pytest.mark.parametrize(
    "read",
    [
        lambda path: Path(path).read_text(),
        lambda path: str(int(numpy.loadtxt(path))),
        in_a_thread,
        through_a_copy,
    ],
)
def test_it_follows_a_files_content_and_not_its_times(read, is_settled, monkeypatch):
    if is_settled:
        monkeypatch.setattr(_file_state, "_SETTLED_NS", 0)
    build = counted(lambda: [read(f"{'rows'}.{sys.version_info[0]}")])
    Path("rows.3").write_text("1")
    assert rows_of(build) == rows_of(build) == ["1"]
    os.utime("rows.3", (5, 5))
    assert (rows_of(build), len(builds)) == (["1"], 1)
    ctime = os.stat("rows.3").st_ctime_ns
    while os.stat("rows.3").st_ctime_ns == ctime:
        rewrite("rows.3", "2")
    assert (rows_of(build), len(builds)) == (["2"], 2)


def test_an_unchanged_file_is_not_read_again(monkeypatch):
    monkeypatch.setattr(_file_state, "_SETTLED_NS", 0)
    build = counted(lambda: [Path("rows.txt").read_text()])
    Path("rows.txt").write_text("1")
    rows_of(build)
    os.utime("rows.txt", (5, 5))
    rows_of(build)
    monkeypatch.delattr(_file_state, "file_digest")
    assert (rows_of(build), len(builds)) == (["1"], 1)


def test_a_file_that_changes_during_the_build_or_appears():
    def build():
        try:
            yield Path("rows.txt").read_text()
        except FileNotFoundError:
            yield "none"
        if "edit" in os.listdir("flags"):
            os.link("rows.txt", "other name")
            Path("other name").write_text("2")
            os.remove("other name")

    os.mkdir("flags")
    assert rows_of(build) == ["none"]
    Path("rows.txt").write_text("1")
    Path("flags/edit").touch()
    assert [rows_of(build), rows_of(build)] == [["1"], ["2"]]


@pytest.mark.parametrize(
    ("find", "sees_logs"),
    [
        (lambda: [it for it in os.listdir() if it.endswith(".txt")], True),
        (lambda: [it for *_, names in os.walk(".") for it in names if it.endswith(".txt")], True),
        (lambda: glob.glob("*.txt"), False),
        (lambda: map(str, Path().rglob("*.txt")), False),
    ],
)
def test_it_follows_listings_of_the_folder_that_it_lies_in(find, sees_logs):
    build = counted(lambda: sorted(find()))
    Path("a.txt").touch()
    assert rows_of(build) == ["a.txt"]
    dspack.cached("other.dspack", list)
    assert (rows_of(build), len(builds)) == (["a.txt"], 1)
    Path("b.txt").touch()
    assert (rows_of(build), len(builds)) == (["a.txt", "b.txt"], 2)
    Path("job.log").touch()
    assert (rows_of(build), len(builds)) == (["a.txt", "b.txt"], 2 + sees_logs)


def test_it_follows_whether_a_file_exists_and_its_size():
    build = counted(lambda: [Path(it).stat().st_size for it in "ab" if os.path.exists(it)])
    assert rows_of(build) == []
    for size in 1, 2:
        Path("b").write_bytes(bytes(size))
        assert (rows_of(build), rows_of(build), len(builds)) == ([size], [size], 1 + size)


def test_a_function_that_was_imported_from_a_native_library():
    from pyarrow.csv import read_csv

    Path("rows.csv").write_text("n\n1\n")
    with pytest.warns(UserWarning, match="uses pyarrow"):
        assert rows_of(lambda: read_csv("rows.csv").to_pylist()) == [{"n": 1}]


def test_pandas_reads_text_in_sight():
    import pandas

    names = pandas.Series(["a", "b", "c"], dtype="string[pyarrow]")
    for number in 1, 1, 2:
        Path("rows.csv").write_text(f"n\n{number}\n")
        rows = rows_of(counted(lambda: [names[it] for it in pandas.read_csv("rows.csv")["n"]]))
        assert (rows, len(builds)) == ([names[number]], number)


def test_thousands_of_files():
    os.mkdir("files")
    for number in range(2000):
        Path(f"files/{number:04}").write_text("1")
    build = counted(lambda: [sum(int(it.read_text()) for it in Path("files").iterdir())])
    assert rows_of(build) == rows_of(build) == [2000]
    rewrite("files/1234", "2")
    assert (rows_of(build), len(builds)) == ([2001], 2)


def test_another_working_folder_has_other_files(folder, monkeypatch):
    for spell in str, os.path.abspath:
        for name in "ab":
            (folder / name).mkdir(exist_ok=True)
            monkeypatch.chdir(folder / name)
            Path("rows.txt").write_text(name)
            build = lambda spell=spell: [Path(spell("rows.txt")).read_text()]  # noqa: E731
            assert list(dspack.cached(folder / "cache.dspack", build)) == [name]


@pytest.mark.parametrize("name", ["packs/a.dspack", "packs", "packs/*.dspack", ["packs/a.dspack"]])
def test_it_follows_the_packs_that_it_opens(name):
    os.mkdir("packs")
    for number in 1, 1, 2:
        dspack.write("packs/a.dspack", [number], overwrite=True)
        assert rows_of(counted(lambda: dspack.open(name))) == [number]
        assert len(builds) == number
    dspack.write("packs/b.dspack", [3])
    assert rows_of(counted(lambda: dspack.open(name))) == list(dspack.open(name))


def test_it_follows_the_inputs_of_an_inner_cache():
    def inner():
        return dspack.cached("inner.dspack", lambda: [Path("rows.txt").read_text()])

    for text in "112":
        Path("rows.txt").write_text(text)
        inner()
        assert (rows_of(counted(inner)), len(builds)) == ([text], int(text))


def test_it_follows_a_database():
    def build():
        with sqlite3.connect("rows.db") as database:
            return [number for (number,) in database.execute("select * from t")]

    database = sqlite3.connect("rows.db", isolation_level=None)
    database.executescript("pragma journal_mode=wal; create table t (n); insert into t values (1)")
    assert rows_of(build) == [1]
    database.execute("update t set n = 2")
    assert rows_of(build) == [2]
    database.close()


def by_pyarrow(path):
    import pyarrow.csv

    return pyarrow.csv.read_csv(path).column(0).to_pylist()


def by_polars(path):
    import polars

    return polars.read_csv(path)["n"].to_list()


def by_a_subprocess(path):
    command = [sys.executable, "-S", "-c", f"print(open({path!r}).read()[2:])"]
    return [int(subprocess.check_output(command))]


@pytest.mark.parametrize("read", [by_pyarrow, by_polars, by_a_subprocess])
def test_reads_that_it_cannot_see(read):
    os.mkdir("data")
    build = counted(lambda: read("/".join(["data", "rows.csv"])))
    Path("data/rows.csv").write_text("n\n1\n")
    for number in 1, 2:
        rewrite("data/rows.csv", f"n\n{number}\n")
        with pytest.warns(UserWarning, match=r"built on every call.*`inputs=\[\.\.\.\]`"):
            assert rows_of(build) == [number]
    for inputs in ["data/"], "data/rows.csv", [Path("data/*.csv")]:
        builds.clear()
        for number in 1, 1, 2:
            rewrite("data/rows.csv", f"n\n{number}\n")
            assert (rows_of(build, inputs=inputs), len(builds)) == ([number], number)


def test_with_a_version_it_follows_the_files_that_the_code_mentions():
    import h5py

    def build():
        with h5py.File("rows.h5") as file:
            return file["n"][:].tolist()

    for number in 1, 2:
        with h5py.File("rows.h5", "w") as file:
            file["n"] = [number]
        assert rows_of(counted(build), version=1) == rows_of(counted(build), version=1) == [number]
        assert len(builds) == number


def test_a_generator_cannot_be_looked_into():
    for number in 1, 2:
        rows = (it for it in itertools.repeat(number, 1))
        with pytest.warns(UserWarning, match="generator; give `cached` a `version`"):
            assert rows_of(lambda rows=rows: rows) == [number]


def test_tensors_count_by_their_numbers():
    import torch

    for number in 1, 1, 2:
        model = torch.nn.Linear(1, 1, bias=False).requires_grad_(False)
        model.weight.fill_(number)
        assert rows_of(counted(lambda model=model: model(torch.ones(1)).tolist())) == [number]
        assert len(builds) == number


def test_workers_of_a_pool_read_unseen():
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        for text in "12":
            Path("rows.txt").write_text(text)
            with pytest.warns(UserWarning, match="built on every call"):
                assert rows_of(lambda: pool.map(Path.read_text, [Path("rows.txt")])) == [text]


def test_an_input_that_does_not_exist():
    with pytest.raises(FileNotFoundError, match=r"`inputs` names.*corpsu"):
        rows_of(list, inputs=["corpsu/"])


def test_a_cache_that_lost_its_record_is_built_again():
    rows_of(counted(lambda: [1]))
    shutil.copyfile("cache.dspack", "copy.dspack")
    assert (list(dspack.cached("copy.dspack", counted(lambda: [1]))), len(builds)) == ([1], 2)


def variable_of(suffix):
    return os.environ.get(f"CORPUS_{suffix}", "none")


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("CORPUS_ROOT", lambda: variable_of("ROOT")),
        ("CORPUS_ROOT", lambda: os.path.expandvars("${CORPUS_ROOT}")),
        ("HOME", lambda: os.path.expanduser("~")),
    ],
)
def test_it_follows_a_variable_whose_name_is_no_string_of_its_code(name, read, monkeypatch):
    build = counted(lambda: [read()])
    for value in ["/a", "/a", "/b.dspack", "/c.dspack"]:
        monkeypatch.setenv(name, value)
        assert rows_of(build) == [value]
    assert len(builds) == 3


def test_a_builder_that_reads_its_rank_runs_once_for_each(monkeypatch):
    build = counted(lambda: [os.environ["RANK"].isdigit()])
    for rank in "0101":
        monkeypatch.setenv("RANK", rank)
        assert rows_of(build) == [True]
    assert len(builds) == 2


@pytest.mark.parametrize(
    "read", [shutil.get_terminal_size, lambda: {**os.environ}, lambda: os.environ.copy()]
)
def test_variables_that_a_library_reads_or_that_are_only_copied_do_not_count(read, monkeypatch):
    build = counted(lambda: [read() is not None])
    for value in "12":
        monkeypatch.setenv("COLUMNS", value)
        assert rows_of(build) == [True]
    assert len(builds) == 1


@pytest.mark.parametrize(
    "resolve",
    [lambda it: Path(it).resolve(), lambda it: os.path.realpath(it), lambda it: os.readlink(it)],
)
def test_it_follows_a_link_that_the_builder_resolves(resolve):
    build = counted(lambda: [Path(resolve("latest"), "rows.txt").read_text()])
    for release in "1", "2":
        os.mkdir(release)
        Path(release, "rows.txt").write_text(release)
    for release in "1", "1", "2":
        Path("latest").unlink(missing_ok=True)
        os.symlink(release, "latest")
        assert rows_of(build) == [release]
    assert len(builds) == 2


def test_it_follows_the_sizes_and_times_that_the_builder_uses():
    sizes = counted(lambda: [it.stat().st_size for it in os.scandir("clips")])
    os.mkdir("clips")
    for size in 1, 2:
        Path("clips/a").write_bytes(bytes(size))
        assert rows_of(sizes) == rows_of(sizes) == [size]
    times = counted(lambda: [os.path.getmtime("clips/a")])
    for time in 5, 6:
        os.utime("clips/a", (time, time))
        assert rows_of(times) == rows_of(times) == [time]
    assert len(builds) == 4


def test_it_follows_access():
    def build():
        return [os.access("extra.txt", os.R_OK)]

    assert rows_of(build) == [False]
    Path("extra.txt").touch()
    assert rows_of(build) == [True]


def test_a_memoized_function_hides_what_it_read_before_the_build():
    @functools.cache
    def vocabulary(folder):
        return Path(folder, "words.txt").read_text()

    os.mkdir("model")
    for words in "ab":
        Path("model/words.txt").write_text(words)
        vocabulary.cache_clear()
        vocabulary("model")
        with pytest.warns(UserWarning, match="memoized `vocabulary`.*`inputs="):
            assert rows_of(lambda: [vocabulary("model")]) == [words]
