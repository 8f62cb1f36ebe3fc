"""Traces: what survives, what is dropped, and clocks. test_record.py checks them call for call."""

import bisect
import json
import re
import signal
from collections import defaultdict

import pytest
from builds import DEBIAN, OPEN_MPIS, needs_root, on
from cluster_jobs import pids_in
from jobs import LOCAL_LAUNCH, LOCAL_ONLY, MQDUMP, Job, learn, mqdump, place_of, printed, refusal, report, wait_until
from test_open_mpi_launchers import launch, over_ssh

RING = "recorded/ring.c"


def arrows_in(path):
    """Checks the rules of the Trace Event Format, and returns each arrow as the slices at its ends."""
    events = json.loads(path.read_text())["traceEvents"]
    named = {event["pid"] for event in events if event["name"] == "process_name"}
    slices = defaultdict(list)
    ends = defaultdict(dict)
    for event in events:
        assert event["ph"] in "MXsfi" and event["pid"] in named
        if event["ph"] == "X":
            assert event["ts"] >= 0 and event["dur"] > 0
            slices[event["pid"], event["tid"]].append(event)
        elif event["ph"] in "sf":
            assert event["cat"] and event.get("bp") == {"f": "e"}.get(event["ph"])
            assert ends[event["id"]].setdefault(event["ph"], event) is event
    for track in slices.values():
        assert all(
            first["ts"] + first["dur"] <= second["ts"] + 1e-4 for first, second in zip(track, track[1:], strict=False)
        )

    def enclosing(event):
        track = slices[event["pid"], event["tid"]]
        found = track[bisect.bisect_right(track, event["ts"], key=lambda each: each["ts"]) - 1]
        assert event["ts"] <= found["ts"] + found["dur"]
        return found

    assert all(each["s"]["ts"] <= each["f"]["ts"] for each in ends.values())
    return [(enclosing(each["s"]), enclosing(each["f"])) for each in ends.values()]


def traced(folder, *command, options=(), status=0):
    """Returns the summary."""
    learn(DEBIAN)
    done = mqdump("run", "--trace", "trace.json", *options, "--", *command, cwd=folder, env=LOCAL_ONLY)
    assert (done.returncode == 0) == (status == 0), done.stderr
    assert not list(folder.glob("*.parts-*"))
    return done.stderr


def ring(folder, *arguments):
    return [DEBIAN.mpiexec, *LOCAL_LAUNCH, "-n", 2, DEBIAN.program(RING), folder, *arguments]


def test_where_the_time_went(tmp_path):
    summary = traced(tmp_path, *ring(tmp_path, 10))
    assert "Traced 48 calls and 20 messages of 2 ranks" in summary
    late = re.search(rf"MPI_Barrier +{place_of(RING, 'the late one')} +2 +[\d.]+ ms +([\d.]+) ms", summary)
    assert float(late[1]) > 150
    assert re.search(r"MPI_Recv +ring.c:\d+ +20 +160 B", summary)
    assert {(start["name"], end["name"]) for start, end in arrows_in(tmp_path / "trace.json")} == {
        ("MPI_Send", "MPI_Recv")
    }


def test_a_crash_and_several_jobs(tmp_path):
    line = " ".join(map(str, ring(tmp_path, 5)))
    summary = traced(tmp_path, "sh", "-c", f"{line} & {line}; wait; {line} crash", status=1)
    assert "30 messages of 6 ranks" in summary
    assert all((start["pid"] + 1) // 2 == (end["pid"] + 1) // 2 for start, end in arrows_in(tmp_path / "trace.json"))


def test_a_hang_and_a_killed_mqdump():
    under = [MQDUMP, "run", "--after", 0.5, "--trace", "trace.txt", "--"]
    with Job(DEBIAN, "hangs", "wrong_tag", under=under) as job:
        assert job.process.wait(60) == 1
        ended = (job.folder / "trace.txt").read_text()
    assert len(re.findall(r"\tnever\t", ended)) == 4
    assert ended.startswith("# no receive is known for 1 message:")

    def calls(text):
        return [line.split("\t", 2)[2] for line in text.splitlines() if "MPI_Iprobe" not in line and line[0] != "#"]

    with Job(DEBIAN, "hangs", "wrong_tag", under=[*under[:2], *under[4:]]) as job:
        wait_until(lambda: report(*job.pids)["verdict"] == "likely_deadlock", "the hang")
        job.process.send_signal(signal.SIGSTOP)
        (parts,) = job.folder.glob("trace.txt.parts-*")
        assert "of 4 ranks" in printed("trace", parts, "-o", job.folder / "later.txt")
        assert calls((job.folder / "later.txt").read_text()) == calls(ended)
        assert "holds no part" in refusal("trace", job.folder, "-o", job.folder / "none")


@on(OPEN_MPIS[1])
def test_the_limit(build, tmp_path):
    command = [build.mpiexec, *build.launch_options, "--mca", "mpi_yield_when_idle", 1, "-n", 2]
    summary = traced(tmp_path, *command, build.program(RING), tmp_path, 5000, options=["--trace-limit", 1])
    kept, dropped = map(
        int, re.search(r"Traced (\d+) calls.*the last (\d+) calls of ranks 0,1 were", summary, re.S).groups()
    )
    assert kept + dropped == 4 * 5000 + 8
    assert 1 << 18 < (tmp_path / "trace.json").stat().st_size < 1 << 20
    assert "were dropped" in (tmp_path / "trace.json").read_text()
    assert len(arrows_in(tmp_path / "trace.json")) > kept // 3


@needs_root
def test_a_full_disk_does_not_harm_the_job(tmp_path):
    script = 'mount -t tmpfs -o size=100k disk "$0" && cd "$0" && "$@"'
    (tmp_path / "disk").mkdir()
    under = ["unshare", "--mount", "sh", "-c", script, tmp_path / "disk"]
    done = mqdump("run", "--trace", "trace.json", "--", *ring(tmp_path, 300), under=under, env=LOCAL_ONLY)
    assert (done.returncode, done.stdout) == (0, "done\n")
    assert "the parts are kept" in done.stderr


@needs_root
def test_no_arrow_points_back_between_hosts_whose_clocks_differ(cluster):
    ssh = cluster.start_sshd()
    clock = DEBIAN.shared_library("recorded/skewed_clock.c", "libskewed_clock.so")
    words = [MQDUMP, "run", "--trace", "trace.json", "--", DEBIAN.mpiexec, "-launcher", "ssh", "-launcher-exec", ssh]
    words += ["-hosts", "n1,n2,n3", "-n", 4, "sh", "-c", f'LD_PRELOAD=$LD_PRELOAD:{clock} exec "$@"', "sh"]
    process, folder = cluster.launch("job", lambda at: [*words, DEBIAN.program(RING), at, 50, "crash"], {})
    process.wait(60)
    arrows = arrows_in(folder / "trace.json")
    assert len(arrows) == 200
    # The clocks are seconds apart, and the job's first calls are not.
    starts = [
        event["ts"]
        for event in json.loads((folder / "trace.json").read_text())["traceEvents"]
        if "Init" in event["name"]
    ]
    assert max(starts) < 0.7e6


@needs_root
@pytest.mark.parametrize("build", OPEN_MPIS, ids=lambda build: build.name)
def test_open_mpi_takes_the_recorder_to_other_hosts(cluster, build):
    options = [*over_ssh(build, cluster.start_sshd(), "head:1,n1:2,n2:1"), "-x", "FIXTURE_SECONDS=100"]
    _, folder = launch(cluster, build, *options, under=[MQDUMP, "run", "--trace", "trace.txt", "--"])
    assert len(pids_in(folder)) == len(list(folder.glob("trace.txt.parts-*/*"))) == 4


def test_a_freed_receive_shifts_no_arrow_and_a_nested_call_counts_once():
    under = [MQDUMP, "run", "--trace", "calls.json", "--"]
    with Job(DEBIAN, "recorded/lost.c", ranks=2, under=under) as job:
        assert job.process.wait(60) == 0
        events = json.loads((job.folder / "calls.json").read_text())["traceEvents"]
        summary = job.output
    starts = {event["ts"] for event in events if event["ph"] == "s"}
    assert [event["args"]["tag"] for event in events if event.get("name") == "MPI_Isend" and event["ts"] in starts] == [
        2
    ]
    assert "no receive is known for 3 messages" in summary
    outermost = sum(event["dur"] for event in events if event["ph"] == "X" and event["name"] != "MPI_Barrier") / 1e6
    number, unit = re.search(r"MPI took ([\d.]+) (m?s)", summary).groups()
    assert float(number) / (1000 if unit == "ms" else 1) == pytest.approx(outermost, abs=0.02)
