#include "diagnose/poll_history.hpp"

#include <set>

#include "records/call_kind.hpp"

namespace mqdump {
namespace {

/// The user's line, if the thread is in Python.
std::optional<Frame> python_line_of(const Thread& thread) {
    const std::span<const Frame> frames = thread.frames_outside_mpi();
    const auto own = own_frame(frames);
    return own != frames.end() && own->is_python ? std::optional(Frame{.file = own->file, .line = own->line})
                                                 : std::nullopt;
}

}  // namespace

void PollHistory::add(const Thread& thread) {
    const bool is_polling = is_in(thread, CallKind::poll);
    // A loop may also ask for the time, or for its rank.
    if (thread.call && !is_polling && !thread.reads_the_clock() &&
        (!is_in(thread, CallKind::other) || thread.is_waiting)) {
        *this = {};
        return;
    }
    for (const Call& poll : thread.caught_polls)
        ++times_seen_[{poll.name, poll.arguments}];
    if (thread.call && is_polling)
        ++times_seen_[{thread.call->name, thread.call->arguments}];
    if (is_polling || (thread.naps && !(example_ && example_->call)))
        example_ = thread;

    if (thread.kernel_time)
        yields_.push_back({thread.run_time, *thread.kernel_time});
    ++looks_;
    if (thread.call || thread.naps)
        ++idle_looks_;
    else if (const auto line = python_line_of(thread))
        python_lines_.push_back(*line);
}

// Arguments that were seen only once may be one of many, or may have been misread. That poll is then for anything.
std::vector<Call> PollHistory::distinct_polls() const {
    // Some looks recover more of a call's arguments than others.
    const auto detail_of = [](const Arguments& arguments) {
        return arguments.requests || arguments.communicator ? 2 : arguments.peer && arguments.tag ? 1 : 0;
    };
    std::map<std::string, int> best;
    for (const auto& [poll, times] : times_seen_)
        best[poll.first] = std::max(best[poll.first], detail_of(poll.second));
    std::set<Call> polls;
    for (const auto& [poll, times] : times_seen_)
        if (const auto& [name, arguments] = poll;
            detail_of(arguments) == best[name] && (!arguments.requests || !arguments.requests->empty()))
            polls.insert({.name = name, .arguments = times > 1 && best[name] > 0 ? arguments : Arguments()});
    return {polls.begin(), polls.end()};
}

// On a crowded host, a thread that yields in its polls is nearly always found there, waiting for its turn. If it does
// little else, much of its own time is the kernel's.
bool PollHistory::computes_between_yields() const {
    constexpr uint64_t tick = 10'000'000;
    const uint64_t run = yields_.empty() ? 0 : yields_.back().run - yields_.front().run;
    return run >= 4 * tick && yields_.back().kernel - yields_.front().kernel < run / 8;
}

std::optional<Poller> PollHistory::as_poller() const {
    int polls = 0;
    for (const auto& [poll, times] : times_seen_)
        polls += times;
    if (polls < 2 || !example_ || computes_between_yields())
        return std::nullopt;
    // Python spends much of a poll in the interpreter, on the same line.
    const auto on_its_line = example_->call ? std::ranges::count(python_lines_, python_line_of(*example_)) : 0;
    Poller poller{*example_, distinct_polls()};
    for (Call& poll : poller.polls)
        poll.starters = example_->call ? example_->call->starters : poll.starters;
    return 2 * (idle_looks_ + on_its_line) > looks_ && !poller.polls.empty() ? std::optional(poller) : std::nullopt;
}

}  // namespace mqdump
