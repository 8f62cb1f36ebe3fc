#include "collect/discovery.hpp"

#include <algorithm>
#include <array>
#include <set>

#include <pwd.h>

#include "process/live_process.hpp"

namespace mqdump {
namespace {

bool is_daemon(pid_t pid) {
    return std::ranges::any_of(process_managers(),
                               [&](const ProcessManager* manager) { return manager->is_daemon(pid); });
}

/// LD_PRELOAD puts MPI into launchers and wrapper scripts too.
bool only_starts_programs(pid_t pid) {
    constexpr std::array shells = {"bash", "dash", "tcsh", "zsh"};
    const std::string name = proc::executable(pid).filename();
    return std::ranges::contains(shells, name) ||
           std::ranges::any_of(launchers(), [&](const Launcher* launcher) { return launcher->has_program(name); });
}

class RankFinder {
public:
    const ProcessTree tree;

    static bool maps_mpi_library(pid_t pid) {
        const std::string maps = try_read_file(proc::path(pid, "maps")).value_or("");
        // A debugger maps the library too, but not as code.
        for (size_t at = maps.find("xp "); at != std::string::npos; at = maps.find("xp ", at + 1)) {
            const std::string_view line = std::string_view(maps).substr(at, maps.find('\n', at) - at);
            if (is_named_like_mpi(line.substr(line.rfind('/') + 1)))
                return true;
        }
        return false;
    }

    /// Going by the names of its libraries alone, which is quick.
    static bool has_named_mpi(pid_t pid) {
        return pid != getpid() && maps_mpi_library(pid) && !only_starts_programs(pid);
    }

    /// This also looks inside its files, to find an MPI that is static or renamed.
    bool has_any_mpi(pid_t pid) {
        if (pid == getpid() || maps_mpi_library(pid))
            return pid != getpid() && !only_starts_programs(pid);
        try {
            return LiveProcess(pid, binaries_).mpi_module() != nullptr;
        } catch (const Error&) {
            return false;
        }
    }

    /// Adds the ranks at or below `pid`. A rank's own children are not ranks, and neither are the scripts that wrap it.
    void add_ranks(pid_t pid, std::vector<pid_t>& ranks) { add_ranks(pid, ranks, Ancestry::top, 0); }

private:
    /// `in_rank` is below a process that has a rank number, and so is taken for that rank's wrapper.
    enum class Ancestry : uint8_t { top, outside_ranks, in_rank };

    void add_ranks(pid_t pid, std::vector<pid_t>& ranks, Ancestry ancestry, int depth) {
        constexpr int deepest = 64;
        const Environment environment = proc::environment(pid);
        if (pid == getpid() || depth > deepest || is_helper(environment))
            return;
        const bool is_numbered = ancestry == Ancestry::in_rank || has_rank_number(environment);
        if (is_numbered || ancestry == Ancestry::top ? has_any_mpi(pid) : has_named_mpi(pid))
            return ranks.push_back(pid);
        // A daemon that a batch system has started has a number of its own, which is not a rank.
        const bool is_rank = is_numbered && !is_daemon(pid);
        const size_t before = ranks.size();
        for (const pid_t child : tree.children(pid))
            add_ranks(child, ranks, is_rank ? Ancestry::in_rank : Ancestry::outside_ranks, depth + 1);
        if (ranks.size() == before && is_rank && ancestry != Ancestry::in_rank)
            ranks.push_back(pid);
    }

    Binaries binaries_;
};

/// A daemon that is started through a batch system shows no host, but the job's allocation has them all.
void add_daemon(const Daemon& daemon, Launch& launch) {
    launch.mpiexec->daemons.push_back(daemon);
    if (daemon.host.empty())
        return;
    for (const BatchSystem* system : batch_systems())
        if (system->has_program(daemon.remote_shell)) {
            if (const auto allocation = system->allocation_around(launch.mpiexec->pid))
                launch.batch_job = {system, *allocation};
            return;
        }
    if (!std::ranges::contains(launch.remote_hosts, daemon.host))
        launch.remote_hosts.push_back(daemon.host);
}

/// If `pid` is a job's mpiexec, adds what it shows of the job, and returns true.
bool add_mpiexec(const ProcessTree& tree, pid_t pid, Launch& launch) {
    for (const ProcessManager* manager : process_managers()) {
        const std::vector<Daemon> daemons = manager->daemons_of(tree, pid);
        if (daemons.empty() || is_helper(proc::environment(pid)))
            continue;
        if (!launch.mpiexec)
            launch.mpiexec = {manager, pid};
        launch.mpiexec->daemons.clear();
        if (launch.mpiexec->pid != pid)
            throw Error("there are several jobs here; give the pid of one mpiexec, such as {} or {}",
                        launch.mpiexec->pid, pid);
        for (const Daemon& daemon : daemons)
            add_daemon(daemon, launch);
        return true;
    }
    return false;
}

bool is_mpiexec(const ProcessTree& tree, pid_t pid) {
    Launch launch;
    return add_mpiexec(tree, pid, launch);
}

/// An srun that starts an mpiexec's daemons is not one, and neither is the copy that srun makes of itself.
const BatchSystem* step_launcher_at(const ProcessTree& tree, pid_t pid) {
    for (const BatchSystem* system : batch_systems())
        if (system->is_step_launcher(pid) && !system->is_step_launcher(tree.parent(pid)) &&
            !is_mpiexec(tree, tree.parent(pid)))
            return system;
    return nullptr;
}

/// Adds the step of an srun. It takes the place of any jobs that were found from its ranks on this host.
void add_step(const ProcessTree& tree, const StepLauncher& launcher, std::map<pid_t, std::vector<pid_t>>& jobs) {
    std::string step;
    try {
        step = launcher.system->step_of(launcher.pid);
    } catch (const Error&) {
        return;
    }
    const auto is_in_step = [&](pid_t pid) {
        while (pid != 0 && !launcher.system->is_top_of_job(tree, pid, step))
            pid = tree.parent(pid);
        return pid != 0;
    };
    std::vector<pid_t> targets = {launcher.pid};
    for (auto job = jobs.begin(); job != jobs.end();)
        if (const pid_t first = job->second.front(); !is_in_step(first)) {
            ++job;
        } else if (is_mpiexec(tree, first) || step_launcher_at(tree, first) != nullptr) {
            return;  // The step only runs a script, which has started that job.
        } else {
            targets.append_range(job->second);
            job = jobs.erase(job);
        }
    jobs[launcher.pid] = targets;
}

}  // namespace

Launch discover(const std::vector<pid_t>& targets) {
    RankFinder finder;
    Launch launch;
    for (const pid_t given : targets) {
        // People copy thread ids from top.
        const auto pid = static_cast<pid_t>(proc::status_field(given, "Tgid").value_or(given));
        if (finder.tree.parent(pid) == 0 || !try_read_file(proc::path(pid, "maps"), 0)) {
            // Opening it throws the Error that says why.
            Binaries binaries;
            const LiveProcess unreadable(pid, binaries);
        }
        const size_t before = launch.ranks.size();
        finder.add_ranks(pid, launch.ranks);
        if (launch.ranks.size() == before + 1 && launch.ranks.back() == pid)
            continue;
        add_mpiexec(finder.tree, pid, launch);
        for (const pid_t descendant : finder.tree.descendants(pid))
            if (!std::ranges::contains(launch.ranks, descendant))
                add_mpiexec(finder.tree, descendant, launch);
    }
    std::sort(launch.ranks.begin(), launch.ranks.end());
    launch.ranks.erase(std::unique(launch.ranks.begin(), launch.ranks.end()), launch.ranks.end());
    launch.has_all_hosts = launch.mpiexec.has_value();
    return launch;
}

std::vector<StepLauncher> find_step_launchers(const std::vector<pid_t>& targets) {
    const ProcessTree tree;
    std::set<pid_t> pids(targets.begin(), targets.end());
    for (const pid_t target : targets)
        pids.insert_range(tree.descendants(target));
    std::vector<StepLauncher> found;
    for (const pid_t pid : pids)
        if (const BatchSystem* system = step_launcher_at(tree, pid))
            found.push_back({system, pid});
    return found;
}

std::optional<int> count_hidden_hosts(const Launch& launch) {
    if (!launch.mpiexec || launch.batch_job)
        return 0;
    return launch.mpiexec->manager->count_hidden_hosts(launch.mpiexec->pid, launch.mpiexec->daemons);
}

std::vector<pid_t> local_ranks_of(const JobKey& key) {
    RankFinder finder;
    std::vector<pid_t> ranks;
    for (const pid_t pid : finder.tree.all())
        if (key.launcher->is_top_of_job(finder.tree, pid, key.job))
            finder.add_ranks(pid, ranks);
    return ranks;
}

std::vector<pid_t> jobs_below(pid_t top) {
    const ProcessTree tree;
    std::vector<pid_t> family = tree.descendants(top);
    family.insert(family.begin(), top);
    std::set<pid_t> jobs;
    std::set<pid_t> launched;  // launchers, and all that is below them
    std::set<pid_t> with_mpi;  // other MPI programs, and all that is below them
    for (const pid_t pid : family) {
        const pid_t parent = tree.parent(pid);
        if (launched.contains(parent) || is_helper(proc::environment(pid))) {
            launched.insert(pid);
        } else if (is_mpiexec(tree, pid) || step_launcher_at(tree, pid) != nullptr) {
            launched.insert(pid);
            jobs.insert(pid);
        } else if (with_mpi.contains(parent)) {
            with_mpi.insert(pid);
        } else if (RankFinder::has_named_mpi(pid)) {
            with_mpi.insert(pid);
            pid_t launcher = pid;
            while (launcher != top && (has_rank_number(proc::environment(launcher)) || is_daemon(launcher)))
                launcher = tree.parent(launcher);
            jobs.insert(launcher);
        }
    }
    // A script may have MPI loaded, as with mpi4py, and still only start jobs.
    for (const pid_t job : std::set(jobs))
        for (pid_t pid = job; pid != top;)
            jobs.erase(pid = tree.parent(pid));
    return {jobs.begin(), jobs.end()};
}

std::optional<WholeJob> job_around(pid_t rank) {
    const ProcessTree tree;
    const auto first = static_cast<pid_t>(proc::status_field(rank, "Tgid").value_or(rank));
    pid_t top = first;
    while (!is_mpiexec(tree, top) && !is_daemon(top) && has_rank_number(proc::environment(top)))
        top = tree.parent(top);
    if (top == first || top <= 1)
        return std::nullopt;
    if (is_mpiexec(tree, top))
        return WholeJob{top};
    if (is_mpiexec(tree, tree.parent(top)))
        return WholeJob{tree.parent(top)};
    return WholeJob{top, batch_systems().front()->allocation_around(first).value_or("")};
}

std::map<pid_t, std::vector<pid_t>> find_jobs(uid_t user) {
    RankFinder finder;
    // Ranks belong together if the first process above them that has no rank number is the same.
    std::map<pid_t, std::vector<pid_t>> jobs;
    std::vector<StepLauncher> step_launchers;
    for (const pid_t pid : finder.tree.all()) {
        if (const auto owner = proc::owner(pid); !owner || owner->uid != user)
            continue;
        if (const BatchSystem* system = step_launcher_at(finder.tree, pid)) {
            step_launchers.push_back({system, pid});
            continue;
        }
        const bool is_numbered = has_rank_number(proc::environment(pid));
        if (!is_numbered && is_mpiexec(finder.tree, pid))
            jobs[pid] = {pid};
        if (!(is_numbered ? finder.has_any_mpi(pid) : RankFinder::has_named_mpi(pid)) ||
            RankFinder::has_named_mpi(finder.tree.parent(pid)))
            continue;
        pid_t top = pid;
        while (has_rank_number(proc::environment(top)) && !is_daemon(top))
            top = finder.tree.parent(top);
        if (!is_mpiexec(finder.tree, top) && !is_mpiexec(finder.tree, finder.tree.parent(top)))
            jobs[top].push_back(pid);
    }
    for (const StepLauncher& launcher : step_launchers)
        if (!launcher.system->is_interactive(launcher.pid))
            add_step(finder.tree, launcher, jobs);
    std::erase_if(jobs, [](const auto& job) { return is_helper(proc::environment(job.second.front())); });
    return jobs;
}

std::vector<pid_t> find_only_job() {
    const auto jobs = find_jobs();
    if (jobs.size() == 1)
        return jobs.begin()->second;
    std::set<uid_t> users = {geteuid()};
    for (const pid_t pid : geteuid() == 0 ? ProcessTree().all() : std::vector<pid_t>())
        if (const auto owner = proc::owner(pid))
            users.insert(owner->uid);
    std::string list;
    for (const uid_t user : users) {
        const passwd* account = getpwuid(user);
        const std::string owner =
            users.size() == 1
                ? ""
                : fmt::format("{:<8}  ", account != nullptr ? printable(account->pw_name) : std::to_string(user));
        for (const auto& [top, pids] : user == geteuid() ? jobs : find_jobs(user))
            list += fmt::format(
                "\n  {:>7}  {}{}", pids.size() == 1 ? pids.front() : top, owner,
                printable(fmt::format("{}", fmt::join(proc::command_line(pids.front()), " ")).substr(0, 100)));
    }
    if (list.empty())
        throw Error("you have no MPI job on this host; give a launcher's pid, a Slurm job (--job ID), core files or a "
                    "snapshot");
    if (jobs.empty())
        throw Error("you have no MPI job on this host, but other users have; give the pid of one:{}", list);
    throw Error("you have {} MPI jobs on this host; give the pid of one:{}", jobs.size(), list);
}

}  // namespace mqdump
