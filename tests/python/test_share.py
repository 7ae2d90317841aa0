"""`share`: what it keeps, what it refuses, and how it reaches other processes."""

import collections
import dataclasses
import datetime
import decimal
import enum
import multiprocessing
import operator
import os
import pickle
import subprocess
import sys
import threading
import types
import uuid
import weakref
from pathlib import Path
from typing import Any
from unittest import mock

import numpy
import pytest

import dspack
from dspack import _store
from exact import assert_same

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="it looks into /proc")
Point = collections.namedtuple("Point", "x y")


@dataclasses.dataclass(frozen=True)
class Sample:
    path: Path
    label: int


class Split(enum.Enum):
    TRAIN = 1


class Caseless:
    def __init__(self, text: str) -> None:
        self.text = text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Caseless) and self.text.lower() == other.text.lower()

    def __hash__(self) -> int:
        return hash(self.text.lower())


ITEMS = [
    Path("a/b.jpg"),
    ("a.jpg", 3),
    Sample(Path("c"), 1),
    Point(1, 2.0),
    {"tags": {"x", "y"}, Path("key"): [Split.TRAIN, b"plain", bytearray(b"mutable")]},
    collections.OrderedDict(b=1, a=2),
    pickle.dumps("bytes that look like a pickle"),
    numpy.float32(0.1),
    numpy.array(["text"]),
    numpy.arange(6, dtype=">i2").reshape(2, 3),
    numpy.arange(6.0),
    None,
    True,
]
KEYS = [
    *("1", b"1", 1, 2**200, -1, 0.5, None, "\udcff", (1, "a"), (1, ("a", None)), frozenset("ab")),
    *(Path("a"), Split.TRAIN, Sample(Path("c"), 1), Caseless("a"), Caseless("b"), int),
    *(uuid.UUID(int=7), datetime.date(2020, 1, 2), datetime.datetime(2020, 1, 2), numpy.int64(5)),
]


def test_a_list_keeps_values_types_and_order() -> None:
    shared = dspack.share(ITEMS)
    assert_same(list(shared), ITEMS)
    assert_same(list(shared[-2:1:-3]), ITEMS[-2:1:-3])
    assert_same(shared.__getitems__([4, 0]), [ITEMS[4], ITEMS[0]])
    for item in ITEMS:
        assert_same(list(dspack.share({"x": item} for _ in range(2))), [{"x": item}] * 2)
    assert dspack.share(shared) is shared


def test_bytes_and_pickles_in_one_field_stay_apart() -> None:
    items = [b"a", Path("a"), b"b" * 100, Path("b" * 100)]
    assert_same(list(dspack.share(items)), items)


def test_torch_tensors_stay_tensors() -> None:
    import torch

    found = dspack.share([(torch.arange(3), 1)])[0][0]
    assert isinstance(found, torch.Tensor)
    assert found.tolist() == [0, 1, 2]


def size_of(shared: object) -> int:
    return len(pickle.dumps(shared))


def test_a_view_leaves_the_rest_of_its_tensor_behind() -> None:
    import torch

    features = torch.randn(100, 256)
    views = [
        (features[3], features[:, 7], features[5, 5], features.bfloat16()[2]),
        types.SimpleNamespace(row=torch.nn.Parameter(features[4])),
    ]
    shared = dspack.share(views)
    assert size_of(shared) < features.nbytes / 8
    assert all(torch.equal(found, view) for found, view in zip(shared[0], views[0], strict=True))
    found = shared[1].row
    assert (type(found), found.requires_grad) == (torch.nn.Parameter, True)
    assert torch.equal(found, features[4])
    rows = dspack.share([(features[i], i) for i in range(len(features))])
    assert size_of(rows) < 2 * features.nbytes
    assert rows[3][0].untyped_storage().nbytes() == features[3].nbytes


COMMON = {
    "dict": {"classes": list(range(20_000))},
    "text": "long " * 20_000,
    "bytes": bytes(range(256)) * 400,
    "array": numpy.arange(20_000.0),
    "object": Point(list(range(20_000)), {"x"}),
}
HOLDERS = {
    "itself": lambda n, common: common,
    "dict": lambda n, common: {"i": n, "meta": [(common,)]},
    "object": lambda n, common: types.SimpleNamespace(i=n, meta=common),
}


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("kind", COMMON)
def test_an_object_that_all_items_refer_to_is_stored_once(kind: str, holder: str) -> None:
    items = [HOLDERS[holder](n, COMMON[kind]) for n in range(40)]
    once = size_of(COMMON[kind])
    # A generator's first item has a copy of its own, in columns.
    for data, most in (items, 1.3), (dict(enumerate(items)), 1.3), (iter(items), 3.3):
        shared = dspack.share(data)
        assert size_of(shared) < most * once
        saved = pickle.dumps(shared)
        del shared
        shared = pickle.loads(saved)
        for n in 0, 1, 39:
            found = shared[n]
            if holder == "object":
                assert found.i == n
                assert_same(found.meta, COMMON[kind])
            else:
                assert_same(found, items[n])


def test_common_objects_inside_common_objects() -> None:
    speakers = [{"name": str(n), "about": "x" * 300, "words": COMMON["dict"]} for n in range(20)]
    items = [{"i": n, "speaker": speakers[n % 20]} for n in range(100)]
    shared = dspack.share(items)
    assert size_of(shared) < 2 * size_of(COMMON["dict"])
    assert shared[::33] == items[::33]
    shared[0]["speaker"]["words"].clear()
    assert shared[0] == items[0]
    assert size_of(dspack.share(items)) == size_of(shared)


def test_shares_that_begin_alike_keep_their_own_common_objects() -> None:
    first = "a" * 300
    shares = [dspack.share([first, first, *[letter * 300] * 2]) for letter in "bcb"]
    del shares[0]
    assert [it[3] for it in shares] == ["c" * 300, "b" * 300]


def test_a_stored_pickle_with_common_objects_loads() -> None:
    stored = Path(__file__).parents[1] / "surface" / "share-common.pickle"
    words = list(range(200))
    expected = [{"words": words}, types.SimpleNamespace(words=words), words]
    assert pickle.loads(stored.read_bytes()) == expected


def test_items_may_refer_back_to_their_owner() -> None:
    owner = types.SimpleNamespace(words=COMMON["dict"])
    owner.items = [types.SimpleNamespace(i=n, owner=owner) for n in range(30)]
    shared = dspack.share(owner.items)
    assert size_of(shared) < 3 * size_of(owner)
    assert [(it.i, it.owner.items[7].owner.words) for it in shared[::29]] == [
        (0, COMMON["dict"]),
        (29, COMMON["dict"]),
    ]


def test_a_generator_may_change_the_object_that_it_yields_again() -> None:
    def items() -> Any:
        row = {"numbers": [0] * 200, "words": COMMON["dict"]}
        for n in range(30):
            row["numbers"][0] = n // 3
            yield row

    shared = dspack.share(items())
    assert [it["numbers"][0] for it in shared] == [n // 3 for n in range(30)]
    assert shared[29]["words"] == COMMON["dict"]
    assert size_of(shared) < 8 * size_of(COMMON["dict"])


def test_a_generators_items_are_not_kept() -> None:
    alive: weakref.WeakSet[Caseless] = weakref.WeakSet()

    def items() -> Any:
        for n in range(100):
            item = Caseless(str(n) * 1000)
            alive.add(item)
            assert len(alive) < 10
            yield item

    assert len(dspack.share(items())) == 100


def test_an_item_may_hold_itself() -> None:
    item: list[Any] = [1]
    item.append(item)
    for found in (dspack.share([0, item])[1], dspack.share({"a": 0, "b": item})["b"]):
        assert found[0] == 1
        assert found[1] is found


def test_a_dict_keeps_its_keys_and_their_order() -> None:
    original = {key: [number] for number, key in enumerate(KEYS)}
    shared = dspack.share(original)
    assert_same(list(shared.items()), list(original.items()))
    assert [shared[key] for key in KEYS] == list(shared.values())
    assert shared == original
    assert list(reversed(shared)) == KEYS[::-1]


def test_equal_keys_are_found_as_in_a_dict() -> None:
    original = {key: number for number, key in enumerate(KEYS)}
    shared = dspack.share(original)
    equal = [1.0, True, numpy.uint8(1), decimal.Decimal("0.5"), 5, Point(1.0, "a"), Caseless("B")]
    absent = [2, "2", (1,), Path("A"), Caseless("c"), float("nan"), object()]
    for key in [*equal, *absent, numpy.str_("1")]:
        assert (shared.get(key), key in shared) == (original.get(key), key in original)
    assert all(key in shared for key in equal)
    with pytest.raises(KeyError):
        shared["absent"]
    with pytest.raises(TypeError, match="unhashable"):
        shared[[1]]


def test_tuple_and_float_keys_need_no_scan() -> None:
    keys = [key for n in range(2000) for key in ((n, str(n)), n + 0.5, Path(str(n)))]
    shared = dspack.share(dict.fromkeys(keys))
    assert max(len(shared._rows_with_hash(dspack._share.stable_hash(key))) for key in keys) <= 2


def test_empty_ones() -> None:
    assert dspack.share([]) == []
    assert dspack.share({}) == {}
    assert "a" not in dspack.share({})


@pytest.mark.parametrize(
    ("data", "change"),
    [
        ([1], lambda it: operator.setitem(it, 0, 2)),
        ([1], lambda it: operator.delitem(it, 0)),
        ([1], lambda it: operator.iadd(it, [2])),
        ([1], lambda it: it.append(2)),
        ([1], lambda it: it.sort(reverse=True)),
        ({1: 1}, lambda it: operator.setitem(it, 1, 2)),
        ({1: 1}, lambda it: it.update(a=1)),
        ({1: 1}, lambda it: it.pop(1)),
    ],
)
def test_a_change_is_refused_with_the_way_out(data: Any, change: Any) -> None:
    shared = dspack.share(data)
    with pytest.raises(TypeError, match=r"cannot be changed.*before `dspack.share`"):
        change(shared)
    assert shared == data


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([0, {"lock": threading.Lock()}], "row 1, field `lock`: only what pickles"),
        ([lambda: 0], "row 0: only what pickles"),
        ({(1, object()): 1}, "compares by identity"),
        ("text", "not a str"),
        ({1, 2}, "not a set"),
    ],
)
def test_what_cannot_be_shared(data: Any, message: str) -> None:
    with pytest.raises(TypeError, match=message):
        dspack.share(data)


def test_a_dict_that_pickling_changes_is_an_error() -> None:
    class Meddler:
        def __reduce__(self) -> tuple[Any, ...]:
            row["late"] = 1
            return int, ()

    row: dict[str, object] = {"first": Meddler(), "second": 2}
    with pytest.raises(RuntimeError, match="changed size"):
        dspack.share([row])


# Source text, so that a worker need not import this file.
REPORT = """
import os
inode = lambda it: os.fstat(it._store.file.descriptor).st_ino
answer.send([(it[key], inode(it)) for it, key in asked])
"""


def ask_workers(method: str, count: int, asked: list[tuple[Any, Any]]) -> list[Any]:
    """What each of the workers, which all run at once, reads, and from which file."""
    context: Any = multiprocessing.get_context(method)
    pipes = [context.Pipe() for _ in range(count)]
    workers = [
        context.Process(
            target=exec, args=(REPORT + "answer.recv()", {"asked": asked, "answer": end})
        )
        for _, end in pipes
    ]
    for worker, (_, end) in zip(workers, pipes, strict=True):
        worker.daemon = True
        # Otherwise each would import pytest, as the program's main module.
        with mock.patch.dict(sys.modules, __main__=types.ModuleType("__main__")):
            worker.start()
        end.close()
    answers = [ours.recv() for ours, _ in pipes]
    for worker, (ours, _) in zip(workers, pipes, strict=True):
        ours.send("done")
        worker.join()
    return answers


def inode(shared: Any) -> int:
    return os.fstat(shared._store.file.descriptor).st_ino


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_64_workers_read_the_same_memory(method: str) -> None:
    items = dspack.share(f"item {n}" for n in range(10_000))
    labels = dspack.share({("user", n): [n] for n in range(1000)})
    asked = [(items, 9_999), (items[5:], 0), (labels, ("user", 7))]
    expected = [("item 9999", inode(items)), ("item 5", inode(items)), ([7], inode(labels))]
    assert ask_workers(method, 64, asked) == [expected] * 64


@linux_only
def test_more_shared_lists_than_a_forkserver_can_pass() -> None:
    lists = [dspack.share([n]) for n in range(300)]
    answers = ask_workers("forkserver", 1, [(shared, 0) for shared in lists])
    assert answers == [[(n, inode(shared)) for n, shared in enumerate(lists)]]


MANY = """
import multiprocessing, os, resource, sys, dspack

def work(shares, answer):
    own = dspack.share(["made in the worker"])
    inodes = {os.fstat(it._store.file.descriptor).st_ino for it in shares}
    answer.send((sum(it[1] for it in shares[1:]), shares[0][1][1], own[0], inodes))

if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    shares = [dspack.share([n, n + 1]) for n in range(10_000)]
    shares.insert(0, dspack.share([(n, text) for text in ["x" * 300] for n in range(2)]))
    inodes = {os.fstat(it._store.file.descriptor).st_ino for it in shares}
    for method in "fork", "spawn", "forkserver":
        ours, theirs = multiprocessing.Pipe()
        worker = multiprocessing.get_context(method).Process(target=work, args=(shares, theirs))
        worker.start()
        theirs.close()
        late = dspack.share(["made later"])
        assert ours.recv() == (50_005_000, "x" * 300, "made in the worker", inodes), method
        worker.join()
        assert late == ["made later"]
    del shares, late, worker
    links = [os.path.realpath(it.path) for it in os.scandir("/proc/self/fd")]
    assert not [link for link in links if "memfd:dspack" in link]
"""


@linux_only
def test_10_000_shares_under_1024_descriptors_reach_workers(tmp_path: Path) -> None:
    (tmp_path / "many.py").write_text(MANY)
    subprocess.run([sys.executable, tmp_path / "many.py"], check=True)


@linux_only
def test_it_needs_no_temporary_folder(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("TMPDIR", "/nonexistent")
    assert dspack.share([1, 2, 3]) == [1, 2, 3]
    assert dspack.share({"a": b"x" * 1000})["a"] == b"x" * 1000


@linux_only
def test_a_reused_descriptor_is_noticed_and_the_memory_is_sealed() -> None:
    wanted, other = dspack.share(["wanted"])._store.file, dspack.share(["other"])._store.file
    with pytest.raises(dspack.Error, match="other data"):
        _store._borrow(f"/proc/self/fd/{other.descriptor}", wanted.content_id)
    with pytest.raises(PermissionError):
        os.pwrite(wanted.descriptor, b"x", 0)
    with pytest.raises(PermissionError):
        os.ftruncate(wanted.descriptor, 0)


@linux_only
def test_dropping_it_closes_it() -> None:
    shared = dspack.share([1])
    link = f"/proc/self/fd/{shared._store.file.descriptor}"
    assert os.readlink(link).startswith("/memfd:dspack")
    del shared
    assert not os.path.lexists(link)


KILLED = """
import sys, dspack
def items():
    yield from map(str, range(300_000))
    print("midway", flush=True)
    sys.stdin.read()
finished = dspack.share({n: n for n in range(1000)})
dspack.share(items())
"""


@linux_only
def test_kill_9_leaves_nothing(tmp_path: Path) -> None:
    with subprocess.Popen(
        [sys.executable, "-c", KILLED],
        cwd=tmp_path,
        env={**os.environ, "TMPDIR": str(tmp_path)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as process:
        assert process.stdout and process.stdout.readline() == b"midway\n"
        links = [it for it in Path(f"/proc/{process.pid}/fd").iterdir() if int(it.name) > 2]
        files = {os.readlink(link): link.stat().st_nlink for link in links}
        process.kill()
    # A file with no link is freed with its last descriptor.
    assert set(files.values()) == {0}
    assert any(name.startswith("/memfd:") for name in files)
    assert not any(name.startswith("/dev/shm") for name in files)
    assert not list(tmp_path.iterdir())


LOADED = """
import pathlib, sys, torch
saved = torch.load(sys.argv[1], weights_only=False)
print(list(saved["paths"]) == [pathlib.Path("b"), pathlib.Path("c")], saved["labels"]["x", 0.5])
"""


def test_it_survives_torch_save(tmp_path: Path) -> None:
    import torch

    paths, labels = dspack.share(map(Path, "abc")), dspack.share({("x", 0.5): [1, 2]})
    torch.save({"paths": paths[1:], "labels": labels}, tmp_path / "checkpoint.pt")
    del paths, labels
    output = subprocess.check_output([sys.executable, "-c", LOADED, tmp_path / "checkpoint.pt"])
    assert output == b"True [1, 2]\n"
