#pragma once

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <initializer_list>
#include <optional>

#include "clock.hpp"

namespace mqdump {

/// Signals that are waited for, and so never interrupt a look. They stay blocked until the program ends.
class Signals {
public:
    Signals(std::initializer_list<int> signals) {
        sigemptyset(&set_);
        for (const int signal : signals)
            sigaddset(&set_, signal);
        sigprocmask(SIG_BLOCK, &set_, &before_);
    }

    /// For a child that is about to run the user's program.
    void unblock() const { sigprocmask(SIG_SETMASK, &before_, nullptr); }

    /// None at the deadline.
    std::optional<siginfo_t> wait(Clock::time_point deadline) const {
        for (;;) {
            const auto left = std::max<int64_t>(std::chrono::nanoseconds(deadline - Clock::now()).count(), 0);
            const timespec timeout{left / 1'000'000'000, left % 1'000'000'000};
            if (siginfo_t signal{}; sigtimedwait(&set_, &signal, &timeout) > 0)
                return signal;
            if (errno != EINTR)
                return std::nullopt;
        }
    }

private:
    sigset_t set_{};
    sigset_t before_{};
};

}  // namespace mqdump
