"""The rows that reach Lightning's steps on two real ranks. `lightning_job.py` has the programs."""

import importlib.util
import sys

import pytest

import two_ranks
from two_ranks import (
    BUDGET_KINDS,
    EPOCHS,
    EVALUATED,
    KINDS,
    MANY,
    ROWS,
    assert_evaluated,
    assert_resumed,
    assert_whole_epochs,
    epochs_of,
)

pytestmark = [
    pytest.mark.skipif(not importlib.util.find_spec("lightning"), reason="it is not installed"),
    pytest.mark.skipif(sys.platform != "linux", reason="it names Linux's loopback interface"),
]


@pytest.fixture(scope="module")
def torchrun(tmp_path_factory):
    return two_ranks.run("lightning_job.py", tmp_path_factory.mktemp("job"), torchrun=True)


@pytest.fixture(scope="module")
def own_launcher(tmp_path_factory):
    return two_ranks.run("lightning_job.py", tmp_path_factory.mktemp("job"), torchrun=False)


@pytest.fixture(params=["torchrun", "own_launcher"])
def job(request):
    return request.getfixturevalue(request.param)


def test_a_loader_that_was_made_and_looked_at_before_the_ranks_existed(job):
    assert_whole_epochs(job["made_early"])


@pytest.mark.parametrize("kind", KINDS + BUDGET_KINDS)
def test_each_epoch_trains_and_evaluates_on_every_row_once(job, kind):
    ranks, by_length = job[f"fit {kind}"], kind in BUDGET_KINDS
    assert all(isinstance(rank, dict) for rank in ranks), ranks
    assert_whole_epochs([rank["trained"] for rank in ranks], MANY if by_length else ROWS)
    assert_evaluated([rank["evaluated"] for rank in ranks], MANY if by_length else EVALUATED)
    assert sum(map(len, ranks[0]["trained"])) == ranks[0]["steps"]


@pytest.mark.parametrize("kind", ["loader", "workers"])
def test_a_resumed_run_is_the_unbroken_one(job, kind):
    assert_resumed(job[f"resume {kind} plain"])


@pytest.mark.parametrize(
    "way",
    [
        *(f"{kind} plain" for kind in ["sampler", "batch_sampler", "stateful", *BUDGET_KINDS]),
        *(f"{kind} {it}" for kind in ("loader", "workers") for it in ("max_steps", "schedule")),
        *(f"{kind} validation" for kind in ("loader", "batch_sampler")),
    ],
)
def test_other_ways_to_resume(torchrun, way):
    assert_resumed(torchrun[f"resume {way}"])


@pytest.mark.parametrize("kind", KINDS[:3])
def test_limit_train_batches_takes_other_rows_in_each_epoch(torchrun, kind):
    epochs = epochs_of(torchrun[f"limited {kind}"])
    assert [len(set(epoch)) for epoch in epochs] == [16] * EPOCHS
    assert len({frozenset(epoch) for epoch in epochs}) == EPOCHS


def test_overfit_batches_takes_the_same_rows(torchrun):
    first, *later = epochs_of(torchrun["overfit"])
    assert len(set(first)) == 16 and later == [first] * (EPOCHS - 1)


def test_the_attributes_of_a_batch_reach_the_step(torchrun):
    for found, expected in torchrun["attributes"]:
        assert found == expected and len(found) == 6 * EPOCHS


@pytest.mark.parametrize("kind", KINDS[:3])
def test_each_row_is_predicted_once(torchrun, kind):
    assert sorted(*epochs_of(torchrun[f"predict {kind}"])) == list(range(EVALUATED))


def test_with_a_world_size_of_1_lightning_divides_or_the_error_names_it(torchrun):
    assert_whole_epochs(torchrun["undivided sampler"])
    assert all("leave `world_size=1` out" in it for it in torchrun["undivided batch_sampler"])


@pytest.mark.parametrize("kind", KINDS[1:3])
def test_fabric_after_a_look_on_one_rank(torchrun, kind):
    assert_whole_epochs(torchrun[f"fabric {kind}"])
