"""Whatever happens to mqdump or to the job meanwhile, looking does no harm."""

import os
import random
import signal
import subprocess
import time

from builds import DEBIAN
from jobs import MQDUMP, Job, mqdump, report, state_of, wait_until
from truth import check_job


def test_killed_at_200_random_moments():
    """The ranks start threads and signal themselves all the while, and check that no signal is lost."""
    chance = random.Random(1)
    with Job(DEBIAN, "healthy", "restless", ranks=2) as job:
        report(job.pid)
        report(job.pid)
        held = 0
        for _ in range(200):
            # It looks again and again, so that many kills find the job held.
            command = [MQDUMP, "watch", str(job.pid), "--interval", "0.000001"]
            with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as looker:
                time.sleep(chance.uniform(0, 0.08))
                held += any(state_of(pid) == "t" for pid in job.pids)
                looker.send_signal(chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGPIPE]))
        assert held > 5
        job.finish()


def test_ranks_that_exit_during_a_look():
    statuses = set()
    for _ in range(4):
        with Job(DEBIAN, "healthy", "allreduce", ranks=2) as job:
            report(job.pid)
            job.tell("stop")
            while True:
                statuses.add(mqdump(job.pid).returncode)
                if job.process.poll() is not None:
                    break
            job.finish()
    assert statuses <= {0, 2}


def test_stopped_ranks_stay_stopped():
    with Job(DEBIAN, "planted", 12) as job:
        os.kill(job.pids[2], signal.SIGSTOP)
        wait_until(lambda: state_of(job.pids[2]) == "T", "the rank to stop")
        check_job(report(job.pid), job)
        time.sleep(0.1)
        assert [state_of(pid) for pid in job.pids] == ["S", "S", "T", "S"]


def test_a_rank_under_another_debugger():
    with Job(DEBIAN, "planted", 13) as job:
        command = ["gdb", "-nx", "--readnever", "-p", str(job.pids[1])]
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as debugger:
            threads = os.listdir(f"/proc/{job.pids[1]}/task")
            wait_until(lambda: {state_of(each) for each in threads} == {"t"}, "gdb to attach")
            document = report(job.pid)
            assert state_of(job.pids[1]) == "t"
            debugger.communicate(b"detach\nquit\n")
        assert "another debugger" in document["ranks"][1].pop("warning")
        assert document["ranks"][1]["calls"] is None
        check_job(document, job)
