#!/usr/bin/python3
"""tests/bench/run.py [NAME...]: measures mqdump beside its peers, and prints the figures in docs/benchmarks.md.

It needs a build with tests, the builds of fixtures/get-mpich, elfutils, eztrace, and an otherwise idle machine.
"""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "live"))

from builds import BUILD, CH3_DEBUGINFO, CONDA, DEBIAN, MVAPICH, OPEN_MPIS, ROOT, STOCK, Build  # noqa: E402
from cluster import Cluster  # noqa: E402
from cluster_jobs import launch_with_ssh, once_stuck, report_on  # noqa: E402
from jobs import (
    LOCAL_LAUNCH,
    LOCAL_ONLY,
    MQDUMP,
    PREFIX,
    Job,
    mqdump,
    must,
    run,
    sleeps_of,
    text_with,
    without_perf_events,
)  # noqa: E402


def measure(*commands):
    """Seconds for these commands, one after another."""
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    start = time.perf_counter()
    for command in commands:
        assert subprocess.call([str(word) for word in command], **quiet) in (0, 1), command
    return time.perf_counter() - start


def median(*commands, runs=7):
    """The median seconds, and the first command's peak memory in MiB."""
    seconds = statistics.median(measure(*commands) for _ in range(runs))
    peak = run("/usr/bin/time", "--format", "%M", *commands[0], timeout=600).stderr.splitlines()[-1]
    return seconds, int(peak) / 1024


def show(work, **figures):
    print(f"{work}: " + ", ".join(f"{name} {value:.4g}" for name, value in figures.items()), flush=True)


def deep(build, receives, comms, ranks=1, **settings):
    sizes = {"FIXTURE_RECEIVES": str(receives), "FIXTURE_COMMS": str(comms), "FIXTURE_SECONDS": "900"}
    return Job(build, "states", "deep", ranks=ranks, env={**sizes, **settings})


def held_ms(job, **options):
    words = ("watch", job.pid, "--for", "1", "--interval", "0.05")
    return float(re.search(r"for ([\d.]+) ms", mqdump(*words, **options).stderr)[1])


def refresh():
    for receives, comms in ((0, 1), (100, 5), (10000, 50)):
        with deep(CH3_DEBUGINFO, receives, comms, ranks=2) as job:
            plugins = PREFIX / "lib/libtvmpich2.so", CH3_DEBUGINFO.prefix / "lib/libtvmpich.so"
            done = run(BUILD / "bench/refresh-benchmark", "--benchmark_format=json", job.pids[0], *plugins)
        ours, theirs = json.loads(done.stdout)["benchmarks"]
        assert ours["receives"] == theirs["receives"] == receives
        show(
            f"refresh, {receives} receives on {comms} communicators",
            our_reads=ours["reads"],
            their_reads=theirs["reads"],
            read_ratio=theirs["reads"] / ours["reads"],
            our_ms=ours["real_time"],
            their_ms=theirs["real_time"],
            time_ratio=theirs["real_time"] / ours["real_time"],
        )


def peers():
    with Job(DEBIAN, "hangs", "send_ring", ranks=16, env={"FIXTURE_SECONDS": "900"}) as job:
        assert mqdump(job.pid).returncode == 1
        ours = median([MQDUMP, job.pid, "--confirm", "0"], runs=11)[0]
        stacks = median(*(["eu-stack", "-p", pid] for pid in job.pids), runs=5)[0]
        gdb = measure(*(["gdb", "-nx", "-batch", "-ex", "bt", "-p", pid] for pid in job.pids))
        show(
            "16 spinning ranks",
            mqdump_s=ours,
            eu_stack_s=stacks,
            gdb_s=gdb,
            eu_stack_ratio=stacks / ours,
            gdb_ratio=gdb / ours,
            held_ms=held_ms(job),
        )


def python():
    build = Build("conda-libraries")
    script = ROOT / "fixtures/python/hangs.py"
    with Job(build, script, "cleans_up", wrapper=[build.prefix / "bin/python"]) as job:
        text_with(job, "ranks 0,1,3 wait .* at hangs.py")
        ours = median([MQDUMP, job.pid, "--confirm", "0", "--stacks"], runs=11)[0]
        theirs = median(*([build.prefix / "bin/py-spy", "dump", "--native", "--pid", pid] for pid in job.pids), runs=3)[
            0
        ]
        held = held_ms(job)
    # Without perf events, compiled ranks are held for their stacks as Python's are.
    with Job(build, "hangs", "send_ring") as job:
        compiled = held_ms(job, under=without_perf_events())
    show(
        "4 Python ranks",
        mqdump_s=ours,
        py_spy_s=theirs,
        ratio=theirs / ours,
        held_ms=held,
        compiled_held_ms=compiled,
        held_ratio=held / compiled,
    )


def snapshot():
    for build in (DEBIAN, CONDA["5.0.2"], CH3_DEBUGINFO):
        with deep(build, 100, 5, ranks=2) as job:
            mqdump("capture", job.pids[0], "-o", job.folder / "snapshot")
            ours, core = (path.stat().st_size for path in (job.folder / "snapshot", job.gcore([0]) / "core.0"))
        show(f"100 operations on {build.name}", snapshot_bytes=ours, gcore_bytes=core, ratio=core / ours)


def large_core():
    results = []
    for mebibytes in (0, 8192):
        with deep(DEBIAN, 100, 5, ranks=2, FIXTURE_DATA_MIB=str(mebibytes)) as job:
            cores = job.cores()
            mqdump(cores)
            results.append(median([MQDUMP, cores], runs=21))
    (small_s, small_mib), (large_s, large_mib) = results
    show(
        "cores with 8 GiB",
        without_s=small_s,
        with_s=large_s,
        time_ratio=large_s / small_s,
        memory_ratio=large_mib / small_mib,
    )


def interfaces(job):
    mqdump("capture", job.pid, "-o", job.folder / "snapshot")
    figures = {form: median([MQDUMP, job.pid, "--format", form], runs=5) for form in ("text", "json", "dot", "html")}
    figures["capture"] = median([MQDUMP, "capture", job.pid, "-o", job.folder / "again"], runs=5)
    figures["snapshot"] = median([MQDUMP, job.folder / "snapshot"], runs=5)
    bridge = ["-ex", f"source {PREFIX}/share/mqdump/gdb/mqdump.py", "-ex", "mpi queues"]
    figures["gdb"] = median(["gdb", "-nx", "-batch", "-p", job.pids[0], *bridge], runs=3)
    figures["held"] = held_ms(job) / 1000, 1
    figures["cores"] = median([MQDUMP, job.cores()], runs=5)
    return figures


def compare(work, usual, tenfold):
    for name in usual:
        (small_s, small_mib), (large_s, large_mib) = usual[name], tenfold[name]
        show(
            f"10x {work}, {name}",
            usual_ms=1000 * small_s,
            tenfold_ms=1000 * large_s,
            time_ratio=large_s / small_s,
            memory_ratio=large_mib / small_mib,
        )


def growth():
    figures = {}
    for size in ((10000, 50), (100000, 50), (10000, 500)):
        with deep(DEBIAN, *size, ranks=2) as job:
            figures[size] = interfaces(job)
    compare("operations", figures[10000, 50], figures[100000, 50])
    compare("communicators", figures[10000, 50], figures[10000, 500])


def flood():
    with Job(DEBIAN, "states", "flooded", ranks=2, env={"FIXTURE_SECONDS": "900"}) as job:
        ours, mib = median([MQDUMP, job.pid, "--confirm", "0"])
        theirs = median(["gcore", "-o", job.folder / "core", job.pids[0]], runs=3)[0]
        show(
            "1,000,000 unexpected messages",
            mqdump_s=ours,
            mib=mib,
            gcore_s=theirs,
            ratio=ours / theirs,
            held_ms=held_ms(job),
        )


def many_ranks():
    figures = {}
    for ranks in (10000, 100000):
        with tempfile.TemporaryDirectory() as folder:
            command = [MQDUMP, *run(BUILD / "bench/synthetic-job", folder, ranks).stdout.splitlines()]
            text = run(*command).stdout
            assert "Tag mismatch between ranks 1 and 3" in text
            figures[ranks] = {
                form: median([*command, "--format", form], runs=3) for form in ("text", "json", "dot", "html")
            }
        show(
            f"{ranks} synthetic ranks",
            seconds=figures[ranks]["text"][0],
            mib=figures[ranks]["text"][1],
            lines=text.count("\n"),
        )
    compare("synthetic ranks", figures[10000], figures[100000])


def million_ranks():
    with tempfile.TemporaryDirectory() as folder:
        command = [MQDUMP, *must(BUILD / "bench/synthetic-job", folder, 1_000_000).splitlines()]
        seconds, mib = median(command, runs=1)
    show("1,000,000 synthetic ranks", seconds=seconds, mib=mib)


def hosts():
    """It needs root."""
    with Job(DEBIAN, "hangs", "wrong_tag") as job:
        text_with(job, "Tag mismatch")
        here = median([MQDUMP, job.pid], runs=5)[0]
    with Cluster() as cluster:
        ssh = cluster.start_sshd()
        pid, _ = launch_with_ssh(cluster, ssh, "wrong_tag")
        once_stuck(lambda: report_on(cluster.head, pid))
        spread = median([*cluster.head.enter, MQDUMP, pid], runs=5)[0]
        launch = median([*cluster.head.enter, ssh, "n1", "true"], runs=5)[0]
    show("three hosts", one_host_s=here, three_hosts_s=spread, launch_s=launch, ratio=(spread - launch) / here)


def watching():
    def seconds(watched):
        with Job(DEBIAN, "healthy", "stencil", ranks=2, env={"FIXTURE_STEPS": "6000"}) as job:
            if watched:
                held.append(float(re.search(r"for ([\d.]+) ms", mqdump("watch", job.pid).stderr)[1]))
            job.process.wait()
            return float(re.search(r"in ([\d.]+) s", job.output)[1])

    held = []
    mqdump("learn", "--library", DEBIAN.library)
    pairs = [(seconds(False), seconds(True)) for _ in range(7)]
    slowdowns = [100 * (watched / alone - 1) for alone, watched in pairs]
    show(
        "watch",
        alone_s=statistics.median(alone for alone, _ in pairs),
        slowdown_percent=statistics.median(slowdowns),
        lowest=min(slowdowns),
        highest=max(slowdowns),
        held_ms=statistics.median(held),
    )


def running():
    def sleeps(scenario, under):
        """How often the ranks' first threads slept in five seconds."""
        with Job(DEBIAN, "healthy", scenario, ranks=2, under=under) as job:
            before = sum(map(sleeps_of, job.pids))
            time.sleep(5)
            return sum(map(sleeps_of, job.pids)) - before

    def seconds_to_end(ranks):
        with Job(DEBIAN, "hangs", "send_ring", ranks=ranks, under=under) as job:
            start = time.perf_counter()
            assert job.process.wait() == 1
            return time.perf_counter() - start

    mqdump("learn", "--library", DEBIAN.library)
    under = [MQDUMP, "run", "--after", "1", "--"]
    for scenario in ("pingpong", "stencil"):
        show(f"run, {scenario}", sleeps_alone=sleeps(scenario, []), sleeps_under_run=sleeps(scenario, under))
    for ranks in (4, 16):
        show(f"run, {ranks} deadlocked ranks", seconds=statistics.median(seconds_to_end(ranks) for _ in range(3)))


def learning():
    for build in (*STOCK, MVAPICH, *OPEN_MPIS):
        show(
            f"learning {build.name}",
            seconds=statistics.median(measure([MQDUMP, "learn", "--library", build.library]) for _ in range(3)),
        )


def recording():
    for build in (DEBIAN, OPEN_MPIS[0]):
        launcher = [build.mpiexec, *LOCAL_LAUNCH * build.takes_launch, *build.launch_options[:2], "--bind-to", "core"]
        with tempfile.TemporaryDirectory() as folder:
            program = [build.program("recorded/ping_pong.c"), folder, 200]
            job = [*launcher, "-n", 2, *program]
            ways = {
                "alone": job,
                "record": [MQDUMP, "run", "--record", "--", *job],
                "trace": [MQDUMP, "run", "--trace", "trace.json", "--", *job],
            }
            module = "mpich" if build == DEBIAN else "openmpi"
            ways["eztrace"] = [*launcher, "-n", 2, "eztrace", "-t", module, *program]
            samples = {way: [] for way in ways}
            for _ in range(11):
                for way, command in ways.items():
                    start = time.perf_counter()
                    output = must(*command, cwd=folder, env=LOCAL_ONLY)
                    plain, wrapped, memory = map(
                        float, re.search(r"plain (\S+) wrapped (\S+) memory (\d+)", output).groups()
                    )
                    samples[way].append((plain, wrapped - plain, wrapped / plain, memory, time.perf_counter() - start))
                    must("sh", "-c", "rm -rf trace.json *_trace", cwd=folder)
        for way, each in samples.items():
            names = ("hop_ns", "added_ns", "ratio", "peak_kib", "whole_seconds")
            medians = map(statistics.median, zip(*each, strict=True))
            show(f"ping-pong on {build.name}, {way}", **dict(zip(names, medians, strict=True)))


BENCHMARKS = (
    recording,
    learning,
    refresh,
    peers,
    python,
    snapshot,
    large_core,
    growth,
    flood,
    many_ranks,
    million_ranks,
    hosts,
    watching,
    running,
)

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(XDG_CACHE_HOME=cache, DEBUGINFOD_URLS="")
        for benchmark in BENCHMARKS:
            if benchmark.__name__ in sys.argv[1:] or not sys.argv[1:]:
                benchmark()
