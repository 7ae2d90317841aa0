"""`Sampler` by itself. The orders' own properties are tested in crates/dspack-load."""

import copy
import itertools
import json
import pickle
import random
import subprocess
import sys
import wave

import numpy
import pytest

import dspack
from dspack import Sampler


@pytest.fixture(autouse=True)
def no_job(monkeypatch):
    monkeypatch.delenv("RANK", raising=False)
    monkeypatch.delenv("WORLD_SIZE", raising=False)


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    sizes = random.Random(0).choices(range(1, 40), k=500)
    rows = (
        {
            "count": size,
            "tokens": [7] * size,
            "text": "é" * size,
            "features": numpy.zeros((size, 3), "float32"),
            "blob": bytes(size),
            "meta": {"seconds": float(size)},
            "flag": True,
        }
        for size in sizes
    )
    return dspack.write(tmp_path_factory.mktemp("sampler") / "rows.dspack", rows)


def take(sampler, count):
    return list(itertools.islice(sampler, count))


def test_a_pass_is_that_of_the_epoch_that_was_set_or_else_the_next(pack):
    sampler = Sampler(pack, seed=1)
    first = list(sampler)
    assert sorted(first) == list(range(500)) != first
    second = list(sampler)
    sampler.set_epoch(0)
    assert take(sampler, 9) == first[:9]
    sampler.set_epoch(0)
    assert list(sampler) == first == list(Sampler(numpy.int64(500), seed=1))
    sampler.set_epoch(1)
    assert (sampler.epoch, len(sampler)) == (1, 500)
    assert sorted(second) == sorted(first) and list(sampler) == second != first


@pytest.mark.parametrize("shuffle", [True, False])
@pytest.mark.parametrize("remainder", ["drop", "pad", "exact"])
def test_indices_are_the_batches_in_a_row(shuffle, remainder):
    options = {"rank": 2, "world_size": 3, "shuffle": shuffle, "remainder": remainder}
    single, batched = Sampler(2000, **options), Sampler(2000, batch_size=50, **options)
    single.set_epoch(200)
    batched.set_epoch(200)
    indices = iter(single)
    for batch in batched:
        assert take(indices, len(batch)) == batch
        assert single.state_dict() == batched.state_dict() or len(batch) < 50
    assert list(indices) == []
    assert single.state_dict() == batched.state_dict()


def test_ten_billion_rows():
    sampler = Sampler(10**10, rank=3, world_size=8)
    assert len(sampler) == 10**10 // 8
    sampler.load_state_dict(sampler.state_dict(batches_done=len(sampler) // 50 - 1, batch_size=50))
    assert sampler.remaining() == len(set(sampler)) == 50


@pytest.mark.parametrize("seed", range(30))
def test_it_resumes_under_any_topology(pack, seed):
    rng = random.Random(seed)
    order = rng.choice([{}, {"shuffle": False}, {"block_size": 16}])
    by_length = rng.random() < 0.5
    state, seen = None, []
    for is_last in (False, False, True):
        options = {"world_size": rng.randint(1, 5), "batch_size": rng.choice([None, 3, 8]), **order}
        if by_length:
            options |= {"length": "tokens", "budget": rng.randint(40, 150), "pool_size": 200}
        steps, states = None if is_last else rng.randint(0, 4), []
        for rank in range(options["world_size"]):
            sampler = Sampler(pack, rank=rank, remainder="exact", **options)
            if state is not None:
                sampler.load_state_dict(json.loads(json.dumps(state)))
            seen += [index for item in take(sampler, steps) for index in numpy.ravel(item)]
            states.append(sampler.state_dict())
        state = states[0]
        assert all(other == state for other in states)
        assert all(type(value) is int for value in state.values())
    assert sorted(seen) == list(range(500))


def test_a_loaded_state_outlives_set_epoch_and_unused_iterators_but_only_one_pass():
    before = Sampler(100)
    before.set_epoch(5)
    whole = list(before)
    before.set_epoch(5)
    take(before, 30)
    after = Sampler(100)
    after.load_state_dict(before.state_dict())
    after.set_epoch(5)
    iter(after)
    assert (after.epoch, len(after), after.remaining()) == (5, 100, 70)
    assert after.state_dict() == before.state_dict()
    assert list(after) == whole[30:]
    assert list(after) == list(before) != whole

    before.set_epoch(5)
    take(before, 30)
    after.load_state_dict(before.state_dict())
    after.set_epoch(6)
    assert len(list(after)) == 100


def test_the_state_after_a_whole_pass_has_nothing_left_until_the_epoch_is_set():
    before, after = Sampler(10, rank=0, world_size=3), Sampler(10)
    list(before)
    after.load_state_dict(before.state_dict())
    after.set_epoch(0)
    assert list(after) == []
    before.set_epoch(0)
    assert before.state_dict() == Sampler(10).state_dict()


@pytest.mark.parametrize("options", [{"batch_size": 7}, {"length": "count", "budget": 99}])
def test_batches_done_gives_the_state_of_that_moment(pack, options):
    sampler = Sampler(pack, rank=0, world_size=2, **options)
    sampler.load_state_dict(sampler.state_dict(batches_done=3))
    states = [sampler.state_dict()] + [sampler.state_dict() for _ in sampler]
    for done in (0, 5, 6, 2, len(states) - 1):
        assert sampler.state_dict(batches_done=done) == states[done]
    with pytest.raises(ValueError, match="this pass has fewer batches"):
        sampler.state_dict(batches_done=len(states))


def test_batches_done_of_single_indices_needs_the_batch_size():
    sampler = Sampler(100)
    assert sampler.state_dict(batches_done=3, batch_size=32)["position"] == 96
    assert sampler.state_dict(batches_done=4, batch_size=32)["position"] == 100
    with pytest.raises(ValueError, match="this pass has fewer batches"):
        sampler.state_dict(batches_done=5, batch_size=32)
    with pytest.raises(TypeError, match="needs the DataLoader's `batch_size`"):
        sampler.state_dict(batches_done=3)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_a_copy_stands_and_goes_on_as_the_original(pack, clone, monkeypatch):
    options = {"length": "tokens", "budget": 99, "rank": 0, "world_size": 2}
    sampler = Sampler([pack[::2], pack], weights=[1, 3], **options)
    sampler.set_epoch(4)
    sampler.load_state_dict(sampler.state_dict(batches_done=3))
    monkeypatch.setenv("RANK", "1")
    assert list(clone(sampler)) == list(sampler)
    take(sampler, 2)
    assert clone(sampler).state_dict() == sampler.state_dict()
    assert list(clone(sampler)) == list(sampler)
    assert len(pickle.dumps(sampler)) < 2000


@pytest.mark.parametrize(
    "length",
    [
        {"length": "tokens"},
        {"length": "text"},
        {"length": "features"},
        {"length": "blob", "length_attr": "bytes"},
        {"length": ("meta", "seconds")},
        {"length": "/meta/seconds"},
    ],
)
def test_every_kind_of_length(pack, length):
    expected = list(Sampler(pack, length="count", budget=100))
    assert list(Sampler(pack, budget=100, **length)) == expected


def test_lengths_follow_slices_selections_and_maps(pack):
    view = pack[400:20:-3].select("tokens").map(lambda row: len(row["tokens"]))
    sampler = Sampler(view, length="count", budget=100)
    batches = list(sampler)
    assert len(sampler) == len(batches)
    assert sorted(itertools.chain(*batches)) == list(range(len(view)))
    assert all(len(batch) * max(view.__getitems__(batch)) <= 100 for batch in batches)


def test_lengths_from_the_headers_of_audio(tmp_path):
    (tmp_path / "clips").mkdir()
    for number, (frames, rate) in enumerate([(8000, 8000), (9000, 18000), (4000, 1000)]):
        with wave.open(str(tmp_path / f"clips/{number}.wav"), "wb") as file:
            file.setparams((1, 2, rate, 0, "NONE", ""))
            file.writeframes(bytes(2 * frames))
    (tmp_path / "clips/3.wav").write_bytes(b"not audio")
    clips = dspack.convert(tmp_path / "clips", tmp_path / "clips.dspack")

    def batches(data, attr, budget, **options):
        options |= {"length": "data", "length_attr": attr, "budget": budget, "shuffle": False}
        return Sampler(data, **options)

    assert list(batches(clips[:3], "frames", 16_000)) == [[1], [0, 2]]
    assert list(batches(clips[:3], "seconds", 4)) == [[2], [0, 1]]
    assert list(batches(clips, "seconds", 4, missing_length=0)) == [[2], [0, 1, 3]]
    broken = iter(batches(clips, "seconds", 4))
    for _ in range(2):
        with pytest.raises(dspack.Error, match=r"`data` of .* no length in row 3: its header"):
            next(broken)
    with pytest.raises(ValueError, match=r"no attribute `width`; there is .*`seconds`"):
        batches(clips, "width", 4)


def test_the_topology_comes_from_the_environment(monkeypatch):
    def topology(**options):
        sampler = Sampler(10, **options)
        return sampler.rank, sampler.world_size

    assert topology() == (0, 1)
    monkeypatch.setenv("RANK", "2")
    monkeypatch.setenv("WORLD_SIZE", "4")
    assert (topology(), topology(rank=1), topology(world_size=1)) == ((2, 4), (1, 4), (0, 1))
    monkeypatch.setenv("RANK", "two")
    with pytest.raises(ValueError, match="RANK is 'two'"):
        topology()


def test_a_row_over_the_budget_comes_alone_with_one_warning(pack):
    with pytest.warns(UserWarning, match=r"index \d+ is longer than the `budget`") as caught:
        batches = list(Sampler(pack, length="count", budget=30))
    assert len(caught) == 1
    assert sorted(itertools.chain(*batches)) == list(range(500))


def test_too_few_rows_for_the_ranks_are_refused():
    with pytest.raises(ValueError, match=r"3 rows are too few for 4 ranks.*remainder="):
        list(Sampler(3, rank=0, world_size=4))
    assert list(Sampler(3, rank=0, world_size=4, remainder="drop")) == []
    assert len(list(Sampler(3, rank=3, world_size=4, remainder="pad"))) == 1


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"num_replicas": 2}, TypeError, "no option 'num_replicas'; it takes 'seed'"),
        ({"seed": 1.5}, TypeError, "`seed` is an integer, not 1.5"),
        ({"seed": 2**64}, ValueError, "`seed` is below"),
        ({"batch_size": -1}, ValueError, "`batch_size` cannot be negative"),
        ({"rank": 1}, ValueError, "`rank` is from 0 to 0"),
        ({"remainder": "keep"}, ValueError, "'drop', 'pad' or 'exact'"),
        ({"remainder": 0}, ValueError, "'drop', 'pad' or 'exact'"),
        ({"budget": 5}, TypeError, "`budget` needs `length`"),
        ({"length": "count", "budget": "5"}, TypeError, "`budget` is a number"),
        ({"length": "size", "budget": 5}, KeyError, "no field `size`; there is `count`"),
        ({"length": "flag", "budget": 5}, ValueError, "holds bool, which has no length"),
        ({"length": "blob", "budget": 5}, ValueError, "needs a `length_attr`; there is `bytes`"),
        ({"length": "text", "length_attr": "frames", "budget": 5}, ValueError, "only payloads"),
        ({"weights": 1.0}, TypeError, "a number per pack"),
        ({"weights": [1, 2]}, ValueError, "one number per pack: 1, not 2"),
    ],
)
def test_bad_options(pack, options, error, message):
    with pytest.raises(error, match=message):
        Sampler(pack, **options)


@pytest.mark.parametrize(
    ("data", "message"),
    [("a.dspack", "not a path"), ([3, 4], "pass its `len"), (1.5, "not 1.5"), (-1, "not -1")],
)
def test_bad_data(data, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Sampler(data)


def test_a_refused_state_changes_nothing(pack):
    sampler = Sampler(pack[:100])
    own = sampler.state_dict()
    for state, message in [
        (Sampler(pack[100:200]).state_dict(), "other slices"),
        (Sampler(100, seed=3).state_dict(), "`seed` 3, not 0"),
        ({"sampler": own, "model": None}, "it has 'sampler', 'model'"),
        ({**own, "position": "5"}, "`position` is an integer"),
        (None, "not NoneType"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            sampler.load_state_dict(state)
    assert sampler.state_dict() == own


def test_it_imports_neither_torch_nor_numpy():
    code = "import sys, dspack; list(dspack.Sampler(9)); print({'torch', 'numpy'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
