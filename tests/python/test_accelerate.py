"""The rows that reach the step on two real ranks: under torchrun alone, Accelerate and the Trainer.

`accelerate_job.py` has the programs.
"""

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
    *(
        pytest.mark.skipif(not importlib.util.find_spec(name), reason=f"{name} is not installed")
        for name in ("accelerate", "transformers")
    ),
    pytest.mark.skipif(sys.platform != "linux", reason="it names Linux's loopback interface"),
]
both_ways = pytest.mark.parametrize("way", ["torch", "accelerate"])


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return two_ranks.run("accelerate_job.py", tmp_path_factory.mktemp("job"), torchrun=True)


def test_a_loader_that_was_made_before_the_process_group(job):
    assert_whole_epochs(job["made_early"])


@both_ways
@pytest.mark.parametrize("kind", KINDS + BUDGET_KINDS)
def test_each_pass_is_a_new_epoch_of_every_row_though_one_rank_looks_at_a_batch(job, kind, way):
    assert_whole_epochs(job[f"train {kind} {way}"], MANY if kind in BUDGET_KINDS else ROWS)


@both_ways
@pytest.mark.parametrize("kind", KINDS)
def test_the_pass_after_a_break_is_the_next_epoch(job, kind, way):
    for short, whole in zip(job[f"cut_short {kind} {way}"], job["made_early"], strict=True):
        assert short == [epoch[:2] for epoch in whole]


@pytest.mark.parametrize(
    "way", [*(f"{kind} torch" for kind in KINDS + BUDGET_KINDS), "loader accelerate"]
)
def test_evaluation_gives_every_row_once(job, way):
    assert_evaluated(job[f"evaluate {way}"], MANY if "budget" in way else EVALUATED)


@pytest.mark.parametrize("kind", ["sampler", "batch_sampler"])
def test_gather_for_metrics_gives_every_row_once_or_the_error_says_how(job, kind):
    assert job[f"gather {kind} divisible"] == [[list(range(EVALUATED + 1)), 8]] * 2
    assert all("pass `world_size=1`" in it for it in job[f"gather {kind} default"])
    for how in ("undivided", "objects"):
        assert job[f"gather {kind} {how}"] == [[list(range(EVALUATED)), 8]] * 2


@pytest.mark.parametrize("option", ["split_batches", "dispatch_batches"])
def test_where_accelerate_must_divide_the_error_names_the_change(job, option):
    assert all("pass `world_size=1`" in it for it in job[f"refused {option}"])


@pytest.mark.parametrize("way", ["state", "skip"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_run_resumed_by_accelerate_is_the_unbroken_one(job, kind, way):
    assert_resumed(job[f"resume {kind} {way}"])


@pytest.mark.parametrize("kind", ["pack", "loader", "budget_loader", "batch_sampler"])
def test_the_trainer_trains_resumes_and_predicts(job, kind):
    ranks = job[f"trainer {kind}"]
    assert_resumed(ranks)
    assert_whole_epochs([it["unbroken"] for it in ranks], MANY if "budget" in kind else ROWS)
    assert [it["predicted"] for it in ranks] == [list(range(EVALUATED))] * 2


def test_the_trainer_is_kept_from_gathering_batches_of_different_sizes(job):
    assert all("the pack itself to the Trainer" in it for it in job["trainer_evaluates_a_loader"])


@pytest.mark.parametrize("kind", KINDS[:3])
def test_ranks_in_different_epochs_get_an_error(job, kind):
    first, second = job[f"drift {kind} extra pass"]
    assert "rank 0 is in epoch 1 of seed 0, from row 0, but rank 1 is in epoch 0" in first
    assert "rank 1 is in epoch 0" in second and "`set_epoch(epoch)`" in second
    assert all("of seed 1" in it for it in job[f"drift {kind} seed"])
    assert any("is in epoch 1" in str(it) for it in job[f"drift {kind} no collective"])


def test_a_rank_that_is_merely_ahead_has_not_drifted(job):
    assert len(epochs_of(job["out_of_step"])) == EPOCHS
    assert_whole_epochs(job["out_of_step"])
