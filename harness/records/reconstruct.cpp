// Where a network hides the queues, they follow from the records of all ranks: what has been sent and not received is
// either unexpected, or taken by a receive that is open.

#include <ranges>

#include "records/job.hpp"
#include "records/record.hpp"

namespace mqdump {
namespace {

using record::Channel;
using record::Kind;

/// The messages of a channel that no receive has been seen to take.
struct Outstanding {
    const Record* sender = nullptr;
    const RecordedScope* scope = nullptr;  ///< as the sender has it
    std::optional<int32_t> first_tag{};
    bool has_other_tags = false;
    uint64_t sent = 0;  ///< a sum of weights, like the next
    uint64_t received = 0;
    int32_t taken = 0;          ///< by open receives
    bool may_be_taken = false;  ///< by one that could as well have another

    int32_t count() const { return std::max(static_cast<int32_t>(sent - received), 0); }
    int32_t left() const { return count() - taken; }
    int32_t tag() const {
        return !has_other_tags ? first_tag.value_or(unknown)
               : count() == 1  ? std::max(static_cast<int32_t>((sent - received) >> 32), 0)
                               : unknown;
    }
    void add(const Record& record, const RecordedScope& own, int32_t with_tag, uint64_t weight) {
        sender = &record;
        scope = &own;
        has_other_tags |= with_tag != first_tag.value_or(with_tag);
        first_tag = with_tag;
        sent += weight;
    }
};

class Reconstruction {
public:
    explicit Reconstruction(const Job& job) : job_(job) {
        for (const Rank& rank : job.ranks()) {
            for (const RecordedScope& scope : rank.record->scopes)
                add_channels(rank, scope);
            for (const RecordedRequest& send : requests_of_calls(*rank.record))
                if (const RecordedScope* scope = rank.record->scope_with_id(send.scope); scope && !receives(send))
                    to(rank, *scope, send.peer, send.tag)
                        .add(*rank.record, *scope, send.tag, Channel::weight(send.tag));
        }
    }

    /// Every rank's receives must come before any rank's sends.
    void add_receives(const Rank& rank, std::vector<Operation>& operations) {
        for_each_request(rank, [&](const RecordedRequest& request, const RecordedScope& scope, Operation operation) {
            if (!receives(request))
                return;
            if (operation.state == State::pending && take_message(rank, scope, request))
                operation.state = State::matched;
            operation.may_be_complete = !is_counted(rank, scope);
            operations.push_back(as_library_has_it(rank, operation));
        });
    }

    void add_the_rest(const Rank& rank, std::vector<Operation>& operations) {
        for_each_request(rank, [&](const RecordedRequest& request, const RecordedScope& scope, Operation operation) {
            const record::Signature& signature = record::signature_of(request.function);
            if (signature.is_collective()) {
                operation.flags = mqdump_flag_collective | mqdump_flag_whole_collective;
                operation.step = signature.name.substr(4);
                operation.peer = operation.world_peer = unknown;
            } else if (receives(request)) {
                return;
            } else if (operation.state == State::pending) {
                operation.state = signature.is_buffered() ? State::complete : state_of_send(rank, scope, request);
                operation.may_be_complete =
                    !is_counted(rank, scope) || (!signature.is_synchronous() && request.handle != 0);
            }
            operations.push_back(as_library_has_it(rank, operation));
        });
        for (const RecordedScope& scope : rank.record->scopes)
            if (const Communicator* comm = communicator_for(rank, scope); comm != nullptr && is_counted(rank, scope))
                add_unexpected(rank, scope, *comm, operations);
    }

    /// Whether every member has counted all its messages.
    bool is_counted(const Rank& rank, const RecordedScope& scope) const {
        const auto found = counting_members_.find({rank.world, scope.identity});
        return found != counting_members_.end() && found->second == scope.group.size() + scope.remote_group.size();
    }

    static const Communicator* communicator_for(const Rank& rank, const RecordedScope& scope) {
        return scope.kind == record::ScopeKind::communicator ? rank.find_communicator(scope.handle) : nullptr;
    }

private:
    /// The receiver, the scope's identity, the source and the class of tags.
    using Key = std::tuple<Node, uint64_t, int32_t, int32_t>;

    static bool receives(const RecordedRequest& request) {
        const Kind kind = record::signature_of(request.function).kind;
        return kind == Kind::receive || kind == Kind::send_receive;
    }

    /// What blocking calls are doing, with no handle.
    static std::vector<RecordedRequest> requests_of_calls(const Record& record) {
        std::vector<RecordedRequest> requests;
        for (const RecordedThread& thread : record.threads) {
            const RecordedCall* call = thread.active_call();
            if (call == nullptr || call->signature().has('q') || call->signature().has('z') ||
                call->signature().name.contains("robe"))
                continue;
            const auto add = [&](record::Function function, int32_t peer, int32_t tag, int64_t bytes) {
                if (peer >= any)
                    requests.push_back({0, function, {}, call->scope, peer, tag, bytes});
            };
            if (const Kind kind = call->signature().kind; kind == Kind::send || kind == Kind::receive) {
                add(call->function, call->peer, call->tag, call->bytes);
            } else if (kind == Kind::send_receive) {
                // Its send may have finished, as that of an MPI_Isend may.
                add(record::Function::Isend, call->peer, call->tag, call->bytes);
                add(record::Function::Recv, call->source, call->receive_tag, unknown);
            }
        }
        return requests;
    }

    Outstanding& to(const Rank& sender, const RecordedScope& scope, int32_t peer, int32_t tag) {
        const int32_t receiver = scope.peers().at(peer);
        return channels_[{receiver < 0 ? unknown : job_.world_of(sender).first + receiver, scope.identity, scope.rank,
                          tag % Channel::tag_classes}];
    }

    auto channels_to(const Rank& receiver, const RecordedScope& scope, int32_t source) {
        const Node node = job_.node_of(receiver);
        return std::ranges::subrange(
            channels_.lower_bound({node, scope.identity, source == any ? 0 : source, 0}),
            channels_.upper_bound({node, scope.identity, source == any ? INT32_MAX : source, INT32_MAX}));
    }

    void add_channels(const Rank& rank, const RecordedScope& scope) {
        if (scope.identity != 0 && !scope.is_uncounted)
            ++counting_members_[{rank.world, scope.identity}];
        for (const RecordedChannel& channel : scope.channels)
            if (channel.is_send) {
                Outstanding& outstanding = to(rank, scope, channel.peer, channel.tag);
                outstanding.add(*rank.record, scope, channel.tag, channel.total);
                outstanding.has_other_tags |= channel.has_other_tags;
            } else {
                channels_[{job_.node_of(rank), scope.identity, channel.peer, channel.tag % Channel::tag_classes}]
                    .received += channel.total;
            }
    }

    void for_each_request(const Rank& rank, auto each) const {
        std::vector<RecordedRequest> requests = rank.record->requests;
        requests.append_range(requests_of_calls(*rank.record));
        for (const RecordedRequest& request : requests) {
            const RecordedScope* scope = rank.record->scope_with_id(request.scope);
            const Communicator* comm = scope != nullptr ? communicator_for(rank, *scope) : nullptr;
            const record::Signature& signature = record::signature_of(request.function);
            using enum record::Request::State;
            if (comm != nullptr && request.state != complete &&
                (signature.is_collective() || (request.peer >= any && request.peer < scope->peers().size())))
                each(
                    request, *scope,
                    Operation{.communicator = static_cast<int32_t>(comm - rank.communicators.data()),
                              .queue = receives(request) ? Queue::receives : Queue::sends,
                              .state = request.state == active     ? State::pending
                                       : request.state == inactive ? State::inactive
                                                                   : State::cancelled,
                              .flags = static_cast<uint8_t>((signature.is_synchronous() ? mqdump_flag_synchronous : 0) |
                                                            (signature.has('z') ? mqdump_flag_persistent : 0)),
                              .peer = request.peer,
                              .world_peer = request.peer == any ? any : scope->peers().at(request.peer),
                              .tag = request.tag,
                              .bytes = request.bytes,
                              .handle = request.handle});
        }
    }

    /// A library that hides an envelope still shows whether the request is complete.
    static Operation as_library_has_it(const Rank& rank, Operation operation) {
        const auto same = std::ranges::find(rank.operations, operation.handle, &Operation::handle);
        if (operation.handle == 0 || same == rank.operations.end() || !operation.is_unfinished())
            return operation;
        if (same->state == State::complete)
            operation.state = State::complete;
        operation.may_be_complete &= operation.queue == Queue::receives;
        operation.request = same->request;
        return operation;
    }

    /// Returns whether the receive has a message, or may have.
    bool take_message(const Rank& rank, const RecordedScope& scope, const RecordedRequest& receive) {
        std::vector<Outstanding*> fitting;
        for (auto& [key, channel] : channels_to(rank, scope, receive.peer))
            if (channel.left() > 0 &&
                (receive.tag == any || channel.tag() == receive.tag ||
                 (channel.tag() == unknown && std::get<3>(key) == receive.tag % Channel::tag_classes)))
                fitting.push_back(&channel);
        if (fitting.size() == 1 && (fitting.front()->tag() != unknown || receive.tag == any))
            ++fitting.front()->taken;
        else
            for (Outstanding* channel : fitting)
                channel->may_be_taken = true;
        return !fitting.empty();
    }

    // Messages of one envelope are received in order, so those that are left are the latest.
    State state_of_send(const Rank& rank, const RecordedScope& scope, const RecordedRequest& send) {
        const Outstanding& channel = to(rank, scope, send.peer, send.tag);
        const uint32_t later = send.handle == 0 ? 0 : static_cast<uint32_t>(channel.sent - send.order);
        if (is_counted(rank, scope) && channel.count() == 0)
            return State::complete;
        return !channel.may_be_taken && channel.tag() == send.tag && std::cmp_less(later, channel.left())
                   ? State::pending
                   : State::matched;
    }

    void add_unexpected(const Rank& rank, const RecordedScope& scope, const Communicator& comm,
                        std::vector<Operation>& operations) {
        constexpr int32_t most_listed = 1 << 16;
        for (const auto& [key, channel] : channels_to(rank, scope, any)) {
            if (channel.left() <= 0 || channel.may_be_taken)
                continue;
            const int32_t source = std::get<2>(key);
            const int32_t count =
                std::min(channel.left(), most_listed - std::min<int32_t>(most_listed, std::ssize(operations)));
            operations.insert(operations.end(), static_cast<size_t>(count),
                              {.communicator = static_cast<int32_t>(&comm - rank.communicators.data()),
                               .queue = Queue::unexpected,
                               .peer = source,
                               .world_peer = scope.peers().at(source),
                               .tag = channel.tag()});
            if (count > 0 && channel.sender->threads.size() == 1)
                operations.back().bytes = size_of_latest(channel, scope.rank);
        }
    }

    static int64_t size_of_latest(const Outstanding& channel, int32_t receiver) {
        for (const RecordedCall& call : channel.sender->threads.front().calls | std::views::reverse) {
            const Kind kind = call.signature().kind;
            if (kind == Kind::start)
                break;
            if ((kind == Kind::send || kind == Kind::send_receive) && !call.signature().has('z') &&
                call.scope == channel.scope->id && call.peer == receiver && call.tag == channel.tag())
                return call.bytes;
        }
        return unknown;
    }

    const Job& job_;
    std::map<Key, Outstanding> channels_;
    std::map<std::pair<int32_t, uint64_t>, int32_t> counting_members_;  ///< by world and identity
};

bool hides_queues(const Rank& rank) {
    return rank.problem.empty() && std::ranges::any_of(rank.communicators, [&](const Communicator& comm) {
               return !comm.sees_all(Queue::receives) || !comm.sees_all(Queue::unexpected) ||
                      (!comm.sees_all(Queue::sends) && !rank.shows_arrivals);
           });
}

}  // namespace

void reconstruct_queues(const Job& job, std::span<Rank> ranks) {
    const auto has_record = [](const Rank& rank) {
        return whole_record(&rank) != nullptr && (rank.phase != Phase::running || has_recorded_handles(rank));
    };
    if (std::ssize(ranks) != job.size() || !std::ranges::all_of(ranks, has_record) ||
        std::ranges::none_of(ranks, hides_queues))
        return;
    Reconstruction reconstruction(job);
    std::vector<std::vector<Operation>> operations(ranks.size());
    for (auto [rank, own] : std::views::zip(ranks, operations))
        reconstruction.add_receives(rank, own);
    for (auto [rank, own] : std::views::zip(ranks, operations)) {
        reconstruction.add_the_rest(rank, own);
        std::ranges::stable_sort(own, {},
                                 [](const Operation& each) { return std::pair(each.communicator, each.queue); });
        rank.operations = std::move(own);
        rank.is_from_records = true;
        rank.has_unlisted_requests = false;
        for (Communicator& comm : rank.communicators)
            comm.incomplete = comm.role == Role::user ? comm.incomplete : 0;
        for (const RecordedScope& scope : rank.record->scopes)
            if (const Communicator* comm = Reconstruction::communicator_for(rank, scope);
                comm && reconstruction.is_counted(rank, scope))
                rank.communicators[static_cast<size_t>(comm - rank.communicators.data())].incomplete = 0;
    }
}

}  // namespace mqdump
