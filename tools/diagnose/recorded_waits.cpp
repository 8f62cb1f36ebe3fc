// What collectives and locks wait for, as the records show it. They say who has arrived, whatever the network hides.

#include "diagnose/wait_builder.hpp"

namespace mqdump {
namespace {

/// Whose calls a member cannot finish without, whatever the algorithm.
enum class Needs : uint8_t { nobody, root, lower_ranks, everyone };

Needs needs_of(const RecordedScope& scope, const RecordedCollective& call) {
    const record::Signature& signature = record::signature_of(call.function);
    const std::string name =
        signature.has('q') ? without_immediate_prefix(signature.name) : std::string(signature.name);
    // The log keeps no sizes on an intercommunicator.
    if (signature.has('n') && call.bytes <= 0)
        return Needs::nobody;
    if (kind_of(name) == CallKind::synchronizing)
        return Needs::everyone;
    if (name == "MPI_Bcast" || name == "MPI_Scatter")
        return Needs::root;
    if (name == "MPI_Reduce" || name == "MPI_Gather")
        return call.root == scope.rank ? Needs::everyone : Needs::nobody;
    return name == "MPI_Scan" || name == "MPI_Exscan" ? Needs::lower_ranks : Needs::nobody;
}

}  // namespace

Vertex WaitBuilder::unproved(Node node, Vertex vertex) {
    return waits_.unproved.emplace_back(node, set_of(Rule::one, {vertex})).second;
}

const WaitBuilder::Absentees& WaitBuilder::absent_from(const Rank& rank, const RecordedScope& scope, uint64_t order) {
    const bool is_first_side = scope.remote_group.empty() || scope.group.at(0) < scope.remote_group.at(0);
    const auto [entry, is_new] = absentees_.try_emplace({rank.world, scope.identity, order, is_first_side});
    Absentees& absent = entry->second;
    if (!is_new)
        return absent;
    std::vector<Node> peers;
    std::vector<Node> members;
    for (const Group* group : {&scope.group, &scope.remote_group})
        for (int32_t member = 0; member < group->size(); ++member) {
            const Node node = job_.world_of(rank).first + group->at(member);
            const Record* record = node >= 0 && node < job_.size() ? whole_record(job_.at(node)) : nullptr;
            const RecordedScope* theirs = record != nullptr ? record->scope_with_identity(scope.identity) : nullptr;
            if (theirs == nullptr || theirs->collectives > order)
                continue;
            members.push_back(node);
            if (group == &scope.peers()) {
                peers.push_back(node);
                absent.peers.emplace(member, node);
            }
        }
    if (!members.empty())
        absent.any_member = set_of(Rule::one, members);
    absent.all_peers = set_of(Rule::all, peers);
    return absent;
}

Vertex WaitBuilder::for_recorded_collective(const Rank& rank, const Wait& wait, uint32_t scope_id, uint64_t order) {
    const RecordedScope* scope = rank.record->scope_with_id(scope_id);
    const RecordedCollective* call = scope != nullptr ? rank.record->collective(*scope, order) : nullptr;
    if (call == nullptr || scope->identity == 0)
        return graph_.add(Rule::free);
    const Absentees& absent = absent_from(rank, *scope, order);
    const Needs needs = needs_of(*scope, *call);
    if (needs == Needs::everyone && !absent.peers.empty())
        return set_of(Rule::one, {absent.all_peers});
    if (needs == Needs::root && absent.peers.contains(call->root))
        return set_of(Rule::one, {absent.peers.at(call->root)});
    if (needs == Needs::lower_ranks && !absent.peers.empty() && absent.peers.begin()->first < scope->rank)
        return set_of(Rule::one, {absent.peers.begin()->second});

    const auto parting = waits_.partings.find({rank.world, scope->identity});
    const bool has_parted = parting != waits_.partings.end() && parting->second.order <= order &&
                            parting->second.aspect != Parting::Aspect::place;
    // The counts that members give for each other are not recorded.
    const bool may_disagree = wait.instance != nullptr && evidence_.was_watched() &&
                              has_counts_by_peer(wait.instance->call) &&
                              std::ssize(wait.instance->members) == scope->group.size();
    if (!wait.is_waiting || (!absent.any_member && !has_parted && !may_disagree))
        return graph_.add(Rule::free);
    const Vertex vertex = set_of(Rule::one, {absent.any_member.value_or(wait.node)});
    if (wait.instance != nullptr)
        graph_.link(vertex, any_member_of(*wait.instance), Link::escape);
    return unproved(wait.node, vertex);
}

Vertex WaitBuilder::for_recorded_collective(const Rank& rank, Wait& wait, const Operation& whole) {
    const auto request = std::ranges::find(rank.record->requests, whole.handle, &RecordedRequest::handle);
    // Its members join one by one, so those that wait for it are not known yet.
    const Vertex vertex = for_recorded_collective(rank, Wait{.node = wait.node, .is_waiting = wait.is_waiting},
                                                  request->scope, request->order);
    // One that all have started is not what the call waits for.
    if (wait.call != nullptr && graph_.rule(vertex) != Rule::free) {
        const Communicator& comm = rank.communicator_of(whole);
        wait.starter = record::signature_of(request->function).name;
        CollectiveInstance& instance =
            waits_.instances
                .try_emplace({job_.key_of(rank, comm), "", static_cast<int32_t>(request->order % INT32_MAX)},
                             CollectiveInstance{"", &comm, unknown, {}})
                .first->second;
        if (std::exchange(wait.instance, &instance) != &instance)
            instance.members.push_back(wait.node);
    }
    return vertex;
}

std::optional<Vertex> WaitBuilder::for_recorded_lock(const Rank& rank, const Wait& wait) {
    const Record* record = whole_record(&rank);
    const RecordedCall* call = record != nullptr && wait.thread != nullptr ? record->call_of(*wait.thread) : nullptr;
    const RecordedScope* window = call != nullptr ? record->scope_with_id(call->scope) : nullptr;
    if (window == nullptr)
        return std::nullopt;
    // A library may put off taking a lock until a later call needs it.
    const int32_t target = call->signature().has('P') ? call->peer : any;
    std::map<int32_t, bool> wanted = window->locks;
    std::erase_if(wanted, [&](const auto& lock) { return target != any && lock.first != any && lock.first != target; });
    if (call->signature().kind == record::Kind::lock)
        wanted = {{target, call->op != 0}};
    const auto is_in_the_way = [&](const auto& lock) {
        return std::ranges::any_of(wanted, [&](const auto& own) {
            return (lock.first == own.first || lock.first == any || own.first == any) && (lock.second || own.second);
        });
    };
    std::vector<Node> holders;
    for (const Rank& other : job_.ranks()) {
        const RecordedScope* theirs = &other != &rank && other.world == rank.world && whole_record(&other) != nullptr
                                          ? other.record->scope_with_identity(window->identity)
                                          : nullptr;
        if (theirs != nullptr && std::ranges::any_of(theirs->locks, is_in_the_way))
            holders.push_back(job_.node_of(other));
    }
    // Those that wait for the lock too have only asked for it.
    const auto asks = [&](Node node) {
        return std::ranges::any_of(job_.at(node)->record->threads, [&](const RecordedThread& thread) {
            const RecordedCall* theirs = thread.active_call();
            return theirs != nullptr && kind_of(theirs->signature().name) == CallKind::lock &&
                   theirs->peer == call->peer &&
                   job_.at(node)->record->scope_with_id(theirs->scope) ==
                       job_.at(node)->record->scope_with_identity(window->identity);
        });
    };
    std::erase_if(holders, asks);
    if (holders.empty())
        return std::nullopt;
    waits_.inferred.insert(wait.node);
    return set_of(Rule::one, holders);
}

}  // namespace mqdump
