// Tells a thread that only polls from one that works between its polls.
#pragma once

#include "diagnose/evidence.hpp"

namespace mqdump {

/// What one thread has done since its rank last communicated.
class PollHistory {
public:
    void add(const Thread& thread);

    /// Whether it has tested or probed, and has not blocked since.
    bool has_polled() const { return !times_seen_.empty(); }
    /// None unless it has polled again and again, and has spent most of its time on that or asleep.
    std::optional<Poller> as_poller() const;

private:
    struct Times {
        uint64_t run;
        uint64_t kernel;
    };

    std::vector<Call> distinct_polls() const;
    bool computes_between_yields() const;

    std::map<std::pair<std::string, Arguments>, int> times_seen_;
    std::optional<Thread> example_;
    int looks_ = 0;
    int idle_looks_ = 0;
    std::vector<Times> yields_;        ///< at the looks that found it yielding
    std::vector<Frame> python_lines_;  ///< at which the other looks found it
};

}  // namespace mqdump
