"""The plug-in in other debuggers, another plug-in in ours, and the doctor."""

import json
import re
import shutil
import subprocess

import pytest
from builds import BUILD, CH3_DEBUGINFO, CONDA, DEBIAN, OFI_DEBUGINFO, STOCK, WITH_DWARF, on
from jobs import PREFIX, Job, communicator, mqdump, must, printed, report, run

PLUGIN = PREFIX / "lib/libtvmpich2.so"
PLAIN_HOST = BUILD / "bench/plain-host"


def entries(lines):
    keys = ("list", "on", "peer", "world_peer", "tag", "bytes")
    return sorted(tuple(line[key] for key in keys) for line in lines if line.get("list") not in (None, "inactive"))


def groups(lines):
    return {line["communicator"]: (line["rank"], line["group"]) for line in lines if "communicator" in line}


def listed(text):
    return [json.loads(line) for line in text.splitlines() if line]


def test_the_plugin_is_a_good_guest():
    for path in (PLUGIN, PREFIX / "lib/mqdump/libtvmpich.so"):
        names = [line.split()[-1] for line in run("nm", "--dynamic", "--defined-only", path).stdout.splitlines()]
        assert len([name for name in names if name.startswith("mqs_")]) == 18
        assert all(name.startswith(("mqs_", "mqdump_")) for name in names)
        needed = re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "--dynamic", path).stdout)
        assert needed and all(name.startswith(("libc.", "libm.", "ld-linux")) for name in needed)


@on(DEBIAN, CH3_DEBUGINFO)
def test_a_host_with_only_the_standard_callbacks(build, empty_cache):
    with Job(build, "planted", 11) as job:
        if build == DEBIAN:
            assert "mqdump learn" in must(PLAIN_HOST, PLUGIN, job.pids[0], env=empty_cache)
            assert mqdump("learn", job.pids[0], env=empty_cache).returncode == 0
        for rank, pid in enumerate(job.pids):
            lines = listed(must(PLAIN_HOST, PLUGIN, pid, env=empty_cache))
            assert entries(lines) == entries(job.truth(rank))
            assert groups(lines) == groups(job.truth(rank))


@on(DEBIAN, CH3_DEBUGINFO, OFI_DEBUGINFO)
def test_communicators_freed_and_renamed_between_refreshes(build):
    with Job(build, "states", "changing", ranks=2) as job:
        printed("learn", job.pid)
        with subprocess.Popen(
            [PLAIN_HOST, PLUGIN, str(job.pids[0]), "again"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as host:
            before = listed("".join(iter(host.stdout.readline, "\n")))
            job.tell("go")
            job.wait_for("changed")
            after = listed(host.communicate("\n")[0])
    assert host.returncode == 0
    assert list(groups(before))[2:] == ["to be freed", "old name"]
    assert list(groups(after))[2:] == ["new name"]
    assert entries(after) == [("receives", "new name", 1, 1, 1, 4), ("receives", "new name", 1, 1, 2, 8)]
    assert build == DEBIAN or after[-1]["text"] == "receive; 2 x MPI_INT; "


@on(DEBIAN, CH3_DEBUGINFO)
def test_collective_traffic_is_a_second_communicator(build):
    with Job(build, "states", "collective", ranks=2) as job:
        printed("learn", job.pid)
        lines = listed(must(PLAIN_HOST, PLUGIN, job.pids[1]))
    assert [line["tag"] for line in lines if line.get("on") == "MPI_COMM_WORLD"] == [1]
    others = [name for name in groups(lines) if name not in ("MPI_COMM_WORLD", "MPI_COMM_SELF")]
    assert others
    assert all(name.startswith("MPI_COMM_WORLD") and name.endswith("(collective)") for name in others)


@on(CH3_DEBUGINFO)
def test_mpichs_own_plugin_runs_in_our_host(build):
    with Job(build, "states", "deep", ranks=2, env={"FIXTURE_COMMS": "2", "FIXTURE_RECEIVES": "4"}) as job:
        document = report(job.pid, "--plugin", build.prefix / "lib/libtvmpich.so")
    assert document["verdict"] == "unknown"
    assert [(each["peer"], each["tag"]) for each in communicator(document["ranks"][1], "c1")["receives"]] == [
        (0, 1),
        (0, 3),
    ]


def checkup(*words, **options):
    done = mqdump("doctor", *words, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    lines = done.stdout.splitlines()
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        is_shortfall = re.match(r"(Local|Remote|ptrace)[^:]*: +(no|denied)\b", line)
        is_harmless = re.match("Symbols|DWARF|Debugger lists|MPIR_|Core dumps", line)
        assert ("fix: " in following) == bool(is_shortfall) or not (is_shortfall or is_harmless), line
    return dict(re.findall(r"^(\S[^:]*): +(.*)$", done.stdout, re.MULTILINE))


def test_the_tiny_library_names_the_plugin():
    with Job(DEBIAN, "planted", 1, wrapper=["env", f"LD_PRELOAD={PREFIX}/lib/libmqdump-dll-name.so"]) as job:
        assert checkup(job.pid)["MPIR_dll_name"] == f"yes, {PLUGIN}"


def test_mpichs_plugin_is_replaced_and_put_back(tmp_path):
    theirs = tmp_path / "libtvmpich.so"
    (tmp_path / "libtvmpich.so.12").write_text("MPICH's")
    theirs.symlink_to("libtvmpich.so.12")
    for _ in range(2):
        assert run(PREFIX / "bin/mqdump-use-plugin", theirs).returncode == 0
        assert theirs.read_bytes() == PLUGIN.read_bytes()
    assert run(PREFIX / "bin/mqdump-use-plugin", "--undo", theirs).returncode == 0
    assert (theirs.is_symlink(), theirs.read_text()) == (True, "MPICH's")
    assert run(PREFIX / "bin/mqdump-use-plugin", "--undo", theirs).returncode == 2


@on(*STOCK, *WITH_DWARF)
def test_doctor_is_right(build):
    facts = run(build.prefix / "bin/mpichversion").stdout
    version, device = (re.search(rf"MPICH {what}:\s+(.*)", facts)[1].strip() for what in ("Version", "Device"))
    transport = (
        "ch3"
        if "ch3" in device
        else "UCX"
        if build == DEBIAN
        else "shared memory and " + ("UCX" if "ch4:ucx" in device else "libfabric")
    )
    yes = {True: "yes", False: "no"}
    expected = {
        "Library": str(build.library),
        "Version": version,
        "Device": device,
        "Transport": transport,
        "Symbols": yes[build != DEBIAN],
        "DWARF": yes[build in WITH_DWARF],
        "Debugger lists": yes["debuginfo" in build.name],
        "MPIR_dll_name": f"yes, {build.prefix}/lib/libtvmpich.so" if "debuginfo" in build.name else "no",
        "MPIR_proctable": f"{yes[build != DEBIAN]}, in {build.mpiexec}",
        "Local receives": "peer, tag and size",
        "Remote unexpected": "no information" if "libfabric" in transport else "peer, tag and size",
    }
    path = {"PATH": f"{build.prefix}/bin:/usr/bin:/bin"}
    with Job(build, "states", "finished", ranks=2) as job:
        checkups = [checkup(job.pid), checkup("--library", build.library), checkup(job.gcore([0]), env=path)]
    for found in checkups:
        assert {key: found[key] for key in expected} == expected
        assert found["Layout"].startswith("debug information" if build in WITH_DWARF else "learned")
    assert checkups[0]["ptrace"].startswith("allowed")


@pytest.mark.every_build
def test_doctor_falls_back_on_the_mpi_on_the_path():
    build = CONDA["4.0.3"]
    alone = [shutil.which("unshare"), "--pid", "--fork", "--mount-proc", PREFIX / "bin/mqdump", "doctor"]
    assert str(build.library) in run(*alone, env={"PATH": f"{build.prefix}/bin"}).stdout
