"""The MPICH builds under test, and the fixture programs compiled against each."""

import fcntl
import os
import subprocess
import sysconfig
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("MQDUMP_BUILD", ROOT / "build")).resolve()
CACHE = Path(
    os.environ.get("MQDUMP_MPICH_CACHE")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "mqdump-mpich")
)
# Without this, only Debian's MPICH is used. With it, a build that is missing is a failure.
EVERY_BUILD = os.environ.get("MQDUMP_EVERY_BUILD") == "1"


@dataclass(frozen=True)
class Build:
    name: str
    has_queues = True
    takes_launch = True
    wrapper_suffix = ".mpich"
    # Where a rank dies, the others are left to be looked at.
    launch_options = ("-disable-auto-cleanup",)

    @property
    def is_debians(self):
        return self.name.startswith("debian")

    @property
    def prefix(self):
        if self.is_debians:
            return Path("/usr")
        assert (CACHE / self.name / ".complete").exists(), f"run fixtures/get-mpich {self.name}"
        return CACHE / self.name

    @property
    def mpiexec(self):
        return self.prefix / "bin/mpiexec.hydra"

    @property
    def library(self):
        if self.name == "debian":
            return Path("/usr/lib", sysconfig.get_config_var("MULTIARCH"), "libmpich.so.12").resolve()
        return next(self.prefix.glob("lib/libmpi.so.[0-9]*")).resolve()

    def compile(self, source, output, *flags):
        sources = files_of(source)
        wrapper = {".c": "mpicc", ".cpp": "mpicxx", ".f90": "mpifort"}[sources[0].suffix]
        wrapper = self.prefix / "bin" / (wrapper + self.wrapper_suffix * self.is_debians)
        compilers = {"CC": "gcc", "CXX": "g++", "FC": "gfortran"}
        compilers = {f"{mpi}_{name}": value for mpi in ("MPICH", "OMPI") for name, value in compilers.items()}
        # Without sibling calls, each MPI call has a line of its own in the program.
        options = ["-g", "-O2", "-fno-optimize-sibling-calls", "-fno-crossjumping", "-fno-ipa-icf", "-pthread"]
        options += {".c": ["-std=gnu23"], ".cpp": ["-std=gnu++23"]}.get(sources[0].suffix, [])
        rpath = [] if self.is_debians else [f"-Wl,-rpath,{self.prefix}/lib"]
        # Debian's -lmpi is whichever library is the default.
        rpath += [f"-L{self.library.parent}/openmpi/lib"] * (self.is_debians and self != DEBIAN)
        command = [wrapper, *options, *sources, "-o", output, *rpath, *flags]
        subprocess.run(command, env={**os.environ, **compilers}, check=True, timeout=120)
        return output

    def program(self, name):
        source = ROOT / "fixtures" / name
        source = source if source.exists() else source.with_suffix(".c")
        output = BUILD / "fixtures" / self.name / name.removesuffix(".c").replace(".", "_")
        return built(output, source, self.compile)

    def shared_library(self, name, file_name):
        output = BUILD / "fixtures" / self.name / file_name
        return built(output, ROOT / "fixtures" / name, lambda *paths: self.compile(*paths, "-shared", "-fPIC"))


class OpenMpi(Build):
    takes_launch = False
    wrapper_suffix = ".openmpi"
    launch_options = ("--allow-run-as-root", "--oversubscribe", "--bind-to", "none")

    @property
    def mpiexec(self):
        return self.prefix / ("bin/mpirun" + self.wrapper_suffix * self.is_debians)

    @property
    def library(self):
        folder = sysconfig.get_config_var("MULTIARCH") * self.is_debians
        return (self.prefix / "lib" / folder / "libmpi.so.40").resolve()


class StandardAbi(Build):
    """MPICH's libmpi_abi, which lies beside its libmpi."""

    @property
    def prefix(self):
        return Build(self.name.removesuffix("-abi")).prefix

    @property
    def library(self):
        return (self.prefix / "lib/libmpi_abi.so.1").resolve()

    def compile(self, source, output, *flags):
        return super().compile(source, output, "-mpi-abi", *flags)


class IntelMpi(Build):
    """Its licence lets tests run it and take backtraces, and no more. It has no headers, but has MPICH's ABI."""

    has_queues = False
    takes_launch = False
    launch_options = ("-launcher", "fork", "-hosts", "127.0.0.1", "-genv", "I_MPI_FABRICS", "shm")

    def compile(self, source, output, *flags):
        include, lib = CONDA["3.4.3"].prefix / "include", self.prefix / "lib"
        options = ["-g", "-O1", "-std=gnu23", "-pthread", f"-I{include}", f"-L{lib}", f"-Wl,-rpath,{lib}"]
        subprocess.run(["gcc", *options, *files_of(source), "-o", output, "-lmpi", *flags], check=True, timeout=120)
        return output


def files_of(source):
    """A program's source is a file, or a folder of C files."""
    return sorted(source.glob("*.c")) if source.is_dir() else [source]


def built(output, source, compile_to):
    """Compiles a fixture unless it is up to date."""
    output.parent.mkdir(parents=True, exist_ok=True)
    with open(output.parent / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        sources = files_of(source)
        inputs = [*sources, *sources[0].parent.glob("*.h"), ROOT / "fixtures/fixture.h", Path(__file__)]
        if not output.exists() or output.stat().st_mtime < max(path.stat().st_mtime for path in inputs):
            compile_to(source, output)
    return output


DEBIAN = Build("debian")
CH3_DEBUGINFO = Build("src-4.0.2-ch3-debuginfo")
CH3_OPTIMISED = Build("src-4.0.2-ch3-O2")
OFI_DEBUGINFO = Build("src-4.2.1-ofi-debuginfo")
WITH_DWARF = [CH3_DEBUGINFO, CH3_OPTIMISED, OFI_DEBUGINFO]
CONDA = {
    version: Build(f"conda-{version}")
    for version in ("3.2.1", "3.3.2", "3.4.3", "4.0.3", "4.1.2", "4.2.3", "4.3.2", "5.0.2")
}
STOCK = [DEBIAN, *CONDA.values()]
MVAPICH = Build("conda-mvapich")
STANDARD_ABI = StandardAbi("conda-5.0.2-abi")
OPEN_MPI = OpenMpi("conda-openmpi")
OPEN_MPIS = [OpenMpi("debian-openmpi"), OPEN_MPI]
INTEL_MPI = IntelMpi("conda-intel")
# These have libfabric 2.
WITH_TCP_PROVIDER = [CONDA["4.2.3"], CONDA["4.3.2"], CONDA["5.0.2"]]
# One for each matching engine: UCX, ch3, and ch4's shared memory.
ENGINES = [DEBIAN, CONDA["4.0.3"], CONDA["5.0.2"]]


# The README's test command is for any user, so these wait for the full run too.
needs_root = pytest.mark.every_build
# Tests run side by side, each on its own cores. These need two cores, or have time limits that one might not meet.
whole_machine = pytest.mark.whole_machine


def on(*builds, long=()):
    """Runs a test once for each build, as its `build` argument. The `long` ones add little to the others."""

    def marks(build):
        return [pytest.mark.every_build] * (build != DEBIAN) + [pytest.mark.long] * (build in long)

    parameters = [pytest.param(each, id=each.name, marks=marks(each)) for each in (*builds, *long)]
    return pytest.mark.parametrize("build", parameters)
