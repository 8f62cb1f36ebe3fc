// Hosts' clocks differ, and the recorder sends no message to compare them. The program's own messages bound the
// difference from both sides.

#include <queue>

#include "records/call_kind.hpp"
#include "trace/trace.hpp"

namespace mqdump::trace {
namespace {

/// For each pair of hosts, the least time that anything seems to have taken from the first to the second.
using Delays = std::map<std::pair<uint32_t, uint32_t>, int64_t>;

Delays least_delays(const Trace& trace) {
    Delays delays;
    const auto add = [&](CallIndex from, CallIndex to) {
        const Call& cause = trace.calls[from];
        const Call& effect = trace.calls[to];
        const std::pair hosts(trace.process_of(cause).host, trace.process_of(effect).host);
        if (hosts.first != hosts.second && effect.has_returned) {
            int64_t& delay = delays.try_emplace(hosts, INT64_MAX).first->second;
            delay = std::min(delay, effect.end - cause.start);
        }
    };
    for (const auto [from, to] : trace.arrows)
        add(from, to);
    // Nobody leaves these before all have come. Pairs with the first member are enough to tie all hosts together.
    for (const auto& [arrivals, departures] : trace.meetings)
        if (!arrivals.empty() && !departures.empty() && trace.calls[arrivals.front()].bytes != 0 &&
            kind_of(record::signature_of(trace.calls[arrivals.front()].function).name) == CallKind::synchronizing) {
            for (const CallIndex arrival : arrivals)
                add(arrival, departures.front());
            for (const CallIndex departure : departures)
                add(arrivals.front(), departure);
        }
    return delays;
}

/// Messages are taken to be equally quick both ways. A host with no messages keeps its time of day.
std::vector<int64_t> offsets_of_hosts(const Trace& trace) {
    const Delays delays = least_delays(trace);
    std::vector<std::vector<uint32_t>> neighbours(trace.hosts.size());
    for (const auto& [hosts, delay] : delays) {
        neighbours[hosts.first].push_back(hosts.second);
        neighbours[hosts.second].push_back(hosts.first);
    }
    std::vector<int64_t> offsets(trace.hosts.size());
    std::vector<bool> is_placed(trace.hosts.size());
    for (uint32_t first = 0; first < offsets.size(); ++first) {
        std::queue<uint32_t> pending;
        if (!is_placed[first])
            pending.push(first);
        for (is_placed[first] = true; !pending.empty(); pending.pop())
            for (const uint32_t known = pending.front(); const uint32_t host : neighbours[known]) {
                if (is_placed[host])
                    continue;
                const auto there = delays.find({known, host});
                const auto back = delays.find({host, known});
                offsets[host] = offsets[known] + (back == delays.end()    ? std::max<int64_t>(0, -there->second)
                                                  : there == delays.end() ? std::min<int64_t>(0, back->second)
                                                                          : back->second / 2 - there->second / 2);
                is_placed[host] = true;
                pending.push(host);
            }
    }
    return offsets;
}

/// Clocks also drift. Where a message would still arrive too early, its thread is late by that much from then on.
class Causality {
public:
    explicit Causality(Trace& trace) : trace_(trace), threads_(trace.tracks.size()), has_started_(trace.calls.size()) {
        std::ranges::sort(trace.arrows, {}, &Arrow::to);
    }

    void restore() {
        for (uint32_t track = 0; track < threads_.size(); ++track)
            for (pending_ = {{track, UINT32_MAX}}; !pending_.empty();)
                step();
    }

private:
    struct Thread {
        size_t next = 0;  ///< the call whose end is not yet settled
        int64_t delay = 0;
        bool is_waiting = false;
    };

    /// Takes the last pending thread one call further, towards the start of a call that another waits for.
    void step() {
        const auto [track, goal] = pending_.back();
        Thread& thread = threads_[track];
        const std::vector<CallIndex>& calls = trace_.tracks[track].calls;
        thread.is_waiting = false;
        if (thread.next == calls.size())
            return pending_.pop_back();
        const CallIndex index = calls[thread.next];
        Call& call = trace_.calls[index];
        if (!has_started_[index])
            call.start += thread.delay;
        has_started_[index] = true;
        if (index == goal)
            return pending_.pop_back();

        int64_t end = call.end + thread.delay;
        for (const auto [from, to] : std::ranges::equal_range(trace_.arrows, index, {}, &Arrow::to)) {
            const Call& send = trace_.calls[from];
            // A cycle can only come from a trace that lacks calls.
            if (!has_started_[from] && send.track != track && !threads_[send.track].is_waiting) {
                thread.is_waiting = true;
                pending_.emplace_back(send.track, from);
                return;
            }
            end = std::max(end, has_started_[from] ? send.start + 2 : end);
        }
        thread.delay = end - std::exchange(call.end, end);
        ++thread.next;
    }

    Trace& trace_;
    std::vector<Thread> threads_;
    std::vector<bool> has_started_;  ///< by call: its start is settled
    std::vector<std::pair<uint32_t, CallIndex>> pending_;
};

}  // namespace

void align_clocks(Trace& trace) {
    const std::vector<int64_t> offsets = offsets_of_hosts(trace);
    int64_t first = INT64_MAX;
    for (const Call& call : trace.calls)
        first = std::min(first, call.start + offsets[trace.process_of(call).host]);
    for (Call& call : trace.calls) {
        const int64_t shift = offsets[trace.process_of(call).host] - first;
        call.start += shift;
        call.end += shift;
    }
    Causality(trace).restore();
    std::erase_if(trace.arrows,
                  [&](const Arrow& arrow) { return trace.calls[arrow.to].end <= trace.calls[arrow.from].start; });
}

}  // namespace mqdump::trace
