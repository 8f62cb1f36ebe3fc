"""Verdicts on jobs that are stuck, and on jobs that only look it."""

import json
import os
import re
import signal

import pytest
from builds import (
    CH3_OPTIMISED,
    CONDA,
    DEBIAN,
    ENGINES,
    MVAPICH,
    ROOT,
    STANDARD_ABI,
    STOCK,
    WITH_DWARF,
    Build,
    files_of,
    on,
    whole_machine,
)
from conditions import CH4_ABI, OWN_CHANNEL, RXM
from jobs import (
    Job,
    cause,
    cause_or_verdict,
    communicator,
    confirmed,
    envelopes,
    expectation,
    from_one_look,
    kernel_writes_cores,
    line_of,
    look_until,
    mqdump,
    place_of,
    printed,
    report,
    settled,
    state_of,
    wait_until,
    watched,
    without_perf_events,
)

HANGS = ROOT / "fixtures/hangs"
SCENARIOS = re.findall(r"SCENARIO\((\w+)\)", "".join(path.read_text() for path in files_of(HANGS)))
LOOKS = int(os.environ.get("MQDUMP_LOOKS", "1000"))


@on(*ENGINES)
@pytest.mark.parametrize(
    "scenario",
    [
        # Ten thousand messages take long between ranks that share a core.
        pytest.param(each, marks=[whole_machine] if each in ("flood", "leak") else [])
        for each in SCENARIOS
        # These have tests of their own, some in test_causes.py.
        if not each.startswith(
            ("rank_died", "stopped_rank", "poll_", "mutex_", "window_never_", "persistent_", "leaders_")
        )
    ],
)
def test_verdict_kind_and_ranks(build, scenario):
    with Job(build, "hangs", scenario) as job:
        expected = expectation(job)
        settled(job, from_one_look(expected))
        confirmed(job, expected)
        path = {"PATH": f"{build.prefix}/bin:{os.environ['PATH']}"}
        assert cause_or_verdict(report(job.cores(), env=path)) == from_one_look(expected)


@on(*(each for each in STOCK + WITH_DWARF if each not in ENGINES), STANDARD_ABI)
@pytest.mark.parametrize(
    "scenario", ["wrong_tag", "waitall_with_a_live_peer", "different_communicators", "posted_ahead"]
)
def test_every_build_is_diagnosed(build, scenario):
    with Job(build, "hangs", scenario) as job:
        settled(job, from_one_look(expectation(job)))
        confirmed(job, expectation(job))


def crash_under_gdb(job):
    """Takes the core as the signal arrives. gdb passes the signal on when it detaches."""
    core = job.gcore([1], first=[f"shell touch {job.folder}/go.0", "continue"]) / "core.1"
    return core.rename(job.folder / "crash")


def crash(job):
    if not kernel_writes_cores():
        return crash_under_gdb(job)
    return (job.dump_core(1, lambda: job.tell("go")) / "core.1").rename(job.folder / "crash")


@on(*ENGINES)
@pytest.mark.parametrize("take_core", [crash, crash_under_gdb])
def test_a_rank_that_crashed_in_a_script(build, take_core):
    wrapper = ["sh", "-c", '"$@"; exec sleep 100', "sh"]
    with Job(build, "hangs", "rank_died", wrapper=wrapper, env={"FIXTURE_ABORT": "1"}) as job:
        core = take_core(job)
        others = check_dead_rank(job)
        assert cause(report(others, core)) == from_one_look(expectation(job))


@on(DEBIAN, CONDA["5.0.2"])
def test_a_rank_that_exited(build):
    """ch3 hears of this from Hydra and ends the job, so there it is no hang."""
    with Job(build, "hangs", "rank_died") as job:
        job.tell("go")
        check_dead_rank(job)


def check_dead_rank(job):
    """Returns the folder of the other ranks' cores."""
    wait_until(lambda: state_of(job.pids[1]) in (None, "Z"), "rank 1 to die")
    settled(job, from_one_look(expectation(job)))
    assert cause(report(job.pid, confirm=0.1)) == expectation(job)
    printed("capture", job.pid, "-o", job.folder / "snapshot")
    assert cause(report(job.folder / "snapshot")) == from_one_look(expectation(job))
    cores = job.cores()
    # Without its core, nothing says what became of it.
    assert report(cores)["verdict"] == "unknown"
    return cores


@on(*ENGINES)
def test_a_stopped_rank_is_not_deadlocked_and_stays_stopped(build):
    check_stopped_rank(build)


def check_stopped_rank(build, env=None):
    with Job(build, "hangs", "stopped_rank", env=env) as job:
        settled(job, ("likely_deadlock", "wait_cycle", [0, 1]))
        os.kill(job.pids[1], signal.SIGSTOP)
        wait_until(lambda: state_of(job.pids[1]) == "T", "rank 1 to stop")
        assert cause(report(job.pid, confirm=0.2)) == expectation(job)
        wait_until(lambda: state_of(job.pids[1]) == "T", "rank 1 to be stopped again", 1)
        os.kill(job.pids[1], signal.SIGCONT)
        assert report(job.pid, confirm=0.2)["verdict"] == "deadlock"


@on(*ENGINES)
@pytest.mark.parametrize("loop", ["pingpong", "allreduce", "halo"])
@whole_machine
def test_a_working_job_is_never_deadlocked(build, loop):
    """Four ranks on however few cores. The looks are shared out among the builds and loops."""
    with Job(build, "healthy", loop, env={"FIXTURE_SECONDS": "600"}) as job:
        verdicts = {report(job.pid, confirm=1)["verdict"] for _ in range(-(-LOOKS // 9))}
        assert verdicts <= {"running", "waiting"}
        if loop != "pingpong":
            job.finish()


@on(long=[MVAPICH])
@pytest.mark.parametrize("loop", ["pingpong", "allreduce", "halo"])
@pytest.mark.parametrize("cma", ["0", "1"])
def test_the_counters_of_mvapich_follow_a_working_job(build, loop, cma):
    """Its collectives in shared memory send nothing, and CMA copies a message past the rings."""
    with Job(build, "healthy", loop, env={"FIXTURE_SECONDS": "600", "MPIR_CVAR_CH4_CMA_ENABLE": cma}) as job:
        verdicts = {report(job.pid, confirm=0.5, under=without_perf_events())["verdict"] for _ in range(10)}
    assert verdicts <= {"running", "waiting"}


@on(CONDA["4.3.2"])
@pytest.mark.parametrize("provider", ["tcp", "sockets"])
def test_libfabric_over_tcp(build, provider):
    """The lists of the sockets provider are not read, so a wrong tag cannot be seen there."""
    network = {"MPIR_CVAR_NOLOCAL": "1", "MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": provider}
    with Job(build, "healthy", "pingpong", env=network) as job:
        assert {report(job.pid, confirm=1)["verdict"] for _ in range(10)} <= {"running", "waiting"}
    for scenario in [
        "receive_ring",
        *(["wrong_tag", "waitall_ring", "blocked_probe"] if provider == "tcp" else []),
    ]:
        with Job(build, "hangs", scenario, env=network) as job:
            settled(job, from_one_look(expectation(job)))
            confirmed(job, expectation(job), confirm=0.2)


@on(*ENGINES, CH3_OPTIMISED, long=[MVAPICH, STANDARD_ABI])
@pytest.mark.parametrize("scenario", ["packing", "reducing", "cleaning_up"])
def test_a_rank_at_work_inside_mpi_is_not_blocked(build, scenario):
    with Job(build, "busy", scenario, ranks=2) as job:
        document = report(job.pid, confirm=0.1)
    assert cause(document) == ("waiting", "outside_mpi", [0])
    assert "may be at work" in document["findings"][0]["text"]


@on(*ENGINES)
def test_a_rank_that_waits_for_a_lock_is_not_taken_to_be_at_work(build):
    with Job(build, "busy", "locked_out", ranks=2) as job:
        look_until(lambda: report(job.pid), lambda document: all(rank["calls"] for rank in document["ranks"]))
        document = report(job.pid, confirm=0.3)
    assert [call["name"] for call in document["ranks"][0]["calls"]] in (["MPI_Win_lock"], ["MPI_Win_unlock"])
    assert "at work" not in json.dumps(document)


@on(*ENGINES)
def test_a_call_inside_finalize_has_not_left_the_job(build):
    with Job(build, "busy", "cleaning_up_together", ranks=2) as job:
        document = settled(job, ("waiting", "outside_mpi", [1]))
    assert cause(document) == ("waiting", "outside_mpi", [1])
    assert document["ranks"][0]["calls"][0]["name"] == "MPI_Barrier"


@on(*ENGINES)
def test_calls_have_their_place_and_blocking_ones_their_operation(build):
    with Job(build, "hangs", "wrong_communicator") as job:
        # One look can name the cause while the message is still on its way. A proof cannot.
        ranks = watched(job, expectation(job))["ranks"]
    calls = [(call["name"], os.path.basename(call["file"]), call["line"]) for rank in ranks for call in rank["calls"]]
    victim = ("MPI_Barrier", "main.c", line_of("hangs/main.c", "the victims"))
    assert calls == [
        ("MPI_Send", "hangs.h", line_of("hangs/hangs.h", "MPI_Send(room(4UL")),
        ("MPI_Recv", "hangs.h", line_of("hangs/hangs.h", "the receive")),
        victim,
        victim,
    ]
    assert envelopes(communicator(ranks[0], "reversed")["sends"]) == [(2, 1, 0, 4 << 20)]
    assert envelopes(communicator(ranks[1], "reversed")["unexpected"]) == [(3, 0, 0, 4 << 20)]
    assert envelopes(communicator(ranks[1], "MPI_COMM_WORLD")["receives"]) == [(0, 0, 0, 4)]
    world = communicator(ranks[2], "MPI_COMM_WORLD")
    assert world["sends"] == world["receives"] == world["unexpected"] == []
    assert {each["name"] for each in world["collective"]} == {"Barrier"}


@on(DEBIAN)
@pytest.mark.parametrize("source", ["wrong_tag.f90", "wrong_tag.cpp"])
def test_fortran_and_cpp(build, source):
    with Job(build, source, ranks=2) as job:
        document = settled(job, ("likely_deadlock", "tag_mismatch", [0, 1]))
    assert cause(document) == ("likely_deadlock", "tag_mismatch", [0, 1])
    calls = [
        (call["name"], os.path.basename(call["file"]), call["line"])
        for rank in document["ranks"]
        for call in rank["calls"]
    ]
    assert calls == [
        ("MPI_Barrier", source, line_of(source, "the barrier")),
        ("MPI_Waitall", source, line_of(source, "the wait")),
    ]
    assert envelopes(communicator(document["ranks"][1], "MPI_COMM_WORLD")["receives"]) == [(0, 0, 6, 24)]


@on(DEBIAN, CONDA["4.3.2"])
@pytest.mark.parametrize("flags", [["-s"], ["-g0", "-fno-plt"], ["-g0", "-fcf-protection", "-Wl,-z,ibtplt"]], ids=str)
def test_a_program_without_debug_information(build, flags, tmp_path):
    """In 4.3.2 a tail call takes MPI_Waitall off the stack."""
    with Job(build, build.compile(HANGS, tmp_path / "bare", *flags), "waitall_ring") as job:
        document = settled(job, from_one_look(expectation(job)))
    (call,) = document["ranks"][0]["calls"]
    assert (call["name"], call["file"], call["module"]) == ("MPI_Waitall", None, "bare")
    assert call["function"] == (None if flags == ["-s"] else "waitall_ring")


def test_the_text_report_gives_the_cause_first():
    with Job(DEBIAN, "hangs", "wrong_tag") as job:
        settled(job, from_one_look(expectation(job)))
        done = mqdump(job.pid, "--stacks", "--confirm", "0.1")
    receive = place_of("hangs/hangs.h", "the receive")
    callers = f"{place_of('hangs/near_misses.c', 'the wrong tag')}, {place_of('hangs/main.c', 'scenario->play')}"
    assert done.returncode == 1
    assert done.stdout.splitlines()[1:5] == [
        "",
        "Tag mismatch between ranks 1 and 3",
        f'  rank 1 waits in MPI_Recv at {receive} (from {callers}) for tag 0 from rank 3 on "grid"',
        "  rank 3 has sent it tag 1000 there (4 bytes), which nothing receives",
    ]
    assert re.match(r"Deadlock in \S+hangs: 4 ranks on 1 host, no progress in 0.1 s\n", done.stdout)
    assert re.search(r"\n0,2 +MPI_Barrier +main.c:\d+ +ranks 1,3\n", done.stdout)
    assert re.search(rf"\[1,3\]\n.*main at main.c:\d+\n.* at {receive}\n +MPI_Recv\n", done.stdout, re.DOTALL)


def test_a_rank_that_was_not_read_is_not_deadlocked():
    with Job(DEBIAN, "hangs", "send_ring") as job:
        settled(job, from_one_look(expectation(job)))
        assert report(*job.pids[:3], confirm=0.1)["verdict"] == "unknown"
        assert report(*job.pids, confirm=0.1)["verdict"] == "deadlock"


def test_nothing_blocked_means_no_wait():
    with Job(DEBIAN, "planted", 1) as job:
        assert report(job.pid, confirm=3600, timeout=60)["verdict"] == "running"


@pytest.mark.every_build
def test_an_mpi4py_rank_that_raised():
    """Python loads MPI long after it has started."""
    build = Build("conda-mpi4py")
    expected = ("deadlock", "early_finalize", [1])
    with Job(build, ROOT / "fixtures/python/raises.py", wrapper=[build.prefix / "bin/python"]) as job:
        settled(job, from_one_look(expected))
        document = report(job.pid, confirm=0.1)
        assert cause(document) == expected
        assert envelopes(communicator(document["ranks"][0], "MPI_COMM_WORLD")["receives"]) == [(1, 1, 17, 40)]
        assert cause(report(job.cores(), env={"PATH": f"{build.prefix}/bin"})) == from_one_look(expected)


FURTHER_CASES = [
    pytest.param(transport, scenario, id=f"{scenario}-{transport.name}", marks=transport.marks)
    for transport in (RXM, OWN_CHANNEL, CH4_ABI)
    for scenario in SCENARIOS
    if not scenario.startswith(("rank_died", "stopped_rank", "poll_then_block"))
    # In the standard ABI, rank -1 is any source, and that ring is correct.
    and (transport, scenario) != (CH4_ABI, "poll_ring_minus_one")
]


@pytest.mark.parametrize(("transport", "scenario"), FURTHER_CASES)
def test_verdicts_on_further_transports(transport, scenario):
    # Counters must prove these alone. Only a polling loop needs breakpoints.
    under = () if transport is RXM or scenario.startswith("poll_") else without_perf_events()
    # What these calls wait for may be unreadable there. MPICH 5.0's leaders leave no request, in libmpi too.
    hidden = {RXM: ("leaders_tags", "poll_ring_minus_one"), CH4_ABI: ("leaders_tags",)}.get(transport, ())
    with Job(transport.build, "hangs", scenario, env=transport.env) as job:
        allowed = [expectation(job), *["unknown"] * (scenario in hidden)]
        look_until(lambda: report(job.pid, confirm=0.2, under=under), lambda found: cause_or_verdict(found) in allowed)
