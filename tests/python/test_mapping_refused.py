"""Where the system refuses to map a pack, the error says so, and what to do."""

import os
import shutil
import subprocess
import sys

import pytest

import dspack

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's limits")

# Stands in for a filesystem that cannot map its files.
NO_MAP = """
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
void *mmap64(void *at, size_t size, int protection, int flags, int fd, long offset) {
    char link[64], path[4096] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (readlink(link, path, sizeof path - 1) > 0 && strstr(path, "rows.dspack")) {
        errno = ENODEV;
        return (void *)-1;
    }
    return (void *)syscall(SYS_mmap, at, size, protection, flags, fd, offset);
}
void *mmap(void *at, size_t size, int protection, int flags, int fd, long offset) {
    return mmap64(at, size, protection, flags, fd, offset);
}
"""
WAYS = [["-c", "import dspack, sys; dspack.open(sys.argv[1])"], ["-m", "dspack", "cat"]]


def complaint(way, path, **options):
    done = subprocess.run([sys.executable, *way, path], capture_output=True, text=True, **options)
    assert done.returncode == 1
    assert "rows.dspack`: the system refuses to map it into memory" in done.stderr
    return done.stderr


@pytest.mark.skipif(not shutil.which("cc"), reason="it needs a C compiler")
@pytest.mark.parametrize("way", WAYS)
def test_by_the_filesystem(way, tmp_path):
    dspack.write(tmp_path / "rows.dspack", [1])
    build = ["cc", "-shared", "-fPIC", "-x", "c", "-o", tmp_path / "no_map.so", "-"]
    subprocess.run(build, input=NO_MAP, text=True, check=True)
    environment = os.environ | {"LD_PRELOAD": str(tmp_path / "no_map.so")}
    said = complaint(way, tmp_path / "rows.dspack", env=environment)
    assert "No such device" in said and "copy it to a local disk" in said


@pytest.mark.parametrize("way", WAYS)
def test_by_a_limit_on_addresses(way, tmp_path):
    import resource

    with (tmp_path / "rows.dspack").open("wb") as file:
        file.truncate(16 << 30)
    said = complaint(
        way,
        tmp_path / "rows.dspack",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30)),
    )
    assert "raise `ulimit -v`" in said
