// Fills in what a rank does not keep of its own operations, from its peers' entries and from its blocked calls.

#include <set>

#include "records/call_kind.hpp"
#include "records/job.hpp"

namespace mqdump {
namespace {

void set_peer(Operation& operation, const Communicator& comm, int32_t peer) {
    operation.peer = peer;
    operation.world_peer = peer < 0 || comm.peers() == nullptr ? peer : comm.peers()->at(peer);
}

/// The sends that keep no tag, but whose entry at the receiver holds the address of their request.
class SendsByAddress {
public:
    SendsByAddress(const Job& job, std::span<Rank> ranks) : job_(job) {
        for (Rank& rank : ranks)
            for (Operation& operation : rank.operations)
                if (operation.queue == Queue::sends && operation.state != State::complete &&
                    (operation.has(mqdump_flag_partitioned) ||
                     rank.is_claimed_for(operation, mqdump_claim_receiver_names_send)))
                    sends_.emplace(std::pair(job.node_of(rank), operation.request), &operation);
    }

    void complete_from(const Rank& receiver, const Operation& entry) const {
        const auto sender = job_.peer_node(receiver, entry);
        const auto found = sender ? sends_.find({*sender, entry.peer_request}) : sends_.end();
        if (found == sends_.end())
            return;
        Operation& send = *found->second;
        const Communicator& theirs = receiver.communicator_of(entry);
        const Communicator& ours = job_.at(*sender)->communicator_of(send);
        if (job_.key_of(*job_.at(*sender), ours) != job_.key_of(receiver, theirs) ||
            (send.peer >= 0 && send.peer != theirs.rank) ||
            send.has(mqdump_flag_partitioned) != entry.has(mqdump_flag_partitioned))
            return;

        set_peer(send, ours, theirs.rank);
        send.tag = entry.tag >= 0 ? entry.tag : send.tag;
        send.step = entry.step;
        if (!entry.has(mqdump_flag_maybe_collective))
            send.flags = (send.flags & ~mqdump_flag_maybe_collective) |
                         (entry.flags & (mqdump_flag_collective | mqdump_flag_synchronous));
        if (entry.queue == Queue::receives && entry.state == State::matched)
            send.state = State::matched;
        if (entry.queue == Queue::unexpected && send.bytes == unknown)
            send.bytes = entry.bytes;
    }

private:
    const Job& job_;
    std::map<std::pair<Node, uint64_t>, Operation*> sends_;
};

/// A send whose request is on the stack shows only at its receiver.
void add_sends_on_stacks(const Job& job, std::span<Rank> ranks) {
    std::map<Node, std::map<uint64_t, std::pair<const Rank*, Operation>>> entries;  // by sender, and its request
    for (const Rank& rank : ranks)
        for (const Operation& entry : rank.operations)
            if (entry.peer_request != 0 && rank.is_claimed_for(entry, mqdump_claim_blocking_on_stack))
                if (const auto sender = job.peer_node(rank, entry))
                    entries[*sender].try_emplace(entry.peer_request, &rank, entry);
    for (Rank& rank : ranks) {
        auto& unlisted = entries[job.node_of(rank)];
        for (const Operation& operation : rank.operations)
            unlisted.erase(operation.request);
        for (const auto& [request, found] : unlisted) {
            const auto& [receiver, entry] = found;
            const Communicator& theirs = receiver->communicator_of(entry);
            const auto ours = std::ranges::find_if(rank.communicators, [&](const Communicator& comm) {
                return job.key_of(rank, comm) == job.key_of(*receiver, theirs);
            });
            if (ours == rank.communicators.end() || !rank.is_claimed_for(entry, mqdump_claim_blocking_on_stack) ||
                std::ranges::none_of(rank.threads, [&](const Thread& thread) { return thread.has_on_stack(request); }))
                continue;
            Operation send{.communicator = static_cast<int32_t>(ours - rank.communicators.begin()),
                           .queue = Queue::sends,
                           .path = entry.path,
                           .flags = static_cast<uint8_t>(entry.flags & mqdump_flag_collective),
                           .tag = entry.tag,
                           .bytes = entry.bytes,
                           .datatype = {},
                           .step = entry.step,
                           .request = request};
            set_peer(send, *ours, theirs.rank);
            const auto place_of = [](const Operation& each) { return std::pair(each.communicator, each.queue); };
            rank.operations.insert(std::ranges::upper_bound(rank.operations, place_of(send), {}, place_of), send);
        }
    }
}

/// Some transports keep no size with a send. A synchronous one waits as long as its message is unexpected, so where
/// the two sides have equally many of one envelope, they are the same ones, in the same order.
void complete_sizes_by_envelope(const Job& job, std::span<Rank> ranks) {
    struct Sides {
        std::vector<Operation*> sends;
        std::vector<int64_t> sizes;
    };
    std::map<std::tuple<Node, Node, CommKey, bool, int32_t>, Sides> envelopes;
    for (Rank& rank : ranks)
        for (Operation& operation : rank.operations) {
            if (!operation.has(mqdump_flag_synchronous) ||
                !rank.is_claimed_for(operation, mqdump_claim_synchronous_sends_pair_up))
                continue;
            const Node self = job.node_of(rank);
            const Node peer = job.peer_node(rank, operation).value_or(unknown);
            const CommKey key = job.key_of(rank, rank.communicator_of(operation));
            if (operation.queue == Queue::sends)
                envelopes[{self, peer, key, operation.is_collective(), operation.tag}].sends.push_back(&operation);
            else
                envelopes[{peer, self, key, operation.is_collective(), operation.tag}].sizes.push_back(operation.bytes);
        }
    for (const auto& [envelope, sides] : envelopes)
        for (size_t i = 0; sides.sends.size() == sides.sizes.size() && i < sides.sends.size(); ++i)
            if (sides.sends[i]->bytes == unknown)
                sides.sends[i]->bytes = sides.sizes[i];
}

/// A blocking call has exactly one request. If only one could be it, the call's arguments are that operation's.
void complete_from_call(Rank& rank, const Call& call) {
    const CallKind kind = kind_of(call);
    const Arguments& arguments = call.arguments;
    const Communicator* comm = arguments.communicator ? rank.find_communicator(*arguments.communicator) : nullptr;
    if ((kind != CallKind::send && kind != CallKind::receive) || comm == nullptr || !arguments.peer || !arguments.tag ||
        *arguments.peer >= comm->peers()->size() ||
        (kind == CallKind::send && (*arguments.peer < 0 || *arguments.tag < 0)))
        return;
    Operation* only = nullptr;
    for (Operation& operation : rank.operations) {
        const Communicator& own = rank.communicator_of(operation);
        const auto may_be = [](int32_t value, int32_t argument) {
            return value == unknown || value == argument || argument < 0;
        };
        if (operation.queue != (kind == CallKind::send ? Queue::sends : Queue::receives) || operation.is_collective() ||
            operation.state == State::inactive || (&own != comm && own.receive_context != unknown) ||
            !may_be(operation.peer, *arguments.peer) || !may_be(operation.tag, *arguments.tag))
            continue;
        if (std::exchange(only, &operation) != nullptr)
            return;
    }
    // On some transports a send can block with no request, and the only one would then be another's.
    if (only == nullptr || only->state != State::pending ||
        (kind == CallKind::send && !rank.is_claimed_for(*only, mqdump_claim_blocked_sends_listed)) ||
        (only->peer != unknown && only->tag != unknown))
        return;
    only->communicator = static_cast<int32_t>(comm - rank.communicators.data());
    set_peer(*only, *comm, as_wildcard(*arguments.peer));
    only->tag = as_wildcard(*arguments.tag);
    only->flags &= ~mqdump_flag_maybe_collective;
}

/// A library that keeps a request for a blocked probe tells what the call's arguments may not.
void complete_probe(Rank& rank) {
    const auto is_probing = [](const Operation& operation) { return operation.state == State::probing; };
    const auto probes = [](const Thread& thread) { return is_in(thread, CallKind::probe); };
    if (std::ranges::count_if(rank.operations, is_probing) == 1 && std::ranges::count_if(rank.threads, probes) == 1) {
        const Operation& probe = *std::ranges::find_if(rank.operations, is_probing);
        Arguments& arguments = std::ranges::find_if(rank.threads, probes)->call->arguments;
        arguments.communicator = rank.communicator_of(probe).handle;
        arguments.peer = probe.peer;
        arguments.tag = probe.tag;
    }
    std::erase_if(rank.operations, is_probing);
}

/// With no collective under way, every request is the program's own.
void settle_ownership(Rank& rank) {
    const auto may_be_collective = [](const Thread& thread) {
        return thread.activity == Activity::unreadable || thread.activity == Activity::in_callback ||
               (thread.call && (is_collective(kind_of(*thread.call)) || kind_of(*thread.call) == CallKind::other ||
                                is_in(thread, CallKind::neighbours) || is_in(thread, CallKind::init) ||
                                is_in(thread, CallKind::finalize)));
    };
    if (rank.threads.empty() || rank.has_unlisted_requests || std::ranges::any_of(rank.threads, may_be_collective) ||
        rank.has_nonblocking_collective())
        return;
    for (Operation& operation : rank.operations)
        operation.flags &= ~mqdump_flag_maybe_collective;
}

/// A file's own communicator shows only while some member is in a call on it.
void find_purposes(const Job& job, std::span<Rank> ranks) {
    std::set<CommKey> of_files;
    for (Rank& rank : ranks) {
        for (const Window& window : rank.windows)
            rank.communicators[static_cast<size_t>(window.communicator)].purpose = Purpose::window;
        for (const Thread& thread : rank.threads)
            if (const auto& call = thread.call; call && call->arguments.communicator &&
                                                call->name.starts_with("MPI_File") && call->name != "MPI_File_open")
                if (const Communicator* comm = rank.find_communicator(*call->arguments.communicator))
                    of_files.insert(job.key_of(rank, *comm));
    }
    for (Rank& rank : of_files.empty() ? std::span<Rank>() : ranks)
        for (Communicator& comm : rank.communicators)
            if (of_files.contains(job.key_of(rank, comm)))
                comm.purpose = Purpose::file;
}

}  // namespace

void complete_operations(const Job& job, std::span<Rank> ranks) {
    find_purposes(job, ranks);
    add_sends_on_stacks(job, ranks);
    const SendsByAddress sends(job, ranks);
    for (const Rank& rank : ranks)
        for (const Operation& operation : rank.operations)
            if (operation.peer_request != 0 && operation.queue != Queue::sends)
                sends.complete_from(rank, operation);
    complete_sizes_by_envelope(job, ranks);

    for (Rank& rank : ranks) {
        std::erase_if(rank.operations, [](const Operation& operation) { return operation.state == State::handshake; });
        complete_probe(rank);
        for (const Thread& thread : rank.threads)
            if (thread.call)
                complete_from_call(rank, *thread.call);
        settle_ownership(rank);
        for (Operation& operation : rank.operations)
            if (const auto peer = operation.world_peer == unknown ? job.peer_node(rank, operation) : std::nullopt)
                std::tie(operation.peer_world, operation.world_peer) = job.world_and_rank(*peer);
    }
}

}  // namespace mqdump
