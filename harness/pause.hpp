#pragma once

#include <chrono>
#include <functional>

#include "process.hpp"

namespace mqdump {

/// One process during a pause.
struct Paused {
    enum class Outcome { held, held_by_another, running, denied, gone };

    Outcome outcome = Outcome::held;
    bool was_stopped = false;
    std::vector<ThreadState> threads;
};

/// Stops every thread of these processes, calls `work` with one entry for each, and lets them go. Returns how long they
/// were held. If we are killed meanwhile the kernel lets them go, and no signal of theirs is lost.
std::chrono::nanoseconds while_paused(std::span<const pid_t> pids,
                                      const std::function<void(std::span<const Paused>)>& work);

}  // namespace mqdump
