#include "diagnose/proof.hpp"

#include "diagnose/rank_state.hpp"
#include "records/call_kind.hpp"

namespace mqdump {
namespace {

/// Whether the call would have returned, had any message that it waits for come. A collective takes message after
/// message within one call, unless it needs a member that is absent.
bool returns_on_progress(const Rank& rank, const Call& call) {
    using enum CallKind;
    const CallKind kind = kind_of(call);
    if (kind == wait_all || kind == wait_any)
        return !rank.has_nonblocking_collective();
    return kind == receive || kind == send || kind == send_receive || kind == probe || kind == synchronizing;
}

/// A call that is busy with one long transfer does not return either, so no message may be in transit.
bool breakpoints_show_no_progress(const Rank& rank, const Observation& observation, InTransit in_transit) {
    return observation.no_call_returned && in_transit == InTransit::nothing &&
           std::ranges::all_of(rank.threads, [&](const Thread& thread) {
               return !thread.call || returns_on_progress(rank, *thread.call);
           });
}

/// Some libraries run collectives, windows and files past the queues, where nothing counts their messages.
bool counters_show_no_progress(const Rank& rank) {
    using enum CallKind;
    const bool has_step = std::ranges::any_of(rank.operations, [](const Operation& operation) {
        return operation.is_collective() && operation.queue != Queue::unexpected && operation.is_unfinished();
    });
    const auto goes_through_queues = [&](const Thread& thread) {
        const CallKind kind = thread.call ? kind_of(*thread.call) : finalize;
        return kind == receive || kind == send || kind == send_receive || kind == probe || kind == wait_all ||
               kind == wait_any || kind == detach || kind == finalize ||
               (has_step && (is_collective(kind) || kind == neighbours)) ||
               std::ranges::any_of(rank.operations, std::bind_front(is_received_by_call, std::cref(thread)));
    };
    return rank.shows_arrivals && (is_wholly_covered(rank) || std::ranges::all_of(rank.threads, goes_through_queues));
}

}  // namespace

std::vector<Doubt> doubts_about(const Rank& rank, const Observation& observation, InTransit in_transit) {
    // A rank that has released MPI takes no message, and none of its threads may call MPI again.
    const bool has_finalized = rank.phase == Phase::finalized;
    // With one look, what watching would have needed is not worth listing.
    const bool was_watched = observation.progress != Progress::unconfirmed;
    // Each of these is doubt enough, and the rest would not be about the call that it is in.
    if (!observation.pollers.empty())
        return {Doubt::polling_loop};
    if (has_thread_in(rank, CallKind::init))
        return {was_watched ? Doubt::slow_launch : Doubt::one_look};
    if (const Thread* thread = thread_in_mpi(rank);
        thread != nullptr && thread->call && thread->call->name == "MPI_Session_finalize")
        return {Doubt::new_session};
    const std::pair<Doubt, bool> removed[] = {
        {Doubt::one_look, observation.progress == Progress::still || (has_finalized && was_watched)},
        {Doubt::unverified_layout, !was_watched || rank.is_verified},
        {Doubt::hidden_progress, !was_watched || has_finalized || rank.is_from_records ||
                                     counters_show_no_progress(rank) ||
                                     breakpoints_show_no_progress(rank, observation, in_transit)},
        {Doubt::network_delay, !rank.loses_packets || rank.is_from_records},
        {Doubt::other_thread,
         has_finalized || (doubtful_thread(rank) == nullptr && (!was_watched || observation.had_known_threads))}};

    std::vector<Doubt> doubts;
    for (const auto& [doubt, is_removed] : removed)
        if (!is_removed)
            doubts.push_back(doubt);
    return doubts;
}

}  // namespace mqdump
