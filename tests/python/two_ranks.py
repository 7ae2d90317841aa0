"""Runs many scenarios in one job of two ranks on loopback, since importing a framework is slow."""

import json
import os
import random
import signal
import socket
import subprocess
import sys
import traceback
from pathlib import Path

import dspack

ROWS, EVALUATED, EPOCHS = 48, 37, 3
BUDGET = {"length": "tokens", "budget": 40, "pool_size": 40}
# Rows for the budget, enough for its epochs to differ in length.
MANY = 200
KINDS = ["loader", "sampler", "batch_sampler", "workers"]
BUDGET_KINDS = ["budget_loader", "budget_batch_sampler"]


def write_rows(folder):
    sizes = random.Random(0).choices(range(1, 20), k=MANY)
    rows = ({"n": n, "tokens": [n] * size} for n, size in enumerate(sizes))
    return dspack.write(folder / "rows.dspack", rows)


def run(job, folder, *, torchrun):
    """Gives what each scenario returned or raised, as a list by rank."""
    write_rows(folder)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", f"--master-port={port}"]
    launcher += ["--master-addr=127.0.0.1", "--local-addr=127.0.0.1"]
    command = [sys.executable, *launcher * torchrun, Path(__file__).with_name(job), folder]
    given = {"GLOO_SOCKET_IFNAME": "lo", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
    given |= {"OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1", "CUDA_VISIBLE_DEVICES": ""}
    with subprocess.Popen(command, env=os.environ | given, start_new_session=True) as started:
        try:
            assert started.wait(900) == 0
        finally:
            if started.poll() is None:
                # On this signal torchrun ends its ranks too.
                os.killpg(started.pid, signal.SIGTERM)
    ranks = [json.loads((folder / f"rank{rank}.json").read_text()) for rank in range(2)]
    return {name: [rank[name] for rank in ranks] for name in ranks[0]}


def report(folder, scenarios):
    """In a rank: runs each `(function, *arguments)`, which gets the folder first."""
    import torch.distributed

    results = {}
    for function, *arguments in scenarios:
        name = " ".join([function.__name__, *map(str, arguments)])
        print(name, flush=True)  # It shows where a job that ran out of time was.
        try:
            results[name] = function(folder, *arguments)
        except Exception as error:
            traceback.print_exc()
            results[name] = f"{type(error).__name__}: {error}"
    (folder / f"rank{torch.distributed.get_rank()}.json").write_text(json.dumps(results))
    torch.distributed.barrier()


def make(folder, kind, *, shuffle=True, **options):
    """A loader of one of the kinds, with nothing said about ranks."""
    import torch

    pack = dspack.open(folder / "rows.dspack").select("n")
    if kind.startswith("budget_"):
        kind, options = kind.removeprefix("budget_"), options | BUDGET
    else:
        pack, options = pack[: ROWS if shuffle else EVALUATED], options | {"batch_size": 4}
    if kind == "loader":
        return dspack.Loader(pack, shuffle=shuffle, output="torch", threads=1, **options)
    if kind == "batch_sampler":
        sampler = dspack.Sampler(pack, shuffle=shuffle, **options)
        return torch.utils.data.DataLoader(pack, batch_sampler=sampler)
    size = options.pop("batch_size")
    sampler = dspack.Sampler(pack, shuffle=shuffle, **options)
    if kind == "stateful":
        from torchdata.stateful_dataloader import StatefulDataLoader

        return StatefulDataLoader(pack, size, sampler=sampler)
    return torch.utils.data.DataLoader(pack, size, sampler=sampler, num_workers=kind == "workers")


def epochs_of(ranks):
    """The rows of each epoch over all ranks, from each rank's batches by epoch."""
    assert not any(isinstance(rank, str) for rank in ranks), ranks
    first, second = ranks
    assert [len(epoch) for epoch in first] == [len(epoch) for epoch in second]
    both = zip(first, second, strict=True)
    return [[n for batch in one + other for n in batch] for one, other in both]


def assert_whole_epochs(ranks, rows=ROWS):
    epochs = epochs_of(ranks)
    assert [sorted(epoch) for epoch in epochs] == [list(range(rows))] * EPOCHS
    assert len({tuple(epoch) for epoch in epochs}) == EPOCHS


def assert_evaluated(ranks, rows=EVALUATED):
    first, *later = epochs_of(ranks)
    assert sorted(first) == list(range(rows))
    assert later == [first] * (EPOCHS - 1)


def assert_resumed(ranks):
    """Each rank gave all steps of an unbroken run, and those after a resume by the steps done."""
    assert not any(isinstance(rank, str) for rank in ranks), ranks
    for rank in ranks:
        unbroken = [batch for epoch in rank["unbroken"] for batch in epoch]
        assert len(rank["resumed"]) >= 3
        for name, (done, epochs) in rank["resumed"].items():
            assert [batch for epoch in epochs for batch in epoch] == unbroken[done:] != [], name
