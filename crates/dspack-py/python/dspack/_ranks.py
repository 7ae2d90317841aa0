"""Finds this process's rank, and how many share an epoch."""

from __future__ import annotations

import os
import sys
from typing import Any, NamedTuple


class Ranks(NamedTuple):
    #: `None` if there are several and nothing says which one this is.
    rank: int | None
    world_size: int


def find(rank: int | None, world_size: int | None, assigned: Ranks | None = None) -> Ranks:
    """The arguments come first, then what a framework assigns, the group, and the launcher."""
    if world_size is None:
        job = assigned or of_process_group()
        world_size = job.world_size if job else _variable("WORLD_SIZE") or 1
    elif rank is None and world_size == 1:
        # One process of a job that wants every row for itself.
        rank = 0
    if rank is None:
        job = assigned or of_process_group()
        rank = job.rank if job else _rank_from_launcher()
    return Ranks(0 if rank is None and world_size == 1 else rank, world_size)


def require_rank(ranks: Ranks) -> int:
    if ranks.rank is None:
        raise ValueError(
            f"the world size is {ranks.world_size}, but nothing says which rank this process is; "
            "pass `rank=`, set RANK or start torch's process group first, or pass `world_size=1` "
            "to read every row here"
        )
    return ranks.rank


def distributed() -> Any:
    """`torch.distributed` if it has a process group, else `None`. It does not import torch."""
    module = sys.modules.get("torch.distributed")
    return module if module and module.is_available() and module.is_initialized() else None


def of_process_group() -> Ranks | None:
    group = distributed()
    return Ranks(int(group.get_rank()), int(group.get_world_size())) if group else None


def _rank_from_launcher() -> int | None:
    if (rank := _variable("RANK")) is not None:
        return rank
    if (world_size := _variable("WORLD_SIZE")) is None:
        return None
    # Slurm's tasks are not the ranks if each of them starts several.
    task = _variable("SLURM_PROCID")
    if task is not None and _variable("SLURM_NTASKS") in (None, world_size):
        return task
    # Lightning's launcher gives only the place on the machine, and the machine's number.
    local, machine = _variable("LOCAL_RANK"), _variable("NODE_RANK")
    per_machine = _variable("LOCAL_WORLD_SIZE") if machine else 0
    if local is None or machine is None or per_machine is None:
        return None
    return machine * per_machine + local


def _variable(name: str) -> int | None:
    text = os.environ.get(name, "").strip()
    if text and not text.isdecimal():
        raise ValueError(
            f"the environment variable {name} is {text!r}, not a number from 0 up; correct it, or "
            "pass `rank` and `world_size`"
        )
    return int(text) if text else None
