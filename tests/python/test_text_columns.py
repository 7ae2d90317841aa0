"""A column of text acts as strings do."""

import numpy
import pytest

import dspack

SPEAKERS = ["ann", "bob", "bo", "bøb", "", "bob\0"] * 20
ROWS = [
    {"speaker": it, "id": f"{n}", "tags": [it], "raw": b"ab"[n % 2 :]}
    for n, it in enumerate(SPEAKERS)
]


@pytest.fixture(params=["pack", "set", "view"])
def data(request, tmp_path):
    if request.param == "set":
        for n in range(2):
            dspack.write(tmp_path / f"{n}.dspack", ROWS[n * 100 : n * 100 + 100])
        return dspack.open(tmp_path)
    pack = dspack.write(tmp_path / "p", ROWS)
    return pack if request.param == "pack" else pack[::-1].subset(range(119, -1, -1))


def test_it_compares_row_by_row(data):
    column = data.column("speaker", copy=True)
    assert list(data.subset(column != "bob")) == [it for it in ROWS if it["speaker"] != "bob"]
    for name in ("bøb", "", "nobody"):
        assert (column == name).tolist() == [it == name for it in SPEAKERS]
    assert (column < "bob").tolist() == [it < "bob" for it in SPEAKERS]
    assert (column == SPEAKERS).all() and not (column != column).any()
    assert (data.column("raw", copy=True) == b"b").tolist() == [False, True] * 60
    assert (data.column("tags", copy=True).values == "ann").sum() == 20


def test_numpy_and_python_see_strings(data):
    column = data.column("speaker", copy=True)
    names, counts = numpy.unique(column, return_counts=True)
    assert dict(zip(names.tolist(), counts.tolist(), strict=True)) == dict.fromkeys(SPEAKERS, 20)
    assert numpy.isin(column, ["ann", "bo"]).sum() == 40
    assert list(column) == column.tolist() == SPEAKERS and "bob" in column
    assert column[3] == "bøb" and list(column[1:3]) == ["bob", "bo"]
    assert column[column == "bo"].tolist() == ["bo"] * 20


def test_a_borrowed_column_too(tmp_path):
    column = dspack.write(tmp_path / "p", ROWS)[5:].column("id")
    assert numpy.flatnonzero(column == "17").tolist() == [12] and numpy.asarray(column)[0] == "5"


def test_a_comparison_that_could_never_hold_is_an_error(data):
    for field, other in (("id", 5), ("id", b"5"), ("tags", "ann"), ("raw", "b")):
        with pytest.raises(TypeError, match="compare"):
            _ = data.column(field, copy=True) != other
