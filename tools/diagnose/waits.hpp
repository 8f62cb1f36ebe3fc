// What each blocked call of a job waits for, as records and as a graph.
#pragma once

#include <set>
#include <unordered_set>

#include "diagnose/partings.hpp"
#include "diagnose/proof.hpp"
#include "diagnose/rank_state.hpp"
#include "diagnose/wait_graph.hpp"

namespace mqdump {

/// One side of a message. The peer is a rank of the communicator.
struct Envelope {
    const Communicator* comm;
    int32_t peer;
    int32_t tag;
    bool is_collective = false;  ///< a collective's messages never match the program's own

    static Envelope of(const Rank& rank, const Operation& operation) {
        return {&rank.communicator_of(operation), operation.peer, operation.tag, operation.is_collective()};
    }
};

/// The ranks that are in the same collective, on the same communicator, with the same root.
struct CollectiveInstance {
    std::string call;  ///< empty for a non-blocking one, whose request does not say which call started it
    const Communicator* comm = nullptr;  ///< as one of them has it; null if unknown
    int32_t root = unknown;
    std::vector<Node> members;

    bool is_nonblocking() const { return call.empty(); }
};

/// One blocked thread, or one of the things that a thread polls for.
struct Wait {
    Node node;
    const Thread* thread = nullptr;
    const Call* call = nullptr;        ///< the thread's, or a poll
    bool is_waiting = false;           ///< it is known to wait, and not to work on data
    Vertex vertex{};                   ///< that stands for the call
    std::vector<Envelope> receives{};  ///< those that it waits for and that nothing matches
    std::vector<Envelope> sends{};
    const CollectiveInstance* instance = nullptr;
    std::string starter{};  ///< the call that has probably started that, if it is non-blocking; it may be empty
};

/// Whom some ranks wait for directly.
struct Awaited {
    std::vector<Node> ranks;
    bool any_of = false;  ///< one of them may be enough
};

/// The waits of a whole job. The first vertices of the graph are its ranks.
struct Waits {
    Waits(const Job& job, const Evidence& evidence);
    /// Not copied, because waits point to their instances.
    Waits(Waits&&) = default;

    /// The members of a collective wait for those who are not in it, and not for each other.
    Awaited awaited_by(const std::vector<Node>& nodes) const;
    /// For this call alone; in a collective, for all its members.
    Awaited awaited_by(const Wait& wait) const;
    std::span<const Wait> of(Node node) const;
    /// Those of the members of its collective, or else itself.
    std::vector<const Wait*> fellows_of(const Wait& wait) const;
    bool is_rank(Vertex vertex) const { return vertex < std::ssize(states); }
    RankState state_of(Node node) const { return states[static_cast<size_t>(node)]; }

    WaitGraph graph;
    std::vector<RankState> states;
    std::vector<Wait> waits;  ///< by node
    /// By communicator, call, and root or tag.
    std::map<std::tuple<CommKey, std::string, int32_t>, CollectiveInstance> instances;
    /// Senders and receivers whose messages match or have matched, but are not finished.
    std::set<std::pair<Node, Node>> transfers;
    /// Ranks whose waits follow from the state of others, and not from requests of their own.
    std::set<Node> inferred;
    /// Vertices that may proceed for all that the records show, each with the rank that waits for it.
    std::vector<std::pair<Node, Vertex>> unproved;
    /// Those that any send, receive or call names. A flood of other messages need not be indexed by its tags.
    std::unordered_set<int32_t> tags;
    Partings partings;
    /// Of the sends, and requests of other kinds, of the ranks that cannot act.
    InTransit in_transit = InTransit::nothing;
};

}  // namespace mqdump
