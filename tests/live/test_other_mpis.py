"""Libraries whose queues cannot be read still show each rank's call, the user's line and the odd ranks out."""

import re
import shutil

from builds import DEBIAN, INTEL_MPI, on, whole_machine
from jobs import MQDUMP, Job, cause, printed, refusal, report, run, text_with, wait_until, watched, why_no_queues
from test_gdb import gdb

ODD_RANK = ("unknown", "odd_ranks", [2])
LINES = (
    r"Rank 2 is not where the other 3 are\n"
    r"  rank 2 is in MPI_Sendrecv at guilty_ranks.c:\d+.*\n"
    r"  ranks 0,1,3 are in MPI_Allreduce at hangs.h:\d+"
)


@on(INTEL_MPI)
def test_a_skipped_collective_shows_the_odd_rank(build, empty_cache, tmp_path):
    probe = tmp_path / "probe-started"
    with Job(build, "hangs", "skips_to_shift") as job:
        text_with(job, LINES, "Note: ranks 0-3: only calls and stacks are shown")
        watched(job, ODD_RANK)
        printed("capture", job.pid, "-o", tmp_path / "snapshot", "--launcher", f"touch {probe}", env=empty_cache)
        assert "MPI_Sendrecv" in printed("watch", job.pid, "--for", 0.2)
        assert "skips_to_shift" in printed(job.pid, "--confirm", 0, "--stacks")
        assert "rank 2 is in MPI_Sendrecv" in gdb(f"mpi attach {job.pid}", "mpi why")[1]
        assert cause(report(job.gcore())) == ODD_RANK
    assert cause(report(tmp_path / "snapshot")) == ODD_RANK
    assert not probe.exists()


def test_a_failed_probe_leaves_the_calls(empty_cache):
    with Job(DEBIAN, "hangs", "skips_to_shift") as job:
        text_with(job, "MPI_Sendrecv", "ranks 0,1,3 wait in MPI_Allreduce")
        text = printed(job.pid, "--launcher", "false", "--confirm", 0.1, env=empty_cache)
    assert text.startswith("No verdict") and re.search(LINES, text)


@on(INTEL_MPI)
def test_run_reports_a_stall_and_ends_nothing(build):
    under = [MQDUMP, "run", "--after", 0.5, "--end-on", "likely_deadlock", "--snapshot", "stall", "--"]
    with Job(build, "hangs", "skips_to_shift", under=under) as job:
        wait_until(lambda: re.search(LINES + r"(.|\n)*the job goes on", job.output), "a report")
        assert cause(report(job.folder / "stall")) == ODD_RANK
        assert job.process.poll() is None


@whole_machine
@on(INTEL_MPI)
def test_a_working_job_has_no_odd_rank(build):
    with Job(build, "healthy", "halo", ranks=3, under=[MQDUMP, "run", "--after", 0.3, "--"]) as job:
        for _ in range(10):
            assert report(job.pid, confirm=0.3)["findings"] == []
        job.finish()
        assert "the job goes on" not in job.output


def test_a_library_with_crays_name_is_not_probed(empty_cache, tmp_path):
    """MPICH stands in for it."""
    library = shutil.copy(DEBIAN.library, tmp_path / "libmpi_cray.so.12")
    with Job(DEBIAN, "hangs", "skips_to_shift", wrapper=["env", f"LD_PRELOAD={library}"]) as job:
        assert cause(watched(job, ODD_RANK, env=empty_cache)) == ODD_RANK
        assert "HPE Cray's MPI" in why_no_queues(job.pid, "--confirm", 0, env=empty_cache)


def test_another_vendors_standard_abi_is_not_probed(empty_cache, tmp_path):
    """It may be a layer over a library that must not be."""
    source, library = tmp_path / "layer.c", tmp_path / "libmpi_abi.so.1"
    source.write_text("int PMPI_Init(void) { return 0; }\n")
    assert run("gcc", "-shared", "-fPIC", source, "-o", library).returncode == 0
    assert "is not MPICH's" in refusal("learn", "--library", library, "--launcher", "false", env=empty_cache)
