// What the commands ask of a job, wherever it is: a look at its ranks.
#pragma once

#include "base/subprocess.hpp"
#include "learn/layouts.hpp"
#include "records/job.hpp"

namespace mqdump {

/// How the user wants a job to be reached.
struct TargetOptions {
    std::vector<std::string> targets;
    bool whole_job = false;  ///< a rank stands for its job
    fs::path plugin;
    fs::path sysroot;
    std::string probe_launcher;
    std::string batch_job;
    std::string via;
    std::vector<std::string> hosts;
    fs::path remote_program;
    double host_timeout = 30;
};

/// What all the ranks read in one run share.
struct Context {
    explicit Context(const TargetOptions& options)
        : plugin(options.plugin.empty() ? Plugin::own_path() : options.plugin),
          layouts(plugin, options.probe_launcher) {}

    Plugin plugin;
    Binaries binaries;
    Layouts layouts;
};

/// How much a look reads, and so how much it costs a live job.
enum class Depth : uint8_t {
    counters,       ///< queues and counters, read while the ranks run; nothing is stopped
    stacks,         ///< also stacks, for which threads may be stopped
    exact,          ///< the ranks stay stopped while their queues are read
    snapshot,       ///< also keeps what was read, for a snapshot
    quiet_snapshot  ///< a snapshot at the price of `stacks`, for a job that stands still
};

inline bool holds_ranks(Depth depth) {
    return depth == Depth::exact || depth == Depth::snapshot;
}
inline bool keeps_reads(Depth depth) {
    return depth >= Depth::snapshot;
}

/// The ranks that one look found.
struct Look {
    std::vector<Rank> ranks;
    std::vector<std::string> encoded_ranks;  ///< if it keeps_reads(), each rank's part of the file
    std::vector<std::string> problems;       ///< with whole hosts or files
    std::vector<std::string> empty_hosts;    ///< that show no rank, which is a problem if any is missing
    Coverage coverage = Coverage::partial;
    Seconds pause{};  ///< for how long threads were held
    std::optional<Provenance> provenance{};

    Job into_job() && { return Job(std::move(ranks), coverage, std::move(problems), std::move(provenance)); }
};

/// Where a job's ranks come from: live processes, other hosts, or files.
class Source {
public:
    virtual ~Source() = default;
    /// Throws Error if the targets are unusable. A rank that cannot be read is returned as such.
    virtual Look look(Depth depth) = 0;
    /// Whether another look may show something new.
    virtual bool is_live() const = 0;
};

/// The targets that are process ids; with no targets, the user's one job. Empty if the targets are files.
std::vector<pid_t> pids_among(const TargetOptions& options);

std::unique_ptr<Source> open_source(TargetOptions options, Context& context);

/// The snapshot file for a look that keeps_reads(). It lists the ranks known to have gone, too.
std::string snapshot_of(std::vector<std::string> encoded_ranks, const Job& job);

}  // namespace mqdump
