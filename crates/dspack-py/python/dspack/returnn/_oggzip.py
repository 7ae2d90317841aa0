"""RETURNN's dataset interface over an OggZip corpus in packs."""

from __future__ import annotations

import gzip
import io
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from returnn.datasets.basic import DatasetSeq
from returnn.datasets.cached2 import CachedDataset2
from returnn.datasets.meta import EpochWiseFilter
from returnn.datasets.util.feature_extraction import ExtractAudioFeatures
from returnn.datasets.util.strings import str_to_numpy_array
from returnn.datasets.util.vocabulary import Vocabulary
from returnn.util.basic import OptionalNotImplementedError

from ._corpus import Corpus
from ._dataset import CorpusDataset, Order, StrPath, refuse_unknown_options
from ._oggzip_part import Part
from ._oggzip_sources import Reading, find_sources

_DTYPES = {"data": "float32", "classes": "int32", "orth": "uint8", "raw": "string"}


class OggZipDataset(CorpusDataset, CachedDataset2):  # type: ignore[misc]
    """RETURNN's ``OggZipDataset``, with one copy of the index for all processes.

    It takes the same options and serves the same sequences. ``path`` may name packs as well as
    ZIPs. A ZIP is converted on first use, into a private folder under ``cache_dir``, else
    ``$DSPACK_CACHE``, else the temporary folder.
    """

    def __init__(
        self,
        path: StrPath | Sequence[StrPath],
        *,
        audio: dict[str, Any] | None = None,
        targets: Vocabulary | dict[str, Any] | None = None,
        targets_post_process: str | list[str] | Callable[[str], str] | None = None,
        content_name: str | Sequence[str] | None = None,
        resolve_symlink_for_name: bool = False,
        zip_audio_files_have_name_as_prefix: bool = True,
        use_cache_manager: bool = False,
        segment_file: StrPath | None = None,
        fixed_random_subset: float | None = None,
        fixed_random_subset_seed: int = 42,
        epoch_wise_filter: EpochWiseFilter | dict[Any, Any] | None = None,
        cache_dir: StrPath | None = None,
        **kwargs: Any,
    ) -> None:
        refuse_unknown_options(OggZipDataset, kwargs)
        self._sources = find_sources(
            path,
            content_name,
            resolve_symlink_for_name=resolve_symlink_for_name,
            use_cache_manager=use_cache_manager,
        )
        super().__init__(**{"name": self._sources[0].name, **kwargs})

        # RETURNN pickles a dataset as its arguments, and reads each back from `_NAME` or `NAME`.
        self._path = path
        self._audio = audio
        self.targets = _vocabulary(targets)
        self.targets_post_process = _post_processor(targets_post_process)
        self._content_name = content_name
        self._resolve_symlink_for_name = resolve_symlink_for_name
        self.zip_audio_files_have_name_as_prefix = zip_audio_files_have_name_as_prefix
        self._use_cache_manager = use_cache_manager
        self._segment_file = segment_file
        self._fixed_random_subset = fixed_random_subset
        self._fixed_random_subset_seed = fixed_random_subset_seed
        self.epoch_wise_filter = _epoch_filter(epoch_wise_filter)
        self._cache_dir = cache_dir

        self._audio_random = np.random.RandomState(1)
        self.feature_extractor = None
        if audio is not None:
            self.feature_extractor = ExtractAudioFeatures(random_state=self._audio_random, **audio)
        self._describe_data_keys()
        self._open_corpus: Corpus[Part] | None = None
        self._order: Order | None = None

    def _describe_data_keys(self) -> None:
        self._dims: dict[str, int] = {}
        self.num_outputs: dict[str, Any] = {
            "raw": {"dtype": "string", "shape": ()},
            "orth": [256, 1],
        }
        if self.feature_extractor is not None:
            self._dims["data"] = self.num_inputs = self.feature_extractor.get_feature_dimension()
            self.num_outputs["data"] = [self.num_inputs, 2]
        if self.targets is not None:
            self._dims["classes"] = self.targets.num_labels
            self.num_outputs["classes"] = [self.targets.num_labels, 1]
            self.labels["classes"] = self.targets.labels
        self._dims.update(orth=256, raw=0)
        self.labels["orth"] = list(map(chr, range(256)))

    def _corpus(self) -> Corpus[Part]:
        """Opened on first use: RETURNN also builds datasets in processes that never read."""
        if self._open_corpus is None:
            reading = Reading(
                with_audio=self.feature_extractor is not None,
                audio_has_prefix=bool(self.zip_audio_files_have_name_as_prefix),
                cache_dir=self._cache_dir,
            )
            segments = _read_segments(self._segment_file) if self._segment_file else None
            corpus = Corpus([source.open(reading) for source in self._sources])
            if segments:
                corpus = corpus.with_tags(segments)
                if not corpus:
                    raise ValueError(f"{corpus} has none of the tags in {self._segment_file}")
            if self._fixed_random_subset:
                count = _subset_count(self._fixed_random_subset, len(corpus))
                corpus = corpus.sample(count, self._fixed_random_subset_seed)
            self._open_corpus = corpus
        return self._open_corpus

    def init_seq_order(
        self,
        epoch: int | None = None,
        seq_list: Sequence[str] | None = None,
        seq_order: Order | None = None,
    ) -> bool:
        """Starts an epoch, in the order of ``seq_order``, else ``seq_list``, else the options."""
        super().init_seq_order(epoch=epoch, seq_list=seq_list, seq_order=seq_order)
        self._num_seqs = 0
        if epoch is None and seq_list is None and seq_order is None:
            return True
        seed = self._get_random_seed_for_epoch(epoch=epoch)
        self._audio_random.seed(seed)
        if self.targets is not None:
            self.targets.set_random_seed(seed)
        self._order = self._order_of(epoch, seq_list, seq_order)
        self._num_seqs = len(self._order)
        return True

    def _filtered(self, epoch: int | None, order: Order, length_of: Callable[[int], int]) -> Order:
        if self.epoch_wise_filter is not None:
            self.epoch_wise_filter.debug_msg_prefix = str(self)
            order = self.epoch_wise_filter.filter(epoch, order, length_of)
        return order

    def finish_epoch(self, *, free_resources: bool = False) -> None:
        super().finish_epoch(free_resources=free_resources)
        self._order = None
        self._num_seqs = 0
        if free_resources:
            self._open_corpus = None

    def get_current_seq_order(self) -> Order:
        if self._order is None:
            raise RuntimeError(f"{self} has no order: call init_seq_order with an epoch first")
        return self._order

    def get_total_num_seqs(self, *, fast: bool = False) -> int:
        if fast and self._open_corpus is None:
            raise OptionalNotImplementedError(f"{self} is not open yet, and may need converting")
        return len(self._corpus())

    def get_corpus_seq(self, corpus_seq_idx: int) -> DatasetSeq:
        part, row = self._corpus().locate(corpus_seq_idx)
        tag, text, audio = part.entry(row)
        arrays = {}
        if self.feature_extractor is not None and audio is not None:
            extract = self.feature_extractor.get_audio_features_from_raw_bytes
            arrays["data"] = extract(io.BytesIO(audio), seq_name=tag)
        if self.targets is not None:
            words = self.targets_post_process(text) if self.targets_post_process else text
            arrays["classes"] = np.array(self.targets.get_seq(words), np.int32)
        arrays["raw"] = str_to_numpy_array(text)
        arrays["orth"] = np.frombuffer(text.encode(), np.uint8).copy()
        return DatasetSeq(seq_idx=corpus_seq_idx, seq_tag=tag, features=arrays)

    def _collect_single_seq(self, seq_idx: int) -> DatasetSeq:
        seq = self.get_corpus_seq(self.get_corpus_seq_idx(seq_idx))
        seq.seq_idx = seq_idx
        return seq

    def get_data_keys(self) -> list[str]:
        return list(self._dims)

    def get_data_dtype(self, key: str) -> str:
        self._require_key(key, _DTYPES)
        return _DTYPES[key]

    def get_data_dim(self, key: str) -> int:
        self._require_key(key, self._dims)
        return self._dims[key]

    def get_data_shape(self, key: str) -> list[int]:
        """The shape without its time axis."""
        self._require_key(key, _DTYPES)
        if key != "data":
            return []
        channels = getattr(self.feature_extractor, "num_channels", None)
        return [*([] if channels is None else [channels]), self.get_data_dim(key)]

    def is_data_sparse(self, key: str) -> bool:
        return key in ("classes", "orth")


def _vocabulary(targets: object) -> Vocabulary | None:
    if isinstance(targets, dict):
        return Vocabulary.create_vocab(**targets)
    if targets is None or isinstance(targets, Vocabulary):
        return targets
    raise TypeError(f"targets must be a dict, a Vocabulary or None, not {targets!r}")


def _post_processor(
    option: str | list[str] | Callable[[str], str] | None,
) -> Callable[[str], str] | None:
    if not option:
        return None
    if callable(option):
        return option
    # A large module, which most workers can do without.
    from returnn.datasets.lm import get_post_processor_function

    function: Callable[[str], str] = get_post_processor_function(option)
    return function


def _epoch_filter(option: object) -> EpochWiseFilter | None:
    if isinstance(option, dict):
        return EpochWiseFilter(option)
    if option is None or isinstance(option, EpochWiseFilter):
        return option
    raise TypeError(f"epoch_wise_filter must be a dict, an EpochWiseFilter or None, not {option!r}")


def _read_segments(path: StrPath) -> set[str]:
    # The two forms end lines at different characters and may differ in encoding, as in RETURNN.
    if os.fspath(path).endswith(".gz"):
        with gzip.open(path) as packed:
            return set(map(bytes.decode, packed.read().splitlines()))
    with open(path) as plain:
        return set(plain.read().splitlines())


def _subset_count(option: float, total: int) -> int:
    count = int(total * option) if 0 < option < 1 else option
    if not isinstance(count, int) or count < 1:
        raise ValueError(
            f"fixed_random_subset={option!r} must be a count, or a fraction below 1 that keeps at"
            f" least one of the {total} sequences"
        )
    return count
