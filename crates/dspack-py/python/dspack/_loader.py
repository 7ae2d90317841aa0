"""Batches that native threads read, decode and collate ahead."""

from __future__ import annotations

import copy
import itertools
import os
import sys
import time
import warnings
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from . import _native, _shutdown
from ._annotations import Boxes, Mask, Points
from ._arguments import field_path, listed, require_choice, require_positive
from ._batches import Array as Array
from ._batches import Batch as Batch
from ._batches import Graph as Graph
from ._batches import can_pin, number, pinned
from ._bins import USE_CACHE, is_bin, no_cache, refuse_joining_collator
from ._decode import Audio, Image
from ._frameworks import Callers, loader_attributes
from ._mapped import Mapped
from ._recipe import Recipe
from ._row_threads import RowPlan, RowThreads
from ._sampler import DEFAULTS, OPTIONS, Sampler
from ._stats import LoaderStats, Stopwatch
from ._video import Video
from ._view import View

Rule: TypeAlias = "Array | Audio | Boxes | Graph | Image | Mask | Points | Video | type[list[Any]]"

# Makes an empty batch without the time that `Batch.__init__` takes.
_new_dict = dict.__new__


class Loader:
    """Gives this rank's batches of an epoch. Every pass is a new epoch.

    `data` is a pack, a set, a view, or a list of any of those. Their `decode` and `map` run on the
    loader's threads. A batch is a dict: numbers are stacked, ragged ones are padded and come with
    `NAME_lengths`, and the rest are lists. Further keywords are `Sampler`'s, such as `seed`,
    `drop_last`, `weights` and `budget`.

    - `shuffle`: off unless it is asked for, as in torch's `DataLoader`.
    - `fields`: a rule for some fields, or one for the whole row: `Audio()`, `Image()`, `Video()`,
      `Mask()`, `Boxes()`, `Points()`, `Array()`, `Graph()` or `list`. To leave a field out, pass
      `pack.select(...)`.
    - `pad`: by default 0, and -100 for a field named `labels`.
    - `output`: NumPy arrays, or torch tensors, which `pin_memory` pins.
    - `collate`: a function from a list of rows to their batch. It runs on the loader's threads.
    - `transform`: a function from a batch to what is given instead. It runs in the caller's thread.
    - `on_error`: whether a row that fails to decode or map raises, or is left out and counted.
    - `separator`: what stands between NAME and `lengths`, should a field have that name already.
    - `threads`, `memory`: how many work ahead, and the most that they hold, such as "512M".
    """

    #: How many rows this loader has left out, on this rank.
    skipped: int

    def __init__(
        self,
        data: View | Mapped | Sequence[View | Mapped],
        batch_size: int | None = None,
        *,
        shuffle: bool | None = None,
        fields: Mapping[Any, Rule] | Rule | None = None,
        pad: float | None = None,
        output: Literal["numpy", "torch"] = "numpy",
        pin_memory: bool = False,
        collate: Callable[[list[Any]], Any] | None = None,
        transform: Callable[[Batch], Any] | None = None,
        on_error: Literal["fail", "skip"] = "fail",
        separator: str = "_",
        threads: int | None = None,
        memory: int | str | None = None,
        **ordering: Any,
    ) -> None:
        _refuse_unknown(ordering)
        require_choice("output", output, "numpy", "torch")
        require_choice("on_error", on_error, "fail", "skip")
        for name, function in ("collate", collate), ("transform", transform):
            if function is not None and not callable(function):
                raise TypeError(f"`{name}` is a function, not {type(function).__name__}")
        if not isinstance(separator, str):
            raise TypeError(f"`separator` is a string, not {separator!r}")
        require_positive(threads=threads)
        if pin_memory and output != "torch":
            raise ValueError("only tensors can be pinned, so `pin_memory` needs `output='torch'`")
        if batch_size is None and ordering.get("budget") is None:
            batch_size = 1
        if on_error == "skip" and ordering.get("length") is not None:
            # A file with a bad header has no length, and must get as far as being skipped.
            ordering.setdefault("missing_length", 0)
        rules = {} if fields is None else fields if isinstance(fields, Mapping) else {(): fields}
        self._packs = _packs_of(data)
        if collate is not None and any(is_bin(it._pack.schema) for it in self._packs):
            refuse_joining_collator(collate)
        is_decoding = any(map(_is_decoder, rules.values()))
        is_random = any(it._decoders or it._recipe.is_random for it in self._packs)
        if shuffle is None and "seed" in ordering and not (is_decoding or is_random):
            unused = "a Loader, unlike a Sampler, keeps the rows' order unless `shuffle=True`"
            warnings.warn(f"`seed` shuffles nothing: {unused}", stacklevel=2)

        sampled = data if isinstance(data, View | Mapped) else self._packs
        self._sampler = Sampler(sampled, shuffle=bool(shuffle), batch_size=batch_size, **ordering)
        self._options = {
            "rules": [(field_path(field), rule) for field, rule in rules.items()],
            "pad": None if pad is None else number("pad", pad),
            "separator": separator,
            "skip": on_error == "skip",
            "threads": threads,
            "memory": None if memory is None else str(memory),
        }
        self._output, self._pin_memory, self._transform = output, bool(pin_memory), transform
        self._collate = collate
        self.skipped = 0
        self._build()

    def _build(self) -> None:
        ranks = os.environ.get("LOCAL_WORLD_SIZE", "")
        options = {**self._options, "local_ranks": int(ranks) if ranks.isdecimal() else 1}
        self._epochs = self._sampler._epochs
        self._wrap = None
        if self._output == "torch":
            import torch

            self._wrap = torch.as_tensor
            if self._pin_memory and not can_pin():
                warnings.warn("there is no GPU, so `pin_memory` does nothing", stacklevel=3)
                self._pin_memory = False
        self._loader = self._plan(options)
        self._stopwatch: Stopwatch | None = None

    def _plan(self, options: dict[str, Any]) -> _native.Loader | RowPlan:
        """Python runs on the threads only where it has to."""
        packs = self._packs
        is_mapped = any(it._functions for it in packs)
        is_alike = all(it._decoders == packs[0]._decoders for it in packs)
        if self._collate is None and is_alike and not is_mapped:
            rules = [*packs[0]._decoders, *options["rules"]]
            return _native.Loader(self._epochs.order, {**options, "rules": rules})
        from ._collate import Collator

        _native.check_classes(self._epochs.order)
        decoders = tuple(it for it in options["rules"] if _is_decoder(it[1]))
        rules = [it for it in options["rules"] if not _is_decoder(it[1])]
        if decoders and is_mapped:
            raise TypeError(
                "`fields` is for what the function gives, and only stored files can be decoded; "
                f"write `data.decode({'_'.join(decoders[0][0])}={decoders[0][1]!r}).map(...)`"
            )
        if self._collate is not None and (rules or options["pad"] is not None):
            raise TypeError("`collate` replaces `pad`, and the rules in `fields` but for decoders")
        seed = self._epochs.options["seed"]
        recipes = [
            Recipe(it._pack, it._decoders + decoders, it._functions, seed, options["pad"])
            for it in packs
        ]
        options = {**options, "rules": rules}
        collator = None if self._collate else Collator(recipes, options, self._wrap)
        return RowPlan(recipes, self._collate, collator, options)

    def _start(
        self, progress: _Progress
    ) -> tuple[Callable[[], Any], Callable[[], None], Stopwatch]:
        """What gives each batch with its rows, skipped rows and state, and what ends the pass."""
        if isinstance(self._loader, RowPlan):
            threads = RowThreads(self._loader, progress.order, progress.state)
            watch = Stopwatch(len(threads.seconds), threads.clock, threads.seconds)
            return threads.next, threads.close, watch
        running = self._loader.start(progress.order, progress.state)

        def take() -> Any:
            found = running.next(batch := _new_dict(Batch), self._wrap)
            return found and (batch, *found)

        return take, running.close, Stopwatch(self._loader.threads, running.clock, [])

    def __iter__(self) -> Generator[Any, None, None]:
        """Starts the next epoch, or the same one again if only its first batch was looked at."""
        self._epochs.end_pass()
        batches = self._batches()
        _shutdown.watch(batches)
        return batches

    def _batches(self) -> Generator[Any, None, None]:
        """It begins with the first batch, since Lightning says the epoch after `iter()`."""
        epochs, callers = self._epochs, Callers()
        # Other passes may have begun since `iter()`.
        epochs.end_pass()
        is_checked = epochs.begin_pass(callers)
        epoch = epochs.start.epoch
        has_warned = is_over = False
        # What Accelerate is about to throw away need not be read.
        unread = callers.skipped if callers.is_direct else 0
        del callers  # It holds frames.
        epochs.latest = progress = _Progress(epochs.order, epochs.after(unread))
        twins = epochs.twins_with(progress)
        take, close, watch = self._start(progress)
        self._stopwatch = watch
        try:
            yield from itertools.repeat(None, unread)
            while found := take():
                result, picks, skipped, state = found
                del found
                if type(result) is Batch:
                    result._picks = picks
                    result.epoch = epoch
                    result.skipped = skipped
                    if USE_CACHE in result and is_bin(result):
                        result[USE_CACHE] = no_cache(self._wrap)
                if skipped and not has_warned:
                    has_warned = True
                    more = "`loader.skipped` counts this and any others"
                    warnings.warn(f"skipped {skipped[0]} ({more})", stacklevel=2)
                if self._transform is not None:
                    began = time.perf_counter()
                    result = self._transform(result)
                    watch.transforming += time.perf_counter() - began
                if self._pin_memory:
                    result = pinned(result)
                self.skipped += len(skipped)
                progress.state = state
                progress.given += 1
                watch.give()
                yield result
                # The caller decides how long a batch lives.
                del result
                if is_checked:
                    is_checked = epochs.drift.after_step()
                if twins and not twins.check():
                    twins = None
                watch.ask()
            is_over = True
        finally:
            progress.is_open = False
            if not is_over:
                epochs.left_early(progress)
            close()
        if epochs.latest is progress:
            epochs.seek(_native.State(epoch + 1))
        if is_checked:
            epochs.drift.end()

    def __len__(self) -> int:
        """This rank's batches in the whole epoch."""
        return len(self._sampler)

    def remaining(self) -> int:
        """This rank's batches from where `state_dict()` stands to the epoch's end."""
        return self._sampler.remaining()

    def stats(self) -> LoaderStats:
        """Whether training waited for data in the latest pass, and where the threads' time went."""
        return LoaderStats() if self._stopwatch is None else self._stopwatch.stats()

    @property
    def epoch(self) -> int:
        """The epoch of the pass that is running, or else of the next one."""
        return self._epochs.epoch

    @property
    def rank(self) -> int:
        """This process's number among those that share an epoch."""
        return self._sampler.rank

    @property
    def world_size(self) -> int:
        """How many processes share an epoch."""
        return self._sampler.world_size

    @property
    def sampler(self) -> Sampler:
        """What orders its rows. Frameworks call `sampler.set_epoch`."""
        return self._sampler

    def set_epoch(self, epoch: int) -> None:
        """Picks the epoch of the next pass. If a state of this epoch was loaded, it still holds."""
        self._sampler.set_epoch(epoch)

    def state_dict(self) -> dict[str, int]:
        """A few integers that count the batches given so far, and none that were made ahead."""
        return self._sampler.state_dict()

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """Makes the next pass go on from a state of any rank, world size, batch size or threads."""
        self._sampler.load_state_dict(state)

    def __getstate__(self) -> dict[str, Any]:
        rebuilt = ("_epochs", "_loader", "_wrap", "_stopwatch")
        return {name: value for name, value in vars(self).items() if name not in rebuilt}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"_collate": None, **state})
        self._packs = _packs_of(self._packs)
        # It goes on where the original stands. A copy must not move the original's sampler.
        self._sampler = copy.copy(self._sampler)
        self.load_state_dict(self.state_dict())
        self._build()

    def __repr__(self) -> str:
        return self._epochs.describe("Loader", DEFAULTS)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> object:
            if name in (attributes := loader_attributes(self, sys._getframe(1))):
                return attributes[name]
            return object.__getattribute__(self, name)


@dataclass(slots=True, weakref_slot=True)
class _Progress:
    """How far a pass has come."""

    order: _native.Order
    state: _native.State
    given: int = 0
    is_open: bool = True

    @property
    def is_used(self) -> bool:
        return self.given > 1


def _refuse_unknown(ordering: Mapping[str, object]) -> None:
    instead = {"num_workers": "threads", "collate_fn": "collate", "prefetch_factor": "memory"}
    for name in ordering:
        if name in instead:
            raise TypeError(f"Loader() has no option {name!r}; see `{instead[name]}`")
        if name not in OPTIONS:
            valid = listed(dict.fromkeys([*(Loader.__init__.__kwdefaults__ or ()), *OPTIONS]), 100)
            raise TypeError(f"Loader() has no option {name!r}; it takes {valid}")


def _is_decoder(rule: object) -> bool:
    return hasattr(rule, "_dspack_decodes")


def _packs_of(data: object) -> list[Mapped]:
    packs: list[Any] = list(data) if isinstance(data, list | tuple) and data else [data]
    for pack in packs:
        if not isinstance(pack, View | Mapped):
            raise TypeError(
                f"a loader takes a pack or a list of packs, not {type(pack).__name__}; "
                "`dspack.open` and `dspack.write` give one"
            )
    return [it if isinstance(it, Mapped) else Mapped(it, ()) for it in packs]
