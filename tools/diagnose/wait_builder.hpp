// Builds the graph of a job's Waits. Nothing else uses this header.
#pragma once

#include "diagnose/matches.hpp"
#include "records/call_kind.hpp"

namespace mqdump {

/// Open MPI posts the messages of a neighbourhood collective itself. MPICH starts a non-blocking one, and waits for it.
inline bool is_made_of_messages(const Rank& rank, const Call& call) {
    return kind_of(call) == CallKind::neighbours && (!is_wholly_covered(rank) || rank.is_from_records);
}

/// Turns each blocked call into vertices. Where the evidence leaves a choice, it takes the reading that is less stuck.
class WaitBuilder {
public:
    WaitBuilder(const Job& job, const Evidence& evidence, Waits& waits)
        : job_(job), evidence_(evidence), waits_(waits), graph_(waits.graph), matches_(job, waits.tags) {}

    void build();

private:
    using Rule = WaitGraph::Rule;
    using Link = WaitGraph::Link;

    // Point-to-point calls, in point_to_point.cpp.
    // Each returns the vertex for what it is named after, and adds to the Wait what nothing matches.
    Vertex for_call(const Rank& rank, Wait& wait);
    Vertex for_call(const Rank& rank, Wait& wait, CallKind kind);
    Vertex for_blocking(const Rank& rank, Wait& wait, Queue queue);
    Vertex for_poll(const Rank& rank, Wait& wait);
    Vertex for_probe(const Rank& rank, Wait& wait);
    Vertex for_requests(const Rank& rank, Wait& wait, Rule rule);
    Vertex for_operation(const Rank& rank, Wait& wait, const Operation& operation);
    Vertex for_envelope(const Rank& rank, Wait& wait, Queue queue, const Envelope& envelope, State state);
    template <class Wanted>
    Vertex for_each_operation(const Rank& rank, Wait& wait, Rule rule, Wanted wanted);
    /// Takes a send as matched if its transport would not show that.
    State state_of(const Rank& rank, const Operation& operation) const;

    // Collectives, in collectives.cpp.
    void join_instance(const Rank& rank, Wait& wait);
    Vertex for_collective(const Rank& rank, Wait& wait);
    Vertex for_nonblocking_collective(const Rank& rank, Wait& wait, const Operation& whole);
    Vertex for_init(const Rank& rank);
    std::optional<Vertex> absent_from(const Rank& rank, const Wait& wait, Rule rule);
    Vertex any_member_of(const CollectiveInstance& instance);
    const CollectiveInstance* unplaced_instance_in(const std::string& call) const;

    // One-sided communication, in windows.cpp.
    Vertex for_window(const Rank& rank, const Wait& wait);
    Vertex for_lock(const Rank& rank, const Wait& wait, const Window& window);
    Vertex for_epoch(const Rank& rank, const Wait& wait, const Window& window);
    /// A member's own side of that window; null if it is not known.
    const Window* window_at(Node member, const Rank& rank, const Window& window) const;

    // From the records, in recorded_waits.cpp.
    struct Absentees {
        std::map<int32_t, Node> peers;  ///< by their rank in the scope
        Vertex all_peers;
        std::optional<Vertex> any_member;
    };
    const Absentees& absent_from(const Rank& rank, const RecordedScope& scope, uint64_t order);
    Vertex for_recorded_collective(const Rank& rank, const Wait& wait, uint32_t scope_id, uint64_t order);
    Vertex for_recorded_collective(const Rank& rank, Wait& wait, const Operation& whole);
    /// None if no other rank is known to hold a lock that is in the way.
    std::optional<Vertex> for_recorded_lock(const Rank& rank, const Wait& wait);
    /// The same wait, where the records cannot show that it must last.
    Vertex unproved(Node node, Vertex vertex);

    // What MPI does for a rank while it is blocked, in background.cpp.
    void find_sends_in_transit();
    /// `vertex`, or any rank at all: whoever reads its messages may make room for one that is in transit.
    Vertex or_anyone(Vertex vertex);
    /// The peer itself, or the next step of one of its collectives.
    Vertex or_its_collectives(Node peer);
    void link_collectives();

    /// One vertex, shared by all who ask, for any peer of a communicator or, if that is unknown, anyone().
    Vertex anyone_in(const Rank& rank, const Communicator* comm);
    Vertex anyone();
    Vertex any_of(const Members& members);
    Vertex set_of(Rule rule, const std::vector<Node>& nodes, Link link = Link::need);
    Vertex free_but_slowed_by(Vertex other);

    const Job& job_;
    const Evidence& evidence_;
    Waits& waits_;
    WaitGraph& graph_;
    Matches matches_;
    std::optional<Vertex> anyone_;
    std::map<std::pair<CommKey, std::optional<Node>>, Vertex> anyone_in_;
    std::map<const CollectiveInstance*, std::optional<Vertex>> absent_;
    std::map<const CollectiveInstance*, Vertex> any_member_of_;
    std::map<CommKey, size_t> instances_per_communicator_;
    std::map<const CollectiveInstance*, std::set<int32_t>> counts_;  ///< that the members have given
    std::map<int32_t, Vertex> not_in_init_;                          ///< by world
    struct LockHolders {
        Vertex vertex;
        bool has_active_member;  ///< of the window
    };
    std::map<CommKey, LockHolders> lock_holders_;
    /// By world, scope, order and side.
    std::map<std::tuple<int32_t, uint64_t, uint64_t, bool>, Absentees> absentees_;
    std::set<Node> with_sends_in_transit_;
    std::map<Node, Vertex> or_its_collectives_;
    std::vector<std::pair<Node, Vertex>> unlinked_collectives_;
};

template <class Wanted>
Vertex WaitBuilder::for_each_operation(const Rank& rank, Wait& wait, Rule rule, Wanted wanted) {
    const Vertex vertex = graph_.add(rule);
    const auto is_awaited = [&](const Operation& operation) {
        return operation.queue != Queue::unexpected && operation.is_unfinished() && wanted(operation);
    };
    // Of those that may be complete, all that is known is that a call which needs nothing else still waits for one.
    const bool needs_others =
        rule == Rule::all && std::ranges::any_of(rank.operations, [&](const Operation& operation) {
            return operation.state == State::pending && !operation.may_be_complete && is_awaited(operation);
        });
    std::vector<Vertex> doubtful;
    for (const Operation& operation : rank.operations)
        if (is_awaited(operation) && (rule == Rule::one || !operation.may_be_complete))
            graph_.link(vertex, for_operation(rank, wait, operation));
        else if (is_awaited(operation) && !needs_others && operation.state == State::pending)
            doubtful.push_back(for_operation(rank, wait, operation));
    if (!doubtful.empty())
        graph_.link(vertex, set_of(Rule::one, doubtful));
    // With nothing pending, the call is on its way in or out.
    if (graph_.edges(vertex).empty())
        graph_.set_rule(vertex, Rule::free);
    return vertex;
}

}  // namespace mqdump
