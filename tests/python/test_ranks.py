"""Which rank a process is, what each rank gets, and when an epoch ends. No job is started."""

import itertools
import json
import pickle
from pathlib import Path

import pytest

import dspack
from dspack import Loader, Sampler

VARIABLES = "RANK WORLD_SIZE LOCAL_RANK LOCAL_WORLD_SIZE NODE_RANK SLURM_PROCID SLURM_NTASKS"
RELEASED = Path(__file__).parents[2] / "fixtures/sampler-states"


@pytest.fixture
def launch(monkeypatch):
    def set_variables(**given):
        for name in VARIABLES.split():
            monkeypatch.delenv(name, raising=False)
        for name, value in given.items():
            monkeypatch.setenv(name, str(value))

    set_variables()
    return set_variables


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    rows = ({"n": n, "size": 1 + n * 7 % 10} for n in range(101))
    return dspack.write(tmp_path_factory.mktemp("ranks") / "p.dspack", rows)


def rows(batches):
    return [it["n"].tolist() if isinstance(it, dict) else it for it in batches]


@pytest.mark.parametrize("kind", [Sampler, Loader])
@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"RANK": 1, "WORLD_SIZE": 2, "SLURM_PROCID": 0}, (1, 2)),
        ({"WORLD_SIZE": 2, "SLURM_PROCID": 1}, (1, 2)),
        ({"WORLD_SIZE": 4, "SLURM_PROCID": 3, "SLURM_NTASKS": 4, "LOCAL_RANK": 1}, (3, 4)),
        ({"SLURM_PROCID": 1, "SLURM_NTASKS": 2}, (0, 1)),
        ({"WORLD_SIZE": 2, "LOCAL_RANK": 1, "NODE_RANK": 0}, (1, 2)),
        ({"WORLD_SIZE": 4, "LOCAL_RANK": 1, "NODE_RANK": 1, "LOCAL_WORLD_SIZE": 2}, (3, 4)),
        (
            {
                "WORLD_SIZE": 2,
                "LOCAL_RANK": 1,
                "NODE_RANK": 0,
                "SLURM_PROCID": 0,
                "SLURM_NTASKS": 1,
            },
            (1, 2),
        ),
    ],
)
def test_the_launchers_variables_count_when_a_pass_starts(pack, launch, kind, variables, expected):
    early = kind(pack, batch_size=4, shuffle=True)
    copied = pickle.loads(pickle.dumps(early))
    launch(**variables)
    rank, world_size = expected
    right = list(Sampler(pack, batch_size=4, rank=rank, world_size=world_size))
    assert rows(early) == rows(copied) == right
    assert (early.rank, early.world_size, len(early)) == (rank, world_size, len(right))


@pytest.mark.parametrize("kind", [Sampler, Loader])
@pytest.mark.parametrize(
    ("variables", "options"),
    [
        ({"WORLD_SIZE": 2}, {}),
        ({"WORLD_SIZE": 4, "LOCAL_RANK": 1}, {}),
        ({"WORLD_SIZE": 4, "LOCAL_RANK": 1, "NODE_RANK": 1}, {}),
        ({"WORLD_SIZE": 8, "SLURM_PROCID": 1, "SLURM_NTASKS": 2}, {}),
        ({"SLURM_PROCID": 1}, {"world_size": 2}),
    ],
)
def test_a_world_size_with_no_rank_is_an_error(pack, launch, kind, variables, options):
    launch(**variables)
    made = kind(pack, batch_size=4, **options)
    with pytest.raises(ValueError, match=r"nothing says which rank .* `world_size=1`"):
        next(iter(made))


@pytest.mark.parametrize("kind", [Sampler, Loader])
def test_every_pass_is_a_new_epoch_unless_it_was_a_look_or_one_is_chosen(pack, launch, kind):
    epochs = Sampler(pack, batch_size=4)
    epochs = [list(epochs) for _ in range(4)]
    assert len({str(epoch) for epoch in epochs}) == 4
    made = kind(pack, batch_size=4, shuffle=True)
    assert rows(itertools.islice(made, 2)) == epochs[0][:2]
    iter(made)
    assert rows([next(iter(made)), next(iter(made))]) == [epochs[1][0]] * 2
    assert (rows(made), rows(made)) == (epochs[1], epochs[2])
    batches = iter(made)
    made.set_epoch(1)
    assert rows(batches) == epochs[1]
    made.set_epoch(1)
    assert (rows(made), rows(made)) == (epochs[1], epochs[2])


@pytest.mark.parametrize("kind", [Sampler, Loader])
def test_a_look_in_the_middle_of_a_pass_changes_neither_the_state_nor_the_epochs(
    pack, launch, kind
):
    plain, looked_at = (kind(pack, batch_size=30, shuffle=True) for _ in range(2))
    for _ in range(3):
        for expected, found in zip(plain, looked_at, strict=True):
            next(iter(looked_at))
            assert rows([found]) == rows([expected])
            assert looked_at.state_dict() == plain.state_dict()


def test_a_fixed_number_of_steps_in_each_epoch_reaches_all_rows(pack, launch):
    loader, seen = Loader(pack, 10, shuffle=True), set()
    while loader.epoch < 20:
        for step, batch in enumerate(loader, 1):
            seen.update(batch["n"].tolist())
            if step == 5:
                break
    assert (len(seen), batch.epoch) == (101, 19)


@pytest.mark.parametrize("kind", [Sampler, Loader])
@pytest.mark.parametrize("world_size", [2, 3, 4, 7, 50])
@pytest.mark.parametrize(
    "options", [{"batch_size": 2}, {"batch_size": 25}, {"length": "size", "budget": 50}]
)
def test_without_a_shuffle_every_row_comes_once_in_each_pass(pack, kind, world_size, options):
    options = {"shuffle": False, "world_size": world_size, **options}
    ranks = [kind(pack, rank=rank, **options) for rank in range(world_size)]
    first, *later = [[rows(rank) for rank in ranks] for _ in range(3)]
    assert later == [first, first]
    assert sorted(n for rank in first for batch in rank for n in batch) == list(range(101))
    assert {len(it) for it in first + ranks} == {len(first[0])}
    assert all(batch for rank in first for batch in rank)


@pytest.mark.parametrize(
    "make",
    [
        lambda pack, **options: Sampler(pack, shuffle=False, **options),
        lambda pack, **options: Loader(pack, **options),
        lambda pack, **options: Loader(pack[:1], 4, **options),
        lambda pack, **options: Loader(pack, length="size", budget=99, batch_size=1, **options),
    ],
)
def test_batches_that_cannot_be_divided_ask_for_a_remainder(pack, make):
    with pytest.raises(ValueError, match='`remainder="exact"`'):
        list(make(pack, rank=0, world_size=2))
    ranks = [list(make(pack, rank=rank, world_size=2, remainder="exact")) for rank in (0, 1)]
    assert len(ranks[0]) == len(ranks[1]) + 1


def test_single_indices_are_judged_by_the_batches_that_they_make(pack):
    data = pytest.importorskip("torch.utils.data")

    def loader(rows, rank, **options):
        sampler = Sampler(rows, shuffle=False, rank=rank, world_size=2)
        return data.DataLoader(range(rows), 4, sampler=sampler, **options)

    assert [len(list(loader(101, rank))) for rank in (0, 1)] == [13, 13]
    assert [len(list(loader(103, rank, drop_last=True))) for rank in (0, 1)] == [12, 12]
    for ask in (len, lambda it: next(iter(it))):
        with pytest.raises(ValueError, match="97 rows do not make equally many batches of 4"):
            ask(loader(97, 1))


def test_an_evaluation_resumes_with_every_row(pack):
    options = {"batch_size": 2, "shuffle": False, "world_size": 4}
    for rank, steps in itertools.product(range(4), (3, 11, 12, 13)):
        before, after = (Sampler(pack, rank=rank, **options) for _ in range(2))
        whole = list(before)
        after.load_state_dict(before.state_dict(batches_done=steps))
        assert list(after) == whole[steps:]


def test_states_of_the_first_release_give_the_rest_of_their_epochs():
    pack = dspack.open(RELEASED / "rows.dspack")
    cases = json.loads((RELEASED / "states.json").read_text())
    assert len(cases) == 16
    for case, kind in itertools.product(cases, [Sampler, Loader]):
        data = [pack[:20], pack[20:]] if "weights" in case["options"] else pack
        for rank, rest in enumerate(case["rest"]):
            resumed = kind(data, rank=rank, world_size=len(case["rest"]), **case["options"])
            resumed.load_state_dict(case["state"])
            resumed.load_state_dict(resumed.state_dict())
            resumed.set_epoch(case["state"]["epoch"])
            assert rows(resumed) == rest, case["options"]


def test_a_batch_keeps_its_attributes_when_it_is_rebuilt(pack):
    def moved(data):
        return type(data)({name: value + 0 for name, value in data.items()})

    loader = Loader(pack[::-1], 3)
    loader.set_epoch(5)
    first, second = itertools.islice(loader, 2)
    for rebuilt in (moved(second), dspack.Batch(second), pickle.loads(pickle.dumps(second))):
        assert (rebuilt.epoch, rebuilt.indices.tolist()) == (5, [3, 4, 5])
        assert rebuilt.rows.tolist() == rebuilt["n"].tolist() == [97, 96, 95]
    assert dspack.Batch(other=first["n"]).indices.tolist() == []
