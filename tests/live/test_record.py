"""The recorder: its history, and what the diagnosis and the plug-in gain from it."""

import json
import re
import signal

import pytest
from builds import CONDA, DEBIAN, MVAPICH, OPEN_MPIS, ROOT, Build, on
from conditions import RECORDER, UDP, recorded
from jobs import (
    MQDUMP,
    Job,
    cause,
    cause_or_verdict,
    communicator,
    doubts,
    envelopes,
    expectation,
    from_one_look,
    look_until,
    must,
    place_of,
    printed,
    report,
    text_with,
    wait_until,
    watched,
    without_perf_events,
)
from mistakes import hung, with_mistake
from test_diagnosis import SCENARIOS
from test_gdb import document_in, gdb
from test_queues import snapshot_of

RECORDED = ROOT / "fixtures/recorded"
HIDDEN = recorded(UDP)
WORDS = {"any": -1, "none": -3}


def from_history(job, has_lines):
    for rank in report(*job.pids, "--history", 128)["ranks"]:
        for thread in rank["history"]:
            yield (
                rank["rank"],
                [
                    (
                        call["name"],
                        call["line"] if has_lines else 0,
                        *(call.get(each, -2) for each in ("peer", "tag", "bytes")),
                    )
                    for call in thread["calls"]
                    for _ in range(call["times"])
                ],
            )


def from_trace(path, has_lines):
    threads = {}
    for line in path.read_text().splitlines():
        _, _, rank, thread, name, place, _, arguments = line.split("\t")
        pairs = (each.split("=") for each in arguments.replace("root", "peer").split())
        values = {key: WORDS.get(value) or int(value) for key, value in pairs if key != "operator"}
        line_number = int(place.split(":")[1]) if has_lines else 0
        call = (name, line_number, *(values.get(each, -2) for each in ("peer", "tag", "bytes")))
        threads.setdefault((int(rank), thread), []).extend([call] * values.get("times", 1))
    return [(rank, calls) for (rank, _), calls in threads.items()]


def check_diary(build, program, *arguments, has_lines=True, **options):
    """The history and the trace have what each thread has written down, and MPI_Init besides."""

    def without_init(threads):
        return sorted((rank, [call for call in calls if not call[0].startswith("MPI_Init")]) for rank, calls in threads)

    under = [MQDUMP, "run", "--trace", "calls.txt", "--trace", "calls.json", "--"]
    with Job(build, program, *arguments, ranks=2, under=under, **options) as job:
        written = sorted(
            (
                int(path.suffix[1:]),
                [(name, *map(int, rest)) for name, *rest in map(str.split, path.read_text().splitlines())],
            )
            for path in job.folder.glob("diary*")
        )
        assert all(len(calls) > 4 for _, calls in written)
        assert without_init(from_history(job, has_lines)) == written
        job.process.send_signal(signal.SIGTERM)
        job.process.wait(30)
        assert without_init(from_trace(job.folder / "calls.txt", has_lines)) == written, job.output
        events = json.loads((job.folder / "calls.json").read_text())["traceEvents"]
    sends = [
        call for _, calls in written for call in calls if re.search("[Ss]end(recv)?$|Start", call[0]) and call[2] != -3
    ]
    # Both ranks start each persistent message.
    messages = len(sends) - sum(call[0] == "MPI_Start" for call in sends) // 2
    assert [event["ph"] for event in events].count("s") == messages


@on(DEBIAN, OPEN_MPIS[1], long=[CONDA["3.4.3"], CONDA["5.0.2"], MVAPICH, OPEN_MPIS[0]])
@pytest.mark.parametrize("level", ["single", "multiple"])
def test_c_call_for_call(build, level):
    check_diary(build, "recorded/diary.c", level)


@on(DEBIAN, OPEN_MPIS[0], long=[OPEN_MPIS[1]])
@pytest.mark.parametrize("binding", ["F08", "USE_MPI", "MPIF_H"])
def test_fortran_call_for_call(build, binding, tmp_path):
    flags = ["-cpp", f"-D{binding}", "-ffree-line-length-none", "-w", "-O0"]
    check_diary(build, build.compile(RECORDED / "diary.f90", tmp_path / "diary", *flags))


@on(Build("conda-mpi4py"))
def test_python_call_for_call(build):
    check_diary(build, RECORDED / "diary.py", has_lines=False, wrapper=[build.prefix / "bin/python"])


def test_a_process_without_mpi_is_left_alone():
    assert printed("run", "--record", "--", "sh", "-c", "echo $LD_PRELOAD", env={"LD_PRELOAD": "libm.so.6"}) == (
        f"{RECORDER['LD_PRELOAD']}:libm.so.6\n"
    )
    assert re.findall(r"(lib\S+) =>", must("ldd", RECORDER["LD_PRELOAD"])) == ["libc.so.6"]


def test_the_recorders_definitions_do_not_show(tmp_path):
    """To a weak reference, to dlsym, to a library with a stand-in for MPI, or to AddressSanitizer."""
    sources = {
        "stub": "int MPI_Barrier(int comm) { return comm; }",
        "solver": "int MPI_Barrier(int); int solve(void) { return MPI_Barrier(7); }",
        "main": """#include <dlfcn.h>
            extern int MPI_Init(void*, void*) __attribute__((weak));
            int main(void) {
                int (*solve)(void) = dlsym(dlopen("./libsolver.so", RTLD_LAZY), "solve");
                return MPI_Init != 0 || dlsym(0, "MPI_Bcast_c") != 0 || solve() != 7;
            }""",
    }
    for name, flags in (
        ("stub", ["-shared"]),
        ("solver", ["-shared", "./libstub.so"]),
        ("main", ["-fsanitize=address"]),
    ):
        command = ["/usr/bin/gcc", "-O2", "-fPIC", "-o", f"lib{name}.so", "-xc", "-", "-xnone", *flags]
        must(*command, input=sources[name], cwd=tmp_path)
    printed("run", "--record", "--", "./libmain.so", cwd=tmp_path, env={"ASAN_OPTIONS": "detect_leaks=0"})


@pytest.mark.parametrize("scenario", ["callback", "looked_up", "refused"])
def test_a_detour_proves_no_deadlock(scenario, empty_cache):
    def look():
        document = report(job.pid, "--launcher", "false", confirm=0.2, env=empty_cache)
        assert not document["verdict"].endswith("deadlock"), document["findings"]
        return [call["name"] for rank in document["ranks"] for call in rank["calls"]]

    with Job(DEBIAN, "recorded/detours.c", scenario, ranks=3, env=RECORDER) as job:
        wait_until(lambda: look() == ["MPI_Reduce", "MPI_Recv"], "ranks 0 and 1 to wait")
        look()
        job.tell("go")
        assert job.process.wait(60) == 0, job.output


def test_a_tool_after_the_recorder_is_called_and_one_before_it_leaves_a_gap():
    tool = DEBIAN.shared_library("recorded/tool.c", "libtool.so")
    for order, is_whole in (([RECORDER["LD_PRELOAD"], tool], True), ([tool, RECORDER["LD_PRELOAD"]], False)):
        preload = ["env", "LD_PRELOAD=" + ":".join(map(str, order))]
        with Job(DEBIAN, "recorded/partings.c", "other_operator", wrapper=preload) as job:
            document = watched(
                job, ("deadlock", *(("collective_mismatch", [2]) if is_whole else ("wait_cycle", [0, 1, 2, 3])))
            )
            assert len(list(job.folder.glob("tool.*"))) == 4
        assert any("proves nothing" in note for note in document["notes"]) != is_whole


PARTINGS = {
    "skipped": (
        "rank 2 skipped collective 14 on MPI_COMM_WORLD\n"
        f"  rank 2 called MPI_Allreduce \\(MPI_SUM, 4 bytes\\) at {place_of('recorded/partings.c', 'the third')}\n"
        f"  ranks 0,1,3 called MPI_Allreduce .* at {place_of('recorded/partings.c', 'the second')}\n"
        "  rank 0 has made 3001 collective calls there since"
    ),
    "other_operator": r"rank 2 gave another operator in collective 7 on MPI_COMM_WORLD\n  rank 2 .*MPI_MAX",
    "empty_broadcast": r'rank 2 gave another root in collective 1 on "copy"\n  rank 2 called MPI_Bcast \(root 1',
    "smaller_size": r"rank 2 gave another size in collective 1 .*\n  rank 2 .* 4 bytes.*\n  ranks 0,1,3 .* 8 bytes",
    "other_communicator": r'rank 2 gave another communicator\n.*\n  rank 2 called MPI_Bcast .* on "copy", where no',
    "forgotten": "rank 2 parted from the rest before collective 2 on MPI_COMM_WORLD, the oldest on record",
}


# Its ranks yield the processor, without which thousands of collectives take long on few cores.
@on(OPEN_MPIS[1])
@pytest.mark.parametrize("scenario", PARTINGS)
def test_the_first_collective_at_which_ranks_parted(build, scenario):
    with Job(build, "recorded/partings.c", scenario, env=RECORDER) as job:
        text_with(job, r"\A.*\n\nCollective mismatch: " + PARTINGS[scenario])


def test_a_usual_call_is_not_taken_for_one_on_the_wrong_communicator():
    with Job(DEBIAN, "recorded/partings.c", "other_communicator_in_a_loop", env=RECORDER) as job:
        document = watched(job, ("deadlock", "collective_mismatch", [2, 3]))
    assert not any(" gave " in each["text"] for each in document["findings"])


def test_lines_that_differ_by_rank_are_no_mistake():
    with Job(DEBIAN, "recorded/partings.c", "rotating_root", env=RECORDER) as job:
        document = look_until(lambda: report(job.pid), lambda each: each["verdict"] == "likely_deadlock")
    assert not any("on record" in each["text"] or "called" in each["text"] for each in document["findings"])


@on(DEBIAN, OPEN_MPIS[1])
def test_who_holds_a_lock(build):
    with Job(build, "recorded/partings.c", "two_holders", env=RECORDER) as job:
        text_with(job, r"rank 1 waits in MPI_Win_\w+ .* for a window lock on rank 0, which rank 2 holds")


def test_history_is_folded_and_read_from_cores_snapshots_and_gdb():
    with Job(DEBIAN, "recorded/partings.c", "other_operator", env=RECORDER) as job:
        expected = ("likely_deadlock", "collective_mismatch", [2])
        live = look_until(lambda: report(job.pid, "--history", 128), lambda each: cause_or_verdict(each) == expected)
        text_with(
            job,
            r"Last calls of ranks 0-3\nCall .*\n"
            r"MPI_Allreduce +partings.c:\d+ +MPI_COMM_WORLD +4 B +MPI_SUM\n"
            r"MPI_Recv +partings.c:\d+ +MPI_COMM_WORLD +0-3 +0 +4 B +has not returned\n",
            words=["--history", 2],
        )
        in_gdb = document_in(gdb(f"mpi attach {job.pid}", "mpi why --format json --history 128")[1])
        assert cause(in_gdb) == expected
        assert [len(rank["history"][0]["calls"]) for rank in in_gdb["ranks"]] == [15] * 4
        for stored in snapshot_of(job, job.pid), job.cores():
            document = report(stored, "--history", 128)
            assert cause(document) == expected
            assert [rank["history"] for rank in document["ranks"]] == [rank["history"] for rank in live["ranks"]]
    with Job(DEBIAN, "planted", 1) as job:
        assert "No calls of ranks 0-3 are recorded" in printed(job.pid, "--history", 3)


@on(CONDA["5.0.2"])
def test_one_process_shows_the_envelope_of_a_shared_memory_send(build):
    with Job(build, "hangs", "wrong_communicator", env=RECORDER) as job:
        watched(job, expectation(job))
        document = document_in(gdb(f"attach {job.pids[0]}", "mpi queues --format json")[1])
    assert envelopes(communicator(document["ranks"][0], "reversed")["sends"]) == [(2, 1, 0, 4 << 20)]


def test_a_library_whose_queues_cannot_be_read_gets_a_proof(empty_cache):
    with Job(DEBIAN, "hangs", "wrong_tag", env=RECORDER) as job:
        look_until(
            lambda: report(job.pid, "--launcher", "false", confirm=0.2, env=empty_cache, under=without_perf_events()),
            lambda document: cause_or_verdict(document) == expectation(job),
        )


LEFT_OUT = {
    **dict.fromkeys(["rank_died", "stopped_rank", "poll_then_block"], "it needs a signal"),
    **dict.fromkeys(["alltoallv_counts", "one_sided_neighbours"], "counts by peer are not recorded"),
    "poll_between_naps": "it needs perf events",
    "detach_ring": "it does not hang there",
    "leak": "it takes minutes there",
    "leaders_tags": "the record does not say what MPI_Intercomm_create waits for",
    "persistent_not_started": "the start of a persistent collective is not recorded",
    "probe_all_parts": "a probed message counts as received",
}
IN_CI = ["wrong_tag", "receive_ring", "waitall_ring", "blocked_probe", "different_communicators", "skips_to_shift"]


@pytest.mark.every_build
@pytest.mark.parametrize(
    "scenario",
    [
        pytest.param(each, marks=[pytest.mark.long] * (each not in IN_CI))
        for each in SCENARIOS
        if not each.startswith(tuple(LEFT_OUT))
    ],
)
def test_verdicts_where_queues_are_hidden(scenario):
    with Job(HIDDEN.build, "hangs", scenario, env=HIDDEN.env) as job:
        expected = expectation(job)
        if scenario == "window_never_unlocked_beside_another":
            # Without the record, the slow rank may be the one that holds the lock.
            expected = ("likely_deadlock", "wait_cycle", [1, 2])

        def is_right(document):
            # Nothing shows that a send which is not synchronous cannot finish by itself.
            lacks_proof = scenario not in IN_CI and set(doubts(document)) == {"hidden_progress"}
            return cause_or_verdict(document) == (from_one_look(expected) if lacks_proof else expected)

        look_until(lambda: report(job.pid, confirm=0.2, under=without_perf_events()), is_right)


@pytest.mark.every_build
@pytest.mark.parametrize("seed", [20050, 20098, 20623])
def test_mistakes_where_queues_are_hidden(seed):
    """Beside a finished send of MPI_Sendrecv, beside a finished non-blocking collective, and in a communicator."""
    mistake = with_mistake(seed, HIDDEN)
    with hung(mistake, HIDDEN) as job:
        look_until(lambda: report(job.pid, confirm=0.05), mistake.is_found_by)
