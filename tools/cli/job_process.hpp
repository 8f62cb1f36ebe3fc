// The user's command as our child. To its caller and to the job, it is as if mqdump were not between them.
#pragma once

#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.hpp"
#include "base/environment.hpp"
#include "base/files.hpp"

namespace mqdump {

/// An idle process beside the job, which blocks every signal. The kernel does not say whether a signal was sent to us
/// alone, or to the process group or the batch step. One that has reached this process has reached the job too.
class SignalDetector {
public:
    SignalDetector();
    SignalDetector(const SignalDetector&) = delete;
    SignalDetector& operator=(const SignalDetector&) = delete;
    ~SignalDetector();

    /// A bit for each signal, from 1.
    uint64_t pending_signals() const;

private:
    std::optional<pid_t> pid_;
    File input_;  ///< it exits when this is closed
};

/// Must be made before any thread, since it blocks signals, and be used by that first thread only.
class JobProcess {
public:
    /// The command gets our descriptors, process group, signal mask and ignored signals, and our environment with
    /// these changes. Throws Error.
    JobProcess(std::vector<std::string> command, const Environment& changes);

    pid_t pid() const { return pid_; }
    /// As a shell would give it; none while the command runs.
    std::optional<int> exit_status();

    /// The next signal from outside, or SIGCHLD; none at the deadline.
    std::optional<siginfo_t> next_signal(Clock::time_point deadline) const;
    /// Whether the sender has signalled the command too. Ask once for each signal.
    bool has_had(const siginfo_t& signal);
    void pass_on(const siginfo_t& signal) const;

    /// Ends the command and all that it has started.
    void end();

private:
    sigset_t handled_{};
    pid_t pid_;
    std::optional<int> status_;
    std::unique_ptr<SignalDetector> detector_;
    uint64_t detected_ = 0;  ///< signals that earlier detectors had, and has_had() has not yet been asked about
};

/// Ends one of the command's processes and all that is below it, and no other. Any thread may call it.
void end_with_descendants(pid_t top);

}  // namespace mqdump
