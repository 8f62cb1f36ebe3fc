"""The transports and machines on which correct programs are tried, and looking at a job there."""

import json
import os
import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import pytest
from builds import CONDA, DEBIAN, MVAPICH, OPEN_MPIS, STANDARD_ABI, Build, whole_machine
from jobs import PREFIX, mqdump, run, without_perf_events

Report = dict[str, Any]


@dataclass(frozen=True)
class Transport:
    name: str
    build: Build
    env: dict[str, str] = field(default_factory=dict, compare=False)
    launch: tuple[str, ...] = ()
    is_long: bool = False

    def is_like(self, other: "Transport") -> bool:
        """Whether it is that one, with or without the recorder."""
        return self.name.removesuffix("-recorded") == other.name

    @property
    def marks(self) -> list[pytest.MarkDecorator]:
        return [pytest.mark.every_build] * (self.build != DEBIAN) + [pytest.mark.long] * self.is_long


LIBFABRIC = {"MPIR_CVAR_NOLOCAL": "1", "MPIR_CVAR_CH4_NETMOD": "ofi"}
# Gives each rank a TCP socket to the launcher, whose silence says nothing about MPI's traffic.
IDLE_SOCKET = ("-pmi-port",)
UCX = Transport("ucx", DEBIAN)
CH3 = Transport("ch3", CONDA["4.0.3"])
CH4 = Transport("ch4", CONDA["5.0.2"])
TCP = Transport("tcp", CONDA["4.3.2"], {**LIBFABRIC, "FI_PROVIDER": "tcp"})
UDP = Transport("udp", CONDA["4.3.2"], {**LIBFABRIC, "FI_PROVIDER": "udp;ofi_rxd", "FI_UDP_IFACE": "lo"}, IDLE_SOCKET)
OB1 = Transport("ob1-4.1", OPEN_MPIS[0])
NEWER_OB1 = Transport("ob1-5.0", OPEN_MPIS[1], is_long=True)
OPEN_MPI_UCX = Transport(
    "open-mpi-ucx",
    OPEN_MPIS[1],
    {"OMPI_MCA_pml": "ucx", "OMPI_MCA_pml_ucx_tls": "any", "OMPI_MCA_pml_ucx_devices": "any"},
    is_long=True,
)
RXM = Transport("rxm", CONDA["4.3.2"], {**LIBFABRIC, "FI_PROVIDER": "tcp;ofi_rxm"}, is_long=True)
OWN_CHANNEL = Transport("mvapich", MVAPICH, is_long=True)
CH4_ABI = Transport("standard-abi", STANDARD_ABI, is_long=True)
MPICH_TRANSPORTS = [UCX, CH3, CH4, TCP, UDP]
TRANSPORTS = [*MPICH_TRANSPORTS, OB1, NEWER_OB1, OPEN_MPI_UCX, RXM, OWN_CHANNEL, CH4_ABI]
RECORDER = {"LD_PRELOAD": str(PREFIX / "lib/mqdump/libmqdump-record.so")}


def recorded(transport: Transport, is_long: bool = False) -> Transport:
    return replace(transport, name=f"{transport.name}-recorded", env={**transport.env, **RECORDER}, is_long=is_long)


TRANSPORTS += [recorded(UCX, is_long=True), recorded(UDP), recorded(OB1, is_long=True)]


@dataclass(frozen=True)
class Machine:
    cores: int
    has_perf_events: bool

    @property
    def name(self) -> str:
        return f"{self.cores}core-{'perf' if self.has_perf_events else 'noperf'}"

    @property
    def marks(self) -> list[pytest.MarkDecorator]:
        return [whole_machine] if self.cores > 1 else []

    def prefix(self, first_core: int = 0) -> list[object]:
        """Words that put a command on this machine."""
        allowed = sorted(os.sched_getaffinity(0))
        cores = ",".join(str(allowed[(first_core + each) % len(allowed)]) for each in range(self.cores))
        return ["taskset", "-c", cores, *([] if self.has_perf_events else without_perf_events())]


MACHINES = [Machine(2, True), Machine(1, False), Machine(2, False), Machine(1, True)]


def confirmed_report(pid: int, machine: Machine) -> Report | None:
    """None if the job could not be read, as when it is ending."""
    done = mqdump(pid, "--format", "json", "--confirm", "0.1", under=machine.prefix())
    return None if done.returncode == 2 else json.loads(done.stdout)


def ranks_in_mpi(report: Report) -> int:
    return sum(bool(rank["calls"]) for rank in report["ranks"])


def findings(report: Report) -> str:
    return "\n".join(finding["text"] for finding in report["findings"])


def has_breakpoints() -> bool:
    """Whether this kernel counts an execute breakpoint, as asked without mqdump."""
    status = run(DEBIAN.program("breakpoint_check")).returncode
    assert status in (0, 1)
    if status == 1:
        warnings.warn("this machine has no breakpoints through perf events; proofs by them are untested", stacklevel=1)
    return status == 0
