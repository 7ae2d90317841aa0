"""Defaults of a loader that decide what a model learns."""

from pathlib import Path

import numpy
import pytest

import dspack
from dspack import Array, Image, Loader

PHOTO = (Path(__file__).parents[2] / "fixtures/images/colour.jpg").read_bytes()


def test_labels_are_padded_with_what_losses_ignore_unless_a_pad_is_given(tmp_path):
    rows = [{"input_ids": [5, 6, 7], "labels": [-100, 6, 7]}, {"input_ids": [5], "labels": [5]}]
    pack = dspack.write(tmp_path / "p.dspack", rows)

    def short_row(**options):
        [batch] = Loader(pack, 2, **options)
        return batch["input_ids"][1].tolist(), batch["labels"][1].tolist()

    assert short_row() == ([5, 0, 0], [5, -100, -100])
    assert short_row(fields={"labels": Array("int32")}) == ([5, 0, 0], [5, -100, -100])
    assert short_row(fields={"input_ids": Array(pad=9)}) == ([5, 9, 9], [5, -100, -100])
    assert short_row(fields={"labels": Array(pad=-1)}) == ([5, 0, 0], [5, -1, -1])
    assert short_row(pad=0) == ([5, 0, 0], [5, 0, 0])


@pytest.mark.parametrize(
    ("stored", "batched", "pad"),
    [("uint16", "int32", -100), ("float32", "float32", -100), ("bool", "bool", False)],
)
def test_labels_of_any_dtype_and_depth(tmp_path, stored, batched, pad):
    rows = [{"target": {"labels": numpy.ones(length, stored)}} for length in (2, 1)]
    [batch] = Loader(dspack.write(tmp_path / "p.dspack", rows), 2)
    labels = batch["target"]["labels"]
    assert (labels.dtype, labels.tolist()) == (batched, [[1, 1], [1, pad]])


def test_a_row_that_comes_twice_gets_another_crop_whatever_the_threads(tmp_path):
    pack = dspack.write(tmp_path / "p.dspack", [{"data": PHOTO}] * 12)

    def crops(**options):
        fields = {"data": Image(random_resized_crop=8)}
        loader = Loader(
            [pack[:1], pack[1:]], weights=[1, 1], shuffle=True, fields=fields, **options
        )
        return [tuple(it) for batch in loader for it in batch["data_crops"][batch.indices == 0]]

    found = crops(batch_size=12, threads=1)
    assert len(set(found)) == len(found) == 6
    assert crops(batch_size=5, threads=4) == found
