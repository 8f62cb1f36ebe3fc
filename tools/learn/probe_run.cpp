#include "learn/probe_run.hpp"

#include <csignal>
#include <random>
#include <ranges>
#include <sstream>

#include <unistd.h>

#include "base/error.hpp"
#include "base/installation.hpp"
#include "learn/probe/protocol.hpp"
#include "learn/trust.hpp"
#include "process/kernel/process_tree.hpp"

namespace mqdump {
namespace {

/// Nothing of the job's PMI session or batch system reaches the probe, and its traffic stays on this host.
Environment probe_environment(const ProbePlan& plan, const std::string& users_launcher, const Environment& settings) {
    Environment environment = plan.user ? Environment() : own_environment();
    std::erase_if(environment, [&](const auto& entry) {
        const std::string& name = entry.first;
        if (users_launcher.empty())
            return name != "LD_LIBRARY_PATH" && name != "TMPDIR" && name != "FI_PROVIDER_PATH";
        return name.starts_with("PMI") || name.starts_with("UCX_") ||
               std::ranges::any_of(plan.family->settings.prefixes,
                                   [&](std::string_view each) { return name.starts_with(each); });
    });
    if (environment.contains("LD_LIBRARY_PATH"))
        environment["LD_LIBRARY_PATH"] = fmt::to_string(fmt::join(own_library_path(), ":"));
    if (plan.starts_with_srun())
        environment.insert_range(own_environment() | std::views::filter([](const auto& entry) {
                                     return entry.first.starts_with("SLURM_CONF");
                                 }));
    environment.insert_range(settings);
    environment.merge(plan.family->settings.for_probe(plan.uses_ucx));
    environment.insert({{"PATH", "/usr/bin:/bin"},
                        {helper_variable, "1"},
                        {"UCX_TLS", "self,sm"},
                        {"UCX_LOG_LEVEL", "error"},
                        {"UCX_HANDLE_ERRORS", "none"},
                        {"FI_TCP_IFACE", "lo"},
                        {"FI_SOCKETS_IFACE", "lo"},
                        {"FI_NET_IFACE", "lo"},
                        {"FI_UDP_IFACE", "lo"},
                        // These libraries would otherwise leave a file behind if the probe crashed.
                        {"IPATH_NO_BACKTRACE", "1"},
                        {"HFI_NO_BACKTRACE", "1"},
                        // Patching the C library and looking for devices are most of what starting costs.
                        {"UCX_MEM_MMAP_HOOK_MODE", "none"},
                        {"HWLOC_PLUGINS_PATH", "/nonexistent"},
                        {"HWLOC_COMPONENTS", "-pci,-linuxio,-opencl,-gl,-cuda,-nvml,-rsmi,-levelzero"}});
    return environment;
}

std::vector<std::string> launcher_words(const ProbePlan& plan, const std::string& launcher) {
    if (!launcher.empty())
        return {"/bin/sh", "-c", fmt::format("exec {} \"$@\"", launcher), "sh"};
    if (plan.starts_with_srun())
        return plan.srun;
    const Family::OwnLauncher& own = plan.family->launcher;
    std::vector<std::string> words = {plan.launcher.empty() ? find_program(own.programs.front()) : plan.launcher};
    if (words.front().empty())
        throw Error("there is no mpiexec beside it or on the PATH; name one with --launcher");
    words.insert(words.end(), own.loopback_options.begin(), own.loopback_options.end());
    return words;
}

}  // namespace

ProbeRun::ProbeRun(const ProbePlan& plan, const std::string& launcher, const char* mode, const Environment& settings,
                   int time_limit)
    : owner_(plan.user ? plan.user->uid : geteuid()), seed_(std::to_string(std::random_device()())) {
    Command command{.words = launcher_words(plan, launcher),
                    .environment = probe_environment(plan, launcher, settings),
                    .user = plan.user,
                    .folder = launcher.empty() || plan.isolated ? "/" : "",
                    .isolated = plan.isolated};
    const auto by_descriptor = [&](const File& file) {
        command.inherited.push_back(file.descriptor());
        return fmt::format("/proc/self/fd/{}", file.descriptor());
    };
    // Another user may have no way into our installation.
    const fs::path program = installation_prefix() / "lib/mqdump/mqdump-probe";
    const File open_program = File::open(program);
    const std::string name = plan.user && !plan.starts_with_srun() ? by_descriptor(open_program) : program.native();
    command.words.insert(command.words.end(),
                         {"-n", std::to_string(probe::rank_count), name, mode, seed_, std::to_string(time_limit)});
    for (const ProbePlan::Library& library : plan.libraries)
        command.words.push_back(library.by_descriptor ? by_descriptor(library.binary->elf().file())
                                                      : library.path.native());

    try {
        child_.emplace(command);
        wait_until_ready(std::min(time_limit, usual_time_limit));
    } catch (const Error& error) {
        if (child_)
            end();
        if (plan.isolated)
            throw Error("{} (in isolation); {}", error.what(), plan.advice);
        throw;
    }
}

std::vector<std::string> ProbeRun::lines(std::string_view kind) const {
    const std::string prefix = fmt::format("{}{} ", probe::line_mark, kind);
    const std::string_view complete = std::string_view(child_->output).substr(0, child_->output.rfind('\n') + 1);
    std::vector<std::string> found;
    for (const std::string& line : split(complete, '\n'))
        if (const size_t mark = line.find(prefix); mark != std::string::npos)
            found.push_back(line.substr(mark + prefix.size()));
    return found;
}

LayoutFile ProbeRun::numbers() const {
    LayoutFile file;
    for (const std::string& line : lines("number")) {
        std::string name;
        int64_t value = 0;
        if (std::istringstream(line) >> name >> value && !name.starts_with('#') && name != "checksum" &&
            printable(name) == name)
            file.numbers[name] = value;
    }
    return file;
}

void ProbeRun::wait_until_ready(int time_limit) {
    const auto deadline = after(Seconds(time_limit));
    while (lines("ready").size() < probe::rank_count) {
        if (const auto errors = lines("error"); !errors.empty())
            throw Error("{}", printable(errors.front()));
        if (child_->read_more(deadline))
            continue;
        if (Clock::now() >= deadline)
            throw Error("the probe did not finish within {} s", time_limit);
        throw Error("the probe failed: {}", first_line(child_->errors.empty() ? child_->output : child_->errors));
    }
    pids_.assign(probe::rank_count, 0);
    for (const std::string& line : lines("ready")) {
        size_t rank = 0;
        pid_t pid = 0;
        if (std::istringstream(line) >> rank >> pid && rank < pids_.size())
            pids_[rank] = pid;
    }
    // The probe runs the library's code, so what it says is checked before we read those processes with our rights.
    if (!std::ranges::all_of(pids_, [&](pid_t pid) { return is_rank(pid); })) {
        pids_.clear();
        throw Error("the probe's ranks must run on this host");
    }
}

// Under srun, a rank is no descendant of ours.
bool ProbeRun::is_rank(pid_t pid) const {
    const auto owner = proc::owner(pid);
    return owner && owner->uid == owner_ && std::ranges::contains(proc::command_line(pid), seed_);
}

std::string ProbeRun::next_line(std::string_view kind) {
    const auto deadline = after(Seconds(10));
    while (lines(kind).size() <= lines_taken_)
        if (!child_->read_more(deadline))
            throw Error("the probe stopped short: {}", first_line(child_->errors));
    return lines(kind)[lines_taken_++];
}

// When the ranks die, the launcher collects them and ends by itself.
void ProbeRun::end() {
    for (const pid_t pid : pids_.empty() ? ProcessTree().descendants(child_->pid()) : pids_)
        if (pids_.empty() || is_rank(pid))
            kill(pid, SIGKILL);
    if (!child_->finish(after(Seconds(2))))
        for (const pid_t pid : ProcessTree().descendants(child_->pid()))
            kill(pid, SIGKILL);
}

}  // namespace mqdump
