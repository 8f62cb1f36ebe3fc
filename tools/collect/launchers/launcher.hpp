// What mqdump knows of the programs that start MPI jobs: how each is recognised, how its job's ranks and hosts are
// found, and how a collector is started through it.
//
// There are two kinds, and a job may have one of each: a process manager can start its daemons through a batch system.
// What a launcher tells the ranks themselves is in records/pmi.hpp, since cores need it too.
#pragma once

#include <span>

#include "base/error.hpp"
#include "base/subprocess.hpp"
#include "process/kernel/process_tree.hpp"

namespace mqdump {

class Launcher {
public:
    virtual ~Launcher() = default;

    /// As --via and the requests to collectors spell it.
    virtual std::string_view name() const = 0;
    /// Whether this is the file name of one of its programs. They are never ranks, even with MPI preloaded.
    virtual bool has_program(std::string_view file_name) const = 0;
    /// Whether the ranks of that job, on a collector's host, are at or below this process. For a process manager, `job`
    /// is the Daemon::address of each of its worlds, with commas between.
    virtual bool is_top_of_job(const ProcessTree& tree, pid_t pid, const std::string& job) const = 0;
};

/// The process that an mpiexec starts on each host, which starts the ranks there.
struct Daemon {
    /// The HOST:PORT where it calls mpiexec back, which differs from job to job; empty if it is mpiexec itself.
    std::string address{};
    std::string remote_shell{};  ///< the file name of the child of mpiexec that starts it, such as ssh, if one does
    std::string host{};          ///< empty for mpiexec's own
};

/// An MPI's own mpiexec.
class ProcessManager : public Launcher {
public:
    virtual bool is_daemon(pid_t pid) const = 0;
    /// Those that can be seen from here; none unless `pid` is an mpiexec of this kind. It is asked of many processes.
    virtual std::vector<Daemon> daemons_of(const ProcessTree& tree, pid_t pid) const = 0;
    /// How many daemons it has beyond those; none if that cannot be told.
    virtual std::optional<int> count_hidden_hosts(pid_t mpiexec, const std::vector<Daemon>& shown) const = 0;
    /// A command that runs `words` on `host`, which it reaches the way that this mpiexec does. Throws Error.
    virtual Command remote_command(pid_t mpiexec, const std::string& host,
                                   const std::vector<std::string>& words) const = 0;
};

class JobNotRunning : public Error {
public:
    using Error::Error;
};

/// Hosts that one step can span.
struct AllocationPart {
    std::string name{};  ///< empty if the allocation has no parts
    std::vector<std::string> hosts;
};

/// A scheduler that allocates nodes to a job, and runs steps on them. A `job` is an allocation, or one step of it,
/// under the id that its tasks know.
class BatchSystem : public Launcher {
public:
    /// Its name in messages.
    virtual std::string_view title() const = 0;
    /// The job that a user means by any of its ids. Throws JobNotRunning, or another Error.
    virtual std::string job_called(const std::string& id) const = 0;
    virtual std::string allocation_of(const std::string& job) const = 0;
    /// The allocation that a process runs in.
    virtual std::optional<std::string> allocation_around(pid_t pid) const = 0;
    /// Whether this process runs a step, or waits to. It is asked of many processes.
    virtual bool is_step_launcher(pid_t pid) const = 0;
    /// Whether the step has a terminal, as for a user's shell.
    virtual bool is_interactive(pid_t launcher) const = 0;
    /// Asks the scheduler for that step. Throws JobNotRunning, or another Error.
    virtual std::string step_of(pid_t launcher) const = 0;
    /// The allocation's hosts, in the parts that each need a step of their own. Throws JobNotRunning, or another Error.
    virtual std::vector<AllocationPart> parts_of(const std::string& job) const = 0;
    /// A command that runs the words appended to it once on each host, beside the job, and sends its input to all.
    virtual Command step_command(const std::string& job, const AllocationPart& part) const = 0;
    /// The environment variable that tells a step's task the name of its host, as parts_of() spells it.
    virtual std::string_view host_variable() const = 0;
};

std::span<const ProcessManager* const> process_managers();
/// --job names a job of the first.
std::span<const BatchSystem* const> batch_systems();
/// Those of both kinds.
const std::vector<const Launcher*>& launchers();

/// For words that an mpiexec has chosen, which must have only its owner's rights. Throws Error if it has ended.
Command command_for_owner_of(pid_t mpiexec, std::vector<std::string> words);
/// The words as one line for a shell.
std::string shell_line(const std::vector<std::string>& words);

}  // namespace mqdump
