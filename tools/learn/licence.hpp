// Intel MPI's licence forbids reverse engineering, so it is never probed or read. Each of these throws Error, which
// names it, if it finds Intel MPI. They only read files.
#pragma once

#include "process/process.hpp"

namespace mqdump {

void refuse_intel_mpi(Process& process);
/// Says nothing about a file that cannot be read.
void refuse_intel_mpi(const fs::path& library);
/// A libmpi_abi may be a thin layer over any MPI, even Intel's. Throws Error unless it is MPICH itself.
void refuse_unknown_standard_abi(const fs::path& library, const ElfFile& elf);
/// For an installation whose library was not found.
void refuse_intel_launcher(const fs::path& mpiexec);

}  // namespace mqdump
