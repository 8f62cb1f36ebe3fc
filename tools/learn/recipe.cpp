#include "learn/recipe.hpp"

#include <set>

#include <sys/stat.h>
#include <unistd.h>

#include "error.hpp"
#include "subprocess.hpp"

namespace mqdump {
namespace {

constexpr std::array launcher_names = {"mpiexec.hydra", "mpiexec.mpich", "mpiexec"};

fs::path resolved(const fs::path& path) {
    std::error_code ignored;
    return fs::canonical(path, ignored);
}

fs::path launcher_in(const fs::path& folder) {
    for (const char* name : launcher_names)
        if (access((folder / name).c_str(), X_OK) == 0)
            return folder / name;
    return {};
}

/// The prefix of the mpiexec that the user would get.
fs::path prefix_on_path() {
    return resolved(find_program("mpiexec")).parent_path().parent_path();
}

/// The system's own files, and those of the MPI that the user runs anyway.
bool is_trusted(const fs::path& path) {
    struct stat status {};
    if (stat(path.c_str(), &status) == 0 && status.st_uid == 0 && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0)
        return true;
    const fs::path prefix = prefix_on_path();
    const std::string real = resolved(path);
    return !prefix.empty() &&
           (real.starts_with((prefix / "lib").native()) || real.starts_with((prefix / "bin/").native()));
}

/// The probe has its own C library, and a second cannot be loaded beside it.
bool is_part_of_libc(std::string_view name) {
    static const std::set<std::string_view> parts = {"libc",       "libm",    "libdl",    "librt",
                                                     "libpthread", "libutil", "libresolv"};
    return name.starts_with("ld-") || parts.contains(name.substr(0, name.find('.')));
}

/// The job may have found its libraries through LD_LIBRARY_PATH, which the probe is not given. It is given the files.
void add_with_dependencies(Recipe& recipe, Process& process, Module& module, std::set<const Module*>& seen) {
    const Binary* binary = process.binary_of(module);
    if (!seen.insert(&module).second || binary == nullptr || module.found_at.empty())
        return;
    for (const std::string& needed : binary->elf().dynamic_strings(DT_NEEDED))
        for (Module& other : process.modules()) {
            const std::string stem = needed.substr(0, needed.find('.'));
            if (is_part_of_libc(needed) || !other.path.filename().native().starts_with(stem))
                continue;
            if (const Binary* found = process.binary_of(other);
                found != nullptr && found->elf().dynamic_strings(DT_SONAME) == std::vector{needed})
                add_with_dependencies(recipe, process, other, seen);
        }
    recipe.libraries.push_back(
        {module.found_at, module.found_at.native().starts_with("/proc/") ? module.binary : nullptr});
}

Recipe for_process(Process& process) {
    Module& mpi = *process.mpi_module();
    const std::string shown = printable(mpi.path.native());
    if (process.origin_of(mpi.start) == Origin::program)
        throw Error("MPICH is linked statically into {}, so it can be read only with its debug information; link it "
                    "with an MPICH built with -g, and do not strip it, or use the shared library",
                    shown);
    if (mpi.found_at.empty())
        throw Error(
            "{} was replaced or removed after the job started, so its layout cannot be learned; run 'mqdump learn "
            "--library PATH' on a copy of the old file, or run mqdump as root",
            shown);
    Recipe recipe{.mpi_path = mpi.path, .settings = settings_that_matter(process.environment())};
    std::set<const Module*> seen;
    add_with_dependencies(recipe, process, mpi, seen);
    recipe.launcher = launcher_beside(mpi.found_at.native().starts_with("/proc/") ? mpi.path : mpi.found_at);
    if (recipe.launcher.empty())
        recipe.launcher = launcher_beside(mpi.path);
    return recipe;
}

}  // namespace

fs::path launcher_beside(const fs::path& library) {
    // From lib, from lib/x86_64-linux-gnu, or from Intel's lib/release.
    const fs::path folder = library.parent_path().parent_path();
    for (const fs::path& prefix : {folder, folder.parent_path()})
        if (fs::path launcher = launcher_in(prefix / "bin"); !launcher.empty())
            return launcher;
    return {};
}

fs::path library_on_path() {
    const fs::path prefix = prefix_on_path();
    for (const char* folder : {"lib", "lib64", "lib/" MQDUMP_MULTIARCH, "lib/release"})
        for (const char* name : {"libmpi.so.12", "libmpich.so.12", "libmpi.so"})
            if (fs::path library = resolved(prefix / folder / name); !prefix.empty() && !library.empty())
                return library;
    return {};
}

Recipe Recipe::for_library(const fs::path& library) {
    if (const auto elf = ElfFile::open(File::open(library)); !elf || !elf->dynamic_symbols().address_of("PMPI_Init"))
        throw Error("{} is not a shared MPI library; 'ldd YOUR_PROGRAM' shows which one a program uses",
                    printable(library.native()));
    const fs::path path = resolved(library);
    return {.libraries = {{path}},
            .mpi_path = path,
            .settings = settings_that_matter(own_environment()),
            .launcher = launcher_beside(path)};
}

Recipe Recipe::for_live(Process& process) {
    Recipe recipe = for_process(process);
    const auto owner = proc::owner(process.identity().pid);
    if (!owner)
        throw Error("process {} has exited", process.identity().pid);
    if (owner->uid != geteuid())
        recipe.user = owner;
    return recipe;
}

void Recipe::require_trusted() const {
    const fs::path& library = libraries.back().path;
    if (is_trusted(library))
        return;
    std::string variables;
    for (const auto& [name, value] : settings)
        variables += fmt::format("{}={} ", name, shell_quoted(value));
    throw Error(
        "learning the layout would run code from a library that is neither root's nor that of the MPI on your PATH; "
        "if you trust it, run this first: {}mqdump learn --library {}",
        variables, printable(shell_quoted(library.native())));
}

Recipe Recipe::for_core(Process& process) {
    Recipe recipe = for_process(process);
    recipe.require_trusted();
    std::erase_if(recipe.libraries, [](const Library& each) { return !is_trusted(each.path); });
    if (!is_trusted(recipe.launcher))
        recipe.launcher.clear();
    return recipe;
}

}  // namespace mqdump
