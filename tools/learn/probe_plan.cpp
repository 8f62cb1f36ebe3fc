#include "learn/probe_plan.hpp"

#include <set>

#include <unistd.h>

#include "base/error.hpp"
#include "base/isolation.hpp"
#include "base/subprocess.hpp"
#include "learn/licence.hpp"
#include "learn/srun.hpp"
#include "learn/trust.hpp"

namespace mqdump {
namespace {

/// The job need not have run the launcher beside its library, so that must be as safe from others as the library is.
fs::path launcher_for(const Family& family, const fs::path& library) {
    try {
        const fs::path launcher = launcher_beside(family, library);
        return launcher.empty() ? launcher : Keepers(library).resolve(launcher);
    } catch (const Error&) {
        return {};
    }
}

/// Throws Error with the reason.
fs::path admit_launcher(const ProbePlan& plan) {
    Trust trust;
    fs::path real = trust.admit(plan.launcher);
    if (const fs::path daemon = real.parent_path() / plan.family->launcher.daemon; access(daemon.c_str(), F_OK) == 0)
        trust.admit(daemon);
    return real;
}

/// Empty if it is not trusted, so that the one on our PATH is used.
fs::path trusted_launcher(const ProbePlan& plan) {
    try {
        return admit_launcher(plan);
    } catch (const Error&) {
        return {};
    }
}

/// Throws Error with the reason.
ProbePlan::Library trusted_library(Trust& trust, const ProbePlan::Library& library) {
    const fs::path path = trust.admit(library.path);
    if (!is_same_file(path, fmt::format("/proc/self/fd/{}", library.binary->elf().file().descriptor())))
        throw Error("{} is another file on this host", printable(path.native()));
    return {path, library.binary};
}

/// The same plan with paths that no one else can redirect. Throws Error with the reason unless all is trusted.
ProbePlan wholly_trusted(ProbePlan plan) {
    Trust trust;
    // MPI comes first, since it vouches for the dependencies that it names.
    for (auto library = plan.libraries.rbegin(); library != plan.libraries.rend(); ++library)
        *library = trusted_library(trust, *library);
    if (!plan.launcher.empty())
        plan.launcher = admit_launcher(plan);
    return plan;
}

/// Whether a file has taken the place of one that the process loaded. Anyone may have put it there.
bool has_replaced_library(const ProbePlan& plan, pid_t pid) {
    const std::string maps = try_read_file(proc::path(pid, "maps")).value_or("");
    return std::ranges::any_of(plan.libraries, [&](const ProbePlan::Library& library) {
        return maps.find(fmt::format(" {} (deleted)\n", library.path.native())) != std::string::npos;
    });
}

/// The probe has its own C library, and a second cannot be loaded beside it.
bool is_part_of_libc(std::string_view name) {
    static const std::set<std::string_view> parts = {"libc",       "libm",    "libdl",    "librt",
                                                     "libpthread", "libutil", "libresolv"};
    return name.starts_with("ld-") || parts.contains(name.substr(0, name.find('.')));
}

/// The job may have found its libraries through LD_LIBRARY_PATH, which the probe is not given. It is given the files.
void add_with_dependencies(ProbePlan& plan, Process& process, Module& module, std::set<const Module*>& seen) {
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
                add_with_dependencies(plan, process, other, seen);
        }
    plan.libraries.push_back({module.found_at, module.binary, module.found_at.native().starts_with("/proc/")});
}

ProbePlan for_process(Process& process) {
    refuse_intel_mpi(process);
    const Family& family = family_of(process);
    Module& mpi = *process.mpi_module();
    const std::string shown = printable(mpi.path.native());
    if (process.origin_of(mpi.start) == Origin::program)
        throw Error("{0} is linked statically into {1}, so it can be read only with its debug information; link it "
                    "with an {0} built with -g, and do not strip it, or use the shared library",
                    family.name, shown);
    if (mpi.found_at.empty())
        throw Error(
            "{} was replaced or removed after the job started, so its layout cannot be learned; run 'mqdump learn "
            "--library PATH' on a copy of the old file, or run mqdump as root",
            shown);
    ProbePlan plan{.family = &family, .mpi_path = mpi.path, .settings = layout_settings(family, process.environment())};
    std::set<const Module*> seen;
    add_with_dependencies(plan, process, mpi, seen);
    plan.launcher = launcher_for(family, plan.libraries.back().by_descriptor ? mpi.path : mpi.found_at);
    if (plan.launcher.empty())
        plan.launcher = launcher_for(family, mpi.path);
    return plan;
}

}  // namespace

fs::path launcher_beside(const Family& family, const fs::path& library) {
    // From lib, or from lib/x86_64-linux-gnu.
    const fs::path folder = library.parent_path().parent_path();
    for (const fs::path& prefix : {folder, folder.parent_path()})
        for (const std::string_view name : family.launcher.programs)
            if (fs::path launcher = prefix / "bin" / name; access(launcher.c_str(), X_OK) == 0)
                return launcher;
    return {};
}

fs::path library_on_path() {
    const fs::path mpiexec = mpiexec_on_path();
    const fs::path prefix = mpiexec.parent_path().parent_path();
    // One prefix may have several libraries. Unless its launcher is known by name, that of the usual family is taken.
    std::vector<const Family*> candidates(families().rbegin(), families().rend());
    std::ranges::stable_partition(candidates, [&](const Family* family) {
        return std::ranges::contains(family->launcher.programs, mpiexec.filename().native());
    });
    for (const Family* family : candidates)
        for (const char* folder : {"lib", "lib64", "lib/" MQDUMP_MULTIARCH})
            for (const std::string_view name : family->files.libraries)
                if (fs::path library = resolved(prefix / folder / name); !prefix.empty() && !library.empty())
                    return library;
    refuse_intel_launcher(mpiexec);
    return {};
}

ProbePlan ProbePlan::for_library(const fs::path& library) {
    auto elf = ElfFile::open(File::open(library));
    if (!elf || !elf->dynamic_symbols().address_of("PMPI_Init"))
        throw Error("{} is not a shared MPI library; 'ldd YOUR_PROGRAM' shows which one a program uses",
                    printable(library.native()));
    const fs::path path = resolved(library);
    refuse_intel_mpi(path);
    const Family* family =
        &family_of([&](const char* symbol) { return elf->dynamic_symbols().address_of(symbol).has_value(); });
    return {.family = family,
            .libraries = {{path, std::make_shared<Binary>(std::move(elf), path, std::vector<fs::path>())}},
            .mpi_path = path,
            .settings = layout_settings(*family, own_environment()),
            .uses_ucx = own_environment()["OMPI_MCA_pml"] == "ucx",
            .launcher = launcher_for(*family, path),
            .srun = srun_beside(own_environment())};
}

ProbePlan ProbePlan::for_live(Process& process, Consent consent) {
    ProbePlan plan = for_process(process);
    const pid_t pid = process.identity().pid;
    const auto owner = proc::owner(pid);
    if (!owner)
        throw Error("process {} has exited", pid);
    if (owner->uid != geteuid())
        plan.user = owner;
    const bool would_gain_rights = is_confined(pid) || has_replaced_library(plan, pid);
    if (would_gain_rights)
        plan.launcher = trusted_launcher(plan);
    // Slurm's tasks inherit neither descriptors nor isolation.
    else if (std::ranges::none_of(plan.libraries, &Library::by_descriptor))
        plan.srun = srun_beside(process.environment());
    if (consent == Consent::given || (!would_gain_rights && !plan.user))
        return plan;

    try {
        return wholly_trusted(plan);
    } catch (const Error&) {
        plan.may_keep = false;
    }
    if (!would_gain_rights)
        return plan;
    plan.advice = fmt::format("if you trust that code, run this first on {}: mqdump learn --trust {}",
                              printable(process.identity().host), pid);
    if (geteuid() != 0)
        throw Error("learning the layout would run {} with your rights, but the rank is in a container or sandbox, or "
                    "its libraries were replaced; {}",
                    printable(plan.mpi_path.native()), plan.advice);
    plan.user = unused_user;
    plan.isolated = true;
    for (Library& library : plan.libraries)
        library.by_descriptor = true;
    return plan;
}

ProbePlan ProbePlan::for_core(Process& process, Consent consent) {
    const ProbePlan plan = for_process(process);
    return consent == Consent::given ? plan : plan.trusted_part();
}

ProbePlan ProbePlan::trusted_part() const {
    ProbePlan part = *this;
    Trust trust;
    try {
        part.libraries = {trusted_library(trust, libraries.back())};
    } catch (const Error& reason) {
        std::string variables;
        for (const auto& [name, value] : settings)
            variables += fmt::format("{}={} ", name, shell_quoted(value));
        throw Error("learning the layout would run the library's code, but {}; if you trust it, run this first: "
                    "{}mqdump learn --library {}",
                    reason.what(), variables, printable(shell_quoted(libraries.back().path.native())));
    }
    for (const Library& dependency : std::span(libraries).first(libraries.size() - 1))
        try {
            part.libraries.insert(part.libraries.end() - 1, trusted_library(trust, dependency));
        } catch (const Error&) {
            // The loader will take the installation's own copy, which has been checked.
        }
    part.launcher = trusted_launcher(*this);
    return part;
}

}  // namespace mqdump
