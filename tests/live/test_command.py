"""What the command says to someone at a support desk."""

import contextlib
import json
import os
import pty
import re
import shutil
import struct
import subprocess
import time

import pytest
from builds import DEBIAN, OPEN_MPIS, ROOT, needs_root, on
from jobs import (
    MQDUMP,
    Job,
    cause,
    expectation,
    from_one_look,
    mqdump,
    printed,
    refusal,
    report,
    run,
    settled,
    text_with,
    watched,
)
from truth import check_rank

OLD_SNAPSHOT = ROOT / "fixtures/snapshots/ucx-learned.snapshot"


@on(DEBIAN, OPEN_MPIS[0])
def test_from_a_ranks_pid_to_its_job(build):
    with Job(build, "hangs", "wrong_tag") as job:
        expected = from_one_look(expectation(job))
        settled(job, expected)
        done = mqdump(job.pids[1], "--confirm", 0)
        assert "1 of 4 ranks" in done.stdout and done.stderr.endswith(f"run: mqdump {job.pid}\n")
        assert cause(report(job.pids[1], "--whole-job")) == cause(report(job.pid, "--whole-job")) == expected
        assert mqdump(job.pid, "--confirm", 0).stderr == ""


@needs_root
def test_root_is_shown_other_users_jobs(open_folder):
    program = shutil.copy(DEBIAN.program("states"), open_folder)
    script = """setpriv --reuid nobody --regid nogroup --clear-groups mpiexec.mpich -n 2 "$1" "$2" finished &
        until [ -s "$2/ready.0" ]; do sleep 0.1; done; echo $!; "$0" 2>&1"""
    alone = [
        "unshare",
        "--pid",
        "--fork",
        "--kill-child",
        "--mount-proc",
        "sh",
        "-c",
        script,
        MQDUMP,
        program,
        open_folder,
    ]
    pid, message, line = run(*alone, env={"UCX_TLS": "self,sm"}, cwd=open_folder, timeout=60).stdout.splitlines()
    assert "other users have" in message and line.split()[:3] == [pid, "nobody", "mpiexec.mpich"]


def test_a_snapshot_says_when_where_and_on_which_mpi(tmp_path):
    snapshot = tmp_path / "snapshot"
    with Job(DEBIAN, "planted", 3) as job:
        printed("capture", job.pid, "-o", snapshot)
        assert "fix:" not in printed("doctor", job.pid) and "snapshot" not in report(job.pid)
    taken = report(snapshot)["snapshot"]
    assert abs(taken["time"] - time.time()) < 120 and taken["library"] == f"MPICH 4.0.2 ({DEBIAN.library})"
    when = time.strftime("%F %T UTC", time.gmtime(taken["time"]))
    assert (
        printed(snapshot).splitlines()[1]
        == f"From a snapshot taken {when} on {os.uname().nodename}, with {taken['library']}"
    )
    assert re.fullmatch(r"From a snapshot on \S+, with MPICH", printed(OLD_SNAPSHOT).splitlines()[1])
    assert re.search(
        rf"Library: +MPICH 4.0.2.*\nTaken: +{when}.*\nLayout: +learned\nTransport: +UCX\n", printed("doctor", snapshot)
    )
    assert printed("doctor", OLD_SNAPSHOT, "--layout").startswith("mqdump-layout 1")


def test_unnamed_communicators_and_the_messages_of_collectives():
    with Job(DEBIAN, "hangs", "two_unnamed_communicators") as job:
        text_with(job, r"on \(unnamed #(\d+), 4 ranks: 0-3\)\n.* on \(unnamed #(?!\1,)\d+, 4 ranks: 0-3\)")
        text_with(job, "collective receive", words=["--all"])
        assert "collective receive" not in mqdump(job.pid).stdout


def test_notes_appear_once_on_a_terminal():
    with Job(DEBIAN, "planted", 3) as job:
        for command in (
            '"$0" "$1"',
            '"$0" "$1" | cat',
            '"$0" "$1" --format json',
            '"$0" "$1" >/dev/null -o report',
            '"$0" "$1" 2>&1 | cat',
        ):
            ours, theirs = pty.openpty()
            script = command.replace('"$1"', '"$1" --tag 99999')
            subprocess.run(
                ["sh", "-c", script, MQDUMP, str(job.pids[0])],
                stdout=theirs,
                stderr=theirs,
                cwd=job.folder,
                timeout=60,
                check=True,
            )
            os.close(theirs)
            shown = b""
            with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
                while piece := terminal.read(1 << 16):
                    shown += piece
            assert shown.count(b"ranks 1-3: not read") == 1, command


def test_the_outputs_name_gives_its_format(tmp_path):
    for name, words, start in [
        ("a.html", [], "<!DOCTYPE"),
        ("a.JSON", [], '{"schema"'),
        ("a.dot", [], "digraph"),
        ("a.log", [], "No deadlock"),
        ("b.html", ["--format", "text"], "No deadlock"),
    ]:
        printed(OLD_SNAPSHOT, "-o", tmp_path / name, *words)
        assert (tmp_path / name).read_text().startswith(start)
    assert re.search(r"--format FORM +text, json, dot or html", printed("--help"))


def test_watch_gives_a_verdict():
    with Job(DEBIAN, "hangs", "wrong_tag") as job:
        settled(job, from_one_look(expectation(job)))
        assert re.search(
            r"\nLikely deadlock in .*, from one look\n\nTag mismatch", printed("watch", job.pid, "--for", 0)
        )
        assert "\nDeadlock in" in printed("watch", job.pid, "--for", 2.5, "--interval", 0.05)
    with Job(DEBIAN, "healthy", "pingpong", ranks=2) as job:
        assert "eadlock in" not in printed("watch", job.pid, "--for", 1.5).replace("No deadlock", "")


def test_a_compressed_core_with_very_many_segments(tmp_path):
    with Job(DEBIAN, "planted", 3) as job:
        core = bytearray((job.gcore([0]) / "core.0").read_bytes())
        truth = job.truth(0)
    # Empty segments make the count too large for the header. It then stands in the first section header.
    start, count = struct.unpack_from("<Q", core, 32)[0], struct.unpack_from("<H", core, 56)[0]
    core += bytes(-len(core) % 8)
    table = core[start : start + 56 * count] + bytes(56 * 70_000)
    struct.pack_into("<QQ", core, 32, len(core), len(core) + len(table))
    struct.pack_into("<HHHH", core, 56, 0xFFFF, 64, 1, 0)
    core += table + struct.pack("<44xI16x", count + 70_000)
    (tmp_path / "core.zst").write_bytes(run("zstd", "-1", input=bytes(core), errors=None).stdout)
    document = report(tmp_path / "core.zst")
    assert check_rank(document, document["ranks"][0], truth) > 20
    assert "set TMPDIR" in refusal(tmp_path / "core.zst", env={"TMPDIR": str(tmp_path / "absent")})


def test_a_flood_is_read_exactly():
    """It is long enough to be read ahead."""
    with Job(DEBIAN, "states", "flooded", ranks=2, env={"FIXTURE_MESSAGES": "30000"}) as job:
        messages = json.loads(printed(job.pid, "--format", "json"))["ranks"][0]["communicators"][0]["unexpected"]
    assert [(each["tag"], each["bytes"]) for each in messages] == [(tag, tag % 9) for tag in range(30_000)]


@pytest.mark.parametrize(
    ("program", "scenario", "purpose"),
    [("hangs", "window_lock_across_barrier", "a window's"), ("files", "empty_write_skipped", "a file's")],
)
def test_the_communicator_of_a_window_or_a_file(program, scenario, purpose):
    with Job(DEBIAN, program, scenario) as job:
        watched(job, expectation(job))
        assert re.search(rf"\({purpose} #\d+, 4 ranks: 0-3\)", refusal(job.pid, "--comm", "none"))
