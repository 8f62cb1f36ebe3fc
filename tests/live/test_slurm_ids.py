"""Slurm's job arrays and heterogeneous jobs, finding an srun, and learning through one."""

import json
import shutil

from builds import DEBIAN, needs_root
from cluster import NODES
from cluster_jobs import once_stuck, pids_in, places, refusal_on, report_on, stated
from jobs import MQDUMP, cause, must, wait_until

pytestmark = needs_root
# The ranks are as nice as can be, since they spin on the processors that the collectors need.
NICE = ["nice", "-n19"]


def test_the_member_of_an_array_that_has_the_arrays_number(cluster):
    """The last member has it, and squeue answers for that number with every member."""
    env = cluster.start_slurm()
    script = cluster.write(
        "script",
        f"""#!/bin/sh
        [ $SLURM_ARRAY_TASK_ID = 4 ] && exec sleep 100
        srun --mpi=pmi2 --overcommit -n4 nice -n19 {DEBIAN.program("hangs")} . wrong_tag
        mkdir again && cd again
        {MQDUMP} run --after 0.3 --format json -o report -- \\
            srun --mpi=pmi2 --overcommit -n4 nice -n19 {DEBIAN.program("hangs")} . wrong_tag
        echo $? >status""",
    )
    _, folder = cluster.launch("job", lambda _: ["sbatch", "--wait", "--array=4-5", "-N1", script], env)
    once_stuck(lambda: report_on(cluster.head, "--job", 1, env=env, confirm=0))
    for name in "1_5", "1_5.0":
        document = report_on(cluster.head, "--job", name, env=env, confirm=0)
        assert [rank["pid"] for rank in document["ranks"]] == pids_in(folder)
    assert "no rank" in refusal_on(cluster.head, "--job", "1_4", env=env)
    assert "1_6 is not running" in refusal_on(cluster.head, "--job", "1_6", env=env)

    # On its node, the srun and its ranks are one job.
    node = cluster.hosts[document["ranks"][0]["host"]]
    assert places(report_on(node, env=env, confirm=0)) == places(document)
    assert [int(pid) for pid in node.mqdump("ranks", env=env).stdout.split()] == pids_in(folder)

    cluster.head.shell("scancel --signal=KILL 1_5.0", env=env)
    status = folder / "again/status"
    assert wait_until(lambda: status.exists() and status.read_text(), "run to end the job", 30) == "1\n"
    assert cause(json.loads((folder / "again/report").read_text())) == stated(folder)
    wait_until(lambda: cluster.head.shell("squeue -h -t running -o %i", env=env) == "1_4\n", "that member to end", 10)
    assert "is an array; give one member, such as 1_4" in refusal_on(cluster.head, "--job", 1, env=env)


def test_a_heterogeneous_job_of_a_bare_srun_in_a_cluster_without_configuration_files(cluster):
    # Only the backfill scheduler starts such a job.
    env = cluster.start_slurm("SchedulerParameters=bf_interval=1", "SlurmctldParameters=enable_configless")

    def srun(folder):
        program = [*NICE, DEBIAN.program("hangs"), folder, "wrong_tag"]
        return ["srun", "--mpi=pmi2", "-N1", "-n2", *program, ":", "-N2", "-n2", *program]

    _, folder = cluster.launch("job", srun, env)
    # Commands that have no slurm.conf yet look for munged in its usual place.
    cluster.head.shell(f"mkdir /run/munge; ln -s {cluster.folder}/munge /run/munge/munge.socket.2")
    env = {"SLURM_CONF_SERVER": "head"}
    once_stuck(lambda: report_on(cluster.head, "--job", 1, env=env, confirm=0))
    for target in [], ["--job", "1+1"]:
        document = report_on(cluster.head, *target, env=env)
        assert (cause(document), document["notes"]) == (stated(folder), []), target
        assert places(document) == dict(enumerate(zip(["n1", *NODES], pids_in(folder), strict=True)))
    assert list(places(report_on(cluster.head, "--job", 1, "--hosts", "n3", env=env, confirm=0))) == [3]
    assert "1+2 is not running" in refusal_on(cluster.head, "--job", "1+2", env=env)


def test_a_library_with_no_launcher_is_learned_through_srun(cluster, empty_cache):
    env = cluster.start_slurm()
    prefix = cluster.folder / "opt/slurm-mpich"
    for folder in "bin", "lib":
        (prefix / folder).mkdir(parents=True)
    shutil.copy(DEBIAN.library, prefix / "lib/libmpich.so.12")
    for program in "srun", "nsenter":
        (prefix / "bin" / program).symlink_to(shutil.which(program))

    def srun(folder):
        program = ["env", f"LD_LIBRARY_PATH={prefix}/lib", *NICE, DEBIAN.program("hangs"), folder, "wrong_tag"]
        return ["srun", "--mpi=pmi2", "--nodelist=n2", "-N1", "--overcommit", "-n4", *program]

    _, folder = cluster.launch("job", srun, env)
    node, env = cluster.hosts["n2"], {**env, **empty_cache, "PATH": str(prefix / "bin")}
    document = once_stuck(lambda: report_on(node, *pids_in(folder), env=env))
    assert (cause(document), document["notes"]) == (stated(folder), [])
    steps = ["/usr/bin/squeue", "--noheader", "--steps", "--format=%j"]
    wait_until(lambda: must(*node.enter, *steps, env=env) == "env\n", "the probe's steps to end", 10)
