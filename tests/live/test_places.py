"""Which line a report shows in compiled code, and what it says of a rank outside MPI."""

import re

import pytest
from builds import BUILD, DEBIAN, ROOT, built
from jobs import Job, cause, mqdump, place_of, printed, report, settled, text_with, watched
from test_gdb import gdb


def at(marker):
    return place_of("places.cpp", f"// {marker}")


def places(scenario, level="-O3", **options):
    program = built(
        BUILD / f"fixtures/debian/places{level}",
        ROOT / "fixtures/places.cpp",
        lambda *paths: DEBIAN.compile(*paths, level, "-fopenmp"),
    )
    return Job(DEBIAN, program, scenario, ranks=2, **options)


@pytest.mark.parametrize("level", ["-O0", "-O3"])
def test_the_call_of_a_wrapper_is_shown_by_every_interface(level):
    expected = f"rank 0 waits in MPI_Allreduce on MPI_COMM_WORLD at {at('inside sum')} (from {at('the extra sum')})\n"
    with places("wrapped", level) as job:
        assert expected in text_with(job, "Collective mismatch")
        document = report(job.pid, "--stacks")
        printed("capture", job.pid, "-o", job.folder / "snapshot")
        # gdb takes the nearest line that starts a statement.
        assert f" (from {at('the extra sum')})\n" in gdb(f"mpi attach {job.pid}", "mpi why")[1]
        for stored in (job.folder / "snapshot", job.cores()):
            assert expected in mqdump(stored).stdout
    rank = document["ranks"][0]
    assert [f"{each['file']}:{each['line']}" for each in rank["place"]["lines"]] == [
        at("inside sum"),
        at("the extra sum"),
    ]
    own = [each for each in rank["stacks"][0]["frames"] if each.get("user") and each["line"]]
    assert [each.get("inlined", False) for each in own] == [level == "-O3", False, False]


def test_ranks_on_one_line_are_told_apart_by_their_callers():
    with places("two_callers") as job:
        rows = [
            rf"\n{rank} +MPI_Recv +{at('the receive')} \(from {at(marker)}\)"
            for rank, marker in enumerate(("the first caller", "the second caller"))
        ]
        text_with(job, *rows)


def test_a_deep_stack_keeps_both_ends_and_its_verdict():
    with places("deep", "-O0") as job:
        text_with(
            job,
            "wait for each other",
            rf"deep\(\) at {at('the descent')}\n +\.\.\. 1500 more frames\n",
            words=["--stacks"],
        )
        assert cause(report(job.pid, confirm=0.1)) == ("deadlock", "wait_cycle", [0, 1])
        assert "... 1500 more frames" in gdb(f"mpi attach {job.pid}", "mpi bt")[1]


def test_an_openmp_region_is_named_after_its_function():
    with places("region") as job:
        text_with(job, r"region\(\) \[OpenMP region\] at places.cpp", words=["--stacks"])


@pytest.mark.parametrize("spins", ["0", "infinite"])
def test_a_thread_at_the_end_of_its_region_is_only_a_doubt(spins):
    with places("region_end", env={"GOMP_SPINCOUNT": spins}) as job:
        (doubt,) = watched(job, ("likely_deadlock", "wait_cycle", [0, 1]))["unless"]
    assert "waiting for the other threads of an OpenMP team" in doubt["text"]


@pytest.mark.parametrize("level", ["-O0", "-O3"])
def test_only_the_rank_that_threw_is_unwinding(level):
    with places("unwinding", level) as job:
        text = text_with(job, "rank 0 is unwinding an exception of type std::out_of_range\n", "rank 1 waits")
        assert "rank 1 is unwinding" not in text


DOING = {
    "spin": r"at places.cpp:\d+.*, on a processor\n",
    "input": rf"at {at('the input')}.*, asleep in \w*getc\w* on standard input\n",
    "pipe": r", asleep in \w*open\w* on /.*/fifo.0\n",
    "child": r", asleep in \w*wait\w* on its child \d+ \(sleep\)\n",
    "crash": rf"on a mutex that it holds itself, in the handler of signal 11 \(.*\), raised at {at('the fault')}\n",
    "file_lock": r", asleep in flock on a lock of /.*/lock.0 that rank 0 holds\n",
}


@pytest.mark.parametrize("scenario", DOING)
def test_a_rank_outside_mpi_says_what_it_is_doing(scenario):
    with places(scenario) as job:
        text = text_with(job, "The job is waiting for rank 1\n  rank 1 is outside MPI.*" + DOING[scenario])
        if scenario != "spin":
            printed("capture", job.pid, "-o", job.folder / "snapshot")
            assert re.sub("From a snapshot .*\n", "", printed(job.folder / "snapshot")) == text


def test_a_sleeping_thread_is_the_doubt_and_hides_nothing():
    with places("held_mutex") as job:
        settled(job, ("likely_deadlock", "mutex_held", [0]))
        document = report(job.pid, confirm=0.1)
    assert cause(document) == ("likely_deadlock", "mutex_held", [0])
    (doubt,) = document["unless"]
    assert (doubt["kind"], doubt["ranks"]) == ("other_thread", [0])
    assert f"on a mutex that thread {job.pids[0]} holds in MPI_Recv at {at('the receive')}" in doubt["text"]
