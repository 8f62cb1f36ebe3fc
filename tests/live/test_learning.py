"""Learning a layout, keeping it, and whose code may be run for it."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

from builds import CH3_OPTIMISED, CONDA, DEBIAN, ENGINES, OFI_DEBUGINFO, WITH_DWARF, needs_root, on, whole_machine
from jobs import (
    MQDUMP,
    PREFIX,
    Job,
    descendants,
    end_family,
    mqdump,
    printed,
    refusal,
    report,
    run,
    state_of,
    wait_until,
    why_no_queues,
)
from truth import check_job

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}


def numbers(text):
    return {
        name: int(value)
        for name, value in (line.split() for line in text.splitlines() if "." in line and line[0] != "#")
    }


def layouts_in(env):
    return sorted(Path(env["XDG_CACHE_HOME"], "mqdump").iterdir())


@on(*WITH_DWARF)
def test_learned_and_described_layouts_agree(build, empty_cache):
    with Job(build, "planted", 1) as job:
        described = numbers(printed("doctor", job.pid, "--layout", env=empty_cache))
        learned = numbers(printed("learn", job.pid, "-o", "-", env=empty_cache))
    of_counters = (
        "generic.cell_",
        "generic.generic_shows",
        "libfabric.ofi_info",
        "libfabric.ofi_provider",
        "libfabric.ofi_shows",
    )
    only_one_way = ("calls.", "polls.", "checks.", "shadow.", "windows.", "generic.inbox_vci_stride", *of_counters)
    only_one_way += ("generic_sends.send_is_local",)
    described, learned = (
        {k: v for k, v in each.items() if not k.startswith(only_one_way)} for each in (described, learned)
    )
    assert len(learned) > 40
    assert learned == described


@on(CONDA["4.1.2"])
def test_the_provider_in_use_is_told_from_the_others_linked_into_mpich(build, empty_cache):
    digest_of_sockets = 6374544962094664714
    learned = numbers(mqdump("learn", "--library", build.library, "-o", "-", env=empty_cache).stdout)
    assert learned["libfabric.ofi_provider"] == digest_of_sockets


@on(*ENGINES)
@whole_machine
def test_it_learns_once_and_leaves_nothing_behind(build, empty_cache, tmp_path):
    def shared_files():
        return {name for name in os.listdir("/dev/shm") if name.startswith("mpich_")}

    with Job(build, "planted", 2) as job:
        before = shared_files()
        env = {**os.environ, **empty_cache, "TMPDIR": str(tmp_path)}
        first = subprocess.Popen(
            [MQDUMP, str(job.pid)], env=env, cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        )
        assert "learning the layout" in first.stderr.readline()
        assert {state_of(pid) for pid in job.pids} == {"S"}
        helpers = set()
        wait_until(lambda: helpers.update(descendants(first.pid)) or first.poll() is not None, "mqdump")
        assert first.returncode == 0
        assert len(helpers) > 4
        assert {state_of(pid) for pid in helpers} <= {None, "Z"}
        assert shared_files() <= before
        assert [path.name for path in tmp_path.iterdir()] == ["cache"]
        assert mqdump(job.pid, env=empty_cache).stderr == ""


@whole_machine
def test_concurrent_and_interrupted_runs_and_a_damaged_file(empty_cache):
    env = {**os.environ, **empty_cache}
    with Job(DEBIAN, "planted", 3) as job:
        command = [MQDUMP, "learn", str(job.pid)]
        killed, *others = (
            subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) for _ in range(3)
        )
        helpers = wait_until(lambda: len(family := descendants(killed.pid)) > 4 and family, "the probe")
        killed.kill()
        end_family(killed)
        wait_until(lambda: {state_of(pid) for pid in helpers} <= {None, "Z"}, "the probe to end", 10)
        assert [each.wait(60) for each in others] == [0, 0]

        (layout,) = layouts_in(empty_cache)
        layout.write_text(layout.read_text().replace("comm_rank ", "comm_rank 1"))
        done = mqdump(job.pid, env=empty_cache)
        assert "a number in it was changed" in done.stderr
        assert "learning" in done.stderr
        check_job(report(job.pid, env=empty_cache), job)


def test_settings_that_matter_get_a_layout_of_their_own(empty_cache, tmp_path):
    unimportant = {"UCX_MODULE_DIR": str(tmp_path), "UCX_LOG_LEVEL": "error"}
    for count, settings in enumerate([{}, {"UCX_PROTO_ENABLE": "y"}], 1):
        with Job(DEBIAN, "states", "finished", ranks=2, env=settings) as job:
            report(job.pid, env=empty_cache)
        assert len(layouts_in(empty_cache)) == count
    with Job(DEBIAN, "states", "finished", ranks=2, env=unimportant) as job:
        assert mqdump(job.pid, env=empty_cache).stderr == ""


def test_the_probe_gets_the_jobs_settings_and_none_of_its_session(empty_cache, tmp_path):
    launcher = tmp_path / "launcher"
    launcher.write_text(f'#!/bin/sh\nenv > {tmp_path}/seen\nexec {DEBIAN.mpiexec} -launcher fork "$@"\n')
    launcher.chmod(0o755)
    with Job(DEBIAN, "planted", 4, env={"UCX_RNDV_THRESH": "20000", "LD_LIBRARY_PATH": "/from/the/job"}) as job:
        report(job.pid, env={**empty_cache, "PMI_FD": "77", "MQDUMP_LAUNCHER": str(launcher)})
    seen = (tmp_path / "seen").read_text()
    assert "UCX_RNDV_THRESH=20000" in seen
    assert "PMI_FD" not in seen
    assert "/from/the/job" not in seen


def test_a_site_can_install_a_layout_and_the_prefix_can_move(empty_cache, tmp_path):
    for folder in ("bin", "lib", "share"):
        shutil.copytree(PREFIX / folder, tmp_path / "moved" / folder)
    learned = Path(mqdump("learn", "--library", DEBIAN.library).stdout.strip())
    (tmp_path / "moved/share/mqdump/layouts").mkdir(exist_ok=True)
    shutil.copy(learned, tmp_path / "moved/share/mqdump/layouts")
    with Job(DEBIAN, "planted", 5) as job:
        done = run(tmp_path / "moved/bin/mqdump", job.pid, env=empty_cache)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_core_does_not_run_a_strangers_library(empty_cache, tmp_path):
    library = tmp_path / "libmpich.so.12"
    shutil.copy(DEBIAN.library, library)
    library.chmod(0o777)
    with Job(DEBIAN, "planted", 6, env={"LD_LIBRARY_PATH": str(tmp_path)}) as job:
        cores = job.cores()
        message = why_no_queues(cores, env=empty_cache)
        assert f"mqdump learn --library {library}" in message
        assert "(once" not in mqdump(cores, env=empty_cache).stderr
        assert mqdump("learn", "--library", library, env=empty_cache).returncode == 0
        check_job(report(cores, env=empty_cache), job)


@needs_root
def test_a_user_who_is_not_root(open_folder, empty_cache):
    for folder in ("bin", "lib"):
        shutil.copytree(PREFIX / folder, open_folder / folder)
    program = Path(shutil.copy(DEBIAN.program("planted"), open_folder))
    library = Path(shutil.copy(DEBIAN.library, open_folder / "libmpich.so.12"))
    cache = {"XDG_CACHE_HOME": str(open_folder / "cache")}
    theirs = {"program": open_folder / "bin/mqdump", "env": cache, "cwd": "/", **NOBODY}
    with Job(DEBIAN, program, 7, env={"LD_LIBRARY_PATH": str(open_folder)}, **NOBODY) as job:
        check_job(report(job.pid, **theirs), job)

        # Root's mqdump runs the probe as the job's owner.
        learner = subprocess.Popen(
            [MQDUMP, "learn", str(job.pid), "-o", "-"], env={**os.environ, **empty_cache}, stdout=subprocess.DEVNULL
        )

        def owners():
            # A run of the probe may end at any moment.
            with contextlib.suppress(OSError):
                found = [os.stat(f"/proc/{pid}").st_uid for pid in descendants(learner.pid)]
                return len(found) > 4 and found

        assert NOBODY["user"] in wait_until(owners, "the probe")
        assert learner.wait(60) == 0
        assert not Path(empty_cache["XDG_CACHE_HOME"]).exists()

        # With the file gone, its owner still has the cached layout and the image in memory.
        library.unlink()
        check_job(report(job.pid, **theirs), job)
        theirs["env"] = {"XDG_CACHE_HOME": str(open_folder / "other")}
        assert "replaced or removed" in mqdump(job.pid, **theirs).stderr
    # Only root may open a mapped file other than by its path, which /proc gives with newlines escaped.
    program = Path(shutil.copy(DEBIAN.program("hangs"), open_folder / "two\nlines"))
    with Job(DEBIAN, program, "wrong_tag", **NOBODY) as job:
        wait_until(lambda: "hangs.h:" in mqdump(job.pid, **theirs).stdout, "a line", 20)
    with Job(DEBIAN, "planted", 7) as job:
        assert "belongs to another user" in mqdump(job.pid, **theirs).stderr


@needs_root
def test_denied_ptrace_names_the_yama_setting(open_folder):
    """This kernel may have no Yama, so a mount shows the setting, and another group id brings the denial."""
    for folder in ("bin", "lib"):
        shutil.copytree(PREFIX / folder, open_folder / folder)
    (open_folder / "kernel/yama").mkdir(parents=True)
    (open_folder / "kernel/yama/ptrace_scope").write_text("1\n")
    program = Path(shutil.copy(DEBIAN.program("planted"), open_folder))
    with Job(DEBIAN, program, 7, **NOBODY) as job:
        as_nobody = f"setpriv --reuid 65534 --regid 65533 --clear-groups {open_folder}/bin/mqdump {job.pids[0]}"
        done = run(
            "unshare", "--mount", "sh", "-c", f"mount --bind {open_folder}/kernel /proc/sys/kernel && {as_nobody}"
        )
    assert done.returncode == 2
    assert "kernel.yama.ptrace_scope is 1; start the job under 'mqdump run'" in done.stderr


@on(CH3_OPTIMISED, OFI_DEBUGINFO)
def test_debug_information_is_enough_when_learning_fails(build, empty_cache):
    with Job(build, "hangs", "receive_ring") as job:
        wait_until(
            lambda: report(job.pid, "--launcher", "false", env=empty_cache)["verdict"] == "likely_deadlock", "the ring"
        )
        done = mqdump(job.pid, "--launcher", "false", "--confirm", "0.1", env=empty_cache)
    assert done.returncode == 1
    assert "Ranks 0-2 wait for each other" in done.stdout
    assert "going on with debug information alone" in done.stderr


def test_another_mqdumps_probe_is_no_job(tmp_path):
    """This launcher keeps the probe's answer from mqdump, so that its ranks stay."""
    launcher = tmp_path / "launcher"
    launcher.write_text(f'#!/bin/sh\nexec {DEBIAN.mpiexec} -launcher fork "$@" >{tmp_path}/said\n')
    launcher.chmod(0o755)
    learner = subprocess.Popen([MQDUMP, "learn", "--library", DEBIAN.library, "--launcher", launcher])
    try:
        wait_until(lambda: (tmp_path / "said").exists() and "ready" in (tmp_path / "said").read_text(), "the probe")
        assert "has started no MPI rank" in refusal(learner.pid)
    finally:
        end_family(learner)
