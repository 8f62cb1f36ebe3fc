// The layouts that one run of mqdump uses: found among the stored ones, or else learned.
#pragma once

#include "host/stored_layout.hpp"
#include "learn/probe_plan.hpp"

namespace mqdump {

class Layouts {
public:
    /// `launcher` is the user's own command for starting the probe, or empty.
    Layouts(const Plugin& plugin, std::string launcher) : plugin_(plugin), launcher_(std::move(launcher)) {}

    /// The one learned for this library under this process's settings; null if there is none.
    const StoredLayout* find(Process& process, const LibraryFacts& library);

    /// Learns it unless a current one is known, trying once for all the ranks that share it. If that fails, an older
    /// one or one learned under other settings will do for the queues. Throws Error.
    const StoredLayout& obtain(Process& process, const LibraryFacts& library, const std::function<ProbePlan()>& plan);

    /// Runs the probe, verifies the result and stores it. Throws Error.
    StoredLayout learn(const ProbePlan& plan);
    /// The same, for a process that has this library.
    StoredLayout learn(ProbePlan plan, const LibraryFacts& library);

private:
    struct Entry {
        std::optional<StoredLayout> layout;
        std::optional<std::string> failure;  ///< why it could not be learned
    };

    Entry& entry_for(Process& process, const LibraryFacts& library);
    StoredLayout learn_widely(const ProbePlan& plan);
    StoredLayout learn_with(const ProbePlan& plan, const Environment& settings, int time_limit);

    const Plugin& plugin_;
    std::string launcher_;
    std::map<std::string, Entry> entries_;  ///< by file name
};

}  // namespace mqdump
