// What the calls that synchronise a window wait for. They leave no requests, so it follows from the members' epochs.

#include "diagnose/wait_builder.hpp"

namespace mqdump {

const Window* WaitBuilder::window_at(Node member, const Rank& rank, const Window& window) const {
    const Rank* other = job_.at(member);
    const CommKey key = job_.key_of(rank, rank.communicator_of(window));
    for (const Window& theirs : other != nullptr ? std::span(other->windows) : std::span<const Window>())
        if (job_.key_of(*other, other->communicator_of(theirs)) == key)
            return &theirs;
    return nullptr;
}

Vertex WaitBuilder::for_window(const Rank& rank, const Wait& wait) {
    const bool is_lock = kind_of(*wait.call) == CallKind::lock;
    // Open MPI has its lock before MPI_Win_lock returns, so a flush or an unlock waits only for data.
    const bool acquires = wait.call->name.starts_with("MPI_Win_lock");
    if (rank.windows.empty() || (is_lock && !acquires && !is_wholly_covered(rank)))
        return is_lock ? graph_.add(Rule::free) : set_of(Rule::one, {anyone()});
    waits_.inferred.insert(wait.node);
    const auto& named = wait.call->arguments.window;
    std::vector<const Window*> windows;
    for (const Window& window : rank.windows)
        if (!named || window.handle == named)
            windows.push_back(&window);
    // If the call does not say which, it is one with an open epoch.
    const auto is_idle = [&](const Window* window) {
        return is_lock ? window->locks == 0 : window->exposed_to.empty() && window->accessing.empty();
    };
    if (!acquires && !std::ranges::all_of(windows, is_idle))
        std::erase_if(windows, is_idle);
    const Vertex vertex = graph_.add(windows.empty() ? Rule::free : Rule::one);
    for (const Window* window : windows)
        graph_.link(vertex, is_lock ? for_lock(rank, wait, *window) : for_epoch(rank, wait, *window));
    return vertex;
}

// In MPICH, a target grants a lock only from inside MPI. If it is there and does not, another holds that lock. Open MPI
// needs the target only on some networks. Which member's lock a rank holds is not read, so any holder may be the one.
Vertex WaitBuilder::for_lock(const Rank& rank, const Wait& wait, const Window& window) {
    const Communicator& comm = rank.communicator_of(window);
    const auto [entry, is_new] = lock_holders_.try_emplace(job_.key_of(rank, comm));
    LockHolders& holders = entry->second;
    if (is_new) {
        Members members = job_.members(rank, comm, *comm.group);
        holders.has_active_member =
            std::ranges::any_of(members.known, [&](Node node) { return can_act(waits_.state_of(node)); });
        // One whose windows cannot be read may hold any lock.
        members.unknown_count += std::ranges::any_of(members.known,
                                                     [&](Node node) {
                                                         const Rank* other = job_.at(node);
                                                         return other != nullptr && other->windows.empty() &&
                                                                !is_wholly_covered(*other) &&
                                                                other->has_unlisted_requests;
                                                     })
                                     ? 1
                                     : 0;
        std::erase_if(members.known, [&](Node node) {
            const Window* theirs = window_at(node, rank, window);
            return theirs == nullptr || theirs->locks == 0;
        });
        holders.vertex = any_of(members);
    }
    const auto target = job_.peer_node(rank, comm, wait.call->arguments.peer.value_or(unknown));
    const bool is_target_away = target && waits_.state_of(*target) != RankState::blocked;
    if (is_target_away && is_wholly_covered(rank))
        return *target;
    if (!target && holders.has_active_member)
        return free_but_slowed_by(anyone_in(rank, &comm));
    const bool has_other_holder = std::ssize(graph_.edges(holders.vertex)) > (window.locks > 0 ? 1 : 0);
    if (!has_other_holder)
        return graph_.add(Rule::free);
    return is_target_away ? set_of(Rule::one, {holders.vertex, *target}) : holders.vertex;
}

Vertex WaitBuilder::for_epoch(const Rank& rank, const Wait& wait, const Window& window) {
    const Communicator& comm = rank.communicator_of(window);
    const bool is_target = kind_of(*wait.call) != CallKind::access;
    const auto named = rank.groups.find(wait.call->arguments.group.value_or(0));
    const Group& group = is_target ? window.exposed_to : named != rank.groups.end() ? named->second : window.accessing;
    if (group.empty())
        return anyone_in(rank, &comm);

    // An origin whose epoch is still open has not completed it. A target with none has not posted.
    Members members = job_.members(rank, comm, group);
    std::vector<Node> late;
    std::ranges::copy_if(members.known, std::back_inserter(late), [&](Node node) {
        const Window* theirs = window_at(node, rank, window);
        return theirs != nullptr &&
               (is_target ? theirs->accessing : theirs->exposed_to).rank_of(rank.rank).has_value() == is_target;
    });
    if (!late.empty())
        members.known = std::move(late);
    return any_of(members);
}

}  // namespace mqdump
