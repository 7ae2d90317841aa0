"""Where a ZIP's pack is kept, who may read it, and when it is made again."""

from __future__ import annotations

import errno
import gzip
import os
import re
import shutil
import stat
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest
from returnn.datasets import init_dataset

import dspack
from dspack.returnn import OggZipDataset
from returnn_support import (
    CORPUS,
    OGGZIP,
    RAW_AUDIO,
    clip,
    config,
    entry,
    ours,
    read_epoch,
    real,
    texts,
    write_zip,
)

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX owners and modes")


@pytest.fixture(autouse=True)
def cache(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    monkeypatch.setenv("DSPACK_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def packs(folder: Path) -> list[Path]:
    return sorted(folder.rglob("*.dspack"))


def test_folder_is_the_option_else_the_variable_else_the_temporary_one(
    cache: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    folders = [tmp_path / "chosen", cache, tmp_path / "temporary"]
    read_epoch(ours(CORPUS, cache_dir=folders[0]))
    assert [len(packs(folder)) for folder in folders] == [1, 0, 0]
    read_epoch(ours(CORPUS))
    assert [len(packs(folder)) for folder in folders] == [1, 1, 0]
    monkeypatch.delenv("DSPACK_CACHE")
    read_epoch(ours(CORPUS))
    assert [len(packs(folder)) for folder in folders] == [1, 1, 1]


def test_untouched_until_a_zip_is_read(cache: Path, tmp_path: Path) -> None:
    ours(CORPUS, audio=RAW_AUDIO).get_data_keys()
    dspack.convert(CORPUS, tmp_path / "x.dspack")
    read_epoch(ours(tmp_path / "x.dspack"))
    assert not cache.exists()


def test_conversion_is_logged_with_its_size(
    cache: Path, capsys: pytest.CaptureFixture[str]
) -> None:
    read_epoch(ours(CORPUS, audio=RAW_AUDIO))
    (pack,) = packs(cache)
    size = round(pack.stat().st_size / 1000)
    assert f"converted {CORPUS} to {pack} ({size} kB)" in capsys.readouterr().out


def test_what_a_conversion_leaves_out_is_logged(capsys: pytest.CaptureFixture[str]) -> None:
    read_epoch(ours(OGGZIP / "handmade.zip", audio=RAW_AUDIO))
    assert "dspack: skipped members that the index does not list: 1" in capsys.readouterr().out


def test_text_alone_copies_no_audio(cache: Path) -> None:
    read_epoch(ours(CORPUS))
    assert "audio" not in dspack.open(packs(cache)[0])[0]
    assert read_epoch(ours(CORPUS, audio=RAW_AUDIO)) == read_epoch(real(CORPUS, audio=RAW_AUDIO))


def test_path_and_mtime_do_not_matter(
    cache: Path, tmp_path: Path, capsys: pytest.CaptureFixture[str]
) -> None:
    expected = read_epoch(ours(CORPUS))
    for name, options in ("out.ogg.zip", {}), ("a.zip", {}), ("b.zip", {"content_name": "out.ogg"}):
        copy = shutil.copy(CORPUS, tmp_path / name)
        os.utime(copy, (1, 1))
        assert read_epoch(ours(copy, **options)) == expected
    assert len(packs(cache)) == 1
    assert capsys.readouterr().out.count("dspack: converted") == 1


def test_a_local_copy_by_returnn_finds_the_same_pack(cache: Path, tmp_path: Path) -> None:
    from returnn.util.file_cache import CachedFile, FileCache

    files = FileCache(
        cache_directory=str(tmp_path / "copies"), cleanup_files_always_older_than_days=9
    )
    options, copies = files.handle_cached_files_in_config(config(OggZipDataset, CachedFile(CORPUS)))
    try:
        assert options["path"] != CORPUS
        assert read_epoch(init_dataset(options)) == read_epoch(ours(CORPUS))
    finally:
        files.release_files(copies)
    assert len(packs(cache)) == 1


def test_new_content_with_the_old_path_size_and_mtime(tmp_path: Path) -> None:
    sizes = set()
    for text in "cat", "dog":
        path = write_zip(tmp_path / "x.zip", {"x.txt": [entry("a", text)]})
        os.utime(path, (1, 1))
        sizes.add(os.path.getsize(path))
        assert texts(read_epoch(ours(path))) == [text]
    assert len(sizes) == 1


def test_a_changed_replacement_index(tmp_path: Path) -> None:
    index = tmp_path / "out.ogg.txt.gz"
    for text in "cat", "dog":
        index.write_bytes(gzip.compress(repr([entry("a", text)]).encode()))
        assert texts(read_epoch(ours([CORPUS, index]))) == [text]


def test_changes_to_an_unzipped_corpus(tmp_path: Path) -> None:
    (tmp_path / "x").mkdir()
    for text, audio in ("cat", "a.flac"), ("cat", "b.wav"), ("dog", "b.wav"):
        (tmp_path / "x.txt").write_text(repr([entry("a", text, file="f")]))
        (tmp_path / "x" / "f").write_bytes(clip(audio))
        path = str(tmp_path / "x")
        assert read_epoch(ours(path, audio=RAW_AUDIO)) == read_epoch(real(path, audio=RAW_AUDIO))


def test_a_zip_that_changes_during_conversion_is_not_cached(
    cache: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    path, run = write_zip(tmp_path / "x.zip", {"x.txt": [entry("a", "cat")]}), subprocess.run

    def run_after_a_change(*arguments: Any, **options: Any) -> Any:
        write_zip(tmp_path / "x.zip", {"x.txt": [entry("a", "dog")]})
        return run(*arguments, **options)

    monkeypatch.setattr(subprocess, "run", run_after_a_change)
    with pytest.raises(dspack.Error, match="changed while it was being converted"):
        read_epoch(ours(path))
    assert not packs(cache)


def test_zip64_with_a_comment(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    with monkeypatch.context() as patch:
        patch.setattr(zipfile, "ZIP64_LIMIT", 10)
        with zipfile.ZipFile(tmp_path / "x.zip", "w") as archive:
            archive.writestr("x.txt", repr([entry("a", file="f")]))
            archive.writestr("x/f", clip("b.wav"))
            archive.comment = b"release 2"
    path = str(tmp_path / "x.zip")
    assert b"PK\6\6" in Path(path).read_bytes()
    # Too little for a size of 2**32 - 1, which is what the plain field holds here.
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**6))
    assert read_epoch(ours(path, audio=RAW_AUDIO)) == read_epoch(real(path, audio=RAW_AUDIO))


def test_space_is_checked_first_against_the_unpacked_size(
    cache: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    members = {"x.txt": [entry("a", file="f")], "x/f": bytes(5_000_000)}
    path = write_zip(tmp_path / "x.zip", members)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2_000_000))
    with pytest.raises(OSError, match=r"needs about 5 MB .* has 2 MB free.*DSPACK_CACHE") as caught:
        read_epoch(ours(path, audio=RAW_AUDIO))
    assert caught.value.errno == errno.ENOSPC
    assert not packs(cache)


def test_a_truncated_pack_is_made_again(cache: Path) -> None:
    expected = read_epoch(ours(CORPUS))
    (pack,) = packs(cache)
    whole = pack.read_bytes()
    pack.unlink()
    pack.write_bytes(whole[:-1])
    assert read_epoch(ours(CORPUS)) == expected
    assert pack.read_bytes() == whole


def corpus(folder: Path, name: str, text: str = "cat") -> str:
    """Its pack takes a little over 100 kB."""
    members = {
        f"{name}.txt": [entry("a", text, file="f")],
        f"{name}/f": clip("b.wav") + bytes(10**5),
    }
    return write_zip(folder / f"{name}.zip", members)


def cached_texts(cache: Path) -> list[str]:
    return sorted(dspack.open(path)[0]["text"] for path in packs(cache))


def test_a_new_version_of_a_zip_replaces_the_old_pack(cache: Path, tmp_path: Path) -> None:
    read_epoch(ours(corpus(tmp_path, "other", "other")))
    for version in "abcde":
        assert texts(read_epoch(ours(corpus(tmp_path, "x", version)))) == [version]
        assert cached_texts(cache) == [version, "other"]


def test_a_pack_that_a_copy_of_the_zip_still_needs_is_not_outdated(
    cache: Path, tmp_path: Path
) -> None:
    read_epoch(ours(shutil.copy(corpus(tmp_path, "x", "old"), tmp_path / "copy.zip")))
    for version in "old", "new":
        read_epoch(ours(corpus(tmp_path, "x", version)))
    assert cached_texts(cache) == ["new", "old"]


def test_the_least_recently_used_packs_go_at_the_bound(
    cache: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    read_epoch(ours(corpus(tmp_path, "a", "a"), audio=RAW_AUDIO))
    bound = packs(cache)[0].stat().st_size * 5 // 2
    monkeypatch.setenv("DSPACK_CACHE_SIZE", f"{bound // 1024}K")
    corpus(tmp_path, "b", "b"), corpus(tmp_path, "c", "c")
    for name in "bac":
        read_epoch(ours(tmp_path / f"{name}.zip", audio=RAW_AUDIO))
    assert cached_texts(cache) == ["a", "c"]


def test_by_default_the_cache_takes_half_of_the_space(
    cache: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    def small_disk(_: Path) -> SimpleNamespace:
        return SimpleNamespace(free=10**6 - sum(it.stat().st_size for it in packs(cache)))

    monkeypatch.setattr(shutil, "disk_usage", small_disk)
    for name in "abcdefg":
        read_epoch(ours(corpus(tmp_path, name, name), audio=RAW_AUDIO))
    assert 300_000 < sum(path.stat().st_size for path in packs(cache)) <= 500_000


def test_a_pack_that_is_being_read_stays(
    cache: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("DSPACK_CACHE_SIZE", "1")
    reader = ours(corpus(tmp_path, "x", "old"))
    read_epoch(reader)
    read_epoch(ours(corpus(tmp_path, "x", "new")))
    assert cached_texts(cache) == ["new", "old"]
    assert texts(read_epoch(reader)) == ["old"]
    del reader
    read_epoch(ours(corpus(tmp_path, "y", "last")))
    assert cached_texts(cache) == ["last"]


def test_what_was_not_used_for_a_month_goes(cache: Path, tmp_path: Path) -> None:
    read_epoch(ours(corpus(tmp_path, "x", "forgotten")))
    own = packs(cache)[0].with_name("notes.txt")
    own.write_text("not dspack's")
    for path in cache.glob("*/*"):
        os.utime(path, (time.time() - 31 * 24 * 3600,) * 2)
    read_epoch(ours(corpus(tmp_path, "y", "recent")))
    assert cached_texts(cache) == ["recent"]
    assert own.exists()
    assert len(list(cache.glob("*/*"))) == 3


@pytest.mark.parametrize("damaged", [b"some words", b"RIFF", b"the/tag"])
def test_a_damaged_pack_is_made_again(damaged: bytes, cache: Path, tmp_path: Path) -> None:
    members = {"x.txt": [entry("the/tag", "some words", file="f")], "x/f": clip("b.wav")}
    path = write_zip(tmp_path / "x.zip", members)
    expected = read_epoch(ours(path, audio=RAW_AUDIO))
    (pack,) = packs(cache)
    whole = pack.read_bytes()
    assert damaged in whole
    pack.unlink()
    pack.write_bytes(whole.replace(damaged, b"j" + damaged[1:]))
    assert read_epoch(ours(path, audio=RAW_AUDIO)) == expected
    assert pack.read_bytes() == whole


def test_a_failed_conversion_leaves_nothing(cache: Path) -> None:
    with pytest.raises(dspack.Error, match="the ZIP holds none"):
        read_epoch(ours(OGGZIP / "noaudio.zip", audio=RAW_AUDIO))
    assert [path for path in cache.glob("*/*") if path.suffix != ".lock"] == []


@posix_only
def test_only_a_dead_builders_work_is_removed(cache: Path) -> None:
    read_epoch(ours(CORPUS))
    (pack,) = packs(cache)
    pack.unlink()
    import fcntl

    # Of this pack and of another.
    names = (
        f"{pack.name}.tmp-dead0000",
        f"{'0' * 32}.dspack.tmp-dead0000",
        f"{pack.name}.tmp-live0000",
    )
    work = [pack.with_name(f".{name}") for name in names]
    for folder in work:
        (folder / "spill").mkdir(parents=True)
    with open(work[2] / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        read_epoch(ours(CORPUS))
    assert [folder.exists() for folder in work] == [False, False, True]


@posix_only
def test_private_to_the_user(cache: Path) -> None:
    read_epoch(ours(CORPUS))
    (pack,) = packs(cache)
    assert pack.parent == cache / f"dspack-{os.geteuid()}"
    assert [stat.S_IMODE(path.stat().st_mode) for path in (pack.parent, pack)] == [0o700, 0o600]


@posix_only
@pytest.mark.parametrize("flaw", ["open to other users", "a link", "another user's"])
def test_a_folder_that_is_not_private_is_refused(
    flaw: str, cache: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    if flaw == "another user's":
        other = os.geteuid() + 1
        monkeypatch.setattr(os, "geteuid", lambda: other)
    folder = cache / f"dspack-{os.geteuid()}"
    folder.mkdir(mode=0o700, parents=True)
    if flaw == "a link":
        folder.symlink_to(folder.rename(tmp_path / "elsewhere"))
    if flaw == "open to other users":
        folder.chmod(0o777)
    with pytest.raises(PermissionError, match=re.escape(flaw)):
        read_epoch(ours(CORPUS))
    assert not packs(tmp_path)
