// mqdump doctor: what can be seen of a job or a library, and how to see more.

#include <sys/resource.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/installation.hpp"
#include "cli/example_rank.hpp"
#include "cli/output.hpp"
#include "collect/inspector.hpp"
#include "learn/probe_run.hpp"
#include "process/live_process.hpp"
#include "process/threads/breakpoints.hpp"

namespace mqdump {
namespace {

class Checkup {
public:
    void add(std::string_view what, std::string_view finding, std::string_view fix = {}) {
        text += fmt::format("{:<20}{}\n", fmt::format("{}:", what), finding);
        if (!fix.empty())
            text += fmt::format("{:<20}fix: {}\n", "", fix);
    }
    /// For something that is there unless it needs a fix.
    void add_check(std::string_view what, std::string_view fix) { add(what, fix.empty() ? "yes" : "no", fix); }

    std::string text;
};

/// From the file, so that this works on a process whose memory we may not read.
std::string constant_text(Binary& binary, const Family::Names& symbols) {
    for (const std::string_view symbol : symbols)
        if (const auto address = binary.find_symbol(std::string(symbol))) {
            std::string text;
            for (char c = 0;
                 text.size() < 80 &&
                 binary.elf().read_constant(*address + text.size(), std::as_writable_bytes(std::span(&c, 1))) &&
                 c != 0;)
                text += c;
            return printable(text);
        }
    return "unknown";
}

void check_build(Checkup& checkup, Process& process) {
    Module& mpi = *process.mpi_module();
    Binary& binary = *mpi.binary;
    const bool is_static = process.origin_of(mpi.start) == Origin::program;
    checkup.add("Library", printable(mpi.path.native()) + (is_static ? " (linked statically)" : ""));
    const Family& family = family_of(process);
    const auto is_described = [&](std::string_view type) { return binary.find_type(std::string(type)) != nullptr; };
    checkup.add("Version", constant_text(binary, family.build.version_strings));
    if (!family.build.device_strings.empty())
        checkup.add("Device", constant_text(binary, family.build.device_strings));
    checkup.add_check(
        "Symbols",
        binary.has_symbol_table()
            ? ""
            : fmt::format("none needed; {}'s debug-symbol package would name the frames inside MPI", family.name));
    checkup.add_check("DWARF",
                      std::ranges::any_of(family.build.request_types, is_described) ? ""
                      : is_static
                          ? fmt::format("link with an {} built with CFLAGS=-g, or with the shared library", family.name)
                          : "none needed; mqdump learns the layout instead");
    if (family.build.debugger_list != nullptr)
        checkup.add_check("Debugger lists",
                          binary.find_symbol(family.build.debugger_list) ? "" : family.build.debugger_list_advice);

    std::string named;
    for (Module& module : process.modules())
        if (&module == &mpi || process.origin_of(module.start) != Origin::runtime)
            if (const auto address = named.empty() ? process.find_symbol(module, "MPIR_dll_name") : std::nullopt)
                named = "yes, " + printable(process.read_text(*address, 4096));
    const std::string library_folder = printable((installation_prefix() / "lib").native());
    if (named.empty())
        checkup.add("MPIR_dll_name", "no",
                    fmt::format("for TotalView, link or preload {}/libmqdump-dll-name.so", library_folder));
    else
        checkup.add("MPIR_dll_name", named,
                    named.ends_with("/libtvmpich2.so")
                        ? ""
                        : "to have debuggers load mqdump's plug-in from there, run mqdump-use-plugin with that path");
}

void check_launcher(Checkup& checkup, Context& context, const fs::path& launcher) {
    const auto binary = context.binaries.open(File::try_open(launcher), launcher, {"/"});
    if (!binary)
        return checkup.add("MPIR_proctable", "unknown; no mpiexec was found beside the library",
                           "run doctor on a live job");
    const bool has_table = binary->find_symbol("MPIR_proctable").has_value();
    checkup.add(
        "MPIR_proctable", fmt::format("{}, in {}", has_table ? "yes" : "no", printable(launcher.native())),
        has_table
            ? ""
            : "mqdump does not need it; for TotalView, use an mpiexec that is not stripped, or attach to the ranks");
}

void check_queues(Checkup& checkup, std::string_view path, const mqdump_transport& transport) {
    constexpr std::array names = {"sends", "receives", "unexpected"};
    for (size_t queue = 0; queue < names.size(); ++queue) {
        const mqdump_queue_support& support = transport.queues[queue];
        checkup.add(fmt::format("{} {}", path, names[queue]),
                    support.shows != nullptr ? support.shows : "no information",
                    support.advice != nullptr ? support.advice
                    : support.shows != nullptr
                        ? ""
                        : "this part of the layout did not verify; try 'mqdump learn --again', and report this output");
    }
}

void check_transports(Checkup& checkup, const Transports& transports) {
    const auto name_of = [&](Path path) -> std::string_view {
        return transports[path].name != nullptr ? transports[path].name : "an unknown network";
    };
    const std::string_view host = name_of(Path::host);
    const std::string_view network = name_of(Path::network);
    checkup.add("Transport", host == network ? std::string(network) : fmt::format("{} and {}", host, network));
    check_queues(checkup, "Local", transports[Path::host]);
    check_queues(checkup, "Remote", transports[Path::network]);
}

/// Returns the layout in use.
std::string check_layout(Checkup& checkup, Context& context, const ExampleRank& example,
                         const std::function<ProbePlan()>& plan) {
    try {
        if (auto* live = dynamic_cast<LiveProcess*>(example.process.get()))
            live->require_access();
        Inspector inspector(context, *example.process, plan, Depth::exact);
        if (!inspector.problem().empty())
            throw Error("{}", inspector.problem());
        const LibraryFacts& library = inspector.library();
        const auto stored = context.layouts.find(*example.process, library);
        const std::string learned = !stored                ? ""
                                    : stored->path.empty() ? "learned"
                                                           : "learned, in " + printable(stored->path.native());
        checkup.add("Layout", !library.from_types ? learned
                              : learned.empty()   ? "debug information"
                                                  : "debug information; also " + learned);

        // The process runs on meanwhile, which does no harm: this look only shows which transports it uses.
        inspector.read_queues(Depth::counters);
        if (const Rank rank = inspector.finish({}); rank.phase == Phase::running) {
            check_transports(checkup, inspector.transports());
            checkup.add("Counters",
                        rank.shows_arrivals ? "show every message"
                                            : "miss some messages, so only breakpoints can prove a deadlock",
                        rank.shows_arrivals              ? ""
                        : stored && stored->is_current() ? "use a transport that has them; the manual lists those"
                                                         : "run 'mqdump learn' on this library");
        } else {
            checkup.add("Queues", "none: " + rank.problem,
                        "run doctor on a rank that is between MPI_Init and MPI_Finalize");
        }
        return library.layout;
    } catch (const Error& error) {
        checkup.add("Layout", "none, so no queue can be read", error.what());
        return {};
    }
}

/// `rank` is of a live job, or null for a job that the user would start from here.
void check_system(Checkup& checkup, Process* rank) {
    const pid_t pid = rank != nullptr ? rank->identity().pid : getpid();
    const bool may_read = rank != nullptr && rank->read_value<char>(rank->mpi_module()->start).has_value();
    const auto scope = proc::yama_scope();
    const std::string setting =
        scope ? fmt::format("kernel.yama.ptrace_scope is {}", *scope) : "this kernel has no Yama";
    if (rank != nullptr)
        checkup.add("ptrace", fmt::format("{} ({})", may_read ? "allowed" : "denied", setting),
                    may_read ? "" : explain_denial(pid));
    else if (scope.value_or(0) == 0 || (geteuid() == 0 && scope < 3))
        checkup.add("ptrace", fmt::format("allowed ({})", setting));
    else
        checkup.add("ptrace", fmt::format("restricted ({})", setting),
                    scope == 1 ? "start jobs under 'mqdump run', or have an administrator set it to 0"
                               : "use core files, or ask an administrator");

    checkup.add("Breakpoints", breakpoints_work() ? "allowed" : "denied, so only counters can prove a deadlock",
                breakpoints_work() ? "" : "have an administrator allow perf events: kernel.perf_event_paranoid=2");

    rlimit limit{};
    if (prlimit(pid, RLIMIT_CORE, nullptr, &limit) != 0)
        return checkup.add("Core dumps", "unknown", "run doctor as the job's owner");
    const std::string pattern = first_line(try_read_file("/proc/sys/kernel/core_pattern").value_or("unknown"));
    const bool whole = limit.rlim_cur == RLIM_INFINITY;
    checkup.add("Core dumps",
                whole                 ? "allowed, as " + pattern
                : limit.rlim_cur == 0 ? "off"
                                      : fmt::format("cut off at {} bytes", limit.rlim_cur),
                whole ? "" : "run 'ulimit -c unlimited' before mpiexec; gcore and 'mqdump capture' work without it");
}

}  // namespace

int doctor(const Options& options) {
    Context context(options.target_options);
    std::optional<ExampleRank> example =
        options.library.empty() ? find_example_rank(options.target_options, context) : std::nullopt;
    std::function<ProbePlan()> plan = [&] { return example->plan(); };
    Process* const live_rank = example && example->is_live ? example->process.get() : nullptr;

    // With no job to look at, the probe's stands in.
    std::optional<ProbeRun> probe;
    if (!example) {
        plan = [made = ProbePlan::for_library(chosen_library(options))] { return made; };
        try {
            // It has to outlast the runs that learn.
            probe.emplace(plan(), options.target_options.probe_launcher, "idle", plan().settings,
                          4 * ProbeRun::usual_time_limit);
        } catch (const Error& error) {
            throw Error("cannot start a job with {}: {}", printable(plan().mpi_path.native()), error.what());
        }
        example = {.process = std::make_unique<LiveProcess>(probe->pids().front(), context.binaries), .is_live = true};
    }

    Process& process = *example->process;
    const Module& mpi = *process.mpi_module();
    Checkup checkup;
    check_build(checkup, process);
    check_launcher(checkup, context,
                   example->mpiexec ? proc::executable(*example->mpiexec)
                                    : launcher_beside(family_of(*example->process), mpi.path));
    const std::string layout = check_layout(checkup, context, *example, plan);
    check_system(checkup, live_rank);
    write_output({}, options.show_layout && !layout.empty() ? layout : checkup.text);
    return layout.empty() ? failed : no_deadlock;
}

}  // namespace mqdump
