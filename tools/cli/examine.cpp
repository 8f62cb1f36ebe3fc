#include "cli/examine.hpp"

#include <thread>

#include "base/error.hpp"

namespace mqdump {

Examination examine(Source& source, Seconds confirm) {
    // Queues this long cannot be read while the ranks are held. To try that at each look would only hold them up.
    constexpr size_t most_read_while_held = 100'000;
    Depth depth = Depth::exact;
    return examine(
        [&](Seconds delay) {
            std::this_thread::sleep_for(delay);
            Job job = source.look(depth).into_job();
            const auto is_flooded = [](const Rank& rank) { return rank.operations.size() > most_read_while_held; };
            depth = std::ranges::any_of(job.ranks(), is_flooded) ? Depth::stacks : Depth::exact;
            return job;
        },
        source.is_live() ? confirm : Seconds(0));
}

Examination examine(const std::function<Job(Seconds delay)>& look_after, Seconds confirm) {
    constexpr Seconds first_delay(0.004);
    constexpr Seconds longest_delay(0.25);
    auto start = Clock::now();
    Job job = look_after(Seconds(0));
    job.require_readable();
    if (confirm.count() <= 0)
        return {std::move(job), {}};

    // Early looks come quickly, since a working job shows movement at once.
    Watcher watcher(confirm);
    watcher.add(job, start, Clock::now());
    for (Seconds delay = first_delay; const auto left = watcher.time_left(job);
         delay = std::min(2 * delay, std::max(longest_delay, confirm / 8))) {
        const Seconds wait = std::clamp(*left, first_delay, delay);
        start = after(wait);
        try {
            Job next = look_after(wait);
            next.require_readable();
            job = std::move(next);
        } catch (const Error&) {
            break;  // The job has ended, so it was not stuck.
        }
        watcher.add(job, start, Clock::now());
    }
    Evidence evidence = watcher.evidence(job);
    return {std::move(job), std::move(evidence)};
}

}  // namespace mqdump
