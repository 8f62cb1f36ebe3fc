// mqdump doctor: what can be seen of a job or a library, and how to see more.

#include <sys/resource.h>
#include <unistd.h>

#include "base/error.hpp"
#include "base/installation.hpp"
#include "cli/example_rank.hpp"
#include "cli/output.hpp"
#include "collect/inspector.hpp"
#include "collect/stored.hpp"
#include "learn/probe_run.hpp"
#include "process/live_process.hpp"
#include "process/threads/breakpoints.hpp"
#include "report/wording.hpp"

namespace mqdump {
namespace {

class Checkup {
public:
    void add(std::string_view what, std::string_view finding, std::string_view fix = {}) {
        text += fmt::format("{:<20}{}\n", fmt::format("{}:", what), finding);
        if (!fix.empty())
            text += fmt::format("{:<20}fix: {}\n", "", fix);
    }
    void add_flag(std::string_view what, bool is_there) { add(what, is_there ? "yes" : "no"); }
    /// For what mqdump itself does without.
    void add_for_totalview(std::string_view advice) { text += fmt::format("{:<20}for TotalView, {}\n", "", advice); }

    std::string text;
    bool has_counters = false;
    bool has_queues = false;
};

std::string or_unknown(const std::string& text) {
    return text.empty() ? "unknown" : printable(text);
}

void check_build(Checkup& checkup, Process& process) {
    Module& mpi = *process.mpi_module();
    Binary& binary = *mpi.binary;
    const bool is_static = process.origin_of(mpi.start) == Origin::program;
    checkup.add("Library", printable(mpi.path.native()) + (is_static ? " (linked statically)" : ""));
    const Family& family = family_of(process);
    const auto is_described = [&](std::string_view type) { return binary.find_type(std::string(type)) != nullptr; };
    checkup.add("Version", or_unknown(constant_text(binary, family.build.version_strings)));
    if (!family.build.device_strings.empty())
        checkup.add("Device", or_unknown(constant_text(binary, family.build.device_strings)));
    checkup.add_flag("Symbols", binary.has_symbol_table());
    const bool has_types = std::ranges::any_of(family.build.request_types, is_described);
    checkup.add("DWARF", has_types ? "yes" : "no",
                has_types || !is_static
                    ? ""
                    : fmt::format("link with an {} built with CFLAGS=-g, or with the shared library", family.name));
    if (family.build.debugger_list != nullptr)
        checkup.add_flag("Debugger lists", binary.find_symbol(family.build.debugger_list).has_value());

    std::string named;
    for (Module& module : process.modules())
        if (&module == &mpi || process.origin_of(module.start) != Origin::runtime)
            if (const auto address = named.empty() ? process.find_symbol(module, "MPIR_dll_name") : std::nullopt)
                named = "yes, " + printable(process.read_text(*address, 4096));
    const std::string library_folder = printable((installation_prefix() / "lib").native());
    checkup.add("MPIR_dll_name", named.empty() ? "no" : named);
    if (!named.ends_with("/libtvmpich2.so"))
        checkup.add_for_totalview(named.empty()
                                      ? fmt::format("link or preload {}/libmqdump-dll-name.so", library_folder)
                                      : "run mqdump-use-plugin with that path");
}

void check_launcher(Checkup& checkup, Context& context, const fs::path& launcher) {
    const auto binary = context.binaries.open(File::try_open(launcher), launcher, {"/"});
    if (!binary)
        return checkup.add("MPIR_proctable", "unknown; no mpiexec was found beside the library");
    const bool has_table = binary->find_symbol("MPIR_proctable").has_value();
    checkup.add("MPIR_proctable", fmt::format("{}, in {}", has_table ? "yes" : "no", printable(launcher.native())));
    if (!has_table)
        checkup.add_for_totalview("use an mpiexec that is not stripped, or attach to the ranks");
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

void check_transports(Checkup& checkup, const Rank& rank, const Transports& transports, std::string_view counters_fix) {
    if (rank.phase != Phase::running)
        return checkup.add("Queues", "none: " + rank.problem,
                           "run doctor on a rank that is between MPI_Init and MPI_Finalize");
    const auto name_of = [&](Path path) -> std::string_view {
        return transports[path].name != nullptr ? transports[path].name : "an unknown network";
    };
    const std::string_view host = name_of(Path::host);
    const std::string_view network = name_of(Path::network);
    checkup.add("Transport", host == network ? std::string(network) : fmt::format("{} and {}", host, network));
    check_queues(checkup, "Local", transports[Path::host]);
    check_queues(checkup, "Remote", transports[Path::network]);
    checkup.add("Counters",
                rank.shows_arrivals ? "show every message"
                                    : "miss some messages, so only breakpoints can prove a deadlock",
                rank.shows_arrivals ? "" : counters_fix);
    checkup.has_counters = rank.shows_arrivals;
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
        const Rank rank = inspector.finish({});
        check_transports(checkup, rank, rank.phase == Phase::running ? inspector.transports() : Transports(),
                         !stored || !stored->is_current() ? "run 'mqdump learn' on this library"
                         : breakpoints_work()             ? ""
                                                          : "use a transport that has them; the manual lists those");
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
                breakpoints_work() || checkup.has_counters
                    ? ""
                    : "have an administrator allow perf events: kernel.perf_event_paranoid=2");

    rlimit limit{};
    if (prlimit(pid, RLIMIT_CORE, nullptr, &limit) != 0)
        return checkup.add("Core dumps", "unknown");
    const std::string pattern = first_line(try_read_file("/proc/sys/kernel/core_pattern").value_or("unknown"));
    checkup.add("Core dumps", limit.rlim_cur == RLIM_INFINITY ? "allowed, as " + pattern
                              : limit.rlim_cur == 0 ? "off (ulimit -c), which gcore and 'mqdump capture' do not mind"
                                                    : fmt::format("cut off at {} bytes (ulimit -c)", limit.rlim_cur));
}

/// Of its first rank that has queues. Returns the layout in use.
std::string check_snapshot(Checkup& checkup, Context& context, const File& file) {
    std::optional<RankSnapshot> chosen;
    decode_snapshot(file.head(file.size()), [&](RankSnapshot each) {
        if (!chosen || (chosen->phase != Phase::running && each.phase == Phase::running))
            chosen = std::move(each);
    });
    Transports transports;
    const Rank rank = replay(context.plugin, chosen.value(), &transports);
    checkup.add("Library", or_unknown(chosen->library));
    checkup.add("Taken", fmt::format("{} on {}", chosen->time != 0 ? time_text(chosen->time) : "at an unknown time",
                                     or_unknown(rank.process.host)));
    checkup.add("Layout", chosen->phase != Phase::running ? "none"
                          : chosen->layout.empty()        ? "debug information"
                                                          : "learned");
    check_transports(checkup, rank, transports, "");
    checkup.has_queues = rank.phase == Phase::running;
    return chosen->layout;
}

}  // namespace

int doctor(const Options& options) {
    Context context(options.target_options);
    Checkup checkup;
    const auto finish = [&](const std::string& layout) {
        write_output({}, options.show_layout && !layout.empty() ? layout : checkup.text);
        return checkup.has_queues ? no_deadlock : failed;
    };
    if (!options.target_options.targets.empty() && pids_among(options.target_options).empty())
        if (const File file = File::open(StoredSource(options.target_options, context).files().front());
            is_snapshot(file.head(32)))
            return finish(check_snapshot(checkup, context, file));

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
    check_build(checkup, process);
    check_launcher(checkup, context,
                   example->mpiexec ? proc::executable(*example->mpiexec)
                                    : launcher_beside(family_of(*example->process), mpi.path));
    const std::string layout = check_layout(checkup, context, *example, plan);
    check_system(checkup, live_rank);
    checkup.has_queues = !layout.empty();
    return finish(layout);
}

}  // namespace mqdump
