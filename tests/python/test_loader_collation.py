"""What a loader makes of each kind of field."""

import datetime
import json
import random
from pathlib import Path

import numpy
import pytest
import torch

import dspack
from dspack import Array, Graph, Loader
from exact import assert_same

GRAPHS = Path(__file__).parents[2] / "fixtures/graphs"


@pytest.fixture
def write(tmp_path):
    paths = (tmp_path / f"{number}.dspack" for number in range(100))
    return lambda rows, **options: dspack.write(next(paths), rows, **options)


def whole(data, **options):
    """The one batch of all rows, as a plain dict."""
    [batch] = Loader(data, 10_000, **options)
    return dict(batch)


def array(values, dtype="int64"):
    return numpy.array(values, dtype)


def test_numbers_are_stacked_ragged_ones_padded_and_the_rest_listed(write):
    rows = [
        {"n": 1, "f": 0.5, "m": 1, "b": True, "t": [1, 2, 3], "s": "a", "raw": b"x", "o": [{}]},
        {"n": 2, "f": -0.0, "m": 1.5, "b": False, "t": [], "s": "b", "raw": b"y" * 99, "o": []},
    ]
    expected = {
        "n": array([1, 2]),
        "f": array([0.5, -0.0], "float64"),
        "m": array([1, 1.5], "float64"),
        "b": array([True, False], "bool"),
        "t": array([[1, 2, 3], [-1, -1, -1]]),
        "t_lengths": array([3, 0]),
        "s": ["a", "b"],
        "raw": [b"x", b"y" * 99],
        "o": [[{}], []],
    }
    assert_same(whole(write(rows), pad=-1), expected)


def test_lists_hold_exactly_what_rows_do(write):
    values = [None, 2**200, (1, "a"), "\ud800", {1: b"x", "k": [numpy.ones((2, 1), "f2")]}, 1.0]
    pack = write([{"v": it, "day": 3} for it in values], types={"day": "date"})
    assert_same(whole(pack), {"v": values, "day": [datetime.date(1970, 1, 4)] * len(values)})
    assert_same(whole(pack, fields=list), {"value": list(pack)})


def test_every_batch_has_the_same_columns_and_dtypes(write):
    rows = [{"t": [], "maybe": 1}, {"t": [7], "maybe": 2}, {"t": [70_000], "maybe": None}]
    batches = list(Loader(write(rows)))
    assert [it["t"].shape for it in batches] == [(1, 0), (1, 1), (1, 1)]
    assert {it["t"].dtype.name for it in batches} == {"int64"}
    assert [it["maybe"] for it in batches] == [[1], [2], [None]]
    assert whole(write(rows[:2]), fields={"t": Array(torch.int32)})["t"].dtype == "int32"
    assert whole(write(rows[:2], types={"t": "uint16"}))["t"].dtype == "uint16"


def test_tensors_of_one_shape_have_no_lengths_unless_asked(write):
    pack = write([{"e": numpy.full(3, n, "float16")} for n in range(2)])
    assert_same(whole(pack), {"e": array([[0] * 3, [1] * 3], "float16")})
    assert_same(whole(pack, fields={"e": Array()})["e_lengths"], array([3, 3]))


@pytest.mark.parametrize("as_lists", [False, True])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_padding_equals_numpys_on_random_shapes(write, rank, as_lists):
    rng = numpy.random.default_rng(rank)
    shapes = rng.integers(as_lists, 24, (40, rank))
    tensors = [rng.integers(-99, 99, shape).astype("int16") for shape in shapes]
    pack = write([{"x": it.tolist() if as_lists else it} for it in tensors])
    # Several batches, since later ones reuse the memory of earlier ones.
    for batch in Loader(pack, 6, shuffle=True, fields={"x": Array("float32", pad=0.5)}):
        own = shapes[batch.indices]
        expected = numpy.full((len(own), *own.max(axis=0)), 0.5, "float32")
        for block, index in zip(expected, batch.indices, strict=True):
            block[tuple(map(slice, shapes[index]))] = tensors[index]
        numpy.testing.assert_array_equal(batch["x"], expected, strict=True)
        assert_same(batch["x_lengths"], own[:, 0])
        if rank > 1:
            found = batch["x_lengths_2"][:, 0] if as_lists else batch["x_sizes"][:, 1]
            assert_same(found, own[:, 1])


def test_lists_in_lists_keep_every_length(write):
    batch = whole(write([{"w": [[1], [2, 3]]}, {"w": [[]]}]))
    expected = {
        "w": array([[[1, 0], [2, 3]], [[0, 0], [0, 0]]]),
        "w_lengths": array([2, 1]),
        "w_lengths_2": array([[1, 2], [0, 0]]),
    }
    assert_same(batch, expected)


def test_nulls_make_a_list_unless_something_stands_for_them(write):
    pack = write([{"n": 1, "t": [5, None]}, {"n": None, "t": [6]}, {}])
    assert_same(whole(pack), {"n": [1, None, None], "t": [[5, None], [6], None]})
    batch = whole(pack, fields={"n": Array(missing=-1), "t": Array(missing=-1)})
    assert_same(batch["n"], array([1, -1, -1]))
    assert_same(batch["t"], array([[5, -1], [6, 0], [-1, -1]]))
    assert_same(batch["t_lengths"], array([2, 1, 0]))
    with pytest.raises(dspack.Error, match=r"row 1 of .*field `n`: .*null or absent; `missing`"):
        whole(pack, fields={"n": Array()})


def test_nested_fields_are_nested_columns_unless_one_may_be_null(write):
    pack = write([{"a": {"id": n, "t": [n]}, "b": {"id": n} if n else None} for n in range(2)])
    nested = {"id": array([0, 1]), "t": array([[0], [1]]), "t_lengths": array([1, 1])}
    assert_same(whole(pack), {"a": nested, "b": [None, {"id": 1}]})
    assert_same(whole(pack, fields={("b", "id"): Array(missing=9)})["b"], {"id": array([9, 1])})


def test_fields_too_rare_for_a_column_are_not_lost(write):
    pack = write([{"n": n, f"rare{n}": n} for n in range(400)])
    assert list(pack.schema) == ["n"]
    assert whole(pack[:2])["..."] == [{"rare0": 0}, {"rare1": 1}]
    batch = whole(pack[:2], fields={"rare1": Array("int8", missing=-1)})
    assert_same(batch["rare1"], array([-1, 1], "int8"))
    assert batch["..."] == [{"rare0": 0}, {}]
    assert whole(pack[:2].select("rare1")) == {"rare1": [None, 1]}
    with pytest.raises(KeyError, match="no field `rare400`"):
        Loader(pack, fields={"rare400": list})


def test_rows_that_are_not_objects_are_the_column_value(write):
    expected = {"value": array([[1, 2], [3, 0]], "uint8"), "value_lengths": array([2, 1])}
    for fields in (Array("uint8"), {"value": Array("uint8")}):
        assert_same(whole(write([[1, 2], [3]]), fields=fields), expected)
    mixed = write([{"n": 1}, "text"])
    assert whole(mixed) == {"value": [{"n": 1}, "text"]}
    with pytest.raises(dspack.Error, match=r"row 1 .*: it is a string, which has no fields"):
        whole(mixed.select("n"))
    assert list(Loader(write([]), fields={"audio": dspack.Audio()})) == []


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(300, "uint8"), (1.5, "int64"), (2**24 + 1, "float32"), (1e300, "float32"), (2, "bool")],
)
@pytest.mark.parametrize("wrap", [lambda it: it, lambda it: [it], lambda it: numpy.array([it])])
def test_a_dtype_never_changes_a_value_other_than_by_rounding(write, value, dtype, wrap):
    with pytest.raises(dspack.Error, match=f"does not fit {dtype}"):
        whole(write([{"v": wrap(value)}]), fields={"v": Array(dtype)})


def test_a_field_of_no_single_type_needs_a_dtype(write):
    pack = write([{"box": (1, 2.5)}, {"box": [3, 0.1]}])
    with pytest.raises(ValueError, match="no single type; give its array a `dtype`"):
        Loader(pack, fields={"box": Array()})
    batch = whole(pack, fields={"box": Array(numpy.float16)})
    assert_same(batch["box"], array([[1, 2.5], [3, 0.1]], "float16"))


def test_names_that_collide_are_refused_with_a_way_out(write):
    pack = write([{"t": [1], "t_lengths": 9}])
    with pytest.raises(ValueError, match=r"`t_lengths` twice.*`select`.*`separator`"):
        Loader(pack)
    assert list(whole(pack, separator=".")) == ["t", "t.lengths", "t_lengths"]


def test_packs_of_different_types_share_a_batch(write):
    one = write([{"n": 1, "t": [1], "e": numpy.ones(1, "f2"), "own": 5}], types={"t": "uint8"})
    two = write([{"n": 0.5, "t": [-300], "e": numpy.ones(2, "f4")}] * 3, types={"t": "int16"})
    [batch] = Loader([one, write([]), two[2:]], 5)
    expected = {
        "n": array([1, 0.5], "float64"),
        "t": array([[1], [-300]], "int16"),
        "t_lengths": array([1, 1]),
        "e": array([[1, 0], [1, 1]], "float32"),
        "e_lengths": array([1, 2]),
        "own": [5, None],
    }
    assert_same(dict(batch), expected)
    places = batch.indices.tolist(), batch.packs.tolist(), batch.rows.tolist()
    assert places == ([0, 1], [0, 2], [0, 2])
    with pytest.raises(dspack.Error, match="does not fit float64"):
        whole([write([{"n": 2**53 + 1}]), two.select("n")])
    with pytest.raises(ValueError, match="select the same fields of each"):
        Loader([one, two.select("n")])


def test_tensors_are_the_batches_own_memory(write):
    pack = write([{"e": torch.full((9000,), n, dtype=torch.bfloat16), "t": [n]} for n in range(40)])
    batches = list(Loader(pack, 2, output="torch"))
    for batch in batches:
        batch["e"] += 1
    assert batches[0]["e"].dtype == torch.bfloat16
    assert torch.cat([it["e"][:, -1] for it in batches]).tolist() == list(range(1, 41))
    assert batches[3]["t"].tolist() == [[6], [7]]
    assert pack[0]["e"].sum() == 0


def test_graph_batches_equal_torch_geometrics(tmp_path):
    pack = dspack.convert(GRAPHS / "graphs.jsonl", tmp_path / "graphs.dspack")
    expected = json.loads((GRAPHS / "expected.json").read_text())["batch"]
    batch = whole(pack, fields=Graph())
    assert_same({name: numpy.asarray(it).tolist() for name, it in batch.items()}, expected)
    assert {batch[name].dtype.name for name in ("edge_index", "batch", "ptr")} == {"int64"}
    lonely = whole(pack[1:2], fields={"": Graph(), "edge_attr": Array("float32")})
    assert_same(lonely["edge_index"], numpy.empty((2, 0), "int64"))
    assert_same(lonely["edge_attr"], numpy.empty((0, 1), "float32"))


def test_graphs_of_tensors_are_shifted_beyond_their_own_dtype(write):
    rng = random.Random(0)
    rows = []
    for _ in range(50):
        nodes, edges = rng.randint(1, 30), rng.randint(0, 9)
        ends = array([rng.randrange(nodes) for _ in range(2 * edges)], "uint8").reshape(2, edges)
        graph = {"pos": numpy.ones((nodes, 3), "f4"), "edge_index": ends, "part_batch": [0, 2]}
        rows.append({"id": len(rows), "g": {**graph, "num_nodes": nodes + 1, "mass_index": 0.5}})
    batch = whole(write(rows), fields={"g": Graph(follow_batch="pos")})["g"]
    graphs = [row["g"] for row in rows]
    ptr = numpy.cumsum([0, *(it["num_nodes"] for it in graphs)])
    shifted = [it["edge_index"].astype("int64") + ptr[n] for n, it in enumerate(graphs)]
    assert_same(batch["edge_index"], numpy.concatenate(shifted, axis=1))
    assert_same((batch["ptr"], batch["num_nodes"]), (ptr, int(ptr[-1])))
    assert_same(batch["batch"], numpy.repeat(range(50), numpy.diff(ptr)))
    assert_same(batch["pos_ptr"], ptr - range(51))
    assert batch["part_batch"][:6].tolist() == [0, 2, 3, 5, 6, 8]
    assert set(batch["mass_index"]) == {0.5}


def test_nodes_are_counted_from_fields_that_are_not_selected_and_else_from_edges(write):
    rows = [{"x": [1, 2, 3], "edge_index": [[0], [1]]}] * 2
    assert whole(write(rows).select("edge_index"), fields=Graph())["ptr"].tolist() == [0, 3, 6]
    assert whole(write([{"edge_index": [[0], [1]]}] * 2), fields=Graph())["ptr"].tolist() == [
        0,
        2,
        4,
    ]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"edge_index": [[0], [2]]}, "`edge_index`: it has the index 2, in a graph of 2 nodes"),
        ({"edge_index": [[0], [1, 1]]}, "`edge_index`: its inner lists differ in length"),
        ({"x": [[1, 2], [3, 4]]}, r"`x`: its shape \[2, 2\] cannot be joined"),
        ({"num_nodes": 10**15}, "`num_nodes`: 1000000000000000 nodes are too many"),
    ],
)
def test_a_malformed_graph_is_a_bad_row(write, bad, message):
    good = {"x": [[1], [2]], "edge_index": [[0], [1]]}
    pack = write([good, {**good, **bad}, good])
    with pytest.raises(dspack.Error, match=f"row 1 .*{message}"):
        whole(pack, fields=Graph())
    with pytest.warns(UserWarning, match="skipped row 1"):
        batch = whole(pack, fields=Graph(), on_error="skip")
    assert batch["edge_index"].tolist() == [[0, 2], [1, 3]]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"fields": {"txt": list}}, KeyError, "no field `txt`; there is `text`, `t`"),
        ({"fields": {"text": dspack.Audio()}}, ValueError, "holds string.*`--embed`"),
        ({"fields": {"text": Array("int8")}}, ValueError, "holds no plain numbers"),
        ({"fields": {"t": Array("int7")}}, ValueError, "`dtype` is one of bool, int8"),
        ({"fields": {"t": len}}, TypeError, "a rule in `fields` is .*`transform`"),
        ({"fields": {"t": list, "/t": list}}, ValueError, "field `t` has two rules"),
        ({"fields": {"": list, "t": list}}, ValueError, "the row has a rule"),
        ({"fields": Graph()}, ValueError, "the row is not a graph"),
        ({"pad": 0.5}, ValueError, "`pad` is 0.5, which does not fit the int64 of field `t`"),
        ({"num_workers": 2}, TypeError, "no option 'num_workers'; see `threads`"),
        ({"sead": 2}, TypeError, "no option 'sead'; it takes .*'seed'"),
        ({"memory": "lots"}, ValueError, "not a size"),
        ({"on_error": "ignore"}, ValueError, "'fail' or 'skip'"),
        ({"pin_memory": True}, ValueError, "needs `output='torch'`"),
    ],
)
def test_bad_options_are_refused_before_any_batch(write, options, error, message):
    with pytest.raises(error, match=message):
        Loader(write([{"text": "a", "t": [1]}]), **options)


def test_whole_rows_have_the_fields_that_a_join_adds(tmp_path):
    texts = dspack.write(tmp_path / "t.dspack", [{"id": n, "text": "a"} for n in (0, 1)], key="id")
    labels = dspack.write(tmp_path / "l.dspack", [{"id": n, "y": -n} for n in (1, 0)], key="id")
    [batch] = dspack.Loader(texts.join(labels), 2, fields=list)
    assert batch["value"] == [{"id": 0, "text": "a", "y": 0}, {"id": 1, "text": "a", "y": -1}]
