"""Adds the `mpi` commands to gdb: source this file.

It only lends gdb's memory, symbols, types and frames to libmqdump-gdb.so, which drives the plug-in.
"""

from __future__ import annotations

import collections
import contextlib
import ctypes
import functools
import json
import os
import re
import subprocess
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gdb

PREFIX = Path(__file__).resolve().parents[3]
FRAMES_AT_EACH_END = 512
MOST_FRAMES = 100_000
Question = dict[str, Any]


def run_mqdump(*words: str, settings: dict[str, str] | None = None) -> str:
    """Returns what the command prints, and shows its progress."""
    command = [str(PREFIX / "bin/mqdump"), *words]
    done = subprocess.run(
        command, env={**os.environ, **(settings or {})}, capture_output=True, text=True, errors="replace", check=False
    )
    if done.returncode != 0:
        raise gdb.GdbError(done.stderr.strip().rpartition("mqdump: ")[2])
    gdb.write(done.stderr, gdb.STDERR)
    return done.stdout


def decoded(get: Callable[[], str | None]) -> str:
    """gdb will not hand over a file name that does not fit its character set, but its exception has the bytes."""
    try:
        return get() or ""
    except UnicodeDecodeError as error:
        return error.object.decode(errors="surrogateescape")


def capture(command: str) -> str:
    return decoded(lambda: gdb.execute(command, to_string=True))


def library_at(address: int) -> str:
    return decoded(lambda: gdb.solib_name(address))


def enter(number: int) -> None:
    """gdb answers about the selected inferior only."""
    if gdb.selected_inferior().num != number:
        next(each for each in gdb.inferiors() if each.num == number).threads()[-1].switch()


def selected_frame() -> gdb.Frame | None:
    try:
        return gdb.selected_frame()
    except gdb.error:
        return None


def quietly(command: str) -> None:
    capture(f"with suppress-cli-notifications on -- {command}")


@contextlib.contextmanager
def borrowed_gdb() -> Iterator[None]:
    """Looks things up as C whatever the frame's language, and gives the user's selection back."""
    inferior, thread, frame = gdb.selected_inferior(), gdb.selected_thread(), selected_frame()
    language = gdb.parameter("language")
    capture("set language c")
    try:
        yield
    finally:
        if thread and thread.is_valid():
            thread.switch()
        elif gdb.selected_inferior() != inferior:
            quietly(f"inferior {inferior.num}")
        if frame and frame.is_valid():
            frame.select()
        capture(f"set language {language}")


def connection_type(inferior: gdb.Inferior) -> str:
    connection = getattr(inferior, "connection", None)  # missing from the type stubs
    return str(connection.type) if connection else ""


def program_of(inferior: gdb.Inferior) -> str:
    return decoded(lambda: inferior.progspace.filename)


def list_inferiors(question: Question) -> list[Question]:
    chosen = [each for each in (gdb.inferiors() if question["all"] else [gdb.selected_inferior()]) if each.threads()]
    running = [thread for each in chosen for thread in each.threads() if thread.is_running()]
    # While gdb tests a breakpoint's condition, it calls every thread running, yet the one that was hit has a frame.
    if running and not (gdb.selected_thread() in running and selected_frame()):
        raise gdb.GdbError("a process is running; use 'interrupt -a' first")
    return [
        {
            "number": each.num,
            "pid": each.pid,
            "host": os.uname().nodename if connection_type(each) == "native" else "",
            "program": Path(program_of(each)).name,
            "path": program_of(each),
        }
        for each in chosen
    ]


def describe_machine(_: Question) -> Question:
    return {"pointer_size": gdb.lookup_type("char").pointer().sizeof, "big_endian": "big" in capture("show endian")}


def find_symbol(question: Question) -> int | None:
    try:
        return int(gdb.parse_and_eval(f"(unsigned long long) &'{question['name']}'"))
    except gdb.error:
        return None


def find_type(name: str) -> gdb.Type | None:
    for spelling in (name, f"struct {name}", f"union {name}"):
        with contextlib.suppress(gdb.error):
            return gdb.lookup_type(spelling).strip_typedefs()
    return None


def size_of(question: Question) -> int | None:
    found = find_type(question["type"])
    return None if found is None else found.sizeof or None


def offset_of(question: Question) -> int | None:
    found = find_type(question["type"])
    for member in [] if found is None else found.fields():
        if member.name == question["member"] and member.bitpos is not None and not member.bitsize:
            return member.bitpos // 8
    return None


def register(frame: gdb.Frame, name: str) -> int | None:
    try:
        return int(frame.read_register(name)) % 2**64
    except (gdb.error, ValueError):
        return None


def real_frames() -> Iterator[gdb.Frame]:
    frame: gdb.Frame | None = gdb.newest_frame()
    with contextlib.suppress(gdb.error):
        for _ in range(MOST_FRAMES):
            if frame is None:
                return
            if frame.type() not in (gdb.INLINE_FRAME, gdb.TAILCALL_FRAME):
                yield frame
            frame = frame.older()


def unwind(registers: list[str]) -> list[Question]:
    """Of a very deep stack, only the two ends."""
    innermost: list[Question] = []
    outermost: collections.deque[Question] = collections.deque(maxlen=FRAMES_AT_EACH_END)
    was_trampoline = False
    for frame in real_frames():
        is_trampoline = frame.type() == gdb.SIGTRAMP_FRAME
        if len(outermost) == FRAMES_AT_EACH_END:
            innermost[-1]["omitted"] += 1
        (innermost if len(innermost) < FRAMES_AT_EACH_END else outermost).append(
            {
                "pc": int(frame.pc()),
                "registers": [register(frame, name) for name in registers],
                "is_exact": is_trampoline or was_trampoline,
                "omitted": 0,
            }
        )
        was_trampoline = is_trampoline
    return [*innermost, *outermost]


def list_threads(question: Question) -> list[Question]:
    threads = []
    for thread in sorted(gdb.selected_inferior().threads(), key=lambda each: each.num):
        thread.switch()
        threads.append({"id": thread.ptid[1] or thread.ptid[0], "frames": unwind(["sp", *question["registers"]])})
    return threads


def anonymous_memory(_: Question) -> list[tuple[int, int]]:
    rows = re.findall(r"^ *(0x\w+) +(0x\w+) +0x\w+ +0x0(?: +rw-p)? *$", capture("info proc mappings"), re.MULTILINE)
    # A core lists only the mappings that show a file, but has a section for each of the others.
    rows += re.findall(r"^\s*(0x\w+) - (0x\w+) is load", capture("info target"), re.MULTILINE)
    return [(int(start, 16), int(end, 16)) for start, end in rows]


def is_inlined(inner: gdb.Block, outer: gdb.Block) -> bool:
    """A nested function has a parent too, but its code starts with a symbol of its own."""
    return outer.start == inner.start or " + " in capture(f"info symbol {inner.start:#x}")


def source_lines(address: int) -> list[Question]:
    """One for each call that is inlined there, innermost first, and one for the function."""

    def line_in(symtab: gdb.Symtab | None, line: int) -> Question:
        return {"file": decoded(lambda: symtab.filename if symtab else ""), "line": line}

    place = gdb.find_pc_line(address)
    lines = [line_in(place.symtab, place.line)]
    block = gdb.block_for_pc(address) if place.symtab else None
    functions = []
    while block is not None and not block.is_static:
        functions += [block] if block.function else []
        block = block.superblock
    # The symbol of an inlined function is at its call.
    for index, inner in enumerate(functions[:-1]):
        if inner.function is None or not is_inlined(inner, functions[index + 1]):
            break
        lines[-1].update(function=inner.function.linkage_name, is_inlined=True)
        lines.append(line_in(inner.function.symtab, inner.function.line))
    return lines


@functools.cache
def mappings(_inferior: int) -> list[tuple[int, int, str]]:
    with contextlib.suppress(gdb.error):
        rows = re.findall(r"^ *(0x\w+) +(0x\w+) .*? ([/[].*)$", capture("info proc mappings"), re.MULTILINE)
        return [(int(start, 16), int(end, 16), path) for start, end, path in rows]
    return []


def describe_frame(question: Question) -> Question:
    address = question["address"]
    ranges = mappings(question["inferior"])
    mapped = next((path for start, end, path in ranges if start <= address < end), "")
    library = library_at(address) or (mapped if mapped.startswith("[") else "")
    symbol = re.match(r"(.*?)( \+ \d+)? in section ", capture(f"info symbol {address:#x}"))
    program = program_of(gdb.selected_inferior())
    offset = address - min((start for start, _, path in ranges if path == mapped), default=0)
    frames = [{**line, "module": Path(library or program).name, "offset": offset} for line in source_lines(address)]
    frames[-1]["function"] = symbol[1].partition("@")[0] if symbol else ""
    return {
        "frames": frames,
        "path": (library or program).removeprefix("target:"),
        "is_program": (not library and symbol is not None) or mapped == program,
    }


def build_id_at(question: Question) -> list[int]:
    with contextlib.suppress(ValueError):
        library = gdb.lookup_objfile(library_at(question["address"]))
        return list(bytes.fromhex((library and library.build_id) or ""))
    return []


def check_licence(_: Question) -> None:
    """Raises for a library that must not be read, even with a layout at hand."""
    address = find_symbol({"name": "PMPI_Init"})
    library = library_at(address) if address else ""
    inferior = gdb.selected_inferior()
    if library:
        root = f"/proc/{inferior.pid}/root" if connection_type(inferior) == "native" else ""
        path = root + library.removeprefix("target:") if library.startswith("target:") else library
        run_mqdump("learn", "--check-licence", "--library", path)


def find_layout(question: Question) -> str:
    inferior = gdb.selected_inferior()
    if connection_type(inferior) == "native":
        # This fails where only gdb itself may read the process.
        with contextlib.suppress(gdb.GdbError):
            return run_mqdump("learn", str(inferior.pid), "-o", "-")
    library = library_at(question["anchor"])
    if not library:
        raise gdb.GdbError("MPICH is linked statically, so it can be read only with its debug information")
    path = library.removeprefix("target:")
    return run_mqdump("learn", "--if-trusted", "--library", path, "-o", "-", settings=question["settings"])


ANSWERS: dict[str, Callable[[Question], object]] = {
    "inferiors": list_inferiors,
    "machine": describe_machine,
    "symbol": find_symbol,
    "size": size_of,
    "offset": offset_of,
    "threads": list_threads,
    "frame": describe_frame,
    "anonymous": anonymous_memory,
    "build_id": build_id_at,
    "licence": check_licence,
    "layout": find_layout,
}


class Bridge:
    """No exception may leave a callback: ctypes would print it and carry on."""

    def __init__(self) -> None:
        self.library = ctypes.PyDLL(str(PREFIX / "lib/mqdump/libmqdump-gdb.so"))
        self.library.mqdump_gdb_run.restype = ctypes.c_char_p
        read_type = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_uint64, ctypes.c_size_t, ctypes.c_void_p)
        self.callbacks = read_type(self.read), ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)(self.ask)
        self.answer = ctypes.create_string_buffer(0)
        self.outdated = False
        self.interrupted = False
        gdb.events.new_objfile.connect(self.forget)
        gdb.events.exited.connect(self.forget)

    def forget(self, _event: object) -> None:
        self.outdated = True

    def read(self, inferior: int, address: int, size: int, out: int) -> int:
        try:
            enter(inferior)
            ctypes.memmove(out, bytes(gdb.selected_inferior().read_memory(address, size)), size)
        except BaseException as error:  # noqa: BLE001
            self.interrupted |= isinstance(error, KeyboardInterrupt)
            return 0
        return 1

    def ask(self, text: bytes) -> int:
        try:
            question = json.loads(text)
            if "inferior" in question:
                enter(question["inferior"])
            reply = json.dumps({"result": ANSWERS[question["what"]](question)}, ensure_ascii=False)
        except BaseException as error:  # noqa: BLE001
            self.interrupted |= isinstance(error, KeyboardInterrupt)
            reply = json.dumps({"error": str(error)}, ensure_ascii=False)
        self.answer = ctypes.create_string_buffer(reply.encode(errors="replace"))
        return ctypes.addressof(self.answer)

    def run(self, command: str, words: list[str]) -> str | int:
        if self.outdated:
            self.outdated = False
            mappings.cache_clear()
            self.run("forget", [])
        request = json.dumps({"command": command, "words": words}).encode()
        with borrowed_gdb():
            reply = json.loads(self.library.mqdump_gdb_run(*self.callbacks, request))
        if self.interrupted:
            self.interrupted, self.outdated = False, True
            raise gdb.GdbError("Interrupted.")
        if "error" in reply:
            raise gdb.GdbError(reply["error"])
        result: str | int = reply["result"]
        return result


@functools.cache
def bridge() -> Bridge:
    return Bridge()


@contextlib.contextmanager
def as_gdb_error() -> Iterator[None]:
    try:
        yield
    except (gdb.error, OSError, ValueError) as error:
        raise gdb.GdbError(str(error)) from None


class Subcommand(gdb.Command):
    name = ""
    options: tuple[str, ...] = ()

    def __init__(self) -> None:
        super().__init__(f"mpi {self.name}", gdb.COMMAND_STATUS)

    def invoke(self, argument: str, _from_tty: bool) -> None:
        with as_gdb_error():
            self.perform(gdb.string_to_argv(argument))

    def perform(self, words: list[str]) -> None:
        text = str(bridge().run(self.name, words))
        gdb.write(text.encode(gdb.host_charset(), "backslashreplace").decode(gdb.host_charset()))

    def choices(self, previous: str) -> list[str]:
        if previous == "--format":
            return ["dot", "json", "text"]
        if previous == "--comm":
            names = str(bridge().run("communicators", [])).splitlines()
            return [re.sub(r"""([ '"\\])""", r"\\\1", name) for name in names]
        return list(self.options)

    def complete(self, text: str, word: str | None) -> list[str]:
        # gdb may take a dash to end a word, and then wants only the rest of each choice.
        previous, typed = ["", *re.split(r"(?<!\\) +", text)][-2:]
        with contextlib.suppress(gdb.GdbError, gdb.error, OSError):
            return [each[len(typed) - len(word or "") :] for each in self.choices(previous) if each.startswith(typed)]
        return []


class Comms(Subcommand):
    """List the communicators of the current rank, with their members and queue depths.
    Usage: mpi comms [--all-ranks] [--ranks LIST] [--comm NAME]"""

    name = "comms"
    options = ("--all-ranks", "--comm", "--ranks")


class Queues(Subcommand):
    """Show the pending sends, receives and unexpected messages of the current rank.
    Usage: mpi queues [--all-ranks] [--ranks LIST] [--comm NAME] [--tag N] [--all] [--stacks] [--format text|json|dot]

    --all-ranks covers every inferior, and --all folds nothing."""

    name = "queues"
    options = ("--all", "--all-ranks", "--comm", "--format", "--ranks", "--stacks", "--tag")


class Why(Subcommand):
    """Say why the job is stuck, from the stacks and queues of every inferior.
    Usage: mpi why [--ranks LIST] [--comm NAME] [--tag N] [--all] [--stacks] [--history N] [--format text|json|dot]

    A stopped job gives only one look, so the strongest verdict is "likely deadlock"."""

    name = "why"
    options = ("--all", "--comm", "--format", "--history", "--ranks", "--stacks", "--tag")


class Backtrace(Subcommand):
    """Show the stacks of every inferior, with identical ones merged.
    Usage: mpi bt [--ranks LIST] [--all]

    --all adds the frames inside MPI, and the threads of its transports."""

    name = "bt"
    options = ("--all", "--ranks")


class Rank(Subcommand):
    """Switch to the inferior that is this rank of MPI_COMM_WORLD.
    Usage: mpi rank N"""

    name = "rank"

    def perform(self, words: list[str]) -> None:
        gdb.execute(f"inferior {bridge().run('rank', words)}")

    def choices(self, _previous: str) -> list[str]:
        return str(bridge().run("ranks", [])).splitlines()


class Attach(Subcommand):
    """Attach to every rank of a job on this host, each as an inferior.
    Usage: mpi attach [PID]

    PID is the launcher's. Without it, this is your one MPI job."""

    name = "attach"

    def perform(self, words: list[str]) -> None:
        if len(words) > 1 or not all(word.isdigit() for word in words):
            raise gdb.GdbError("give the pid of the launcher, or nothing")
        pids = [int(line) for line in run_mqdump("ranks", *words).split()]
        for pid in pids:
            if all(each.pid != pid for each in gdb.inferiors()):
                if gdb.selected_inferior().pid != 0:
                    quietly("add-inferior -no-connection")
                    quietly(f"inferior {max(each.num for each in gdb.inferiors())}")
                quietly(f"attach {pid}")
        enter(next(each.num for each in gdb.inferiors() if each.pid == pids[0]))
        gdb.write(f"Attached to {len(pids)} ranks. 'set schedule-multiple on' makes 'continue' resume them all.\n")

    def choices(self, _previous: str) -> list[str]:
        return run_mqdump("jobs").split()


class Mpi(gdb.Command):
    """Look into an MPICH job: its message queues, its stacks, and why it is stuck.
    See also "help function mpi_depth"."""

    def __init__(self) -> None:
        super().__init__("mpi", gdb.COMMAND_STATUS, gdb.COMPLETE_NONE, prefix=True)

    def invoke(self, argument: str, _from_tty: bool) -> None:
        if argument:
            raise gdb.GdbError(f"there is no command 'mpi {argument}'; see 'help mpi'")
        gdb.execute("help mpi")


def text_of(value: gdb.Value) -> str:
    if value.type.code == gdb.TYPE_CODE_STRING:  # Fortran's, which gdb will read only as an array
        value = value.cast(value.type.target().array(value.type.sizeof - 1))
    return value.string()


class Depth(gdb.Function):
    """The number of operations in one of the current rank's queues.
    Usage: $mpi_depth("sends" | "receives" | "unexpected" [, "COMMUNICATOR"])

    For example: break step if $mpi_depth("unexpected") > 100
    In a Fortran frame, use single quotes."""

    def __init__(self) -> None:
        super().__init__("mpi_depth")

    def invoke(self, *arguments: gdb.Value) -> int:
        with as_gdb_error():
            return int(bridge().run("depth", [text_of(each) for each in arguments]))


for registered in (Mpi, Comms, Queues, Why, Backtrace, Rank, Attach, Depth):
    registered()
