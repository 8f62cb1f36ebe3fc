"""Judges what the emulated machine has printed. tests/aarch64/run starts both."""

import json
import re
from pathlib import Path
from typing import Any

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[1]


def shown(name: str) -> str:
    console = (ROOT / "build-aarch64/console.log").read_text(errors="replace")
    return "".join(re.findall(rf"^{name}\| (.*\n)", console, re.MULTILINE))


def lines_of(*marks: str) -> list[int]:
    """The lines of stacks.c that end in these comments."""
    source = (HERE / "stacks.c").read_text()
    return [source.count("\n", 0, source.index(f"/* {mark} */")) + 1 for mark in marks]


def rank_0(target: str) -> Any:
    return json.loads(shown(target))["ranks"][0]


def test_the_probe_learns_a_layout() -> None:
    assert shown("learn status") == "0\n"
    assert shown("learn").endswith(".layout\n")


def test_the_readmes_job_gets_the_readmes_report() -> None:
    readme = (ROOT / "README.md").read_text()
    assert shown("halo") == readme.split("$ mqdump\n")[1].split("```")[0]
    assert shown("halo status") == "1\n"


def test_a_deadlock_is_proved_beside_other_threads() -> None:
    report = json.loads(shown("live"))
    assert (report["verdict"], report["findings"][0]["kind"]) == ("deadlock", "wait_cycle")


@pytest.mark.parametrize("target", ["live", "core"])
def test_arguments_of_the_blocked_call(target: str) -> None:
    (call,) = rank_0(target)["calls"]
    assert (call["name"], call["peer"], call["tag"]) == ("MPI_Recv", 1, 5)


@pytest.mark.parametrize("target", ["live", "core"])
@pytest.mark.parametrize(
    "marks",
    [
        ("in MPI", "in main"),
        ("in a stub", "on the way", "at the start"),
        ("in epoll", "on the way", "at the start"),
        ("in a leaf", "above a leaf", "on the way", "at the start"),
        ("in the handler", "in the vDSO", "on the way", "at the start"),
    ],
    ids=lambda marks: marks[0],
)
def test_signed_stacks_are_whole(target: str, marks: tuple[str, ...]) -> None:
    stacks = {
        tuple(frame["line"] for frame in stack["frames"] if frame["module"] == "stacks" and frame["line"]): stack
        for stack in rank_0(target)["stacks"]
    }
    assert tuple(lines_of(*marks)) in stacks
    assert all(frame["module"] for frame in stacks[tuple(lines_of(*marks))]["frames"])


def test_looks_cut_no_system_call_short() -> None:
    assert shown("look status") == "0\n" * 6
    assert shown("system calls status") == "0\n"
