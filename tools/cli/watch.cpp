// `mqdump watch`: samples a job, and shows its calls and queues over time.

#include <cmath>

#include <unistd.h>

#include "base/error.hpp"
#include "base/messages.hpp"
#include "cli/output.hpp"
#include "cli/signals.hpp"
#include "diagnose/watcher.hpp"
#include "report/timeline.hpp"

namespace mqdump {
namespace {

/// A job with deep queues takes longer to look at, and is then looked at less often.
constexpr double largest_share_held = 0.01;

}  // namespace

int watch(const Options& options) {
    check_output(options.output, options.target_options);
    Context context(options.target_options);
    const auto source = open_source(options.target_options, context);
    if (!source->is_live())
        throw Error("watch needs a live job; give the pid of its launcher");
    const Signals signals{SIGINT, SIGTERM, SIGHUP};
    const bool shows_table = options.output != "-";
    const bool redraws = shows_table && isatty(STDOUT_FILENO) == 1;
    const Seconds table_interval(redraws ? 0.5 : 10);

    Timeline timeline(options.output.empty() ? Timeline::Keeps::recent : Timeline::Keeps::everything);
    Watcher watcher(Seconds(options.confirm));
    std::optional<Job> job;  // as it was last seen, unless it has ended
    const auto show = [&](bool is_last) {
        const Style style{.unfolded = options.unfolded, .coloured = wants_colour({})};
        std::string verdict;
        // Until the looks have settled it, there is only what the last one says.
        if (const bool is_settled = job && !watcher.time_left(*job); is_settled || (job && is_last)) {
            const Diagnosis diagnosis(*job, is_settled ? watcher.evidence(*job) : Evidence());
            verdict = '\n' + render_verdict({*job, diagnosis, {}, style});
        }
        write_output({},
                     (redraws ? "\x1b[H\x1b[J" : "") + timeline.render_table(style) + verdict + (redraws ? "" : "\n"));
    };
    std::optional<Clock::time_point> start;
    auto next_table = after(redraws ? Seconds(0) : table_interval);
    Seconds held{};
    size_t samples = 0;
    for (;;) {
        Seconds pause{};
        try {
            job.reset();
            const auto before = Clock::now();
            Look look = source->look(Depth::exact);
            pause = look.pause;
            Job seen = std::move(look).into_job();
            // A job that is still starting will have queues soon.
            if (std::ranges::none_of(seen.ranks(), [](const Rank& rank) { return rank.phase == Phase::before_init; }))
                seen.require_readable();
            start = start.value_or(Clock::now());
            timeline.add(seen, Seconds(Clock::now() - *start).count());
            watcher.add(seen, before, Clock::now());
            job = std::move(seen);
        } catch (const Error&) {
            if (!start)
                throw;
            break;
        }
        held += pause;
        ++samples;
        if (shows_table && Clock::now() >= next_table) {
            show(false);
            next_table = after(table_interval);
        }
        const auto end =
            std::isfinite(options.duration) ? after(Seconds(options.duration), *start) : Clock::time_point::max();
        const auto next = after(options.interval > 0 ? Seconds(options.interval)
                                                     : std::max(Seconds(0.25), held / samples / largest_share_held));
        if (signals.wait(std::min(next, end)) || next >= end)
            break;
    }

    if (!options.output.empty())
        write_output(options.output, timeline.render_trace(Seconds(Clock::now() - *start).count()));
    if (shows_table)
        show(true);
    tell("each of {} samples held the job for {:.2f} ms on average", samples, (held / samples).count() * 1000);
    return no_deadlock;
}

}  // namespace mqdump
