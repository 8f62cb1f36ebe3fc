"""What `deadlock` rests on: counters that the learner has tested, or breakpoints. With neither, the doubt is named."""

import os
import re
from pathlib import Path

import pytest
from builds import CONDA, DEBIAN, MVAPICH, ROOT, on, whole_machine
from conditions import MPICH_TRANSPORTS, NEWER_OB1, OB1, RXM, TCP, UCX, UDP, Transport, has_breakpoints
from jobs import LOCAL_LAUNCH, Job, cause, doubts, mqdump, printed, report, settled, wait_until, without_perf_events

RING = ("wait_cycle", [0, 1, 2])
UCX_TCP = Transport("ucx-tcp", DEBIAN, {"UCX_TLS": "self,tcp", "UCX_NET_DEVICES": "lo"})
SOCKETS = Transport("sockets", CONDA["4.3.2"], {**TCP.env, "FI_PROVIDER": "sockets"})
OWN_CHANNEL = Transport("mvapich", MVAPICH)


def over(*transports):
    return pytest.mark.parametrize("transport", [pytest.param(t, id=t.name, marks=t.marks) for t in transports])


def start(transport, program, scenario, **options):
    launch = [*LOCAL_LAUNCH, *transport.launch]
    return Job(transport.build, program, scenario, env=transport.env, launch=launch, **options)


def report_without_perf(pid, *words, **options):
    return report(pid, *words, confirm=0.1, under=without_perf_events(), **options)


@over(*(each for each in MPICH_TRANSPORTS if each != UDP), OB1, NEWER_OB1, RXM, UCX_TCP, SOCKETS, OWN_CHANNEL)
def test_counters_prove_a_deadlock_without_perf_events(transport):
    with start(transport, "hangs", "receive_ring") as job:
        settled(job, ("likely_deadlock", *RING))
        assert doubts(report(job.pid)) == {"one_look": [0, 1, 2, 3]}
        document = report_without_perf(job.pid)
    assert (cause(document), document["unless"]) == (("deadlock", *RING), [])


@over(UCX_TCP, SOCKETS)
def test_the_kernels_counts_show_a_probing_loop(transport):
    with start(transport, "correct/traffic.c", "probe_ring") as job:
        assert {report_without_perf(job.pid)["verdict"] for _ in range(5)} <= {"running", "waiting"}


@over(UDP)
def test_without_counters_only_a_breakpoint_proves_it(transport):
    with start(transport, "hangs", "receive_ring") as job:
        settled(job, ("likely_deadlock", *RING))
        document = report_without_perf(job.pid)
        assert cause(document) == ("likely_deadlock", *RING)
        assert doubts(document) == {"hidden_progress": [0, 1, 2, 3]}
        text = printed(job.pid, "--confirm", "0.1", status=1, under=without_perf_events())
        assert "\nUnless: messages still move to or from ranks 0-3." in text
        assert cause(report(job.pid, confirm=0.1)) == ("deadlock" if has_breakpoints() else "likely_deadlock", *RING)
    with start(transport, "healthy", "pingpong") as job:
        assert "deadlock" not in {report(job.pid, confirm=0.1)["verdict"] for _ in range(5)}
        assert "deadlock" not in {report_without_perf(job.pid)["verdict"] for _ in range(5)}


@over(UDP)
def test_a_breakpoint_says_nothing_of_a_send_that_may_be_under_way(transport):
    with start(transport, "hangs", "synchronous_ring") as job:
        settled(job, ("likely_deadlock", "wait_cycle", [0, 1, 2, 3]))
        assert doubts(report(job.pid, confirm=0.1)) == {"hidden_progress": [0, 1, 2, 3]}


@over(UCX)
def test_a_thread_of_unknown_purpose_is_the_doubt(transport):
    with start(transport, "correct/threads.c", "timer_thread", ranks=2) as job:
        document = wait_until(lambda: (found := report(job.pid, confirm=0.1))["unless"] and found, "the waits")
    assert cause(document) == ("likely_deadlock", "wait_cycle", [0, 1])
    assert list(doubts(document)) == ["other_thread"]


@pytest.mark.parametrize("optimisation", ["-O0", "-O2"])
@whole_machine
def test_idle_pools_and_a_transports_threads_are_no_doubt(optimisation, tmp_path):
    flags = [optimisation, "-fopenmp", "-lopenblas"]
    program = DEBIAN.compile(ROOT / "fixtures/pools.c", tmp_path / "pools", *flags)
    with Job(DEBIAN, program, "idle", ranks=2, env={"OPENBLAS_NUM_THREADS": "2"}) as job:
        settled(job, ("likely_deadlock", "wait_cycle", [0, 1]))
        document = report_without_perf(job.pid, "--stacks")
    modules = {frame["module"] for stack in document["ranks"][0]["stacks"] for frame in stack["frames"]}
    pools = ["libgomp", "libucs", *(["libopenblas"] if len(os.sched_getaffinity(0)) > 1 else [])]
    assert all(any(module.startswith(pool) for module in modules) for pool in pools), modules
    assert cause(document) == ("deadlock", "wait_cycle", [0, 1])


def test_a_task_that_has_left_no_frame_is_not_an_idle_worker(tmp_path):
    flags = ["-foptimize-sibling-calls", "-fopenmp", "-lopenblas"]
    with Job(DEBIAN, DEBIAN.compile(ROOT / "fixtures/pools.c", tmp_path / "pools", *flags), "task", ranks=2) as job:
        settled(job, ("likely_deadlock", "wait_cycle", [0, 1]))
        assert doubts(report(job.pid, confirm=0.1)) == {"other_thread": [0, 1]}


def test_a_callback_that_has_left_no_frame_is_not_mpis_own_wait(tmp_path):
    program = DEBIAN.compile(ROOT / "fixtures/busy.c", tmp_path / "busy", "-foptimize-sibling-calls")
    with Job(DEBIAN, program, "cleaning_up_in_poll", ranks=2) as job:
        assert cause(report(job.pid, confirm=0.1)) == ("waiting", "outside_mpi", [0])


@on(DEBIAN, CONDA["4.0.3"], CONDA["4.3.2"])
def test_a_progress_thread_is_no_doubt(build):
    with Job(build, "asleep", "none", ranks=2, env={"MPIR_CVAR_ASYNC_PROGRESS": "1"}) as job:
        wait_until(lambda: report_without_perf(job.pid)["verdict"] == "deadlock", "a proof", 20)


def as_from_the_first_release(layout):
    """Takes out what that release did not learn, and makes the checksum right again."""
    later = re.compile(r"checks\.|.*(_shows_arrivals|init_count|ucx_interfaces|ucx_memory_domain|ucx_read_index)$")
    entries = [line.split() for line in layout.read_text().splitlines()[1:-1] if not line.startswith("#")]
    entries = [(name, int(value)) for name, value in entries if not later.match(name)]
    digest = 0xCBF29CE484222325
    for name, value in entries:
        for byte in name.encode() + len(name).to_bytes(8, "little") + value.to_bytes(8, "little", signed=True):
            digest = (digest ^ byte) * 0x100000001B3 % 2**64
    entries.append(("checksum", digest - (digest >> 63 << 64)))
    layout.write_text("mqdump-layout 1\n" + "".join(f"{name} {value}\n" for name, value in entries))


@whole_machine
def test_an_older_layout_gives_the_queues_and_is_learned_again_for_a_proof(empty_cache):
    layout = Path(mqdump("learn", "--library", DEBIAN.library, env=empty_cache).stdout.strip())
    as_from_the_first_release(layout)
    with Job(DEBIAN, "planted", 1) as job:
        done = mqdump(job.pid, env=empty_cache)
        assert (done.returncode, done.stderr) == (0, "")
    with Job(DEBIAN, "hangs", "receive_ring") as job:
        settled(job, ("likely_deadlock", *RING))
        document = report(job.pid, "--launcher", "false", confirm=0.1, env=empty_cache)
        assert cause(document) == ("likely_deadlock", *RING)
        assert "unverified_layout" in doubts(document)
        assert cause(report_without_perf(job.pid, env=empty_cache)) == ("deadlock", *RING)
    assert "checks.verified 1" in layout.read_text()


def test_a_layout_for_other_settings_is_named_and_proves_nothing(empty_cache):
    assert mqdump("learn", "--library", DEBIAN.library, env=empty_cache).returncode == 0
    with Job(DEBIAN, "hangs", "receive_ring", env={"UCX_RNDV_THRESH": "30000"}) as job:
        settled(job, ("likely_deadlock", *RING))
        done = mqdump(job.pid, "--launcher", "false", "--confirm", "0.1", env=empty_cache)
    assert "a layout learned under other settings" in done.stderr
    assert done.stdout.startswith("Likely deadlock")
    assert "\nUnless: the layout misreads ranks 0-3." in done.stdout


@on(DEBIAN)
def test_arguments_are_checked_at_both_thread_levels(build):
    """In this build, MPI_Mprobe has another loop for MPI_THREAD_MULTIPLE, with its arguments elsewhere."""
    layout = mqdump("learn", "--library", build.library, "-o", "-").stdout
    assert re.findall(r"calls\.(\w+)\.not_multiple", layout) == ["MPI_Mprobe"]
    assert len(re.findall(r"calls\.\w+\.first", layout)) == 39
