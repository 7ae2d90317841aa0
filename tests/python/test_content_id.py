"""One pack is never taken for another, even where their CRCs are all equal."""

import gzip
import pickle
import random
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

import dspack
from frozen import FROZEN, reader

RELEASED = FROZEN.parent / "released"


def gzipped(seed, count=20, size=300):
    """A gzip file holds the CRC of its content, so incompressible ones of a size have one CRC."""
    rng = random.Random(seed)
    return [{"data": gzip.compress(rng.randbytes(size), mtime=0)} for _ in range(count)]


def verify(path):
    command = [sys.executable, "-m", "dspack", "verify", path]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_replaced_pack_is_noticed_by_all_that_refers_to_it(tmp_path):
    folder = tmp_path / "parts"
    folder.mkdir()
    old = dspack.write(folder / "p.dspack", gzipped(1))
    dspack.open(folder).write_set_file(tmp_path / "set.dspack")
    pickles = pickle.dumps(old), pickle.dumps(dspack.open(folder))
    state = dspack.Sampler(old, batch_size=4).state_dict()

    new = dspack.write(folder / "p.dspack", gzipped(2), overwrite=True)
    assert new.content_id != old.content_id
    for pickled in pickles:
        with pytest.raises(dspack.Error):
            pickle.loads(pickled)[0]
    with pytest.raises(dspack.Error):
        dspack.open(tmp_path / "set.dspack")[0]
    with pytest.raises(ValueError):
        dspack.Sampler(new, batch_size=4).load_state_dict(state)


@pytest.mark.parametrize("count", [0, 3, 40])
def test_the_digest_is_that_of_the_specification(tmp_path, count):
    rows = [{"text": str(n) * 40_000, **row} for n, row in enumerate(gzipped(1, count, 100_000))]
    dspack.write(tmp_path / "p", rows)
    second = reader.Pack((tmp_path / "p").read_bytes())
    assert second.digest is not None
    second.verify_digest()


def test_verify_finds_a_change_that_every_crc_passes(tmp_path):
    (old,), (new,) = gzipped(1, count=1), gzipped(2, count=1)
    dspack.write(tmp_path / "p", [old])
    changed = (tmp_path / "p").read_bytes().replace(old["data"], new["data"])
    (tmp_path / "q").write_bytes(changed)
    assert verify(tmp_path / "p").returncode == 0
    refused = verify(tmp_path / "q")
    assert refused.returncode == 1 and "fail its digest" in refused.stderr
    with pytest.raises(reader.Damaged, match="fail the digest"):
        reader.Pack(changed).verify_digest()


def test_released_packs_with_one_id_keep_their_own_payloads(tmp_path):
    paths = [RELEASED / "same-id" / name for name in ("a.dspack", "b.dspack")]
    a, b = map(dspack.open, paths)
    rows = [*a, *b]
    assert a.content_id == b.content_id and len({row["data"] for row in rows}) == len(rows)

    assert list(dspack.merge(paths, tmp_path / "merged")) == rows
    assert list(dspack.open(paths).save(tmp_path / "saved")) == rows
    dspack.export(dspack.open(paths), tmp_path / "rows.parquet")
    assert pq.read_table(tmp_path / "rows.parquet").to_pylist() == rows
