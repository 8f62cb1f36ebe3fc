"""Running generated programs, many to a job, and taking a confirmed report of each."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from conditions import UDP, Machine, Report, Transport, confirmed_report
from generator import RANKS, Program, generate, script_of
from jobs import LOCAL_LAUNCH, Job, wait_until


@dataclass(frozen=True)
class Outcome:
    program: Program
    report: Report


def program_for(transport: Transport, seed: int) -> Program:
    if transport.is_like(UDP):
        # Even without mqdump, libfabric's rxd hangs or crashes among matched probes, and among large messages.
        return generate(seed, largest_count=600, matched_probes=False)
    return generate(seed)


def wait_until_still(job: Job) -> None:
    """A report of ranks on their way to their waits would prove little."""
    progress = job.folder / "progress.0"
    size = -1
    while size != (size := progress.stat().st_size):
        time.sleep(0.04)


def examine(job: Job, number: int, program: Program, machine: Machine) -> Outcome:
    slow = job.folder / f"slow.{number}"
    wait_until(lambda: slow.exists() or job.process.poll() is not None, f"seed {program.seed} or the one before it")
    assert slow.exists(), f"seed {program.seed} or the one before it failed: {job.output}"
    if program.has_slow_rank:
        wait_until_still(job)
    report = confirmed_report(job.pid, machine)
    assert report, f"seed {program.seed} could not be read: {job.output}"
    (job.folder / f"go.{number}").touch()
    return Outcome(program, report)


def outcomes(programs: Sequence[Program], transport: Transport, machine: Machine) -> Iterator[Outcome]:
    """Fails unless every program finishes with the right data. Only those with threads get MPI_THREAD_MULTIPLE."""
    for level, has_threads in [("single", False), ("multiple", True)]:
        batch = [program for program in programs if program.has_threads == has_threads]
        if not batch:
            continue
        with tempfile.NamedTemporaryFile("w", prefix="mqdump-script-") as script:
            print(script_of(batch), file=script, flush=True)
            env = {**transport.env, "FIXTURE_SECONDS": str(120 + 5 * len(batch))}
            arguments = ["correct/interpreter", script.name, level]
            launch = [*LOCAL_LAUNCH, *transport.launch]
            with Job(transport.build, *arguments, ranks=RANKS, env=env, launch=launch, under=machine.prefix()) as job:
                for number, program in enumerate(batch):
                    yield examine(job, number, program, machine)
                wait_until(lambda: job.process.poll() is not None, f"seed {batch[-1].seed} to finish")
                assert job.process.returncode == 0, f"seed {batch[-1].seed} failed: {job.output}"
                job.wait_for("finished")
