// A whole job at one moment: its ranks, numbered across worlds, with what each can tell of the others.
#pragma once

#include <map>
#include <span>

#include "records/rank.hpp"

namespace mqdump {

/// A rank's number in the whole job: the ranks of the first world, then those of each spawned one.
using Node = int32_t;

/// A communicator's name in the whole job.
using CommKey = std::pair<int32_t, uint64_t>;

/// The processes of a group.
struct Members {
    std::vector<Node> known;
    size_t unknown_count = 0;  ///< of those in a world that was not read
};

enum class Coverage : uint8_t {
    partial,
    whole  ///< every rank that still exists was found, so one that is missing has gone
};

/// What a snapshot says of itself. Those of earlier releases say nothing.
struct Provenance {
    int64_t time = 0;     ///< in seconds since 1970; 0 if unknown
    std::string library;  ///< such as "MPICH 4.0.2 (/usr/lib/libmpich.so.12)"
};

/// The ranks of one look, checked to be of one job, and completed from each other.
class Job {
public:
    /// Throws Error for ranks of different jobs, or one given twice.
    explicit Job(std::vector<Rank> ranks, Coverage coverage = Coverage::partial, std::vector<std::string> problems = {},
                 std::optional<Provenance> provenance = {});

    Job(Job&&) = default;
    Job& operator=(Job&&) = default;

    /// In order. Those that were not found at all are left out, and so are those whose number is unknown.
    const std::vector<Rank>& ranks() const { return ranks_; }
    /// With hosts, files and processes that are not among the ranks.
    const std::vector<std::string>& problems() const { return problems_; }
    /// None unless it was read from snapshots.
    const std::optional<Provenance>& provenance() const { return provenance_; }
    /// Throws Error with the reason if not one rank has queues or a call to show.
    void require_readable() const;
    /// Whether a launcher has started its processes as one job, and MPI has made each a world of its own.
    bool is_of_singletons() const { return is_of_singletons_; }

    Node size() const { return static_cast<Node>(by_node_.size()); }
    /// Null if it was not found.
    const Rank* at(Node node) const { return by_node_[static_cast<size_t>(node)]; }
    Node node_of(const Rank& rank) const { return worlds_.at(rank.world).first + rank.rank; }
    /// Its world's number, and its rank there.
    std::pair<int32_t, int32_t> world_and_rank(Node node) const;
    /// The first node of its world, and the one after the last.
    std::pair<Node, Node> world_of(const Rank& rank) const;

    /// None if `peer` is not a known rank.
    std::optional<Node> peer_node(const Rank& rank, const Communicator& comm, int32_t peer) const;
    std::optional<Node> peer_node(const Rank& rank, const Operation& operation) const;
    /// `group` is one of the communicator's.
    Members members(const Rank& rank, const Communicator& comm, const Group& group) const;
    CommKey key_of(const Rank& rank, const Communicator& comm) const;

private:
    struct World {
        Node first = 0;
        int32_t size = 0;
    };
    struct Member {
        const Rank* rank;
        const Communicator* comm;
    };

    void separate_singletons(Coverage coverage);
    void number_ranks();
    void find_ranks_outlived_by_wrappers();
    void lay_out_worlds(Coverage coverage);
    void index_spanning_communicators();
    std::optional<Member> find_in_other_world(const Rank& rank, const Communicator& comm, const Group& group,
                                              int32_t peer) const;

    std::vector<Rank> ranks_;
    std::vector<std::string> problems_;
    std::optional<Provenance> provenance_;
    bool is_of_singletons_ = false;
    std::map<int32_t, World> worlds_;
    std::vector<const Rank*> by_node_;
    /// Communicators that span worlds, by receiving context, size and rank.
    std::multimap<std::tuple<int32_t, int32_t, int32_t>, Member> spanning_;
};

/// Fills in what one rank's operations lack from its peers' and from its own calls. The Job constructor does this.
void complete_operations(const Job& job, std::span<Rank> ranks);
/// After that, where queues are hidden and every rank has a record: replaces the operations by what the records imply.
void reconstruct_queues(const Job& job, std::span<Rank> ranks);

}  // namespace mqdump
