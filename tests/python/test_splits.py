"""A split keeps each row on its side as the data grows."""

import pickle
import random

import pytest

import dspack


def rows(count):
    return [{"id": f"u{n}", "n": n, "speaker": f"s{n % 40}"} for n in range(count)]


def numbers(view):
    return {row["n"] for row in view}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return dspack.write(tmp_path_factory.mktemp("splits") / "data", rows(2000), key="id")


def test_a_split_is_a_seeded_partition(data):
    train, validation, test = data.split(0.1, 7, seed=1)
    assert 160 < len(validation) < 240 and len(test) == 7
    assert sorted(row["n"] for it in (train, validation, test) for row in it) == list(range(2000))
    assert list(data.split(0.1, seed=1)[1]) == list(validation) != list(data.split(0.1)[1])
    assert [row["n"] for row in train] != sorted(numbers(train))
    assert len(pickle.dumps(train)) < 700
    assert list(pickle.loads(pickle.dumps(test))) == list(test)


def test_a_split_never_changes(data, tmp_path):
    """People keep a seed in place of their validation set: new numbers do not mend this."""
    keyless = dspack.write(tmp_path / "keyless", rows(200))
    splits = [data.split(4, seed=7), data[:200].split(0.02), keyless.split(0.02)]
    splits += [data[:40].split(3, by="speaker"), data[:40].split(0.1, by="n")]
    assert [sorted(numbers(held)) for _, held in splits] == [
        [340, 816, 1101, 1760],
        [54],
        [6, 55, 80, 103, 122],
        [11, 34, 35],
        [0, 11, 18, 20, 36],
    ]


@pytest.mark.parametrize("options", [{"key": "id"}, {}])
def test_added_rows_move_none(tmp_path, options):
    old, new = (dspack.write(tmp_path / str(n), rows(n), **options) for n in (1000, 1301))
    for before, after in zip(old.split(0.1, 0.2), new.split(0.1, 0.2), strict=True):
        assert numbers(before) == {n for n in numbers(after) if n < 1000}


def test_with_a_key_order_and_parts_make_no_difference(data, tmp_path):
    shuffled = random.Random(0).sample(rows(2000), 2000)
    for n in range(4):
        dspack.write(tmp_path / f"{n}.dspack", shuffled[n::4], key="id")
    for size in (0.1, 50):
        assert numbers(dspack.open(tmp_path).split(size)[1]) == numbers(data.split(size)[1])
    assert numbers(data[::3].split(0.1)[1]) == {
        n for n in numbers(data.split(0.1)[1]) if n % 3 == 0
    }


def test_without_a_key_earlier_steps_move_no_row(tmp_path):
    pack = dspack.write(tmp_path / "keyless", rows(500))
    held = numbers(pack.split(0.2)[1])
    assert numbers(pack.shuffle(seed=3).split(0.2)[1]) == held
    assert numbers(pack[100:].split(0.2)[1]) == {n for n in held if n >= 100}
    train, validation = pack.subset([*range(500)] * 2).split(0.2)
    assert numbers(validation) == held and not numbers(train) & held


def test_a_speaker_stays_on_one_side(data):
    views = data.split(0.2, 3, by="speaker")
    train, validation, test = ({row["speaker"] for row in view} for view in views)
    assert len(train) + len(validation) + len(test) == 40 and len(test) == 3
    assert sum(map(len, views)) == 2000
    assert {row["speaker"] for row in data[:100].split(0.2, by="speaker")[1]} == validation
    assert len(data.map(len).split(3, by="speaker")[1]) == 150


def test_groups_of_any_kind(tmp_path):
    groups = [None, 1, 1.0, 0.5, "1", b"1", [1, 2], (1, 2), {"a": 1, "b": 2}, {"b": 2, "a": 1}]
    pack = dspack.write(tmp_path / "p", [{"n": n, "in": {"g": it}} for n, it in enumerate(groups)])
    found = sorted(sorted(numbers(it)) for it in pack.split(*[1] * 6, by=("in", "g")))
    assert found == [[0], [1, 2], [3], [4], [5], [6, 7], [8, 9]]


def test_a_count_is_exact_and_keeps_a_repeated_key_together(data):
    train, held = data.subset([*range(50), *range(30)]).split(21)
    assert len(held) == 21 and not numbers(train) & numbers(held)
    assert [*map(len, data.subset([0] * 5).split(2))] == [3, 2]


def test_a_part_is_split_again(data, tmp_path):
    train, test = data.split(0.3)
    assert 350 < len(train.split(0.3)[1]) < 490 and 250 < len(test.split(0.5)[1]) < 350
    assert list(pickle.loads(pickle.dumps(train)).split(0.3)[1]) == list(train.split(0.3)[1])
    saved = train.save(tmp_path / "train")
    with pytest.raises(ValueError, match="another `seed`"):
        saved.split(0.4)
    assert 480 < len(saved.split(0.4, seed=1)[1]) < 640


@pytest.mark.parametrize(
    ("sizes", "by", "error", "message"),
    [
        ((0.1,), "speakr", KeyError, "`speaker`"),
        ((0.1,), ("speaker", "id"), KeyError, "/speaker/id"),
        ((40,), "speaker", ValueError, "leaves none"),
        ((41,), "speaker", ValueError, "leaves none"),
        ((0.001,), "speaker", ValueError, "0 of the 40 groups; give a number"),
        ((2001,), None, ValueError, "leaves none"),
        ((0.7, 0.2, 0.1), None, ValueError, "leaves none"),
    ],
)
def test_mistakes(data, sizes, by, error, message):
    with pytest.raises(error, match=message):
        data.split(*sizes, by=by)
