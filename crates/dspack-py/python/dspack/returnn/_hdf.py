"""RETURNN's dataset interface over HDF files in packs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray
from returnn.datasets.basic import DatasetSeq
from returnn.util.basic import NumbersDict, cf

from ._corpus import Corpus
from ._dataset import CorpusDataset, Order, StrPath, as_paths, refuse_unknown_options
from ._hdf_part import DataKey, Part, open_pack


class HDFDataset(CorpusDataset):
    """RETURNN's ``HDFDataset``, with one copy of the tags and offsets for all processes.

    It takes the same options and serves the same sequences. ``files`` may name packs as well as
    HDF files. One of those is converted on first use, into a private folder under ``cache_dir``,
    else ``$DSPACK_CACHE``, else the temporary folder. ``cache_byte_size`` has no effect, since the
    system's page cache does that job for all processes at once.
    """

    def __init__(
        self,
        files: StrPath | Sequence[StrPath] | None = None,
        use_cache_manager: bool = False,
        *,
        cache_byte_size: int = 0,
        cache_dir: StrPath | None = None,
        **kwargs: Any,
    ) -> None:
        refuse_unknown_options(HDFDataset, kwargs)
        super().__init__(**kwargs)
        # RETURNN pickles a dataset as its arguments, and reads each back from `_NAME` or `NAME`.
        self.files: list[str] = []
        self._use_cache_manager = use_cache_manager
        self._cache_byte_size = cache_byte_size
        self._cache_dir = cache_dir

        self._parts: list[Part] = []
        self._keys: dict[str, DataKey] = {}
        self._open_corpus: Corpus[Part] | None = None
        self._order: Order = ()
        for path in as_paths([] if files is None else files, "files"):
            self.add_file(path)

    def add_file(self, filename: StrPath) -> None:
        """Appends a pack or an HDF file. The first one decides which data keys there are."""
        (path,) = as_paths(filename, "filename")
        local = cf(path) if self._use_cache_manager else path
        part = Part(open_pack(local, self._cache_dir), path)
        if not self._parts:
            self._describe(part.keys)
        for name, key in self._keys.items():
            other = part.keys.get(name)
            if other is None or (other.dim, other.ndim) != (key.dim, key.ndim):
                found = "lacks it" if other is None else f"has {other.dim, other.ndim}"
                raise ValueError(
                    f"{self.files[0]} has the data key {name!r} with (dim, ndim)"
                    f" {key.dim, key.ndim}, but {path} {found}"
                )
        # Each file may have its own copy of a large vocabulary.
        labels, part.labels = part.labels, {}
        self.labels: dict[str, list[str]] = labels | self.labels
        self._num_timesteps += next((key.frames for key in part.keys.values()), 0)
        self.files.append(path)
        self._parts.append(part)
        self._open_corpus = None

    def _describe(self, keys: dict[str, DataKey]) -> None:
        self._keys = keys
        self.num_inputs = next((key.dim for key in keys.values() if key.is_input), 0)
        self.num_outputs = {
            name: [key.dim, key.ndim] if key.is_input else (key.dim, key.ndim)
            for name, key in keys.items()
        }

    def _corpus(self) -> Corpus[Part]:
        if self._open_corpus is None:
            self._open_corpus = Corpus(tuple(self._parts))
        return self._open_corpus

    def init_seq_order(
        self,
        epoch: int | None = None,
        seq_list: Sequence[str] | None = None,
        seq_order: Order | None = None,
    ) -> bool:
        """Starts an epoch, in the order of ``seq_order``, else ``seq_list``, else the options."""
        super().init_seq_order(epoch=epoch, seq_list=seq_list, seq_order=seq_order)
        self._order = self._order_of(epoch, seq_list, seq_order)
        return True

    def get_current_seq_order(self) -> Order:
        return self._order

    @property
    def num_seqs(self) -> int:
        return len(self.get_current_seq_order())

    def get_total_num_seqs(self, *, fast: bool = False) -> int:
        return len(self._corpus())

    def _load_seqs(self, start: int, end: int) -> None:
        """Any sequence can be read at any time."""

    def _array(self, number: int, key: str) -> NDArray[Any]:
        self._require_key(key, self._keys)
        part, row = self._corpus().locate(number)
        array = part.array(row, key)
        if self.window > 1 and self._keys[key].is_input:
            array = self._sliding_window(array)
        return array

    def get_data(self, seq_idx: int, key: str) -> NDArray[Any]:
        return self._array(self.get_corpus_seq_idx(seq_idx), key)

    def get_data_by_seq_tag(self, seq_tag: str, key: str) -> NDArray[Any]:
        """Needs no epoch. Of sequences with one tag, the last counts."""
        return self._array(self._corpus().numbers_of([seq_tag]).item(), key)

    def get_corpus_seq(self, corpus_seq_idx: int) -> DatasetSeq:
        arrays = {key: self._array(corpus_seq_idx, key) for key in self._keys}
        tag = self._corpus().tag(corpus_seq_idx)
        return DatasetSeq(seq_idx=corpus_seq_idx, seq_tag=tag, features=arrays)

    def get_seq_length(self, seq_idx: int) -> NumbersDict:
        part, row = self._corpus().locate(self.get_corpus_seq_idx(seq_idx))
        return NumbersDict({key: part.length(row, key) for key in self._keys})

    def get_estimated_seq_length(self, seq_idx: int) -> int:
        part, row = self._corpus().locate(self.get_corpus_seq_idx(seq_idx))
        return part.sort_lengths([row])[0]

    def get_data_keys(self) -> list[str]:
        return list(self._keys)

    def get_target_list(self) -> list[str]:
        return [name for name, key in self._keys.items() if not key.is_input]

    def get_data_dtype(self, key: str) -> str:
        self._require_key(key, self._keys)
        return self._parts[-1].keys[key].dtype

    def get_data_dim(self, key: str) -> int:
        self._require_key(key, self._keys)
        window: int = self.window if self._keys[key].is_input else 1
        return self._keys[key].dim * window

    def is_data_sparse(self, key: str) -> bool:
        return "int" in self.get_data_dtype(key) and self._keys[key].ndim <= 1
