#include "learn/licence.hpp"

#include <cstring>

#include <unistd.h>

#include "base/error.hpp"

namespace mqdump {
namespace {

[[noreturn]] void refuse(const fs::path& file) {
    throw Error("{} is Intel MPI, whose licence forbids reverse engineering, so mqdump neither probes it nor reads its "
                "queues; run the program with MPICH to see them",
                printable(file.native()));
}

/// Intel documents I_MPI_ as the prefix of its own names.
bool exports_intel_names(const ElfFile& elf) {
    const SymbolTable& table = elf.dynamic_symbols();
    return std::ranges::any_of(table.symbols, [&](const Elf64_Sym& symbol) {
        return symbol.st_shndx != SHN_UNDEF && table.name_of(symbol).starts_with("I_MPI_");
    });
}

bool has_constant(const ElfFile& elf, std::string_view text) {
    const auto is_in = [&](std::string_view bytes) {
        return !bytes.empty() && memmem(bytes.data(), bytes.size(), text.data(), text.size()) != nullptr;
    };
    // Constants are a small part of the file. An image rebuilt from memory has no sections to tell them by.
    const std::string_view constants = elf.section(".rodata");
    return constants.empty() ? is_in(elf.bytes()) : is_in(constants) || is_in(elf.section(".data"));
}

/// The start of what its MPI_Get_library_version returns.
bool has_intel_version(const ElfFile& elf) {
    return has_constant(elf, "Intel(R) MPI Library");
}

}  // namespace

void refuse_intel_mpi(Process& process) {
    // The ranks of a job share one Binary.
    thread_local std::weak_ptr<Binary> last_passed;
    const Module* mpi = process.mpi_module();
    if (mpi == nullptr || mpi->binary == last_passed.lock())
        return;
    // A program that has MPICH linked into it may mention any library's version.
    const bool is_program = process.origin_of(mpi->start) == Origin::program;
    if (exports_intel_names(mpi->binary->elf()) || (!is_program && has_intel_version(mpi->binary->elf())))
        refuse(mpi->path);
    last_passed = mpi->binary;
}

void refuse_intel_mpi(const fs::path& library) {
    if (const auto elf = ElfFile::open(File::try_open(library));
        elf && (exports_intel_names(*elf) || has_intel_version(*elf)))
        refuse(library);
}

void refuse_unknown_standard_abi(const fs::path& library, const ElfFile& elf) {
    if (is_named_for_standard_abi(library.filename().native()) && !has_constant(elf, "MPICH Version:"))
        throw Error("{} has the standard ABI but is not MPICH's, so mqdump does not probe it",
                    printable(library.native()));
}

void refuse_intel_launcher(const fs::path& mpiexec) {
    if (!mpiexec.empty() && access((mpiexec.parent_path() / "impi_info").c_str(), F_OK) == 0)
        refuse(mpiexec);
}

}  // namespace mqdump
