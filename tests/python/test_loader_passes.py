"""A loader's epochs and state, and how its threads start and end."""

import itertools
import os
import pickle
import re
import runpy
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy
import pytest
import torch

import dspack
from dspack import Loader

ROOT = Path(__file__).parents[2]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    rows = ({"n": n, "t": [n] * (1 + n % 7)} for n in range(100))
    return dspack.write(tmp_path_factory.mktemp("passes") / "p.dspack", rows)


def numbers(batches):
    return [batch["n"].tolist() for batch in batches]


def flat(batches):
    return list(itertools.chain.from_iterable(numbers(batches)))


def threads():
    """Those of loaders. One that was joined takes a moment to leave /proc."""
    for _ in range(200):
        tasks = os.listdir("/proc/self/task")
        try:
            names = [Path("/proc/self/task", task, "comm").read_text() for task in tasks]
        except OSError:
            continue
        if not (count := names.count("dspack-load\n")):
            break
        time.sleep(0.002)
    return count


def test_the_short_batch_is_kept_unless_drop_last(pack):
    assert numbers(Loader(pack[90::3], 3)) == [[90, 93, 96], [99]]
    loader = Loader(pack[90::3], 3, drop_last=True)
    assert (len(loader), numbers(loader)) == (1, [[90, 93, 96]])


@pytest.mark.parametrize(
    "options",
    [{"batch_size": 7, "rank": 1, "world_size": 2}, {"length": "t", "budget": 30, "seed": 5}],
)
def test_batches_are_the_samplers_and_a_full_pass_moves_the_epoch_on(pack, options):
    loader, sampler = Loader(pack, shuffle=True, **options), dspack.Sampler(pack, **options)
    for epoch in range(3):
        sampler.set_epoch(epoch)
        assert (loader.epoch, len(loader)) == (epoch, len(sampler))
        assert numbers(loader) == list(sampler)


def test_a_row_over_the_budget_comes_alone_with_a_warning(pack):
    with pytest.warns(UserWarning, match="index 6 is longer than the `budget`"):
        assert numbers(Loader(pack[:7], length="t", budget=6))[0] == [6]


def test_packs_are_mixed_by_weight(pack):
    [batch] = Loader([pack[:10], pack[50:]], 40, shuffle=True, weights=[3, 1], epoch_size=40)
    assert (batch["n"] < 10).sum() == (batch.packs == 0).sum() == 30


def test_the_state_counts_batches_given_and_resumes_under_other_settings(pack):
    loader = Loader(pack, 8, shuffle=True, threads=4)
    expected = flat(Loader(pack, 8, shuffle=True))
    assert flat(itertools.islice(loader, 5)) == expected[:40]
    assert loader.remaining() == 8
    rest = []
    for rank in range(3):
        resumed = Loader(pack, 3, shuffle=True, threads=1, rank=rank, world_size=3)
        resumed.load_state_dict(loader.state_dict())
        next(iter(resumed))  # A look at one batch does not lose the place.
        resumed.set_epoch(0)
        rest += flat(resumed)
        assert resumed.epoch == 1
    assert sorted(rest) == sorted(expected[40:])
    assert flat(pickle.loads(pickle.dumps(loader))) == expected[40:]


def test_a_look_starts_over_and_a_pass_taken_to_its_last_batch_does_not(pack):
    loader = Loader(pack, 50, shuffle=True)
    first = numbers([next(iter(loader))])
    assert numbers(itertools.islice(loader, 2))[:1] == first
    assert [batch.epoch for batch in loader] == [1, 1]


def test_only_the_pass_that_began_last_moves_the_state(pack):
    loader = Loader(pack, 10)
    older, newer = iter(loader), iter(loader)
    next(older)
    next(newer)
    assert len(list(older)) == 9
    assert (loader.epoch, loader.remaining()) == (0, 9)


@pytest.mark.parametrize("steps", [None, 10])
@pytest.mark.parametrize("turns", [(0, 1), (1, 0)])
@pytest.mark.parametrize("kind", ["loader", "sampler"])
def test_iterators_that_are_made_first_and_read_in_turn_are_two_epochs(pack, kind, turns, steps):
    def make():
        if kind == "loader":
            return Loader(pack, 10, shuffle=True, transform=lambda batch: list(batch.indices))
        return dspack.Sampler(pack, batch_size=10, shuffle=True)

    plain = make()
    epochs = [list(plain) for _ in range(3)]
    assert epochs[0] != epochs[1] != epochs[2]
    early = make()
    iterators = iter(early), iter(early)
    read = [list(itertools.islice(iterators[turn], steps)) for turn in turns]
    assert [*read, list(early)] == epochs
    kept = make()
    first, look = iter(kept), iter(kept)
    next(look)
    assert [list(first), list(kept)] == epochs[:2]


def test_two_passes_side_by_side_are_refused_and_a_look_that_is_kept_is_not(pack):
    loader = Loader(pack, 10, shuffle=True)
    with pytest.raises(RuntimeError, match="side by side"):
        list(zip(loader, loader, strict=True))
    look = iter(loader)
    next(look)
    assert len([batch for batch in loader if batch.indices[0] % 50 or next(look)]) == 10


def test_a_transform_runs_on_each_batch_and_one_that_raises_delivers_nothing(pack):
    loader = Loader(pack, 2, transform=lambda batch: 4 // (4 - batch["n"].item(0)))
    batches = iter(loader)
    assert [next(batches), next(batches)] == [1, 2]
    with pytest.raises(ZeroDivisionError):
        next(batches)
    assert loader.remaining() == 48


def test_tensors_are_pinned_where_there_is_a_gpu(pack):
    options = {"output": "torch", "pin_memory": True, "transform": lambda it: (it["t"], it)}
    if not torch.cuda.is_available():
        with pytest.warns(UserWarning, match="no GPU"):
            assert next(iter(Loader(pack, **options)))[0].tolist() == [[0]]
        pytest.skip("there is no GPU, so only the warning was checked")
    tokens, batch = next(iter(Loader(pack, **options)))
    assert tokens.is_pinned() and batch["n"].is_pinned() and batch.indices.tolist() == [0]


@on_linux
def test_no_thread_outlives_a_pass_however_it_ends(pack):
    loader = Loader(pack, threads=3)
    batches = iter(loader)
    next(batches)
    assert threads() == 3
    batches.close()
    for _ in loader:
        break
    with pytest.raises(KeyError):
        for batch in loader:
            batch["other"]
    iter(loader)
    list(loader)
    assert threads() == 0


def script(pack, body):
    start = f"import dspack, os, sys\npack = dspack.open({pack.path!r})\n"
    return [sys.executable, "-W", "ignore", "-c", start + body]


@on_linux
def test_a_child_of_a_fork_starts_its_own_pass_and_both_exit_in_the_middle_of_one(pack):
    body = """
loader = dspack.Loader(pack, 2, threads=3)
batches = iter(loader)
next(batches)
for attempt in range(20):
    kept = next(batches)
    if os.fork() == 0:
        if attempt % 2:
            sys.exit()
        try:
            next(batches)
        except RuntimeError as error:
            assert "before a fork" in str(error)
            sys.exit(sum(batch["n"].sum() for batch in loader).item() != 4950)
        sys.exit(1)
    assert os.wait()[1] == 0
assert next(batches)["n"].tolist() == [42, 43]
import threading
endless = dspack.Loader([pack], weights=[1], epoch_size=10**12, shuffle=True)
threading.Thread(target=lambda: all(endless), daemon=True).start()
"""
    subprocess.run(script(pack, body), check=True, timeout=120)


@pytest.mark.parametrize("lists", [False, True])
def test_a_program_ends_cleanly_while_a_daemon_thread_reads(tmp_path, lists):
    # Python is called for each of these, and would end the thread in one of those calls.
    rows = ({f"n{field}": numpy.array([n]) for field in range(200)} for n in range(20))
    body = f"""
import threading
fields = list if {lists} else None
loader = dspack.Loader([pack], 4, fields=fields, weights=[1], epoch_size=10**12, shuffle=True)
begun = threading.Event()
def read():
    for batch in loader:
        begun.set()
threading.Thread(target=read, daemon=True).start()
begun.wait()
"""
    command = script(dspack.write(tmp_path / "p.dspack", rows), body)
    for _ in range(4):
        ended = subprocess.run(command, capture_output=True, timeout=120)
        assert (ended.returncode, ended.stderr) == (0, b"")


@on_linux
def test_ctrl_c_ends_a_wait_for_a_batch_and_its_threads(tmp_path):
    ogg = (ROOT / "fixtures/audio/48000_stereo.ogg").read_bytes()
    body = """
rule = dspack.Audio(sample_rate=1000, mono=True)
loader = dspack.Loader([pack], 10**6, fields=rule, weights=[1], epoch_size=10**6, shuffle=True)
try:
    for batch in (iter(loader), print(flush=True))[0]:
        sys.exit("the batch was finished")
except KeyboardInterrupt:
    import time
    time.sleep(0.1)
    names = [open(f"/proc/self/task/{it}/comm").read() for it in os.listdir("/proc/self/task")]
    sys.exit(names.count("dspack-load\\n"))
"""
    command = script(dspack.write(tmp_path / "p.dspack", [ogg]), body)
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        try:
            child.stdout.readline()
            time.sleep(0.2)
            child.send_signal(signal.SIGINT)
            assert child.wait(timeout=60) == 0
        finally:
            child.kill()


def anonymous_megabytes():
    return int(re.search(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


@on_linux
def test_work_ahead_stays_within_the_bound_on_memory(tmp_path):
    # A batch is 8 rows of 5 MB. Without the bound, 8 threads would make 32 of them.
    pack = dspack.write(tmp_path / "p.dspack", [[1] * 625_000])
    options = {"weights": [1], "epoch_size": 800, "shuffle": True}
    before = anonymous_megabytes()
    batches = iter(Loader([pack], 8, threads=8, memory="100M", **options))
    batch = next(batches)
    time.sleep(0.4)
    assert anonymous_megabytes() - before < 100 + 2 * batch["value"].nbytes / 2**20


@on_linux
def test_the_bound_on_memory_holds_when_rows_turn_from_small_to_large(tmp_path):
    # A large batch has 16 MB, and each of the 8 threads gets to copy some.
    rows = ({"x": bytes([n % 256]) * (100 if n < 1600 else 1 << 20)} for n in range(1600 + 16 * 14))
    body = """
import re, time
def megabytes():
    return int(re.search(r"RssAnon:\\s+(\\d+)", open("/proc/self/status").read())[1]) >> 10
before, most = megabytes(), 0
for number, batch in enumerate(dspack.Loader(pack, 16, memory="16M", threads=8)):
    time.sleep(0.05 * (number > 97))
    most = max(most, megabytes())
print(most - before)
"""
    command = script(dspack.write(tmp_path / "p.dspack", rows), body)
    # The bound; the batch that is due, the caller's and its copy; a row for each thread; the rest.
    assert int(subprocess.check_output(command, timeout=120)) < 16 + 3 * 16 + 8 + 16


def test_a_batch_of_over_2_gb_arrives(tmp_path):
    rows = [numpy.full(length, 7, "uint8") for length in [2**23, *range(1, 260)]]
    pack = dspack.write(tmp_path / "p.dspack", rows)
    [batch] = Loader(pack, 260, pad=1, output="torch")
    assert batch["value"].nbytes > 2**31
    assert batch["value"][-1, [0, 258, 259, -1]].tolist() == [7, 7, 1, 1]


def test_an_impossible_batch_is_a_memory_error(tmp_path):
    rows = [numpy.zeros((0, 2**31)), numpy.zeros((2**31, 0))]
    with pytest.raises(MemoryError, match=r"shape \[2, 2147483648, 2147483648\]"):
        list(Loader(dspack.write(tmp_path / "p.dspack", rows), 2))


@on_linux
def test_10_000_graph_batches_leave_descriptors_shm_and_memory_flat(tmp_path):
    def usage():
        shared = re.findall(r"/dev/shm/\S+", Path("/proc/self/maps").read_text())
        return len(os.listdir("/proc/self/fd")), shared, anonymous_megabytes()

    ring = numpy.array([range(50), [*range(1, 50), 0]])
    rows = [{"x": numpy.ones((50 + n, 32), "f4"), "edge_index": ring, "y": n} for n in range(100)]
    pack = dspack.write(tmp_path / "g.dspack", rows * 8)
    loader = Loader(pack, 8, shuffle=True, fields=dspack.Graph(), output="torch", threads=2)
    found = []
    while loader.epoch < 102:
        assert sum(len(batch["y"]) for batch in loader) == 800
        if loader.epoch in (2, 102):
            found.append(usage())
    (*handles, before), (*handles_after, after) = found
    assert handles_after == handles
    assert after - before < 8  # The batches held 1,100 MB.


def test_the_example_is_killed_and_resumes_with_the_same_batches(tmp_path, capsys):
    example = ROOT / "examples/train_resume.py"
    command = [sys.executable, example, tmp_path / "broken", "--epochs", "1000000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        before = [child.stdout.readline().rstrip() for _ in range(22)]
        child.kill()
        before += child.stdout.read().split("\n")[:-1]
    assert child.returncode not in (0, 1)

    train, epochs = runpy.run_path(example)["train"], int(before[-1].split()[3]) + 2
    train(tmp_path / "broken", epochs, 3)
    after = capsys.readouterr().out.splitlines()
    train(tmp_path / "unbroken", epochs, 1)
    expected = capsys.readouterr().out.splitlines()
    assert before == expected[: len(before)]
    assert len(before) - 5 <= len(expected) - len(after) <= len(before)
    assert after == expected[-len(after) :]
    assert float(expected[-1].split()[5]) < float(expected[0].split()[5])


def test_a_seed_that_shuffles_nothing_is_a_warning(pack, recwarn):
    Loader(pack, seed=1, shuffle=False), Loader(pack, seed=1, shuffle=True), Loader(pack)
    assert not recwarn
    with pytest.warns(UserWarning, match="unless `shuffle=True`"):
        assert next(iter(Loader(pack, 3, seed=1))).indices.tolist() == [0, 1, 2]
