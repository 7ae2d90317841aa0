"""One pass of a `Sampler`. Its indices come from native code, with no Python call for each."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from . import _native
from ._epochs import Epochs
from ._frameworks import Callers, Consumer


class SamplerPass:
    """How far a pass has come."""

    def __init__(
        self, order: _native.Order, start: _native.State, consumer: Consumer | None
    ) -> None:
        self.order = order
        self.items = _native.Pass(order, start)
        self.consumer = consumer
        self.is_closed = False
        self._start = start
        # The last answer of `after`, since batches by length have to be counted off.
        self._counted = 0, start

    def after(self, items: int) -> _native.State | None:
        known, state = self._counted if self._counted[0] <= items else (0, self._start)
        later = self.order.after(state, items - known)
        if later is not None:
            self._counted = items, later
        return later

    @property
    def state(self) -> _native.State:
        consumer = self.consumer
        if consumer is None or consumer.keeps_state or consumer.used >= self.items.given:
            return self.items.state
        return self.after(consumer.used) or self.items.state

    @property
    def given(self) -> int:
        return self.items.given

    @property
    def is_used(self) -> bool:
        if self.consumer is None:
            return self.items.is_over or self.items.given > 1
        return not self.consumer.only_looked(self.items.given, self.items.is_over)

    @property
    def is_open(self) -> bool:
        return not self.is_closed if self.consumer is None else self.consumer.is_alive


class Paused(NamedTuple):
    """Stands for a pass of which only the state is at hand."""

    order: _native.Order
    state: _native.State
    is_used: bool
    is_open: bool = False


class Indices(itertools.chain[Any]):
    """It begins with its first item, since frameworks make iterators that they use late or never.

    Its two methods tell the sampler that torchdata's `StatefulDataLoader` is resuming. That loads
    the sampler's state only when a pass starts, and so after the user's `set_epoch`. If the saved
    pass was over, it then drops this iterator, and expects a new pass of the next epoch.
    """

    _epochs: Epochs

    @classmethod
    def of(cls, epochs: Epochs) -> Indices:
        _end_pass(epochs)
        indices = cls.from_iterable(_stretches(epochs))
        assert isinstance(indices, Indices)
        indices._epochs = epochs
        return indices

    def state_dict(self) -> dict[str, int]:
        return {}

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        epochs = self._epochs
        order, start = epochs.current_order(), epochs.start
        if epochs.epoch_before_load > start.epoch and order.after(start, 1) is None:
            epochs.seek(_native.State(epochs.epoch_before_load))
        else:
            epochs.latest = Paused(order, start, is_used=True, is_open=True)
            epochs.least_next_epoch = epochs.epoch_before_load


def _end_pass(epochs: Epochs) -> None:
    earlier = epochs.latest
    if isinstance(earlier, SamplerPass) and earlier.consumer is not None:
        earlier.consumer.detach()
    epochs.end_pass()


def _stretches(epochs: Epochs) -> Iterator[Iterable[Any]]:
    if isinstance(epochs.latest, SamplerPass):
        # It has begun since this one's `iter()`.
        _end_pass(epochs)
    callers = Callers()
    is_checked = epochs.begin_pass(callers)
    stretch = callers.stride
    epochs.latest = running = SamplerPass(epochs.order, epochs.start, callers.consumer())
    del callers  # It holds frames.
    twins = epochs.twins_with(running)
    try:
        while (is_checked or twins) and not running.items.is_over:
            yield itertools.islice(running.items, stretch)
            is_checked = is_checked and epochs.drift.after_step()
            twins = twins if twins and twins.check() else None
            stretch *= 2
        yield running.items
        if is_checked:
            epochs.drift.end()
    finally:
        running.is_closed = True
        if not running.items.is_over:
            epochs.left_early(running)
