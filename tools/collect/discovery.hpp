// Finding a job's processes. Packaged launchers have no MPIR_proctable symbol, so this goes by the process tree.
#pragma once

#include <unistd.h>

#include "collect/launchers/launcher.hpp"
#include "process/kernel/proc.hpp"

namespace mqdump {

struct Mpiexec {
    const ProcessManager* manager;
    pid_t pid;
    std::vector<Daemon> daemons{};
};

struct BatchJob {
    const BatchSystem* system;
    std::string id;
};

/// A process that runs a step of a batch job, or waits to.
struct StepLauncher {
    const BatchSystem* system;
    pid_t pid;
};

/// What is known of a job from this host.
struct Launch {
    /// Local processes to read. One stands for each rank, even if it has not loaded MPI yet.
    std::vector<pid_t> ranks;
    std::optional<Mpiexec> mpiexec;  ///< if it is at or below the targets
    std::optional<BatchJob> batch_job;
    std::vector<std::string> remote_hosts;
    /// Every rank that still exists is local or on one of those hosts.
    bool has_all_hosts = false;
};

/// What tells a job's ranks from others on any host.
struct JobKey {
    const Launcher* launcher = nullptr;
    std::string job;  ///< as for Launcher::is_top_of_job

    bool operator==(const JobKey&) const = default;
};

/// The ranks at or below these processes. Throws Error if one of them does not exist, or there are two jobs.
Launch discover(const std::vector<pid_t>& targets);
/// The sruns, or their like, at or below these processes.
std::vector<StepLauncher> find_step_launchers(const std::vector<pid_t>& targets);

/// How many of mpiexec's hosts are not among the launch's; none if that cannot be told.
std::optional<int> count_hidden_hosts(const Launch& launch);

/// For a collector: the ranks of that job on this host.
std::vector<pid_t> local_ranks_of(const JobKey& key);

/// The jobs at or below a process, none of which is below another. Each is an mpiexec, a step launcher, a launcher of
/// an unknown kind, or an MPI program that has none.
std::vector<pid_t> jobs_below(pid_t top);

/// What to give mqdump for the whole of a rank's job.
struct WholeJob {
    pid_t top;              ///< its launcher or, if that is elsewhere, what has started its ranks here
    std::string batch_job;  ///< set in that case, if a scheduler knows the other hosts
};
/// None unless the process is a rank that a launcher has started, or a thread or wrapper of one.
std::optional<WholeJob> job_around(pid_t rank);

/// A user's jobs on this host, under the pid that stands for each: the targets that read it, which are its launcher,
/// or its ranks if that is elsewhere, or an srun and its ranks here.
std::map<pid_t, std::vector<pid_t>> find_jobs(uid_t user = geteuid());
/// Throws Error, with a list, unless the user has exactly one. The list of root has everyone's.
std::vector<pid_t> find_only_job();

}  // namespace mqdump
