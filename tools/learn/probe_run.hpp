// Starting the probe as an MPI job, and reading what it prints.
#pragma once

#include "base/subprocess.hpp"
#include "learn/probe_plan.hpp"
#include "mqdump/layout_file.hpp"

namespace mqdump {

/// One job of the probe, which stays alive as long as this object.
class ProbeRun {
public:
    static constexpr int usual_time_limit = 40;

    /// Returns once every rank is ready. `launcher` is the user's own command, or empty. The ranks end by themselves
    /// after `time_limit` seconds. Throws Error.
    ProbeRun(const ProbePlan& plan, const std::string& launcher, const char* mode, const Environment& settings,
             int time_limit);
    ~ProbeRun() { end(); }
    ProbeRun(const ProbeRun&) = delete;
    ProbeRun& operator=(const ProbeRun&) = delete;

    /// By rank.
    const std::vector<pid_t>& pids() const { return pids_; }
    /// What follows this first word in the lines that the probe printed.
    std::vector<std::string> lines(std::string_view kind) const;
    /// What it has learned.
    LayoutFile numbers() const;
    /// Waits for another line of this kind. Throws Error.
    std::string next_line(std::string_view kind);

private:
    void wait_until_ready(int time_limit);
    bool is_rank(pid_t pid) const;
    void end();

    uid_t owner_;
    std::string seed_;  ///< also tells this run's processes from any other
    std::optional<Child> child_;
    std::vector<pid_t> pids_;
    size_t lines_taken_ = 0;
};

}  // namespace mqdump
