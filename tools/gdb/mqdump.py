"""Adds the `mpi` commands to gdb: source this file.

It only lends gdb's memory, symbols, types and frames to libmqdump-gdb.so, which drives the plug-in.
"""

import contextlib
import ctypes
import functools
import json
import re
import sys
from pathlib import Path
from typing import Iterator, List, Optional, Tuple, Union

import gdb

sys.path.append(str(Path(__file__).resolve().parent))
import mqdump_answers as answers  # noqa: E402


class Bridge:
    """No exception may leave a callback: ctypes would print it and carry on."""

    def __init__(self) -> None:
        self.library = ctypes.PyDLL(str(answers.PREFIX / "lib/mqdump/libmqdump-gdb.so"))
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
            answers.enter(inferior)
            ctypes.memmove(out, bytes(gdb.selected_inferior().read_memory(address, size)), size)
        except BaseException as error:  # noqa: BLE001
            self.interrupted |= isinstance(error, KeyboardInterrupt)
            return 0
        return 1

    def ask(self, text: bytes) -> int:
        try:
            question = json.loads(text)
            if "inferior" in question:
                answers.enter(question["inferior"])
            reply = json.dumps({"result": answers.ANSWERS[question["what"]](question)}, ensure_ascii=False)
        except BaseException as error:  # noqa: BLE001
            self.interrupted |= isinstance(error, KeyboardInterrupt)
            reply = json.dumps({"error": str(error)}, ensure_ascii=False)
        self.answer = ctypes.create_string_buffer(reply.encode(errors="replace"))
        return ctypes.addressof(self.answer)

    def run(self, command: str, words: List[str]) -> Union[str, int]:
        if self.outdated:
            self.outdated = False
            answers.mappings.cache_clear()
            self.run("forget", [])
        request = json.dumps({"command": command, "words": words}).encode()
        with answers.borrowed_gdb():
            reply = json.loads(self.library.mqdump_gdb_run(*self.callbacks, request))
        if self.interrupted:
            self.interrupted, self.outdated = False, True
            raise gdb.GdbError("Interrupted.")
        if "error" in reply:
            raise gdb.GdbError(reply["error"])
        result: Union[str, int] = reply["result"]
        return result


@functools.lru_cache(maxsize=None)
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
    options: Tuple[str, ...] = ()

    def __init__(self) -> None:
        super().__init__(f"mpi {self.name}", gdb.COMMAND_STATUS)

    def invoke(self, argument: str, _from_tty: bool) -> None:
        with as_gdb_error():
            self.perform(gdb.string_to_argv(argument))

    def perform(self, words: List[str]) -> None:
        text = str(bridge().run(self.name, words))
        charset = re.findall(r"([\w.-]+)\"", answers.capture("show host-charset"))[-1]
        gdb.write(text.encode(charset, "backslashreplace").decode(charset))

    def choices(self, previous: str) -> List[str]:
        if previous == "--format":
            return ["dot", "json", "text"]
        if previous == "--comm":
            names = str(bridge().run("communicators", [])).splitlines()
            return [re.sub(r"""([ '"\\])""", r"\\\1", name) for name in names]
        return list(self.options)

    def complete(self, text: str, word: Optional[str]) -> List[str]:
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

    def perform(self, words: List[str]) -> None:
        gdb.execute(f"inferior {bridge().run('rank', words)}")

    def choices(self, _previous: str) -> List[str]:
        return str(bridge().run("ranks", [])).splitlines()


class Attach(Subcommand):
    """Attach to every rank of a job on this host, each as an inferior.
    Usage: mpi attach [PID]

    PID is the launcher's. Without it, this is your one MPI job."""

    name = "attach"

    def perform(self, words: List[str]) -> None:
        if len(words) > 1 or not all(word.isdigit() for word in words):
            raise gdb.GdbError("give the pid of the launcher, or nothing")
        pids = [int(line) for line in answers.run_mqdump("ranks", *words).split()]
        for pid in pids:
            if all(each.pid != pid for each in gdb.inferiors()):
                if gdb.selected_inferior().pid != 0:
                    answers.quietly("add-inferior -no-connection" if answers.RELEASE >= 10 else "add-inferior")
                    answers.quietly(f"inferior {max(each.num for each in gdb.inferiors())}")
                answers.quietly(f"attach {pid}")
        answers.enter(next(each.num for each in gdb.inferiors() if each.pid == pids[0]))
        gdb.write(f"Attached to {len(pids)} ranks. 'set schedule-multiple on' makes 'continue' resume them all.\n")

    def choices(self, _previous: str) -> List[str]:
        return answers.run_mqdump("jobs").split()


class Mpi(gdb.Command):
    """Look into an MPI job: its message queues, its stacks, and why it is stuck.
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
