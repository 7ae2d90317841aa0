"""`merge` names each field whose type it widens."""

import subprocess
import sys
import warnings

import dspack


def test_each_widened_field_is_named_and_no_other(tmp_path):
    same = {"id": 1, "text": "a"}
    first = {**same, "score": 1, "n": 1, "user": {"age": 3}, "tags": [1], "late": None}
    second = {**same, "score": "N/A", "n": 0.5, "user": {"age": "?"}, "tags": ["a"], "late": 2}
    paths = [
        dspack.write(tmp_path / f"{n}.dspack", [it]).path for n, it in enumerate([first, second])
    ]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        merged = dspack.merge(paths, tmp_path / "m.dspack")
    said = [str(it.message) for it in caught]
    assert list(merged) == [first, second]
    assert [it.partition(",")[0] for it in said] == [
        "field `score` is widened to any",
        "field `n` is widened to number",
        "field `user.age` is widened to any",
        "field `tags[]` is widened to any",
    ]
    assert said[0].endswith(f"from int64 in `{paths[0]}`, string in `{paths[1]}`")

    command = [sys.executable, "-m", "dspack", "merge", *paths, "-o", tmp_path / "c.dspack", "-q"]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    assert ran.stderr.splitlines() == [f"warning: {it}" for it in said]
