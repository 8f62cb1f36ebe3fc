// What sends, receives, probes and waits for requests depend on.

#include "diagnose/wait_builder.hpp"

namespace mqdump {
namespace {

/// For a poll that has not kept its communicator. Null if the rank has several with other members.
const Communicator* only_shared_communicator(const Rank& rank) {
    const auto is_shared = [](const Communicator& comm) {
        return comm.role == Role::user && (comm.size > 1 || comm.remote_group);
    };
    return std::ranges::count_if(rank.communicators, is_shared) == 1
               ? &*std::ranges::find_if(rank.communicators, is_shared)
               : nullptr;
}

/// What a call's own arguments say; none if they were not recovered, or do not fit the rank's communicators.
std::optional<Envelope> envelope_of(const Rank& rank, const Call& call) {
    const Arguments& arguments = call.arguments;
    const Communicator* comm = arguments.communicator            ? rank.find_communicator(*arguments.communicator)
                               : kind_of(call) == CallKind::poll ? only_shared_communicator(rank)
                                                                 : nullptr;
    if (comm == nullptr || comm->peers() == nullptr || !arguments.peer || !arguments.tag ||
        *arguments.peer >= comm->peers()->size())
        return std::nullopt;
    return Envelope{comm, as_wildcard(*arguments.peer), as_wildcard(*arguments.tag)};
}

/// Whether this could be the request of a blocking call with that envelope.
bool could_be(const Rank& rank, const Operation& operation, const Envelope& envelope) {
    const Communicator& comm = rank.communicator_of(operation);
    // A match puts the message's source and tag in place of wildcards.
    const auto fits = [&](int32_t value, int32_t argument) {
        return value == argument || value == unknown || (argument == any && operation.state == State::matched);
    };
    return (&comm == envelope.comm || comm.receive_context == unknown) &&
           (fits(operation.peer, envelope.peer) || envelope.comm->peers()->size() == 1) &&
           fits(operation.tag, envelope.tag);
}

/// Whether a blocking call could have made this request.
bool is_plain(const Operation& operation) {
    return operation.is_queued() && !operation.has(mqdump_flag_persistent | mqdump_flag_partitioned);
}

/// Whether every path makes one of these claims.
bool claims_everywhere(const Rank& rank, int wanted) {
    return std::ranges::all_of(rank.claims, [&](uint8_t claims) { return (claims & wanted) != 0; });
}

/// Where a blocking call keeps its request on the stack, that is the only one without a handle. MPI_Ssend has its own
/// among the rest.
bool may_belong_to(const Rank& rank, const Call& call, const Operation& operation) {
    return is_plain(operation) &&
           (!rank.is_claimed_for(operation, mqdump_claim_blocking_on_stack) ||
            (call.name == "MPI_Ssend" ? operation.has(mqdump_flag_synchronous) : operation.handle == 0));
}

}  // namespace

Vertex WaitBuilder::for_call(const Rank& rank, Wait& wait) {
    const CallKind kind = kind_of(*wait.call);
    if (const auto holders = kind == CallKind::lock ? for_recorded_lock(rank, wait) : std::nullopt)
        return *holders;
    if (rank.is_from_records && kind != CallKind::poll) {
        const RecordedCall* call = rank.record->call_of(*wait.thread);
        if (call == nullptr)
            return graph_.add(Rule::free);
        if (call->signature().is_collective() || call->signature().kind == record::Kind::free_scope)
            return for_recorded_collective(rank, wait, call->scope, call->order);
    }
    const Vertex vertex = for_call(rank, wait, kind);
    // A send that is not synchronous may finish once the network has taken its data.
    const bool is_proved = kind == CallKind::receive || kind == CallKind::probe || kind == CallKind::send_receive ||
                           kind == CallKind::wait_all || kind == CallKind::wait_any || wait.call->name == "MPI_Ssend";
    const bool is_blind = std::ranges::any_of(rank.communicators, [&](const Communicator& comm) {
        return comm.handle == wait.call->arguments.communicator && comm.incomplete != 0;
    });
    return rank.is_from_records && (!is_proved || is_blind) && (waits_.is_rank(vertex) || !graph_.edges(vertex).empty())
               ? unproved(wait.node, vertex)
               : vertex;
}

Vertex WaitBuilder::for_call(const Rank& rank, Wait& wait, CallKind kind) {
    switch (kind) {
    case CallKind::receive:
        return for_blocking(rank, wait, Queue::receives);
    case CallKind::send:
        return for_blocking(rank, wait, Queue::sends);
    case CallKind::send_receive: {
        // The arguments are those of the receive. Once that is done, the send is one of those pending.
        const auto envelope = envelope_of(rank, *wait.call);
        if (envelope && std::ranges::any_of(rank.operations, [&](const Operation& operation) {
                return operation.queue == Queue::receives && is_plain(operation) &&
                       could_be(rank, operation, *envelope);
            }))
            return for_blocking(rank, wait, Queue::receives);
        // Unless it is known to wait, it may still be packing its data, and have posted nothing yet.
        const Vertex listed = for_each_operation(rank, wait, Rule::one, [&](const Operation& operation) {
            return operation.queue == Queue::sends
                       ? may_belong_to(rank, *wait.call, operation) && (!envelope || wait.is_waiting)
                       : is_plain(operation) && !envelope;
        });
        // Those receives may be the program's, while the call's own messages have matched.
        return !envelope && claims_everywhere(rank, mqdump_claim_matches_are_hidden) ? or_anyone(listed) : listed;
    }
    case CallKind::probe:
        return for_probe(rank, wait);
    case CallKind::wait_all:
        return for_requests(rank, wait, Rule::all);
    case CallKind::wait_any:
        return for_requests(rank, wait, Rule::one);
    case CallKind::neighbours:
        if (is_made_of_messages(rank, *wait.call))
            return for_collective(rank, wait);
        return for_each_operation(rank, wait, Rule::one,
                                  [](const Operation& operation) { return operation.is_whole_collective(); });
    case CallKind::detach:
        return for_each_operation(rank, wait, Rule::one, [](const Operation& operation) {
            return operation.queue == Queue::sends && operation.is_queued();
        });
    case CallKind::poll:
        return for_poll(rank, wait);
    case CallKind::lock:
    case CallKind::access:
    case CallKind::exposure:
        return for_window(rank, wait);
    case CallKind::init:
        return for_init(rank);
    default:
        return for_collective(rank, wait);
    }
}

Vertex WaitBuilder::for_blocking(const Rank& rank, Wait& wait, Queue queue) {
    const auto envelope = envelope_of(rank, *wait.call);
    if (!envelope) {
        // The call's receive is the last that was posted on its path, unless it has matched or another thread posts
        // too.
        const bool alone =
            std::ranges::count_if(rank.threads, [](const Thread& t) { return t.activity != Activity::helper; }) == 1;
        std::map<std::pair<int32_t, Path>, const Operation*> last;
        for (const Operation& operation : rank.operations)
            if (operation.queue == queue && operation.state == State::pending)
                last[{operation.communicator, operation.path}] = &operation;
        const auto& named = wait.call->arguments.communicator;
        const Vertex pending = for_each_operation(rank, wait, Rule::one, [&](const Operation& operation) {
            const Communicator& comm = rank.communicator_of(operation);
            return operation.queue == queue && may_belong_to(rank, *wait.call, operation) &&
                   (!named || comm.handle == named || comm.role != Role::user) &&
                   (queue == Queue::sends || !alone || operation.state == State::matched ||
                    !rank.is_claimed_for(operation, mqdump_claim_posting_order) ||
                    last[{operation.communicator, operation.path}] == &operation);
        });
        // On some transports a send may have no request of its own, and only wait for room.
        const bool is_listed = queue == Queue::receives || claims_everywhere(rank, mqdump_claim_blocked_sends_listed |
                                                                                       mqdump_claim_blocking_on_stack);
        return is_listed ? pending : or_anyone(pending);
    }

    std::optional<State> state;
    for (const Operation& operation : rank.operations)
        if (operation.queue == queue && is_plain(operation) && could_be(rank, operation, *envelope) &&
            state != State::matched)
            state = state_of(rank, operation);
    if (state)
        return for_envelope(rank, wait, queue, *envelope, *state);
    // A send with no request only waits for room, which its receiver makes by calling MPI at all.
    const auto peer = job_.peer_node(rank, *envelope->comm, envelope->peer);
    return peer && queue == Queue::sends ? free_but_slowed_by(*peer) : graph_.add(Rule::free);
}

Vertex WaitBuilder::for_poll(const Rank& rank, Wait& wait) {
    const std::string& name = wait.call->name;
    if (is_probe(*wait.call))
        return for_probe(rank, wait);
    if (name == "MPI_Win_test")
        return for_window(rank, wait);
    return for_requests(rank, wait, name == "MPI_Testall" ? Rule::all : Rule::one);
}

Vertex WaitBuilder::for_probe(const Rank& rank, Wait& wait) {
    const auto envelope = envelope_of(rank, *wait.call);
    if (!envelope)
        return set_of(Rule::one, {anyone()});
    // It returns at once. If the rank is still here, it probes again and again.
    if (matches_.has_message_for(rank, *envelope)) {
        const auto peer = job_.peer_node(rank, *envelope->comm, envelope->peer);
        return free_but_slowed_by(peer ? *peer : anyone_in(rank, envelope->comm));
    }
    return for_envelope(rank, wait, Queue::receives, *envelope, State::pending);
}

Vertex WaitBuilder::for_requests(const Rank& rank, Wait& wait, Rule rule) {
    const auto is_the_programs = [](const Operation& operation) {
        return !operation.is_collective() || operation.is_whole_collective();
    };
    const auto& handles = wait.call->arguments.requests;
    // Without the arguments, all that is known is that it waits for at least one unfinished request.
    if (!handles) {
        const Vertex listed = for_each_operation(rank, wait, Rule::one, is_the_programs);
        return rank.is_from_records || rank.has_unlisted_requests || !is_wholly_covered(rank)
                   ? free_but_slowed_by(listed)
                   : listed;
    }

    const std::set<MpiHandle> given(handles->begin(), handles->end());
    const auto is_given = [&](const Operation& operation) {
        return operation.queue != Queue::unexpected && given.contains(operation.handle);
    };
    // A handle may stand for several operations.
    const auto count_handles = [&](auto wanted) {
        std::set<MpiHandle> found;
        for (const Operation& operation : rank.operations)
            if (is_given(operation) && wanted(operation))
                found.insert(operation.handle);
        return found.size();
    };
    const auto is_unstarted_collective = [](const Operation& operation) {
        return operation.has(mqdump_flag_whole_collective) && operation.state == State::inactive;
    };
    // With nothing else to wait for, that should return at once. MPICH 4.0 never does.
    if (wait.is_waiting && kind_of(*wait.call) == CallKind::wait_all && count_handles(is_unstarted_collective) > 0 &&
        count_handles(std::mem_fn(&Operation::is_unfinished)) == 0 &&
        count_handles([](const Operation& /*any*/) { return true; }) == given.size()) {
        waits_.inferred.insert(wait.node);
        return set_of(Rule::one, {wait.node});
    }
    const Vertex vertex = for_each_operation(rank, wait, rule, is_given);
    // One that has finished ends the wait, and so may a generalized or one-sided request, which we cannot see into.
    const size_t known = count_handles(
        [](const Operation& operation) { return operation.is_unfinished() || operation.state == State::inactive; });
    if (rule == Rule::one && known < given.size())
        graph_.set_rule(vertex, Rule::free);
    return vertex;
}

State WaitBuilder::state_of(const Rank& rank, const Operation& operation) const {
    if (operation.queue != Queue::sends || !rank.is_claimed_for(operation, mqdump_claim_matches_are_hidden) ||
        matches_.is_delivered(rank, operation))
        return operation.state;
    const auto peer = job_.peer_node(rank, operation);
    return peer && has_left(waits_.state_of(*peer)) ? operation.state : State::matched;
}

Vertex WaitBuilder::for_operation(const Rank& rank, Wait& wait, const Operation& operation) {
    if (operation.is_whole_collective())
        return rank.is_from_records ? for_recorded_collective(rank, wait, operation)
                                    : for_nonblocking_collective(rank, wait, operation);
    const Vertex vertex =
        for_envelope(rank, wait, operation.queue, Envelope::of(rank, operation), state_of(rank, operation));
    if (rank.is_from_records &&
        (operation.may_be_complete || (operation.queue == Queue::sends && !operation.has(mqdump_flag_synchronous))))
        return unproved(wait.node, vertex);
    if (!operation.has(mqdump_flag_collective | mqdump_flag_maybe_collective))
        return vertex;
    const auto peer = job_.peer_node(rank, operation);
    const Vertex either = set_of(Rule::one, {vertex});
    graph_.link(either, peer ? or_its_collectives(*peer) : anyone(), Link::escape);
    return either;
}

Vertex WaitBuilder::for_envelope(const Rank& rank, Wait& wait, Queue queue, const Envelope& envelope, State state) {
    const bool is_send = queue == Queue::sends;
    const auto peer = job_.peer_node(rank, *envelope.comm, envelope.peer);
    // A peer in a world that was not read may do anything.
    if (!peer && envelope.peer >= 0)
        return graph_.add(Rule::free);
    const Vertex other = peer ? *peer : anyone_in(rank, envelope.comm);

    if (state == State::matched ||
        (is_send ? matches_.has_receive_for(rank, envelope) : matches_.has_message_for(rank, envelope))) {
        if (peer)
            waits_.transfers.insert(is_send ? std::pair(wait.node, *peer) : std::pair(*peer, wait.node));
        return free_but_slowed_by(other);
    }
    if (!envelope.is_collective && envelope.peer != unknown && envelope.tag != unknown)
        (is_send ? wait.sends : wait.receives).push_back(envelope);
    const bool may_be_in_transit = is_send ? with_sends_in_transit_.contains(wait.node)
                                   : peer  ? with_sends_in_transit_.contains(*peer)
                                           : !with_sends_in_transit_.empty();
    return may_be_in_transit && (!peer || !can_act(waits_.state_of(*peer))) ? or_anyone(other) : other;
}

}  // namespace mqdump
