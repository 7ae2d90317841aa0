"""Finds ranks that are in different epochs, through the process group's store.

No call here waits for another rank. Ranks that train together have made equally many collective
calls at each step, so two passes that begin at the same count, and last beyond it, are one epoch.
"""

from __future__ import annotations

import os
import threading
import weakref
from typing import Any

from . import _ranks

# A child of a fork must not talk on its parent's connection to the store.
_inherited: weakref.WeakSet[Any] = weakref.WeakSet()


def _disown_group() -> None:
    if distributed := _ranks.distributed():
        _inherited.add(distributed.group.WORLD)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_group)


class DriftCheck:
    """Compares the passes of one sampler with those of its like on other ranks."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._distributed: Any = None
        self._place = ""
        self._collectives = -1
        # How many passes have ended since the last collective call.
        self._ended = 0

    def begin(self, ranks: _ranks.Ranks, place: str) -> bool:
        """Whether this pass can be checked, by `after_step` and `end`."""
        distributed = _ranks.distributed()
        if ranks.world_size == 1 or ranks != _ranks.of_process_group():
            return False
        # A thread that reads ahead is not in step with the collective calls.
        is_in_step = threading.current_thread() is threading.main_thread()
        if not is_in_step or distributed.group.WORLD in _inherited:
            return False
        try:
            collectives = distributed.group.WORLD._get_sequence_number_for_group()
        except (AttributeError, RuntimeError):  # Not every backend counts them.
            return False
        if collectives != self._collectives:
            self._ended = 0
        self._distributed, self._place, self._collectives = distributed, place, collectives
        if distributed.get_backend() == "gloo":
            # Its calls block, so every rank will find this after the first step. On a GPU, a rank
            # may run ahead of that call and would find an earlier pass.
            self._publish("step", str(collectives))
        return True

    def after_step(self) -> bool:
        """Compares once there was a collective call. Gives whether to call it again."""
        if not self._distributed.is_initialized():
            return False
        if self._distributed.group.WORLD._get_sequence_number_for_group() == self._collectives:
            return True
        self._compare("step", str(self._collectives))
        return False

    def end(self) -> None:
        """Passes without any collective call are paired by their number since the last one."""
        if self.after_step():
            self._ended += 1
            self._compare("end", f"{self._collectives}+{self._ended}")

    def _key(self, slot: str, rank: int) -> str:
        return f"dspack/{self.name}/{slot}/{rank}"

    def _publish(self, slot: str, moment: str) -> Any:
        store = self._distributed.distributed_c10d._get_default_store()
        key = self._key(slot, self._distributed.get_rank())
        store.set(key, f"{moment} {self._place}")
        store.check([key])  # `set` does not wait until the store has it.
        return store

    def _compare(self, slot: str, moment: str) -> None:
        store = self._publish(slot, moment)
        rank, world_size = self._distributed.get_rank(), self._distributed.get_world_size()
        for other in sorted({0, (rank + 1) % world_size} - {rank}):
            key = self._key(slot, other)
            entry = store.get(key).decode() if store.check([key]) else ""
            its_moment, _, its_place = entry.partition(" ")
            if its_moment == moment and its_place != self._place:
                raise RuntimeError(
                    f"dspack: rank {rank} is in {self._place}, but rank {other} is in {its_place}, "
                    "so their rows overlap; give all ranks the same `seed` and the same saved "
                    "state, call `set_epoch(epoch)` on all of them before each pass, and read on "
                    "one rank alone with a loader of its own that has `world_size=1`"
                )
