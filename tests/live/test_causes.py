"""Hangs whose cause takes more than the queues: polling, start-up, files, windows and threads; and what is said."""

import json
import re
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from builds import CONDA, DEBIAN, ENGINES, ROOT, on, whole_machine
from conditions import CH3, CH4, UCX, has_breakpoints
from jobs import (
    MQDUMP,
    Job,
    cause,
    expectation,
    from_one_look,
    kernel_writes_cores,
    mqdump,
    place_of,
    report,
    settled,
    text_with,
    watched,
    without_perf_events,
)
from mistakes import hung, with_mistake

CH4_ENGINES = [DEBIAN, CONDA["5.0.2"]]
POLLS = re.findall(r"SCENARIO\((\w+)\)", (ROOT / "fixtures/hangs/polls.c").read_text())


@on(*ENGINES)
@pytest.mark.parametrize("scenario", [each for each in POLLS if each != "poll_then_block"])
def test_a_rank_that_only_polls_waits_for_what_it_polls(build, scenario):
    with Job(build, "hangs", scenario) as job:
        # Only a breakpoint catches a poll between two sleeps.
        is_hidden = scenario == "poll_between_naps" and not has_breakpoints()
        document = watched(job, "running" if is_hidden else expectation(job))
    assert [each["kind"] for each in document["unless"]] == ["polling_loop"] * (
        document["verdict"] == "likely_deadlock"
    )


@on(*ENGINES)
@pytest.mark.parametrize("scenario", ["poll_wrong_tag", "poll_for_barrier_member"])
def test_a_spinning_poll_needs_no_perf_events(build, scenario):
    with Job(build, "hangs", scenario) as job:
        (poll, *_) = watched(job, expectation(job), under=without_perf_events())["ranks"][0]["polls"]
    assert (poll["name"], poll.get("tag")) in [("MPI_Iprobe", 7), ("MPI_Test", None)]


def test_a_rank_that_polled_and_then_blocks_is_blocked():
    check_poll_then_block(DEBIAN)


def check_poll_then_block(build, env=None):
    with Job(build, "hangs", "poll_then_block", env=env) as job:
        with subprocess.Popen([MQDUMP, str(job.pid), "--format", "json"], stdout=subprocess.PIPE) as watcher:
            time.sleep(0.5)
            job.tell("go")
            assert "polls" not in json.loads(watcher.communicate(timeout=60)[0])["ranks"][0]
        watched(job, expectation(job))


@on(*CH4_ENGINES)
@pytest.mark.parametrize(
    ("scenario", "words"),
    [
        ("window_never_posted", r"rank 0 waits in MPI_Win_start .* for rank 2 to call MPI_Win_post\n"),
        ("window_never_completed", r"rank 1 waits in MPI_Win_wait .* for rank 3 to call MPI_Win_complete\n"),
        ("window_never_unlocked_beside_another", r"on rank 0, which one of ranks 2,3 holds\n"),
        ("window_lock_across_barrier", r"for a window lock on rank 0, which rank 2 holds\n"),
        ("mutex_against_thread", r"on a mutex that thread \d+ holds in MPI_Barrier"),
        ("probe_all_parts", "Rank 1 has probed a message from rank 0, but does not receive it"),
        ("alltoallv_counts", "rank 3 expects 16 bytes from rank 1, which has moved on"),
        ("skipped_nonblocking", r"rank 0 is absent from a non-blocking collective \(probably MPI_Ibcast\)"),
        ("never_started", r"is MPI_Start missing\?"),
        ("two_deadlocks", r"Tag mismatch between ranks 0 and 1(.|\n)*Ranks 2,3 wait for each other"),
        ("extra_reduction", rf"rank 2 waits in MPI_Allreduce .*{place_of('hangs/guilty_ranks.c', 'one behind')}"),
    ],
    ids=lambda value: value if value.isidentifier() else "",
)
def test_what_the_report_says(build, scenario, words):
    with Job(build, "hangs", scenario) as job:
        text_with(job, words)
        watched(job, expectation(job))


@on(DEBIAN, CONDA["4.0.3"])
def test_leaders_that_give_different_tags(build):
    """In 5.0, their exchange leaves no request to read."""
    with Job(build, "hangs", "leaders_tags") as job:
        text_with(job, r"for tag 40 from rank 2\n.* for tag 41 from rank 0\n")
        watched(job, expectation(job))


@on(*CH4_ENGINES)
def test_a_window_that_is_only_tested(build):
    with Job(build, "hangs", "window_never_seen_complete") as job:
        assert "for rank 3 to call MPI_Win_complete" in watched(job, expectation(job))["findings"][0]["text"]


@on(*ENGINES)
def test_a_persistent_collective_that_one_rank_has_not_started(build):
    """Up to 4.0, that rank stays in its wait, which is only inferred to be for ever."""
    with Job(build, "hangs", "persistent_not_started") as job:
        text_with(job, r"Rank 3 has not started a persistent(.|\n)*probably MPI_Allreduce_init")
        settled(job, from_one_look(expectation(job)))


def test_a_victim_waits_for_the_absent_rank_and_not_for_its_parent():
    with Job(DEBIAN, "hangs", "skipped_nonblocking") as job:
        text_with(job, r"\n1-3 +MPI_Wait .* rank 0\n")


@whole_machine
def test_one_rank_of_many_that_skips_to_a_halo_exchange():
    with Job(DEBIAN, "hangs", "skips_to_shift", ranks=12) as job:
        settled(job, from_one_look(expectation(job)))


@whole_machine
def test_every_deadlock_is_counted():
    with Job(DEBIAN, "hangs", "two_deadlocks", ranks=20) as job:
        text_with(job, "Ranks 14,15 wait for each other", "2 more deadlocks are among ranks 16-19")


@on(*ENGINES)
@pytest.mark.parametrize("scenario", ["empty_write_skipped", "lone_open", "close_skipped", "slow_writer"])
def test_collectives_on_files(build, scenario):
    with Job(build, "files", scenario) as job:
        watched(job, expectation(job))


@on(*CH4_ENGINES)
@pytest.mark.parametrize(
    ("scenario", "expected", "words"),
    [
        ("exit_before_init", ("likely_deadlock", "rank_gone", [2]), "Rank 2 exited before MPI_Init"),
        ("never_reaches_init", ("waiting", "outside_mpi", [2]), place_of("starts.c", "/* never */")),
        ("without_pmi", ("deadlock", "launcher_mismatch", [0] * 4), "Each of the 4 processes is rank 0 of 1"),
        ("early_session_finalize", ("likely_deadlock", "early_finalize", [2]), "called MPI_Session_finalize"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isidentifier() else "",
)
def test_hangs_as_mpi_starts_or_ends(build, scenario, expected, words):
    with Job(build, "starts", scenario) as job:
        deadline = time.monotonic() + 30
        while mqdump(job.pid, "--confirm", 0).returncode == 2 and time.monotonic() < deadline:
            time.sleep(0.05)
        assert words in watched(job, expected)["findings"][0]["text"]
        assert mqdump("capture", job.pid, "-o", job.folder / "snapshot").returncode == 0
        assert cause(report(job.folder / "snapshot")) == from_one_look(expected)


def test_an_abort_from_outside_is_no_crash_in_fortran():
    """gfortran's handler raises the signal again, so it seems to come from the rank itself."""
    expected = ("likely_deadlock", "tag_mismatch", [0, 1])
    with Job(DEBIAN, "wrong_tag.f90", ranks=2) as job:
        settled(job, expected)
        assert cause(report(job.cores(signal.SIGABRT) if kernel_writes_cores() else job.cores())) == expected


@whole_machine
def test_two_mqdumps_do_not_take_each_other_for_a_debugger():
    with Job(DEBIAN, "hangs", "wrong_tag") as job, ThreadPoolExecutor(3) as pool:
        watched(job, expectation(job))
        assert list(pool.map(lambda _: cause(report(job.pid, confirm=0.1)), range(9))) == [expectation(job)] * 9


@pytest.mark.parametrize("transport", [pytest.param(each, id=each.name, marks=each.marks) for each in (UCX, CH3, CH4)])
def test_generated_mistakes_are_traced_to_their_rank(transport):
    """run_mistakes.py tries far more."""
    found = []
    for mistake in (with_mistake(seed, transport) for seed in range(40, 50)):
        with hung(mistake, transport) as job:
            found += [mistake.is_found_by(report(job.pid, confirm=0.05))] if job else []
    assert found.count(True) >= max(len(found) - 2, 4)
