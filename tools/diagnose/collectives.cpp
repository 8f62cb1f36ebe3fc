// What a rank in a collective waits for.

#include <set>

#include "diagnose/wait_builder.hpp"

namespace mqdump {
namespace {

const CommKey unknown_communicator{unknown, 0};

/// Listing who is absent takes a pass over the communicator, for each instance on it.
constexpr size_t most_instances = 64;

/// A test for the messages of the rank's blocking collective.
auto of_blocking_collective(const Rank& rank) {
    const bool has_others = rank.has_unlisted_requests || rank.has_nonblocking_collective();
    return [has_others, family = rank.family](const Operation& operation) {
        if (!operation.is_collective() || operation.queue == Queue::unexpected || !operation.is_unfinished() ||
            operation.is_whole_collective())
            return false;
        const CollectiveTag tag =
            family != nullptr ? family->collectives.classify_tag(operation.tag) : CollectiveTag::either;
        return tag == CollectiveTag::blocking || (tag == CollectiveTag::either && !has_others);
    };
}

/// Whether it may be inside a collective that its stack does not name.
bool may_be_in_any_call(const Rank& rank) {
    return std::ranges::any_of(rank.threads, [](const Thread& thread) {
        return thread.activity == Activity::in_callback || thread.activity == Activity::unreadable ||
               (thread.call && thread.call->name.empty());
    });
}

/// With several threads in MPI, requests do not say whose they are.
bool has_one_call(const Rank& rank) {
    return std::ranges::count_if(rank.threads, [](const Thread& thread) { return thread.call.has_value(); }) == 1;
}

const Communicator* communicator_of(const Rank& rank, const Call& call) {
    if (call.arguments.communicator)
        return rank.find_communicator(*call.arguments.communicator);
    for (const Window& window : rank.windows)
        if (window.handle == call.arguments.window)
            return &rank.communicator_of(window);
    const auto is_own = of_blocking_collective(rank);
    for (const Operation& operation : rank.operations)
        if (is_own(operation) && has_one_call(rank) && rank.owner_of(operation).group)
            return &rank.owner_of(operation);
    return nullptr;
}

/// A collective with no request may be waiting on shared memory, or may be busy combining a large buffer.
bool may_be_computing(const Rank& rank, const Wait& wait) {
    constexpr int32_t quick_count = 1 << 16;
    const Call& call = *wait.call;
    const bool carries_data = call.name != "MPI_Barrier" && !call.name.starts_with("MPI_Comm_") &&
                              !call.name.starts_with("MPI_Cart_") && !call.name.starts_with("MPI_Win_");
    return !wait.is_waiting && carries_data &&
           (!rank.shared_memory || call.arguments.count.value_or(INT32_MAX) > quick_count);
}

/// The one call that the caller's code and the messages leave to have started this collective; empty if there are more.
std::string starter_of(const Rank& rank, const Call& call, const Operation& whole) {
    bool has_data = false;
    bool is_all_known = std::ranges::count_if(rank.operations, &Operation::is_whole_collective) == 1;
    for (const Operation& step : rank.operations)
        if (step.is_collective() && step.is_unfinished() && !step.is_whole_collective() &&
            step.queue != Queue::unexpected && &rank.owner_of(step) == &rank.owner_of(whole)) {
            has_data |= step.bytes > 0;
            is_all_known &= step.bytes != unknown;
        }
    const bool is_persistent = whole.has(mqdump_flag_persistent);
    const char* barrier = is_persistent ? "MPI_Barrier_init" : "MPI_Ibarrier";
    if (is_all_known && !has_data && (call.starters.empty() || std::ranges::contains(call.starters, barrier)))
        return barrier;
    std::vector<std::string> names = call.starters;
    std::erase_if(names, [&](const std::string& name) {
        return name.ends_with("_init") != is_persistent || (is_all_known && has_data && name == barrier);
    });
    return names.size() == 1 ? names.front() : "";
}

}  // namespace

void WaitBuilder::join_instance(const Rank& rank, Wait& wait) {
    const Call& call = *wait.call;
    const bool is_init = kind_of(call) == CallKind::init;
    if (!is_collective(kind_of(call)) && !is_made_of_messages(rank, call) && !is_init)
        return;
    const Communicator* comm = is_init ? nullptr : communicator_of(rank, call);
    const CommKey key = comm != nullptr ? job_.key_of(rank, *comm) : unknown_communicator;
    // On an intercommunicator, the members rightly name the root in three different ways.
    const int32_t root =
        has_root(call) && comm != nullptr && !comm->remote_group ? call.arguments.peer.value_or(unknown) : unknown;
    const auto [entry, is_new] =
        waits_.instances.try_emplace({key, call.name, root}, CollectiveInstance{call.name, comm, root, {}});
    instances_per_communicator_[key] += is_new ? 1 : 0;
    entry->second.members.push_back(wait.node);
    wait.instance = &entry->second;
    if (call.arguments.count && call.inner.empty())
        counts_[wait.instance].insert(*call.arguments.count);
}

/// Those in this call whose communicator is not known; null if there are none.
const CollectiveInstance* WaitBuilder::unplaced_instance_in(const std::string& call) const {
    const auto found = waits_.instances.find({unknown_communicator, call, unknown});
    return found == waits_.instances.end() ? nullptr : &found->second;
}

/// Those that may be in the very same call. While one of them can act, the others may yet be released, even if some
/// member has already left.
Vertex WaitBuilder::any_member_of(const CollectiveInstance& instance) {
    const auto [entry, is_new] = any_member_of_.try_emplace(&instance, 0);
    if (!is_new)
        return entry->second;
    const Vertex vertex = entry->second = set_of(Rule::one, instance.members, Link::escape);
    if (const CollectiveInstance* unplaced = unplaced_instance_in(instance.call);
        unplaced != nullptr && unplaced != &instance)
        graph_.link(vertex, any_member_of(*unplaced), Link::escape);
    return vertex;
}

/// The members that are not in this instance, if there are any.
std::optional<Vertex> WaitBuilder::absent_from(const Rank& rank, const Wait& wait, Rule rule) {
    const CollectiveInstance& instance = *wait.instance;
    if (const auto known = absent_.find(&instance); known != absent_.end())
        return known->second;
    const Communicator* comm = communicator_of(rank, *wait.call);
    if (comm != nullptr && instances_per_communicator_[job_.key_of(rank, *comm)] > most_instances)
        return anyone_in(rank, comm);

    std::vector<Node> members;
    bool has_unknown_members = false;
    for (Node node = 0; comm == nullptr && node < job_.size(); ++node)
        members.push_back(node);
    for (const auto& group : {comm != nullptr ? comm->group : nullptr, comm != nullptr ? comm->remote_group : nullptr})
        if (group) {
            const Members of_group = job_.members(rank, *comm, *group);
            members.append_range(of_group.known);
            has_unknown_members |= of_group.unknown_count > 0;
        }
    // A member that is absent may have left already, if another is still in this very call and is about to release it.
    if (std::ranges::any_of(members, [&](Node node) {
            return waits_.state_of(node) == RankState::unread ||
                   (can_act(waits_.state_of(node)) && may_be_in_any_call(*job_.at(node)));
        }))
        rule = Rule::one;
    // Where either side's communicator is unknown, a rank in a call of the same name may be in this very instance.
    std::set<Node> present(instance.members.begin(), instance.members.end());
    const auto add_present = [&](const CollectiveInstance& other) {
        present.insert(other.members.begin(), other.members.end());
    };
    if (comm == nullptr) {
        for (const auto& [key, other] : waits_.instances)
            if (other.call == instance.call)
                add_present(other);
    } else if (const CollectiveInstance* unplaced = unplaced_instance_in(instance.call)) {
        add_present(*unplaced);
    }
    std::erase_if(members, [&](Node node) { return present.contains(node); });
    if (members.empty() && !has_unknown_members)
        return absent_[&instance] = std::nullopt;
    const Vertex absent = set_of(has_unknown_members ? Rule::free : comm != nullptr ? rule : Rule::one, members);
    // An absent member may have done its part, while those present wait for a message that is stuck in transit.
    const bool is_held_up =
        std::ranges::any_of(present, [&](Node node) { return with_sends_in_transit_.contains(node); }) &&
        std::ranges::any_of(members, [&](Node node) { return !can_act(waits_.state_of(node)); });
    return absent_[&instance] = is_held_up ? or_anyone(absent) : absent;
}

Vertex WaitBuilder::for_collective(const Rank& rank, Wait& wait) {
    const CollectiveInstance* instance = wait.instance;
    const auto is_own = [&, is_blocking = of_blocking_collective(rank)](const Operation& operation) {
        return is_blocking(operation) &&
               (has_one_call(rank) ||
                (instance != nullptr && &rank.owner_of(operation) == communicator_of(rank, *wait.call)));
    };
    const bool has_requests = std::ranges::any_of(rank.operations, is_own);
    const auto by_requests = [&] { return for_each_operation(rank, wait, Rule::all, is_own); };
    // Any other call is known to wait only if it has messages pending. Open MPI's MPI_Intercomm_create sends some as
    // the program would, but the program cannot answer them.
    if (instance == nullptr) {
        Wait unused{wait.node};
        return has_requests ? by_requests()
                            : for_each_operation(rank, unused, Rule::all, [&](const Operation& operation) {
                                  return is_received_by_call(*wait.thread, operation);
                              });
    }
    // Between the collectives that it is made of, a composite may wait for a file system.
    const CallKind kind = kind_of(wait.call->inner.empty() ? wait.call->name : wait.call->inner);
    if (!has_requests && (kind == CallKind::composite || may_be_computing(rank, wait)))
        return graph_.add(Rule::free);

    // On an intercommunicator, a rank needs only the other group.
    const bool needs_everyone =
        kind == CallKind::synchronizing && (instance->comm == nullptr || !instance->comm->remote_group);
    const std::optional<Vertex> absent = absent_from(rank, wait, needs_everyone ? Rule::all : Rule::one);
    const bool roots_may_differ = has_root(*wait.call) && instance->root == unknown;
    const Vertex vertex = graph_.add(Rule::one);
    graph_.link(vertex, any_member_of(*instance), Link::escape);
    if (has_requests && (absent ? kind != CallKind::synchronizing && kind != CallKind::epoch : roots_may_differ)) {
        graph_.link(vertex, by_requests());
    } else if (absent) {
        graph_.link(vertex, *absent);
        // A step that is under way will change the picture.
        if (const auto under_way =
                [&](const Operation& operation) { return is_own(operation) && operation.state == State::matched; };
            std::ranges::any_of(rank.operations, under_way))
            graph_.set_rule(vertex, Rule::free);
    } else if (has_requests && (evidence_.was_watched() || counts_[instance].size() > 1)) {
        // Everyone has arrived, but their counts may not agree.
        graph_.link(vertex, by_requests());
        waits_.inferred.insert(wait.node);
    } else {
        graph_.set_rule(vertex, Rule::free);
        graph_.link(vertex, by_requests(), Link::hint);
    }
    return vertex;
}

Vertex WaitBuilder::for_nonblocking_collective(const Rank& rank, Wait& wait, const Operation& whole) {
    const Communicator& comm = rank.owner_of(whole);
    const bool is_placed = comm.role != Role::orphan;
    // Which messages are its own is not recorded, if the communicator has several going.
    const auto is_on_it = [&](const Operation& operation) {
        return !operation.has(mqdump_flag_whole_collective) && operation.queue != Queue::unexpected &&
               operation.is_unfinished() &&
               (!is_placed || &rank.owner_of(operation) == &comm || rank.owner_of(operation).role == Role::orphan);
    };
    const auto is_step = [&](const Operation& operation) {
        return is_on_it(operation) && operation.has(mqdump_flag_collective | mqdump_flag_maybe_collective);
    };
    // MPI_Isendrecv makes such a request too, for messages of the program's. With two, either may be that.
    if (std::ranges::none_of(rank.operations, is_step) && comm.sees_all(Queue::sends) && comm.sees_all(Queue::receives))
        return for_each_operation(rank, wait, Rule::one, is_on_it);
    const bool may_own_any =
        rank.has_unlisted_requests || std::ranges::count_if(rank.operations, &Operation::is_whole_collective) > 1;

    if (wait.call != nullptr) {
        const std::string name = kind_of(*wait.call) == CallKind::neighbours ? wait.call->name : "";
        wait.starter = starter_of(rank, *wait.call, whole);
        // A communicator's non-blocking collectives take their tags in turn.
        std::optional<int32_t> first_tag;
        for (const Operation& step : rank.operations)
            if (is_step(step) && step.tag >= 0)
                first_tag = std::min(first_tag.value_or(step.tag), step.tag);
        const auto [entry, is_new] = waits_.instances.try_emplace(
            {is_placed ? job_.key_of(rank, comm) : unknown_communicator, name, first_tag.value_or(unknown)},
            CollectiveInstance{name, is_placed ? &comm : nullptr, unknown, {}});
        if (std::exchange(wait.instance, &entry->second) != &entry->second)
            entry->second.members.push_back(wait.node);
    }
    return for_each_operation(rank, wait, Rule::one, [&](const Operation& operation) {
        return may_own_any ? is_on_it(operation) : is_step(operation);
    });
}

// No rank leaves MPI_Init before all have entered it.
Vertex WaitBuilder::for_init(const Rank& rank) {
    const auto [entry, is_new] = not_in_init_.try_emplace(rank.world);
    if (!is_new)
        return entry->second;
    std::vector<Node> absent;
    for (auto [node, end] = job_.world_of(rank); node < end; ++node)
        if (const Rank* other = job_.at(node);
            other == nullptr || (other->phase != Phase::running && !has_thread_in(*other, CallKind::init)))
            absent.push_back(node);
    return entry->second = set_of(absent.empty() ? Rule::free : Rule::all, absent);
}

}  // namespace mqdump
