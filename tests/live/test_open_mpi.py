"""Open MPI's queues, read exactly, and the verdicts on its jobs."""

import pytest
from builds import OPEN_MPI, OPEN_MPIS, on
from conditions import OPEN_MPI_UCX, has_breakpoints
from jobs import MQDUMP, Job, expectation, look_until, printed, report, text_with, watched, without_perf_events
from test_causes import check_poll_then_block
from test_diagnosis import SCENARIOS, check_stopped_rank
from test_gdb import document_in, gdb
from test_queues import SEEDS, snapshot_of
from truth import check_job, check_rank

UCX = OPEN_MPI_UCX.env
TCP = {"OMPI_MCA_btl": "self,tcp", "OMPI_MCA_btl_tcp_if_include": "lo"}


@on(*OPEN_MPIS)
@pytest.mark.parametrize("seed", SEEDS)
def test_every_operation_over_ob1(build, seed):
    with Job(build, "planted", seed, env=TCP if seed % 3 == 0 else {}) as job:
        check_job(report(job.pid), job)


@on(*OPEN_MPIS)
@pytest.mark.parametrize("seed", SEEDS)
def test_operations_over_ucx(build, seed):
    with Job(build, "planted", seed, env=UCX) as job:
        document = report(job.pid)
        check_job(document, job, lists=("receives", "unexpected"))
        for rank in document["ranks"]:
            # They are not called whole, since a blocking one would be missing. These are all there.
            for comm in rank["communicators"]:
                assert comm["sends"] is None
                comm["sends"] = comm["partial"]["sends"]
            assert check_rank(document, rank, job.truth(rank["rank"]), lists=("sends",)) > 0


@on(*OPEN_MPIS)
def test_snapshots_cores_and_gdb(build, empty_cache):
    with Job(build, "planted", 21) as job:
        check_job(report(snapshot_of(job, job.pid), env=empty_cache), job)
        check_job(report(job.gcore()), job)
        document = document_in(gdb(f"attach {job.pids[2]}", "mpi queues --format json")[1])
        assert check_rank(document, document["ranks"][0], job.truth(2)) > 20
        assert "ob1" in printed("doctor", job.pid)


LEFT_OUT = {
    "rank_died": "mpirun ends the job",
    "skipped_broadcast": "it does not hang",
    "poll_ring_minus_one": "it does not hang, since -1 is not MPI_PROC_NULL",
    "alltoallv_counts": "it does not hang on 4.1",
}
LEFT_OUT_OVER_UCX = {"skipped_neighbours": "cut to 24 bits, the tags of that collective are like the program's"}
WITH_OWN_TESTS = ("stopped_rank", "poll_then_block", "poll_and_compute")
NEED_MPI_4 = ("persistent_not_started", "isendrecv_wrong_tag")
HANGS = [each for each in SCENARIOS if each not in (*LEFT_OUT, *WITH_OWN_TESTS, *NEED_MPI_4)]
WORDS = {
    "window_never_posted": r"rank 0 waits in MPI_Win_start .* for rank 2 to call MPI_Win_post\n",
    "window_never_completed": r"rank 1 waits in MPI_Win_wait .* for rank 3 to call MPI_Win_complete\n",
    "window_lock_across_barrier": r"for a window lock.*, which rank 2 holds\n",
    "leaders_tags": r"for tag 40 from rank 2\n.* for tag 41 from rank 0\n",
    "persistent_not_started": r"Rank 3 has not started a persistent(.|\n)*probably MPI_Allreduce_init",
}


def check_scenario(build, scenario, env=None):
    with Job(build, "hangs", scenario, env=env) as job:
        if scenario in WORDS:
            text_with(job, WORDS[scenario])
        if (scenario, build) == ("different_roots", OPEN_MPIS[0]):
            # This build does not keep MPI_Bcast's root.
            assert (
                "roots or counts in MPI_Bcast"
                in watched(job, ("deadlock", "count_mismatch", [0, 1]))["findings"][0]["text"]
            )
        elif scenario == "poll_between_naps" and not has_breakpoints():
            watched(job, "running")
        else:
            watched(job, expectation(job))


@on(OPEN_MPI, long=[OPEN_MPIS[0]])
@pytest.mark.parametrize("scenario", HANGS)
def test_verdict_kind_and_ranks(build, scenario):
    check_scenario(build, scenario)


@on(OPEN_MPI)
@pytest.mark.parametrize("scenario", NEED_MPI_4)
def test_the_calls_of_mpi_4(build, scenario):
    check_scenario(build, scenario)


@on(long=OPEN_MPIS)
@pytest.mark.parametrize("scenario", [each for each in HANGS if each not in LEFT_OUT_OVER_UCX])
def test_verdicts_over_ucx(build, scenario):
    """The windows of osc/ucx are not read."""
    if (scenario, build) == ("slow_receiver", OPEN_MPIS[0]):
        # This build does not keep MPI_Send's peer, and the receiver has not taken the message in.
        with Job(build, "hangs", scenario, env=UCX) as job:
            watched(job, "waiting")
    else:
        check_scenario(build, scenario, {**UCX, "OMPI_MCA_osc": "^ucx"})


@on(long=[OPEN_MPI])
@pytest.mark.parametrize("scenario", NEED_MPI_4)
def test_the_calls_of_mpi_4_over_ucx(build, scenario):
    check_scenario(build, scenario, UCX)


@on(OPEN_MPI, long=[OPEN_MPIS[0]])
def test_over_ucx_the_counters_prove_a_deadlock(build):
    with Job(build, "hangs", "wrong_tag", env=UCX) as job:
        watched(job, expectation(job), under=without_perf_events())


@on(OPEN_MPI, long=[OPEN_MPIS[0]])
def test_a_stopped_rank(build):
    check_stopped_rank(build, {})


@on(OPEN_MPI, long=[OPEN_MPIS[0]])
def test_a_rank_that_polled_and_then_blocks(build):
    check_poll_then_block(build, {})


@on(OPEN_MPI, long=[OPEN_MPIS[0]])
def test_a_rank_that_computes_between_polls(build):
    check_scenario(build, "poll_and_compute", {})


@on(OPEN_MPI)
def test_what_no_scenario_uses_is_learned_too(build):
    with Job(build, "states", "finished", ranks=2) as job:
        layout = printed("doctor", "--layout", job.pid)
    assert all(field in layout for field in ("osc_sm_comm", "osc_sm_accessing", "ompi_replace_requests"))


@on(OPEN_MPI)
def test_the_parts_of_partitioned_requests_are_not_listed(build):
    with Job(build, "states", "partitioned", ranks=2) as job:
        document = report(job.pid)
    for rank in document["ranks"]:
        assert "warning" not in rank
        assert not any(comm[which] for comm in rank["communicators"] for which in ("sends", "receives", "inactive"))


@on(*OPEN_MPIS)
@pytest.mark.parametrize("source", ["wrong_tag.f90", "wrong_tag.cpp"])
def test_fortran_and_cpp(build, source):
    with Job(build, source, ranks=2) as job:
        text_with(job, "Tag mismatch between ranks 0 and 1", rf"rank 1 waits in MPI_Waitall at {source}:\d+")


@on(*OPEN_MPIS)
def test_run_ends_a_deadlock(build):
    with Job(build, "hangs", "wrong_tag", under=[MQDUMP, "run", "--after", 0.5, "--"]) as job:
        assert job.process.wait(60) == 1
        assert "Tag mismatch between ranks 1 and 3" in job.output


@on(*OPEN_MPIS)
def test_a_spawned_world(build):
    with Job(build, "states", "spawn", ranks=2, env=TCP) as job:
        job.wait_for("child")
        document = look_until(lambda: report(job.pid), lambda each: each["verdict"] == "likely_deadlock")
    assert [(rank["world"], rank["rank"]) for rank in document["ranks"]] == [(0, 0), (0, 1), (1, 0), (1, 1)]
    assert document["findings"][0]["kind"] == "tag_mismatch"


@on(*OPEN_MPIS)
def test_unnamed_communicators_are_told_apart(build):
    with Job(build, "hangs", "two_unnamed_communicators") as job:
        text_with(job, r"on \(unnamed #4, 4 ranks: 0-3\)\n.* on \(unnamed #3, 4 ranks: 0-3\)")
