"""The bridge in real gdb, in batch mode."""

import contextlib
import json
import os
import re
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from builds import CH3_DEBUGINFO, CONDA, DEBIAN, ROOT, Build, on
from jobs import (
    LOCAL_ONLY,
    PREFIX,
    Job,
    cause,
    communicator,
    envelopes,
    expectation,
    from_one_look,
    mqdump,
    place_of,
    run,
    settled,
    wait_until,
)
from truth import check_job, check_rank

SOURCE = f"source {PREFIX}/share/mqdump/gdb/mqdump.py"
COMMANDS = ["attach", "bt", "comms", "queues", "rank", "why"]
JSON = "mpi queues --format json"
NO_PROCESS = "there is no process; use 'run', 'core-file' or 'mpi attach PID' first\n"


def gdb(*commands, start=(SOURCE,), program="gdb", **options):
    """What each command printed, errors included. gdb must survive them all, and Python must never show through."""
    marker = "<next command>"
    script = [*start, *(word for command in commands for word in (f"echo {marker}", command)), f"echo {marker}"]
    words = [word for command in script for word in ("-ex", command)]
    done = run("sh", "-c", 'exec "$0" -nx -batch "$@" 2>&1', program, *words, **options)
    assert done.returncode == 0, done.stdout
    assert not re.search(
        r"Traceback|Python Exception|occurred in Python|Exception ignored|internal-error", done.stdout
    ), done.stdout
    outputs = done.stdout.split(marker)[1:-1]
    assert len(outputs) == len(commands), done.stdout
    return outputs


def document_in(output):
    """Learning says so first."""
    assert '{"schema"' in output, output
    return json.loads(output[output.index('{"schema"') :])


def check_one(output, job, number):
    document = document_in(output)
    (rank,) = document["ranks"]
    assert (rank["rank"], rank["pid"]) == (number, job.pids[number])
    assert check_rank(document, rank, job.truth(number)) > 20


def rows(table):
    return [re.split(r"  +", line) for line in table.splitlines()[1:]]


def values(outputs):
    """The numbers that `print` gave; anything else as it is."""
    return [
        int(found[1]) if (found := re.search(r"^\$\d+ = (\d+)\n\Z", each, re.MULTILINE)) else each for each in outputs
    ]


@contextlib.contextmanager
def gdbserver(pid):
    """The address of a server for the process. It is handed its connection, as it would listen on every interface."""

    def serve():
        with listener.accept()[0] as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            command = ["gdbserver", "--once", "--attach", "-", str(pid)]
            subprocess.run(command, stdin=connection, stdout=connection, check=False, timeout=120)

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(30)
        server = pool.submit(serve)
        yield f"127.0.0.1:{listener.getsockname()[1]}"
        server.result()


@contextlib.contextmanager
def stuck(build, scenario):
    with Job(build, "hangs", scenario) as job:
        settled(job, from_one_look(expectation(job)))
        yield job


@on(DEBIAN, CH3_DEBUGINFO)
def test_live_ranks(build, empty_cache):
    with Job(build, "planted", 1) as job:
        commands = [
            f"attach {job.pids[2]}",
            JSON,
            JSON,
            f"mpi attach {job.pid}",
            f"{JSON} --all-ranks",
            "mpi rank 3",
            JSON,
        ]
        _, first, second, attached, everything, _, switched = gdb(*commands, env=empty_cache)
        check_one(first, job, 2)
        check_one(second, job, 2)
        check_job(document_in(everything), job)
        check_one(switched, job, 3)
    assert attached.startswith("Attached to 4 ranks.")
    assert ("learning" in first) == os.path.exists(empty_cache["XDG_CACHE_HOME"]) == (build == DEBIAN)
    assert "learning" not in second + everything


@on(DEBIAN, CH3_DEBUGINFO)
def test_cores(build, empty_cache):
    with Job(build, "planted", 2) as job:
        cores = job.cores()
        program = f"file {build.program('planted')}"
        commands = [program, f"core-file {cores}/core.1", JSON, f"core-file {cores}/core.0", JSON]
        for rank in (1, 2, 3):
            commands += [
                "add-inferior -no-connection",
                f"inferior {rank + 1}",
                program,
                f"core-file {cores}/core.{rank}",
            ]
        outputs = gdb(*commands, f"{JSON} --all-ranks", env=empty_cache)
        check_one(outputs[2], job, 1)
        check_one(outputs[4], job, 0)
        check_job(document_in(outputs[-1]), job)
    assert "".join(outputs).count("learning") == (build == DEBIAN)


@on(DEBIAN, CH3_DEBUGINFO)
def test_gdbserver(build, empty_cache):
    with Job(build, "planted", 3) as job, gdbserver(job.pids[1]) as address:
        _, first, _, again = gdb(f"target remote {address}", JSON, SOURCE, JSON, env=empty_cache)
        check_one(first, job, 1)
        check_one(again, job, 1)
    assert "learning" not in again


def test_a_damaged_layout_is_learned_again(empty_cache):
    with Job(DEBIAN, "planted", 4) as job:
        gdb(f"attach {job.pids[0]}", JSON, env=empty_cache)
        (layout,) = Path(empty_cache["XDG_CACHE_HOME"]).rglob("*.layout")
        layout.write_text(layout.read_text()[:-100])
        output = gdb(f"attach {job.pids[0]}", JSON, env=empty_cache)[-1]
        check_one(output, job, 0)
    assert "learning" in output


def test_communicators_and_filters():
    with stuck(DEBIAN, "wrong_tag") as job:
        _, comms, grids, by_rank, by_tag, by_comm, dot = gdb(
            f"mpi attach {job.pid}",
            "mpi comms",
            "mpi comms --all-ranks --comm grid",
            "mpi queues --ranks 3 --comm grid",
            "mpi queues --all-ranks --tag 1000",
            "mpi queues --all-ranks --comm MPI_COMM_SELF",
            "mpi why --format dot",
        )
    assert [row[:5] for row in rows(comms)] == [
        ["0", "MPI_COMM_WORLD", "4", "0", "0-3"],
        ["0", "MPI_COMM_SELF", "1", "0", "0"],
        ["0", "grid", "4", "0", "0-3"],
    ]
    assert [(row[0], *row[5:]) for row in rows(grids)] == [tuple("0000"), tuple("1011"), tuple("2000"), tuple("3010")]
    assert rows(by_rank) == [["3", "grid", "receive", "1", "7", "4 B"]]
    assert rows(by_tag) == [["1", "grid", "unexpected", "3", "1000", "4 B"]]
    assert by_comm == "No operations are pending.\n"
    assert dot.startswith("digraph") and dot.count('class="cause"') == 2


def test_stacks_are_merged_and_ranks_are_found():
    with stuck(DEBIAN, "wrong_tag") as job:
        # Rank 2 is the first inferior, so that ranks and inferiors are not in step.
        pid = "python print(gdb.selected_inferior().pid)"
        switches = [command for rank in range(4) for command in (f"mpi rank {rank}", pid)]
        _, _, merged, one, unfolded, *switched = gdb(
            f"attach {job.pids[2]}", f"mpi attach {job.pid}", "mpi bt", "mpi bt --ranks 3", "mpi bt --all", *switches
        )
    assert [int(each) for each in switched[1::2]] == job.pids
    receive = r"  main at main.c:\d+\n  wrong_tag at near_misses.c:\d+\n"
    receive += rf"  receive at {place_of('hangs/hangs.h', 'the receive')}\n  MPI_Recv\n"
    barrier = rf"  main at {place_of('hangs/main.c', 'the victims')}\n  MPI_Barrier\n"
    assert re.fullmatch(rf"\[1,3\]\n{receive}\[0,2\]\n{barrier}", merged)
    assert re.fullmatch(rf"\[3\]\n{receive}", one)
    assert "epoll_wait" in unfolded, "UCX's own thread"


@on(DEBIAN, CONDA["5.0.2"], CH3_DEBUGINFO)
@pytest.mark.parametrize("scenario", ["wrong_tag", "waitall_with_a_live_peer", "different_communicators"])
def test_why(build, scenario):
    with stuck(build, scenario) as job:
        _, output, text = gdb(f"mpi attach {job.pid}", "mpi why --format json", "mpi why")
        expected = from_one_look(expectation(job))
    document = document_in(output)
    assert cause(document) == expected
    assert document["findings"][0]["text"].startswith(text.splitlines()[2])


@on(DEBIAN, CH3_DEBUGINFO)
def test_queues_are_fresh_after_continue(build):
    with Job(build, "states", "changing", ranks=2) as job:
        _, before, _, _, _, after = gdb(
            f"attach {job.pids[0]}", JSON, f"shell touch {job.folder}/go.0", "break pause", "continue", JSON
        )
    (before,), (after,) = document_in(before)["ranks"], document_in(after)["ranks"]
    assert [each["name"] for each in before["communicators"][2:]] == ["to be freed", "old name"]
    assert [each["name"] for each in after["communicators"][2:]] == ["new name"]
    assert envelopes(communicator(before, "old name")["receives"]) == [(1, 1, 1, 4)]
    assert envelopes(communicator(after, "new name")["receives"]) == [(1, 1, 1, 4), (1, 1, 2, 8)]


@on(DEBIAN, CH3_DEBUGINFO)
def test_depth_in_a_breakpoint_condition_from_before_libmpi_is_loaded(build, tmp_path, empty_cache):
    """Receive i is on c<i modulo 5>."""
    depth = 'print $mpi_depth("receives")'
    commands = [
        f"starti {tmp_path} deep",
        "mpi queues",
        depth,
        'break MPI_Init_thread if $mpi_depth("receives") > 0',
        'tbreak MPI_Irecv if $mpi_depth("receives") == 37',
        "continue",
        "mpi queues --all",
        'tbreak MPI_Irecv if $mpi_depth("receives", "c2") == 100',
        "continue",
        depth,
        'print $mpi_depth("sends") + $mpi_depth("unexpected")',
        # A second run, in which everything is somewhere else.
        "tbreak pause",
        "run",
        depth,
    ]
    start = [SOURCE, f"file {build.program('states')}", "set breakpoint pending on", "set disable-randomization off"]
    settings = {**LOCAL_ONLY, **empty_cache, "FIXTURE_COMMS": "5", "FIXTURE_RECEIVES": "1000"}
    outputs = values(gdb(*commands, start=start, env=settings))
    assert "MPI" in outputs[1] and outputs[2] == 0
    assert "Error" not in outputs[5], outputs[5]
    assert sorted(int(row[4]) for row in rows(outputs[6])) == list(range(37))
    assert (outputs[9], outputs[10], outputs[13]) == (5 * 99 + 3, 0, 1000)


@pytest.mark.parametrize(
    ("source", "language", "quote"), [("wrong_tag.cpp", "c++", '"'), ("wrong_tag.f90", "fortran", "'")]
)
def test_other_languages_and_the_selection_is_kept(source, language, quote):
    selection = ["show language", "frame", "thread", "inferior"]
    with Job(DEBIAN, source, ranks=2) as job:
        settled(job, ("likely_deadlock", "tag_mismatch", [0, 1]))
        frame = "gdb.selected_frame()"
        own_frame = f"python while '{source}' not in str({frame}.find_sal()): {frame}.older().select()"
        looks = ["mpi why --format json", f"print $mpi_depth({quote}receives{quote})", "mpi bt"]
        start = [SOURCE, f"mpi attach {job.pid}", "inferior 2", own_frame]
        outputs = gdb(*selection, *looks, *selection, "set language ada", "mpi comms", "show language", start=start)
    before, (why, depth, stacks), after = outputs[:4], outputs[4:7], outputs[7:11]
    assert f'"auto; currently {language}"' in before[0] and source in before[1]
    assert after == before
    assert cause(json.loads(why)) == ("likely_deadlock", "tag_mismatch", [0, 1])
    assert values([depth]) == [1]
    assert f"{place_of(source, 'the wait')}\nMPI_Waitall\n" in stacks.replace("  ", "")
    assert rows(outputs[-2])[0][:2] == ["1", "MPI_COMM_WORLD"] and '"ada"' in outputs[-1]


@on(CONDA["4.3.2"])
def test_a_queue_that_cannot_be_seen_has_no_depth(build):
    network = {"MPIR_CVAR_NOLOCAL": "1", "MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "sockets"}
    with Job(build, "states", "finished", ranks=2, env=network) as job:
        _, queues, depth = gdb(f"attach {job.pids[0]}", "mpi queues", 'print $mpi_depth("unexpected")')
    assert "cannot be seen in full" in queues and "cannot be seen in full" in depth


def test_after_finalize():
    with Job(DEBIAN, "states", "after_finalize", ranks=2) as job:
        _, queues, depth = gdb(f"attach {job.pids[0]}", "mpi queues", 'print $mpi_depth("sends")')
    assert "has called MPI_Finalize" in queues and values([depth]) == [0]


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_odd_names(locale, tmp_path):
    name = "é%s\x1b[2J\udcff"
    program = Path(shutil.copy(DEBIAN.program("states"), tmp_path / name))
    with Job(DEBIAN, program, "names", ranks=2, env={"FIXTURE_NAME": name}) as job:
        settled(job, ("likely_deadlock", "tag_mismatch", [0, 1]))
        _, why = gdb(f"mpi attach {job.pid}", "mpi why", env={"LC_ALL": locale})
    assert "\x1b" not in why
    assert re.search(r'rank 0 waits in MPI_Recv .* on "(é|\\xe9)%s\\x1b\[2J\\xff"', why), why


def test_an_empty_inferior_stays_selected():
    with Job(DEBIAN, "states", "changing", ranks=2) as job:
        *_, comms, selected = gdb(
            f"mpi attach {job.pid}", "add-inferior", "inferior 3", "mpi comms --all-ranks", "inferior"
        )
    assert "old name" in comms
    assert "Current inferior is 3" in selected


def test_help_and_completion_need_no_process():
    overview, function, names, *helps = gdb(
        "mpi", "help function mpi_depth", "complete mpi ", *(f"help mpi {each}" for each in COMMANDS)
    )
    assert names.splitlines() == [f"mpi {each}" for each in COMMANDS]
    assert "Usage: $mpi_depth(" in function
    for command, text, offered in zip(
        COMMANDS, helps, gdb(*(f"complete mpi {each} -" for each in COMMANDS)), strict=True
    ):
        assert f"mpi {command} -- " in overview
        (usage,) = re.findall(rf"^Usage: mpi {command}\b.*", text, re.MULTILINE)
        assert set(re.findall(r"--[\w-]+", usage)) == {line.split()[-1] for line in offered.splitlines()}
    assert gdb("complete mpi why --format j", "complete mpi queues --all-r", "complete mpi rank ") == [
        "mpi why --format json\n",
        "mpi queues --all-ranks\n",
        "",
    ]


def test_completion_from_the_job():
    with Job(DEBIAN, "states", "changing", ranks=2) as job:
        completions = ["complete mpi attach ", "complete mpi rank ", "complete mpi comms --comm ol"]
        own_pid, jobs, ranks, name = gdb(
            "shell echo $PPID", *completions, start=[SOURCE, f"mpi attach {job.pid}", "mpi bt"]
        )
        assert f"mpi attach {job.pid}\n" in jobs
        assert f"mpi attach {own_pid}" not in jobs, "gdb maps libmpi to read it, but is no job"
        assert ranks == "mpi rank 0\nmpi rank 1\n"
        # What completion offers has to work, although this name has a space.
        assert [row[1] for row in rows(gdb(f"attach {job.pids[0]}", name.strip())[1])] == ["old name"]


def test_errors_without_a_process():
    needy = ["mpi queues", "mpi comms", "mpi bt", "mpi why", "mpi rank 0", 'print $mpi_depth("sends")']
    assert gdb(*needy) == [NO_PROCESS] * len(needy)
    expected = {
        "mpi nonsense": "there is no command 'mpi nonsense'",
        "mpi queues --nonsense": "see 'help mpi queues'",
        "mpi queues --format html": "see 'help mpi queues'",
        "mpi comms --format json": "see 'help mpi comms'",
        "mpi why --tag x": "see 'help mpi why'",
        "mpi queues --comm": "see 'help mpi queues'",
        "mpi attach x": "give the pid",
        "mpi attach 1 2": "give the pid",
        "mpi attach 99999999": "99999999",
        "print $mpi_depth()": 'give "sends"',
        'print $mpi_depth("nonsense")': 'give "sends"',
        "print $mpi_depth(1)": "string",
    }
    for (command, words), output in zip(expected.items(), gdb(*expected), strict=True):
        assert words in output and output.count("\n") == 1, command


def test_errors_in_a_program_without_mpi():
    commands = ["mpi queues", "mpi comms", "mpi why", "mpi rank 0"]
    outputs = gdb(*commands, start=[SOURCE, "file /bin/sleep", "catch syscall clock_nanosleep", "run 60"])
    assert all(re.fullmatch(r"[^\n]*MPI[^\n]*\n", output) for output in outputs), outputs


def test_errors_in_a_job_and_sourcing_again():
    expected = {
        "mpi rank 2": "it has ranks 0,1",
        "mpi rank": "it has ranks 0,1",
        "mpi queues --ranks 7": "none of the ranks 7",
        "mpi bt --ranks x": "not a rank",
        "mpi queues --comm nonsense": 'no communicator is named "nonsense"',
    }
    with Job(DEBIAN, "states", "changing", ranks=2) as job:
        start = [SOURCE, f"mpi attach {job.pid}", "mpi queues"]
        *outputs, _, again, _, detached = gdb(*expected, SOURCE, "mpi queues", "detach", "mpi queues", start=start)
    for (command, words), output in zip(expected.items(), outputs, strict=True):
        assert words in output and output.count("\n") == 1, command
    assert rows(again) == [["0", "old name", "receive", "1", "1", "4 B"]]
    assert detached == NO_PROCESS


def test_a_running_process_is_not_read():
    with Job(DEBIAN, "states", "changing", ranks=2) as job:
        assert "is running" in gdb(f"attach {job.pids[0]}", "continue &", "mpi queues")[-1]


def test_what_gdb_loads_brings_no_dwarf_library():
    """gdb already holds libdw, whose names clash with libdwarf's."""
    for library in ("lib/mqdump/libmqdump-gdb.so", "lib/libtvmpich2.so"):
        linked = run("ldd", PREFIX / library).stdout
        assert "libc.so" in linked and "libdw" not in linked
    with Job(DEBIAN, "states", "changing", ranks=2) as job:
        maps = gdb(f"attach {job.pids[0]}", "mpi why", "python print(open('/proc/self/maps').read())")[-1]
    assert "libtvmpich" in maps and "libdwarf" not in maps


class Halo(Job):
    """The manual's example, which does not say when it is ready."""

    def wait_for(self, _stem):
        def ranks_once_stuck():
            done = mqdump(self.pid, "--format", "json", "--confirm", "0.1")
            return done.returncode == 1 and json.loads(done.stdout)["ranks"]

        return [rank["pid"] for rank in wait_until(ranks_once_stuck, "the job to hang")]


def check_examples(examples, job):
    """In what the manual shows, `...` stands for any lines."""
    local = {
        "/usr/local": str(PREFIX),
        "4242": str(job.pid),
        "4246": str(job.pids[3]),
        "core.3": f"{job.folder}/gcores/core.3",
    }
    commands = [
        re.sub("|".join(map(re.escape, local)), lambda found: local[found[0]], command) for command, _ in examples
    ]
    for (command, shown), output in zip(examples, gdb(*commands, start=[], cwd=job.folder), strict=True):
        assert re.fullmatch(re.escape(shown).replace(re.escape("...\n"), r"(.*\n)*"), output), f"{command}\n{output}"


def test_the_manual(tmp_path):
    blocks = re.findall(r"^```\n(.*?)^```", (ROOT / "docs/gdb.md").read_text(), re.MULTILINE | re.DOTALL)
    source, *live, core, remote = [[each.split("\n", 1) for each in block.split("(gdb) ")[1:]] for block in blocks]
    program = DEBIAN.compile(ROOT / "fixtures/halo.c", tmp_path / "halo", "-O0")
    with Halo(DEBIAN, program, env={"MPIEXEC_TIMEOUT": "120"}) as job:
        (job.folder / "halo").symlink_to(program)
        check_examples(source + [example for block in live for example in block], job)
        job.gcore([3])
        check_examples(source + core, job)
        check_examples(source + remote, job)


@on(Build("conda-gdb-8.2"), Build("conda-gdb-10.2"))
def test_the_gdbs_of_rhel_8_and_9(build, tmp_path):
    program = DEBIAN.compile(ROOT / "fixtures/planted.c", tmp_path / "planted", "-gdwarf-4")
    old = {"program": build.prefix / "bin/gdb"}
    with Job(DEBIAN, program, 1) as job:
        _, why, _, queues, depth = gdb(
            f"mpi attach {job.pid}", "mpi why --format json", "mpi rank 2", JSON, 'print $mpi_depth("receives")', **old
        )
        check_job(document_in(why), job)
        assert {rank["host"] for rank in document_in(why)["ranks"]} == {os.uname().nodename}
        check_one(queues, job, 2)
        assert values([depth])[0] > 0
        core = job.gcore([1]) / "core.1"
        *_, queues, stacks = gdb(f"file {program}", f"core-file {core}", JSON, "mpi bt", **old)
        check_one(queues, job, 1)
        assert re.search(r"main at planted.c:\d+", stacks)
