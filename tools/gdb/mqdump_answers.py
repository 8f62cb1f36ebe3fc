"""Answers what libmqdump-gdb.so asks of gdb: symbols, types, threads and frames.

Like mqdump.py, it must run on Python 3.6, which the gdb of RHEL 8 has.
"""

import collections
import contextlib
import functools
import os
import re
import subprocess
from pathlib import Path
from typing import Any, Callable, Deque, Dict, Iterator, List, Optional, Tuple

import gdb

PREFIX = Path(__file__).resolve().parents[3]
RELEASE = int(re.findall(r"(\d+)\.\d", gdb.VERSION)[0])  # type: ignore[attr-defined]
FRAMES_AT_EACH_END = 512
MOST_FRAMES = 100_000
Question = Dict[str, Any]


def run_mqdump(*words: str, settings: Optional[Dict[str, str]] = None) -> str:
    """Returns what the command prints, and shows its progress."""
    command = [str(PREFIX / "bin/mqdump"), *words]
    env = {**os.environ, **(settings or {})}
    done = subprocess.run(  # noqa: UP022
        command,
        env=env,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    if done.returncode != 0:
        raise gdb.GdbError(done.stderr.strip().rpartition("mqdump: ")[2])
    gdb.write(done.stderr, gdb.STDERR)
    return done.stdout


def decoded(get: Callable[[], Optional[str]]) -> str:
    """gdb will not hand over a file name that does not fit its character set, but its exception has the bytes."""
    try:
        return get() or ""
    except UnicodeDecodeError as error:
        return error.object.decode(errors="surrogateescape")


def capture(command: str) -> str:
    return decoded(lambda: gdb.execute(command, to_string=True))


def library_at(address: int) -> str:
    return decoded(lambda: gdb.solib_name(address))


def local_path(library: str) -> str:
    return re.sub("^target:", "", library)


def enter(number: int) -> None:
    """gdb answers about the selected inferior only."""
    if gdb.selected_inferior().num != number:
        next(each for each in gdb.inferiors() if each.num == number).threads()[-1].switch()


def selected_frame() -> Optional[gdb.Frame]:
    try:
        return gdb.selected_frame()
    except gdb.error:
        return None


def quietly(command: str) -> None:
    capture(f"with suppress-cli-notifications on -- {command}" if RELEASE >= 12 else command)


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


def is_native(inferior: gdb.Inferior) -> bool:
    """Older releases of gdb do not tell Python how an inferior is connected."""
    enter(inferior.num)
    return "(Native process)" in capture("maintenance print target-stack")


def program_of(inferior: gdb.Inferior) -> str:
    enter(inferior.num)
    return decoded(lambda: getattr(gdb.current_progspace(), "filename", None))


def list_inferiors(question: Question) -> List[Question]:
    chosen = [each for each in (gdb.inferiors() if question["all"] else [gdb.selected_inferior()]) if each.threads()]
    running = [thread for each in chosen for thread in each.threads() if thread.is_running()]
    # While gdb tests a breakpoint's condition, it calls every thread running, yet the one that was hit has a frame.
    if running and not (gdb.selected_thread() in running and selected_frame()):
        raise gdb.GdbError("a process is running; use 'interrupt -a' first")
    return [
        {
            "number": each.num,
            "pid": each.pid,
            "host": os.uname().nodename if is_native(each) else "",
            "program": Path(program_of(each)).name,
            "path": program_of(each),
        }
        for each in chosen
    ]


def describe_machine(_: Question) -> Question:
    return {"pointer_size": gdb.lookup_type("char").pointer().sizeof, "big_endian": "big" in capture("show endian")}


def find_symbol(question: Question) -> Optional[int]:
    try:
        return int(gdb.parse_and_eval(f"(unsigned long long) &'{question['name']}'"))
    except gdb.error:
        return None


def find_type(name: str) -> Optional[gdb.Type]:
    for spelling in (name, f"struct {name}", f"union {name}"):
        with contextlib.suppress(gdb.error):
            return gdb.lookup_type(spelling).strip_typedefs()
    return None


def size_of(question: Question) -> Optional[int]:
    found = find_type(question["type"])
    return None if found is None else found.sizeof or None


def offset_of(question: Question) -> Optional[int]:
    found = find_type(question["type"])
    for member in [] if found is None else found.fields():
        if member.name == question["member"] and member.bitpos is not None and not member.bitsize:
            return member.bitpos // 8
    return None


def register(frame: gdb.Frame, name: str) -> Optional[int]:
    try:
        return int(frame.read_register(name)) % 2**64
    except (gdb.error, ValueError):
        return None


def real_frames() -> Iterator[gdb.Frame]:
    frame: Optional[gdb.Frame] = gdb.newest_frame()
    with contextlib.suppress(gdb.error):
        for _ in range(MOST_FRAMES):
            if frame is None:
                return
            if frame.type() not in (gdb.INLINE_FRAME, gdb.TAILCALL_FRAME):
                yield frame
            frame = frame.older()


def unwind(registers: List[str]) -> List[Question]:
    """Of a very deep stack, only the two ends."""
    innermost: List[Question] = []
    outermost: Deque[Question] = collections.deque(maxlen=FRAMES_AT_EACH_END)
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


def list_threads(question: Question) -> List[Question]:
    threads = []
    for thread in sorted(gdb.selected_inferior().threads(), key=lambda each: each.num):
        thread.switch()
        threads.append({"id": thread.ptid[1] or thread.ptid[0], "frames": unwind(["sp", *question["registers"]])})
    return threads


def anonymous_memory(_: Question) -> List[Tuple[int, int]]:
    rows = re.findall(r"^ *(0x\w+) +(0x\w+) +0x\w+ +0x0(?: +rw-p)? *$", capture("info proc mappings"), re.MULTILINE)
    # A core lists only the mappings that show a file, but has a section for each of the others.
    rows += re.findall(r"^\s*(0x\w+) - (0x\w+) is load", capture("info target"), re.MULTILINE)
    return [(int(start, 16), int(end, 16)) for start, end in rows]


def is_inlined(inner: gdb.Block, outer: gdb.Block) -> bool:
    """A nested function has a parent too, but its code starts with a symbol of its own."""
    return outer.start == inner.start or " + " in capture(f"info symbol {inner.start:#x}")


def source_lines(address: int) -> List[Question]:
    """One for each call that is inlined there, innermost first, and one for the function."""

    def line_in(symtab: Optional[gdb.Symtab], line: int) -> Question:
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


@functools.lru_cache(maxsize=None)
def mappings(_inferior: int) -> List[Tuple[int, int, str]]:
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
        "path": local_path(library or program),
        "is_program": (not library and symbol is not None) or mapped == program,
    }


def build_id_at(question: Question) -> List[int]:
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
        root = f"/proc/{inferior.pid}/root" if is_native(inferior) else ""
        path = root + local_path(library) if library.startswith("target:") else library
        run_mqdump("learn", "--check-licence", "--library", path)


def find_layout(question: Question) -> str:
    inferior = gdb.selected_inferior()
    if is_native(inferior):
        # This fails where only gdb itself may read the process.
        with contextlib.suppress(gdb.GdbError):
            return run_mqdump("learn", str(inferior.pid), "-o", "-")
    library = library_at(question["anchor"])
    if not library:
        raise gdb.GdbError("MPICH is linked statically, so it can be read only with its debug information")
    path = local_path(library)
    return run_mqdump("learn", "--if-trusted", "--library", path, "-o", "-", settings=question["settings"])


ANSWERS: Dict[str, Callable[[Question], object]] = {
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
