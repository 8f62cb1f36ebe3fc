"""Correct programs that only look stuck are never called deadlocked, and finish as they would alone."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import pytest
from builds import ROOT, whole_machine
from conditions import (
    CH3,
    CH4,
    IDLE_SOCKET,
    MACHINES,
    NEWER_OB1,
    OB1,
    OPEN_MPI_UCX,
    TCP,
    TRANSPORTS,
    UCX,
    UDP,
    confirmed_report,
    findings,
    ranks_in_mpi,
)
from jobs import LOCAL_LAUNCH, MQDUMP, Job, printed, wait_until


@dataclass(frozen=True)
class Case:
    program: str
    scenario: str
    ranks: int
    variant: str = ""
    env: dict = field(default_factory=dict)
    launch: tuple = ()
    library: str = ""

    @property
    def name(self):
        return "-".join(filter(None, [self.scenario, self.variant, self.library]))


PROGRESS_THREAD = {"MPIR_CVAR_ASYNC_PROGRESS": "1"}
SYSTEM_CALLS = [Case("system_calls.c", "long_calls", 2), Case("system_calls.c", "brief_calls", 2)]
CASES = [
    # With more ranks than cores, a look nearly always finds each rank of a ring waiting.
    Case("traffic.c", "receive_ring", 4, "idle_socket", launch=IDLE_SOCKET),
    Case("traffic.c", "probe_ring", 4),
    Case("traffic.c", "matched_probe_ring", 4),
    Case("traffic.c", "persistent_ring", 4),
    Case("traffic.c", "partitioned_ring", 4),
    Case("traffic.c", "post_start_ring", 4),
    Case("backlog.c", "postponed_send", 3),
    Case("backlog.c", "postponed_acknowledgement", 3),
    Case("backlog.c", "many_small_sends", 3),
    Case("rules.c", "overlapped_barrier", 4),
    Case("rules.c", "overlapped_barrier", 4, "progress_thread", PROGRESS_THREAD),
    Case("rules.c", "overlapped_persistent_barrier", 4),
    Case("rules.c", "slow_operator", 4),
    Case("rules.c", "operator_in_progress_thread", 2, env=PROGRESS_THREAD),
    Case("rules.c", "session_outlives_finalize", 4),
    Case("rules.c", "intercommunicator_barrier", 4),
    Case("rules.c", "fence_without_predecessor", 4),
    Case("rules.c", "get_from_sleeper", 4),
    Case("threads.c", "timed_join", 2),
    Case("threads.c", "timer_thread", 2),
    Case("threads.c", "sleeper_without_frame", 2),
    Case("threads.c", "mpi_call_without_frame", 3),
    Case("first_thread.c", "first_thread_exited", 2),
    Case("names.cpp", "own_class", 2),
    Case("names.cpp", "own_function", 2),
    Case("names.cpp", "own_library", 2, library="libevents.so"),
    Case("names.cpp", "own_library", 2, library="libomp_helpers.so"),
    Case("names.cpp", "own_library", 2, library="libmpi_tools.so"),
    *SYSTEM_CALLS,
]
BY_NAME = {case.name: case for case in CASES}

# These fail without mqdump too.
LEFT_OUT = {("partitioned_ring", CH3): "ch3 has no partitioned communication, and crashes"}
LEFT_OUT |= {
    (name, OB1): "it needs MPI 4"
    for name in ("partitioned_ring", "overlapped_persistent_barrier", "session_outlives_finalize")
}
LEFT_OUT |= {
    (name, transport): "Open MPI has no progress thread, and every rank must reach its MPI_Finalize"
    for name in ("operator_in_progress_thread", "session_outlives_finalize")
    for transport in (OB1, NEWER_OB1, OPEN_MPI_UCX)
}


def is_left_out(case, transport):
    return any(name == case.name and transport.is_like(other) for name, other in LEFT_OUT)


def start(case, transport, under, env=None):
    env = {**transport.env, **case.env, **(env or {})}
    if case.library:
        env["FIXTURE_LIBRARY"] = str(transport.build.shared_library("correct/library.c", case.library))
    options = {
        "ranks": case.ranks,
        "env": env,
        "launch": [*LOCAL_LAUNCH, *(case.launch or transport.launch)],
        "under": under,
    }
    return Job(transport.build, f"correct/{case.program}", case.scenario, **options)


def wait_for_slow_step(job):
    wait_until(lambda: (job.folder / "slow.0").exists() or job.process.poll() is not None, "the slow step")
    assert job.process.poll() is None, job.output


def check_finishes(job):
    assert job.process.wait(60) == 0, job.output
    job.wait_for("finished")


def check_under_run(case, transport, prefix):
    under = [*prefix, MQDUMP, "run", "--after", "1", "--"]
    with start(case, transport, under, {"FIXTURE_SLOW_SECONDS": "4"}) as job:
        check_finishes(job)


def spread(pairs):
    """Takes the machines in turn, so that each case meets all four on its transports."""
    parameters = []
    for case, transport in pairs:
        machine = MACHINES[(CASES.index(case) + TRANSPORTS.index(transport)) % len(MACHINES)]
        name = f"{case.name}-{transport.name}-{machine.name}"
        if not is_left_out(case, transport):
            parameters.append(pytest.param(case, transport, machine, id=name, marks=transport.marks + machine.marks))
    return pytest.mark.parametrize(("case", "transport", "machine"), parameters)


def test_every_scenario_is_a_case():
    sources = (ROOT / "fixtures/correct").glob("*.c*")
    written = {(path.name, name) for path in sources for name in re.findall(r"SCENARIO\((\w+)\)", path.read_text())}
    assert written == {(case.program, case.scenario) for case in CASES}


@spread((case, transport) for transport in TRANSPORTS for case in CASES)
def test_never_called_deadlocked(case, transport, machine):
    def look():
        report = confirmed_report(job.pid, machine)
        assert report is None or report["verdict"] != "deadlock", findings(report)
        return report

    with start(case, transport, machine.prefix()) as job:
        wait_for_slow_step(job)
        # The first report may find ranks still on their way to their waits.
        look()
        wait_until(lambda: (report := look()) and ranks_in_mpi(report), "a rank to be seen in MPI")
        job.tell("go")
        # A transport may take its time to deliver what it held back.
        while job.process.poll() is None:
            look()
        check_finishes(job)


@spread((case, transport) for transport in (UCX, CH4) for case in SYSTEM_CALLS)
def test_system_calls_outlast_many_looks(case, transport, machine):
    with start(case, transport, machine.prefix()) as job:
        wait_for_slow_step(job)
        table = printed("watch", job.pid, "--interval", "0.001", "--for", "1.5", under=machine.prefix())
        assert "2 ranks, sampled" in table
        job.tell("go")
        check_finishes(job)


@spread(
    (BY_NAME[name], transport)
    for name, transport in [
        ("probe_ring", UCX),
        ("long_calls", UCX),
        ("overlapped_barrier", CH3),
        ("timer_thread", CH4),
        ("brief_calls", TCP),
        ("receive_ring-idle_socket", UDP),
    ]
)
def test_finishes_under_run(case, transport, machine):
    check_under_run(case, transport, machine.prefix())


@pytest.mark.long
@whole_machine
@pytest.mark.parametrize("machine", MACHINES, ids=lambda machine: machine.name)
@pytest.mark.parametrize("transport", [pytest.param(each, id=each.name, marks=each.marks) for each in TRANSPORTS])
def test_everything_finishes_under_run(transport, machine):
    """The slow steps have a fixed length, so jobs side by side save time however few cores there are."""
    with ThreadPoolExecutor(max_workers=4) as pool:
        outcomes = {
            case.name: pool.submit(check_under_run, case, transport, machine.prefix(first_core=index))
            for index, case in enumerate(CASES)
            if not is_left_out(case, transport)
        }
    failures = [f"{name}: {error}" for name, outcome in outcomes.items() if (error := outcome.exception())]
    assert not failures, "\n\n".join(failures)
