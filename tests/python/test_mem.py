"""`dspack mem` on real jobs."""

import ctypes
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import dspack
from browser import opened

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")

MEM = [sys.executable, "-m", "dspack", "mem"]
JOBS = [sys.executable, str(Path(__file__).with_name("memory_jobs.py"))]
MIB = 1 << 20
# What `lines()` in the jobs takes.
DATA = 150_000 * 464


def run(*arguments, before=(), **options):
    command = [*before, *MEM, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def watch(*job, **options):
    done = run("--json", "--interval", 0.01, "--", *JOBS, *job, **options)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def kinds(report):
    assert report["verdict"] == report["findings"][0]["kind"]
    return [finding["kind"] for finding in report["findings"]]


def said(report, part):
    return " ".join(report["findings"][0][part])


def workers(report, figure):
    return [it["peak"][figure] for it in report["processes"] if it["role"] in ("forked", "spawned")]


def test_pages_copied_after_fork():
    report = watch("copied", "fork")
    assert kinds(report) == ["copied_after_fork"]
    assert workers(report, "copied") == [pytest.approx(DATA, rel=0.1)] * 2
    assert report["peak"]["total"] == pytest.approx(3 * DATA, rel=0.15)
    assert "dspack.share" in said(report, "remedy")


def test_only_the_workers_of_one_epoch_add_up():
    report = watch("copied_by_each_epoch")
    assert kinds(report) == ["copied_after_fork"]
    assert said(report, "evidence").startswith("2 workers")
    assert len(workers(report, "copied")) == 6
    assert "ended during the watch" in report["notes"][0]


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_a_copy_per_spawned_worker(method):
    report = watch("copied", method)
    assert kinds(report) == ["copy_per_worker"]
    assert min(workers(report, "private")) > DATA


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_leak_is_not_taken_for_a_copy(method):
    assert kinds(watch("leaking", method)) == ["unexplained_growth"]


def test_unpickling_is_not_taken_for_a_leak():
    assert kinds(watch("slow_start")) == ["copy_per_worker"]


def test_workers_that_are_never_ended():
    report = watch("keeps_workers")
    assert kinds(report) == ["unexplained_growth"]
    assert "started faster than they end" in report["findings"][0]["meaning"]


def test_shared_memory_that_is_open_but_not_mapped():
    report = watch("keeps_shared_memory")
    assert kinds(report) == ["shared_memory"]
    assert report["peak"]["shared_memory"] == 64 * MIB
    assert "dspack.Loader" in said(report, "remedy")


def test_a_full_dev_shm():
    mount = 'mount -t tmpfs -o size=8m none /dev/shm && exec "$@"'
    alone = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "-"]
    if not shutil.which("unshare") or subprocess.run([*alone, "true"]).returncode:
        pytest.skip("a /dev/shm of its own takes user namespaces")
    report = watch("fills_dev_shm", before=alone)
    assert kinds(report) == ["shared_memory"]
    assert report["dev_shm"] == {"peak": 7 * MIB, "size": 8 * MIB}


@pytest.mark.parametrize(
    ("job", "evidence", "remedy"),
    [
        ("keeps_files", "grew steadily", "close each"),
        ("at_descriptor_limit", "of the 100 allowed were open: 85 for shared memory", "Loader"),
    ],
)
def test_descriptors(job, evidence, remedy):
    report = watch(job)
    assert kinds(report) == ["descriptors"]
    assert evidence in said(report, "evidence")
    assert remedy in said(report, "remedy")


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_mapped_pack_only_looks_big(method, tmp_path):
    # Longer rows would be copied from the file, and not mapped.
    pack = dspack.write(tmp_path / "rows.dspack", (f"{n:800}" for n in range(100_000)))
    report = watch("on_pack", method, pack.path)
    assert kinds(report) == ["healthy"]
    assert "only look big" in said(report, "evidence")
    assert min(workers(report, "files")) > 70 * MIB > report["peak"]["total"]


def test_what_forks_share_counts_once():
    report = watch("untouched")
    assert kinds(report) == ["healthy"]
    assert 100 * MIB < report["peak"]["total"] < 130 * MIB
    assert max(report["history"]["summed_rss"]) > 300 * MIB


def test_it_says_when_it_cannot_tell():
    done = run("--interval", 100, "--", "true")
    assert "Verdict: cannot tell" in done.stderr
    assert "Watch for longer" in " ".join(done.stderr.split())


def test_processes_that_may_not_be_read_are_named():
    def give_up_privileges():
        drop, ptrace, admin, perfmon = 24, 19, 21, 38
        for capability in (ptrace, admin, perfmon):
            ctypes.CDLL(None).prctl(drop, capability)

    report = watch("secretive", preexec_fn=give_up_privileges)
    assert [it["error"] for it in report["processes"]] == [None] + ["permission denied"] * 2
    assert kinds(report) == ["unknown"]
    assert "Could not read process" in said(report, "evidence")


def test_a_running_job_whose_workers_have_copied_already():
    script = """if True:
        import os, sys
        data = [f"{n:400}" for n in range(150_000)]
        if not os.fork():
            print(sum(map(len, data)), flush=True)
        sys.stdin.read()"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as job:
        job.stdout.readline()
        done = run(job.pid, "--duration", 0.2)
        assert job.poll() is None
    assert "Verdict: pages are copied after fork" in done.stdout
    assert (done.returncode, done.stderr.endswith("in 2 processes\n")) == (0, True)


@pytest.mark.parametrize("ending", ["the job ends", "Ctrl-C"])
def test_watching_a_pid_ends_with_a_report(ending):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen(["cat"], stdin=subprocess.PIPE) as job,
        subprocess.Popen([*MEM, str(job.pid)], preexec_fn=heed_interrupts, **pipes) as watcher,
    ):
        watcher.stderr.readline()
        job.stdin.close() if ending == "the job ends" else watcher.send_signal(signal.SIGINT)
        report = watcher.communicate(timeout=60)[0]
    assert (watcher.returncode, "Verdict: " in report) == (0, True)
    assert ("until the job ended" in report) == (ending == "the job ends")


def heed_interrupts():
    """Tests that run in the background inherit an ignored SIGINT."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.mark.parametrize(("ending", "status"), [("exit 0", 0), ("exit 3", 3), ("kill $$", 143)])
def test_streams_and_status_pass_through(ending, status):
    done = run("--", "sh", "-c", f"cat; printf unfinished >&2; {ending}", input="in\nput")
    assert (done.returncode, done.stdout) == (status, "in\nput")
    assert done.stderr.startswith("unfinished\ndspack mem: sh -c")


def test_the_command_inherits_its_signals_unchanged():
    command = ["grep", "-E", "Sig(Blk|Ign)", "/proc/self/status"]
    direct = subprocess.run(["nohup", *command], capture_output=True, text=True)
    assert run("--", *command, before=["nohup"]).stdout == direct.stdout


def test_on_a_terminal_each_signal_arrives_once():
    import fcntl
    import termios

    def take_terminal():
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    watcher = subprocess.Popen(
        [*MEM, "--", *JOBS, "counts_signals"],
        **{"stdin": terminal, "stdout": subprocess.PIPE, "stderr": terminal},
        env={**os.environ, "TERM": "xterm"},
        start_new_session=True,
        preexec_fn=take_terminal,
    )
    with watcher:
        assert watcher.stdout.readline() == b"ready\n"
        # Ctrl-C discards what the terminal has not yet shown.
        shown = os.read(screen, 1 << 16)
        os.write(screen, b"\x03")
        assert watcher.stdout.readline() == b"SIGINT\n"
        watcher.send_signal(signal.SIGUSR1)
        assert watcher.stdout.readline() == b"SIGUSR1\n"
        watcher.terminate()
        assert watcher.stdout.read() == b"SIGTERM\n"
        while b"Verdict" not in shown:
            shown += os.read(screen, 1 << 16)
    os.close(terminal)
    os.close(screen)
    assert watcher.returncode == 7
    # Its own rows are kept from scrolling, and given back before the report.
    assert shown.index(b"\x1b[1;22r") < shown.index(b"So far") < shown.rindex(b"\x1b[r")
    assert shown.rindex(b"\x1b[1;22r") < shown.rindex(b"\x1b[r") < shown.index(b"Watched")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "<PID>"),
        (["python"], 2, "put `--` before it"),
        (["1", "--interval", "nan"], 2, "positive number"),
        (["4194305"], 1, "there is no process 4194305"),
        (["--", "/no/such"], 127, "cannot run `/no/such`"),
        (["--", "/"], 126, "cannot run `/`"),
        (["--html", "/no/such/page.html", "--", "echo", "ran"], 1, "cannot write `/no/such/"),
    ],
)
def test_bad_usage(arguments, status, message):
    done = run(*arguments)
    assert (done.returncode, done.stdout, message in done.stderr) == (status, "", True)


def test_the_page_has_plots_and_names_stay_text(tmp_path):
    name = "<img src=x>)\x1b'\udcff"
    page_path, json_path = tmp_path / "page.html", tmp_path / "report.json"
    options = ["--interval", 0.01, "--html", page_path, f"--json={json_path}"]
    text = run(*options, "--", *JOBS, "named", name).stderr
    assert "\x1b" not in text
    assert max(map(len, text.splitlines())) <= 80
    assert json.loads(json_path.read_text())["processes"][0]["name"] == name[:-1] + "\ufffd"
    with opened(page_path, viewport={"width": 400, "height": 800}) as page:
        assert page.inner_text(".finding h2") == "Verdict: unexplained growth"
        assert page.locator("img").count() == 0
        assert page.inner_text("table").count("<img src=x>") == 3
        assert page.locator("svg").count() == 4
        lines = page.locator("figure").nth(1).locator("path")
        heights = lines.evaluate_all("paths => paths.map(path => path.getBBox().height)")
        assert [height > 500 for height in heights] == [False, True, True]
        assert page.evaluate("document.documentElement.scrollWidth") == 400
