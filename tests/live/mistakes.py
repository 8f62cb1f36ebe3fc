"""Generated programs with one mistake each, and whom the first finding blames for those that hang."""

import random
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from conditions import Report, Transport
from generator import COMMUNICATORS, RANKS, Program, Step, script_of
from interpreter import program_for
from jobs import Job

ROOTED = ["Bcast", "Reduce", "Gather", "Scatter"]
COLLECTIVES = [*ROOTED, "Barrier", "Allreduce", "Allgather", "Alltoall", "Scan"]
KINDS = ["skip", "tag", "peer", "root", "communicator", "collective"]


@dataclass(frozen=True)
class Mistake:
    program: Program
    kind: str
    right: Step
    # None if the call is skipped.
    wrong: Step | None

    def is_found_by(self, report: Report) -> bool:
        """Whether the first finding names the guilty rank, and at most one other."""
        ranks = report["findings"][0]["ranks"] if report["findings"] else []
        return self.right.rank in ranks and len(ranks) <= 2


def collective_of(step: Step) -> str | None:
    return next((name for name in COLLECTIVES if step.call in (name, "I" + name.lower())), None)


def variants(step: Step, kind: str) -> list[Step | None]:
    """The valid calls that differ from this one in that way."""
    if step.call.startswith("Wait"):
        return []
    own = [comm for comm in COMMUNICATORS if step.rank in comm.members]
    (comm,) = [each for each in own if each.handle == step.comm]
    peers = comm.peers_of(step.rank)
    collective = collective_of(step)
    others = [index for index, rank in enumerate(peers) if index != step.peer and (collective or rank != step.rank)]
    match kind:
        case "skip":
            return [None]
        case "tag" if not collective:
            return [replace(step, tag=tag) for tag in range(4) if tag != step.tag]
        case "peer" if not collective:
            return [replace(step, peer=peer) for peer in others]
        case "root" if collective in ROOTED and step.peer >= 0:
            return [replace(step, peer=peer) for peer in others]
        case "communicator":
            fits = [each for each in own if each != comm and step.peer < len(each.peers_of(step.rank))]
            return [replace(step, comm=each.handle) for each in fits if not (collective and each.remote)]
        case "collective" if collective and not comm.remote:
            names = [name if step.call == collective else "I" + name.lower() for name in COLLECTIVES]
            return [replace(step, call=name, count=step.count or 1) for name in names if name != step.call]
    return []


def with_mistake(seed: int, transport: Transport) -> Mistake:
    chance = random.Random(f"mistake {seed}")
    steps = [step for step in program_for(transport, seed).steps if step.call != "slow"]
    choices = {kind: [index for index, step in enumerate(steps) if variants(step, kind)] for kind in KINDS}
    kind = chance.choice([kind for kind in KINDS if choices[kind]])
    index = chance.choice(choices[kind])
    wrong = chance.choice(variants(steps[index], kind))
    # A program with a slow step is run only once.
    changed = (Step("slow", 0), *steps[:index], *([wrong] if wrong else []), *steps[index + 1 :])
    return Mistake(Program(seed, changed), kind, steps[index], wrong)


def has_stopped_short(job: Job) -> bool:
    """False once it has finished, or failed in MPI."""
    progress = job.folder / "progress.0"
    size, since = -1, time.monotonic()
    while job.process.poll() is None and time.monotonic() < since + 0.3:
        if size != (size := progress.stat().st_size):
            since = time.monotonic()
        time.sleep(0.01)
    return job.process.poll() is None and "Abort" not in job.output and not any(job.folder.glob("finished.*"))


@contextmanager
def hung(mistake: Mistake, transport: Transport) -> Iterator[Job | None]:
    """None if the program does not hang."""
    with tempfile.NamedTemporaryFile("w", prefix="mqdump-script-") as script:
        print(script_of([mistake.program]), file=script, flush=True)
        level = "multiple" if mistake.program.has_threads else "single"
        env = {**transport.env, "FIXTURE_HAS_MISTAKE": "1"}
        with Job(transport.build, "correct/interpreter", script.name, level, ranks=RANKS, env=env) as job:
            job.tell("go")
            yield job if has_stopped_short(job) else None
