"""What a release has made public stays: commands and flags, names and signatures, and pickles."""

import functools
import pickle
import re

import pytest

import surface


@functools.cache
def found(name):
    return set(surface.LISTS[name]())


@pytest.mark.parametrize("name", surface.LISTS)
def test_nothing_is_removed_or_changed(name):
    gone = sorted(surface.recorded(name) - found(name))
    assert not gone, (
        "What has been released keeps working as it is, and these are gone or changed. Keep them "
        f"beside what is new. Edit tests/surface/{name}.txt only if callers see no difference.\n"
        + "\n".join(gone)
    )


@pytest.mark.parametrize("name", surface.LISTS)
def test_additions_are_recorded(name):
    new = sorted(found(name) - surface.recorded(name))
    assert not new, (
        "These are public, and will have to stay for ever. Hide them, or record them with "
        "`python tests/python/surface.py`.\n" + "\n".join(new)
    )


def test_a_checkpoint_of_the_first_release_loads():
    old, new = pickle.loads(surface.CHECKPOINT.read_bytes()), surface.checkpoint()
    assert (old["list"], old["rules"]) == (new["list"], new["rules"])
    assert [old["dict"][key] for key in new["dict"]] == list(new["dict"].values())
    assert list(old["sampler"]) == list(new["sampler"])


def test_the_manual_has_every_flag():
    manual = "".join(it.read_text(encoding="utf-8") for it in surface.ROOT.glob("docs/**/*.md"))
    flags = set(re.findall(r" (--[a-z-]+)", "\n".join(found("cli"))))
    assert not flags - {"--help", "--output"} - set(re.findall(r"--[a-z-]+", manual))
