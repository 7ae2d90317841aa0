"""Subsets, splits and joins."""

import multiprocessing
import os
import pickle
import random
import subprocess
import sys
from pathlib import Path

import numpy
import pytest

import dspack
from exact import assert_same
from frozen import FROZEN

ROWS = [{"id": f"u{n}", "n": n, "who": f"s{n % 3}", "data": bytes([n]) * 80} for n in range(200)]
LABELS = [{"id": f"u{n}", "label": [n] * (n % 4)} for n in reversed(range(200))]
JOINED = [{**row, "label": [row["n"]] * (row["n"] % 4)} for row in ROWS]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("views")
    options = {"key": "id", "index": "who", "types": {"n": "uint8"}, "metadata": {"v": 1}}
    dspack.write(folder / "pack", ROWS, **options)
    dspack.write(folder / "labels", LABELS, key="id")
    for n in range(10):
        dspack.write(folder / f"{n}.dspack", ROWS[n * 20 : n * 20 + 20], **options)
    return folder


@pytest.fixture(params=["pack", "*.dspack"])
def data(request, folder):
    return dspack.open(folder / request.param)


@pytest.fixture
def labels(folder):
    return dspack.open(folder / "labels")


def test_views_export(data, labels, tmp_path):
    view = data.join(labels).subset([7, 3, 7, 5])
    with pytest.warns(UserWarning, match="metadata left out"):
        dspack.export(view, tmp_path / "a.jsonl", fields=["label", "n"], rows=slice(1, None))
    expected = [{"label": [n] * (n % 4), "n": n} for n in (3, 7, 5)]
    assert_same(list(dspack.convert(tmp_path / "a.jsonl", tmp_path / "a")), expected)
    with pytest.warns(UserWarning, match="metadata values written as JSON"):
        dspack.export(data[::-2], tmp_path / "b.parquet")
    back = dspack.convert(tmp_path / "b.parquet", tmp_path / "b")
    assert (list(back), back.schema["n"]) == (ROWS[::-2], "uint8")
    assert len(list(tmp_path.iterdir())) == 4


def test_a_shuffle_never_changes(data):
    """People keep a seed in place of their validation set: new numbers do not mend this."""
    splits = [data.shuffle(seed=7)[:5], data[:100].shuffle()[:3], data.shuffle()[2:5]]
    pinned = [[28, 104, 115, 14, 100], [86, 6, 35], [131, 157, 103]]
    assert [[row["n"] for row in held] for held in splits] == pinned
    assert [row["n"] for row in data.shuffle(seed=1)[20:27]] == [90, 185, 11, 95, 89, 103, 84]
    assert list(data.map(len).shuffle(3)) == [4] * 200


def test_subsets(data):
    assert list(data.subset([5, -1, 5])) == [ROWS[5], ROWS[-1], ROWS[5]]
    assert list(data.subset(data.column("n", copy=True) % 7 == 0)) == ROWS[::7]
    assert list(data.subset(keys=(f"u{n}" for n in range(199, 0, -3)))) == ROWS[199:0:-3]
    assert list(data.subset([])) == [] and "u1" not in data.subset([]).by_key
    assert list(data.map(len).subset([1])) == [4]


def test_a_repeated_key_joins_by_its_rule(tmp_path):
    left = dspack.write(tmp_path / "left", ({"id": n, "s": "hot"} for n in range(3)))
    rows = [{"s": "hot", "v": n} for n in range(1000)]
    for rule, whole, part in (("first", 0, 300), ("last", 999, 699)):
        right = dspack.write(tmp_path / rule, rows, key="s", on_duplicate=rule)
        assert [row["v"] for row in left.join(right, on="s")] == [whole] * 3
        assert [row["v"] for row in left.join(right[300:700], on="s")] == [part] * 3


def test_a_lookup_beyond_max_open_reads_only_the_part_with_the_key(tmp_path):
    for n in range(6):
        dspack.write(tmp_path / f"{n}.dspack", ROWS[n * 5 : n * 5 + 5], key="id")
    data = dspack.open(tmp_path, max_open=2)
    assert data.by_key["u0"] == ROWS[0]
    for n in (0, 1, 2, 4, 5):
        (tmp_path / f"{n}.dspack").unlink()
    assert data.by_key["u17"] == ROWS[17] and "u99" not in data.by_key


def test_joins(data, labels, tmp_path):
    assert_same(list(data.join(labels)), JOINED)
    assert_same(list(labels.join(data).select("n", "id"))[-1], {"n": 0, "id": "u0"})
    assert list(data.join(labels[::2], missing="drop")) == JOINED[1::2]
    speakers = [{"who": f"s{n}", "age": 20 + n} for n in range(3)]
    both = data.join(labels).join(dspack.write(tmp_path / "s", speakers, key="who"), on="who")
    assert both.by_key["u5"] == {**JOINED[5], "age": 22}
    assert list(both.schema) == ["id", "n", "who", "data", "label", "age"]
    assert both.column("age", copy=True)[:4].tolist() == [20, 21, 22, 20]
    assert both.view(3, "label").tolist() == [3, 3, 3] and both.read(3, "data", 0, 1) == b"\3"
    assert list(data.select("n").join(both.select("age", "label")))[1] == {
        "n": 1,
        "age": 21,
        "label": [1],
    }


@pytest.mark.parametrize("seed", range(6))
def test_views_compose_as_lists_do(data, labels, seed):
    draw, view, rows = random.Random(seed), data, ROWS
    for step in draw.sample(["slice", "slice", "subset", "split", "join"], 5):
        if step == "slice":
            part = slice(None, None, -1) if draw.random() < 0.5 else slice(draw.randrange(9), -2, 2)
            view, rows = view[part], rows[part]
        elif step == "subset":
            picked = draw.choices(range(len(rows)), k=150)
            view, rows = view.subset(picked), [rows[n] for n in picked]
        elif step == "split":
            view, held = view.split(0.2, seed=seed)
            gone = {row["id"] for row in held}
            order = data[: len(view)].shuffle(seed)
            rows = [row for row in rows if row["id"] not in gone]
            rows = [rows[it["n"]] for it in order]
        else:
            view, rows = view.join(labels), [JOINED[row["n"]] for row in rows]
    assert_same(list(pickle.loads(pickle.dumps(view))), rows)
    assert_same(view.__getitems__(range(len(view))), rows)
    assert dict(view.by_key) == {row["id"]: row for row in rows}
    assert view.key_table("who").rows("s1") == [n for n, it in enumerate(rows) if it["who"] == "s1"]
    assert view.column("n", copy=True).tolist() == [row["n"] for row in rows]
    seen = []
    for batch in dspack.Loader(view, shuffle=True, length="label", budget=20):
        expected = [rows[index] for index in batch.indices]
        assert batch["data"] == [row["data"] for row in expected]
        assert batch["label"].sum(1).tolist() == [sum(row["label"]) for row in expected]
        seen += batch.indices.tolist()
    assert sorted(seen) == list(range(len(rows)))


def test_saving_keeps_types_keys_and_metadata(data, labels, tmp_path):
    view = data.join(labels).split(50)[1]
    saved = view.save(tmp_path / "saved")
    assert_same(list(saved), list(view))
    assert saved.schema == view.schema and saved.schema["n"] == "uint8"
    assert dict(saved.by_key) == dict(view.by_key) and saved.metadata == {"v": 1}
    assert saved.key_table("who").rows("s0") == view.key_table("who").rows("s0")
    chosen = view.select("label", "n")
    assert_same(list(chosen.save(tmp_path / "chosen")), list(chosen))
    assert len(data.subset([]).save(tmp_path / "empty")) == 0
    with pytest.raises(ValueError, match="on_duplicate"):
        data.subset([1, 1]).save(tmp_path / "twice")
    assert len(data.subset([1, 1]).save(tmp_path / "twice", on_duplicate="first")) == 2


def test_saving_drops_a_table_whose_field_no_row_has(tmp_path):
    pack = dspack.write(tmp_path / "a", [{"a": 1}, {"b": 2, "c": 3}], key="b", index=["a", "c"])
    saved = pack[:1].save(tmp_path / "b")
    assert list(saved) == [{"a": 1}] and saved.key_table("a").rows(1) == [0]


def test_arrow(data, labels):
    view = data.join(labels).split(50)[1].select("label", "data", "who")
    assert pytest.importorskip("pyarrow").table(view).to_pylist() == list(view)


def test_a_row_of_a_view_is_decoded(tmp_path):
    audio = (Path(__file__).parents[2] / "fixtures/audio/16000_mono.wav").read_bytes()
    view = dspack.write(tmp_path / "a", [{"audio": None}, {"audio": audio}]).subset([1])
    expected = dspack.decode_audio(audio)[0]
    assert numpy.array_equal(dspack.decode_audio(view, row=0)[0], expected)
    batch = next(iter(dspack.Loader(view, fields={"audio": dspack.Audio()})))
    assert numpy.array_equal(batch["audio"][0], expected) and batch.rows.tolist() == [1]
    assert view.column("audio", attr="frames", copy=True).tolist() == [len(expected)]


@pytest.mark.skipif(sys.platform != "linux", reason="it counts descriptors in /proc")
@pytest.mark.parametrize("step", ["subset", "split", "join"])
def test_a_thousand_steps_are_one(tmp_path, step):
    view = pack = dspack.write(tmp_path / "p", ({"id": n} for n in range(1100)), key="id")
    more = dspack.write(tmp_path / "more", ({"id": n, "x": n} for n in range(1100)), key="id")
    ids, before = list(range(1100)), len(os.listdir("/proc/self/fd"))
    for number in range(1000 if step == "subset" else 80):
        if step == "subset":
            view = view.subset(numpy.arange(len(view)) != number % 50)
            del ids[number % 50]
        elif step == "split":
            view, held = view.split(1)
            ids.remove(held[0]["id"])
        else:
            view = view.select("id").join(more[::-1])
    assert len(os.listdir("/proc/self/fd")) <= before + 4
    # A row is found through one list, which is as fast as after one step.
    assert len(view._view.plan(True)[1]) == 1
    found = pickle.loads(pickle.dumps(view)).column("id", copy=True).tolist()
    assert found == [row["id"] for row in view] and sorted(found) == ids
    assert view.by_key[ids[-1]]["id"] == ids[-1] and len(pack) == 1100


def test_polars_and_duckdb_read_a_view_without_pyarrow(folder):
    pytest.importorskip("polars")
    pytest.importorskip("duckdb")
    script = """if True:
        import sys
        sys.modules["pyarrow"] = None
        import dspack, duckdb, polars
        data = dspack.open(sys.argv[1])
        labels = dspack.open(sys.argv[1] + "/labels")
        picked = data.join(labels).shuffle()[:150].select("n", "label")
        assert polars.from_dataframe(picked).to_dicts() == list(picked)
        assert duckdb.sql("select sum(n) from data").fetchall() == [(19900,)]
        assert duckdb.sql("from picked").fetchall() == [tuple(it.values()) for it in picked]
    """
    subprocess.run([sys.executable, "-c", script, folder], check=True)


@pytest.mark.parametrize("order", [1, -1])
def test_a_key_in_either_of_two_fields_is_kept(tmp_path, order):
    """An OggZip's key is `seq_name`, or else `file`."""
    fixtures = Path(__file__).parents[2] / "fixtures/oggzip"
    names = ["out.ogg.zip", "noprefix.zip"][::order]
    packs = [dspack.convert(fixtures / it, tmp_path / it, on_duplicate="last") for it in names]
    keys = [pack.key(row) for pack in packs for row in range(len(pack))]
    both = dspack.open([pack.path for pack in packs])
    saved = both.save(tmp_path / "saved")
    copies = [
        saved,
        saved[:].save(tmp_path / "again"),
        dspack.merge([it.path for it in packs], tmp_path / "merged"),
    ]
    for copy in copies:
        assert [copy.key(row) for row in range(len(copy))] == keys
    with pytest.warns(UserWarning, match="."):
        dspack.export(both, tmp_path / "x.ogg.zip", fields=["text", "duration"], lossy=True)
    back = dspack.convert(tmp_path / "x.ogg.zip", tmp_path / "back")
    assert [row["seq_name"] for row in back] == keys


def test_packs_of_different_keys_are_not_saved_with_one(tmp_path):
    for key in ("a", "b"):
        dspack.write(tmp_path / f"{key}.dspack", [{"a": f"{key}1", "b": f"{key}2"}], key=key)
    with pytest.raises(dspack.Error, match="different primary keys"):
        dspack.open(tmp_path).save(tmp_path / "saved")


def test_exporting_a_set_writes_nothing_but_its_output(tmp_path):
    resource = pytest.importorskip("resource")
    for n in range(2):
        rows = [{"n": n, "data": random.Random(n).randbytes(100_000)}]
        dspack.write(tmp_path / f"{n}.dspack", rows)
    command = [sys.executable, "-m", "dspack", "export", tmp_path, "-o", "-", "--to", "arrow"]

    def forbid_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    done = subprocess.run(command, capture_output=True, check=True, preexec_fn=forbid_files)
    table = pytest.importorskip("pyarrow.ipc").open_file(done.stdout).read_all()
    assert table.to_pylist() == list(dspack.open(tmp_path))


def report(view, connection):
    descriptor = view._view.plan(True)[1][0].descriptor
    connection.send((os.fstat(descriptor).st_ino, view[-1]))


@pytest.mark.skipif(sys.platform != "linux", reason="it compares the inodes of memfds")
def test_a_spawned_worker_shares_the_list_of_rows(folder):
    view = dspack.open(folder).subset([3, 150])
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    worker = context.Process(target=report, args=(view, theirs))
    worker.start()
    worker.join(60)
    report(view, theirs)
    assert worker.exitcode == 0 and ours.recv() == ours.recv()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda data, _: data.subset([200]), IndexError, "200"),
        (lambda data, _: data.subset([True]), ValueError, "1 values for 200 rows"),
        (lambda data, _: data.subset(["u1"]), TypeError, "keys="),
        (lambda data, _: data.subset(keys={"u1"}), TypeError, "sorted"),
        (lambda data, _: data.subset(keys=["u1", "x"]), KeyError, "x"),
        (lambda data, _: data.split(0.9, 0.1), ValueError, "leaves none"),
        (lambda data, _: data.split(1.5), ValueError, "fraction"),
        (lambda data, _: data.join(data), dspack.Error, "both sides .* `n`"),
        (lambda data, it: data.join(it[1:]), dspack.Error, 'row 199 .* no key "u199"'),
        (lambda data, it: data.join(it, on="nope"), KeyError, "nope"),
        (lambda data, it: data.join(it).select("nope"), KeyError, "`label`"),
        (lambda data, it: data.join(it).save(it.path, overwrite=True), dspack.Error, "being read"),
    ],
)
def test_mistakes(data, labels, call, error, message):
    with pytest.raises(error, match=message):
        call(data, labels)


def test_states_that_the_first_release_saved_of_views_load():
    """New numbers do not mend this: they are in people's checkpoints."""
    pack = dspack.open(FROZEN / "keys.dspack")
    parts = dspack.open(FROZEN / "parts" / "set.dspack")
    chain = pack[10:].subset(range(0, 90, 3)).subset([4, 2, 8, 1, 0])[1:]
    joined = pack.select("id").subset([0, 1, 3, 4]).join(pack.select("of"))
    saved = [
        (pack, 21305661224191, [58, 61]),
        (pack.select("id"), 21305661224191, [58, 61]),
        (pack[200:3:-2], 261778198924770, [66, 46]),
        (pack[5:].map(str), 212770863244978, [44, 58]),
        (parts, 9470246071257, [2, 0]),
        (dspack.open(FROZEN / "parts" / "?-*.dspack"), 9470246071257, [2, 0]),
        (parts[1:], 14829181613147, [2, 0]),
        (parts.subset([4, 0, 2, 1]), 52241173093095, [2, 0]),
        (pack.subset([5, 3, 3, 9, 100]), 260415554308346, [2, 0]),
        (pack.subset(keys=[-9, "key 1", -6]), 268809344551580, [2, 0]),
        (chain, 209198928717890, [2, 0]),
        (joined, 165956641907529, [2, 0]),
        # That release's split(20, seed=3) gave these two.
        (pack.shuffle(seed=3)[:20], 250946913006126, [2, 7]),
        (pack.shuffle(seed=3)[20:], 30730561924966, [52, 107]),
    ]
    state = {"version": 1, "epoch": 0, "position": 1, "shuffle": 1, "seed": 0}
    for view, fingerprint, following in saved:
        for data in (view, pickle.loads(pickle.dumps(view))):
            sampler = dspack.Sampler(data, shuffle=True)
            sampler.load_state_dict({**state, "rows": len(data), "data": fingerprint})
            assert list(sampler)[:2] == following


@pytest.mark.parametrize("shape", [(), (3,), (2, 3)])
def test_tensors_of_two_dtypes_reach_arrow_as_those_of_one_pack(shape, tmp_path):
    pyarrow = pytest.importorskip("pyarrow")
    tensors = [numpy.arange(n, n + numpy.prod(shape, dtype=int)).reshape(shape) for n in range(4)]

    def write(name, tensors, dtype):
        rows = [{"x": None if it is None else it.astype(dtype)} for it in tensors]
        return dspack.write(tmp_path / name, rows)

    write("0.dspack", [*tensors[:2], None], "float16")
    write("1.dspack", tensors[2:], "float32")
    whole = write("whole", [*tensors[:2], None, *tensors[2:]], "float32")
    parts = dspack.open(tmp_path / "*.dspack")
    assert pyarrow.table(parts.shuffle()).equals(pyarrow.table(whole.shuffle()))


def test_the_index_of_a_field_that_a_join_replaces_is_refused(tmp_path):
    rows = [{"id": n, "label": n} for n in range(3)]
    old = dspack.write(tmp_path / "old.dspack", rows, key="id", index="label")
    new = dspack.write(tmp_path / "new.dspack", [{**it, "label": 7} for it in rows], key="id")
    data = old.select("id").join(new)
    with pytest.raises(KeyError, match="a join has replaced the field `label`"):
        data.key_table("label")
    assert data.save(tmp_path / "saved.dspack").key_table("label").rows(7) == [0, 1, 2]


def test_a_whole_float_joins_to_that_integer_key(tmp_path):
    speakers = dspack.write(tmp_path / "s", [{"id": 1, "name": "ann"}], key="id")
    data = dspack.write(tmp_path / "d", [{"by": it} for it in (1.0, float("nan"), 1.5, 2.0)])
    joined = data.join(speakers, on="by", missing="drop")
    assert [(row["by"], row["name"]) for row in joined] == [(1.0, "ann")]
