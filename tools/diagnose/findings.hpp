// The facts of each kind of finding, and the list of functions that find them. Those are defined in findings/, and
// report/findings.cpp puts the facts into words. Pointers lead into the Job and its Judgement.
#pragma once

#include <array>
#include <variant>

#include "diagnose/place.hpp"
#include "diagnose/verdict.hpp"

namespace mqdump {

/// What one stuck wait is for.
struct WaitSummary {
    /// A send or receive that nothing matches.
    struct Unmatched {
        Queue queue;
        Envelope envelope;
    };
    /// A persistent request that would end the wait, had it been started.
    struct Unstarted {
        Node owner;
        Queue queue;
    };

    const Wait* wait;                      ///< in a collective, it stands for all members of its instance
    std::optional<Unmatched> unmatched{};  ///< one whose peer is stuck too
    std::optional<Unstarted> unstarted{};
};

struct WaitSummaries {
    std::vector<WaitSummary> first;
    size_t left_out = 0;
};

/// Ranks wait for each other.
struct WaitCycle {
    WaitSummaries waits;
};

/// There are more such cycles than are listed, and the ranks are on those.
struct FurtherCycles {
    size_t count;
};

/// A thread of the rank needs a mutex that another holds across a stuck call.
struct MutexHeld {
    const Thread* waiter;
    WaitSummaries waits;
};

/// A send cannot finish, because its receiver has only probed it. The ranks are those two.
struct ProbedOnly {
    Node sender;
    Node receiver;
    const Operation* message;  ///< as the receiver has it
    WaitSummaries waits;
};

/// The processes of one launch have each become a world of their own.
struct LauncherMismatch {};

/// A message that nothing receives differs from an awaited one in a single part of its envelope. The ranks are its
/// sender and the rank that waits.
struct NearMiss {
    /// In the order of reporting. A wrong peer is the easiest to see where there is none, so it comes late.
    enum class Difference : uint8_t {
        tag,
        communicator,
        peer,
        numbering  ///< the communicator, in which the same number is another process
    };
    struct Receive {
        Node receiver;
        Envelope envelope;
        const Wait* wait;  ///< null if it is only posted
    };
    /// It was seen as an unexpected message, or as a pending send.
    struct Message {
        Node sender;
        Node receiver;
        const Communicator* comm;
        int32_t tag;
        int64_t bytes;
    };

    Difference difference;
    Receive receive;
    Message message;
    size_t pairs_left_out = 0;  ///< the last near miss counts the pairs of ranks that got no finding
};

/// Ranks that need each other are not in the same collective, or name different roots.
struct CollectiveMismatch {
    /// Who the finding's ranks are.
    enum class Culprits : uint8_t {
        everyone,      ///< no reading is simpler than all others
        minority,      ///< they are absent from the first call, or are in it alone
        passed_by,     ///< others have done their part of the first call, and they have gone on without
        other_root,    ///< the others have finished the first call with another root
        other_call,    ///< the first call is non-blocking, and its messages to or from them do not fit
        never_started  ///< they have made the persistent request for the first call, and not started it
    };

    WaitSummaries waits;
    Culprits culprits;
};

/// The ranks have made the same collective call, and disagree on what they exchange in it.
struct CountMismatch {
    const Wait* wait;
    const Operation* step;  ///< of that wait, which nothing matches; null if all are still in the call
    WaitSummaries waits;
};

/// The records show where the ranks first made another collective call than the rest.
struct PartedCollectives {
    const Parting* parting;
};

/// The records show that a rank has made on one communicator, alone, the call for which others wait on another.
struct MisplacedCollective {
    Node caller;
    const RecordedScope* scope;  ///< as that rank has it
    const RecordedCollective* collective;
    WaitSummaries waits;
};

/// The ranks have left, and others still need them.
struct Departure {
    int32_t fatal_signal;  ///< of the first of them; 0 if there was none
    const Thread* thread;  ///< of the first of them; null if none is in MPI
    WaitSummaries waits;   ///< of the others
};
struct RankGone : Departure {};
struct EarlyFinalize : Departure {};

/// The ranks wait for something that more ranks than they have finalized without.
struct Unanswered {
    std::vector<Node> finalized;
    WaitSummaries waits;
};

/// The job waits for ranks that can still act.
struct Stragglers {
    struct Occupation {
        enum class Kind : uint8_t {
            stopped,
            starved,
            starting,
            polling,
            working_in_mpi,
            outside_mpi,
            partly_outside_mpi  ///< one thread is blocked, and another is outside MPI
        };

        Kind kind;
        std::string call{};            ///< that it polls with or works in
        std::optional<Place> place{};  ///< of a thread outside MPI

        auto operator<=>(const Occupation&) const = default;
    };

    std::map<Occupation, std::vector<Node>> by_occupation;
};

/// Where no queues can be read: most ranks stand in one call, and these do not.
struct OddRanks {
    std::vector<Node> majority;
};

/// A send and a receive match, and have not finished in all the time that they were watched.
struct StalledTransfer {
    Node sender;
    Node receiver;
    bool is_partitioned;  ///< so it also needs the program to mark every part ready
};

/// Each of the ranks holds a great many operations of one sort.
struct Backlog {
    size_t largest;
};
struct UnexpectedFlood : Backlog {};
struct RequestLeak : Backlog {};

struct Finding {
    std::vector<Node> ranks;  ///< where the user must look, ascending
    std::variant<WaitCycle, FurtherCycles, MutexHeld, ProbedOnly, LauncherMismatch, NearMiss, CollectiveMismatch,
                 CountMismatch, PartedCollectives, MisplacedCollective, RankGone, EarlyFinalize, Unanswered, Stragglers,
                 OddRanks, StalledTransfer, UnexpectedFlood, RequestLeak>
        facts;
    std::vector<Node> among{};    ///< the ranks of the knot that it explains, if it is about one
    bool is_consequence = false;  ///< an earlier finding has explained that knot
};

struct Suspects;

/// Looks for a cause of a deadlock, or of a likely one.
using CauseFinder = std::vector<Finding>(const Judgement& judgement, const Suspects& suspects);
/// Looks at any job, whatever its verdict.
using Finder = std::vector<Finding>(const Judgement& judgement);

CauseFinder find_gone_ranks, find_held_mutexes, find_unstarted_collectives, find_near_misses,
    find_misplaced_collectives, find_root_mismatches, find_early_finalizes, find_cycles;
Finder find_launcher_mismatch, find_parted_collectives, find_probed_only, find_stragglers, find_odd_ranks,
    find_stalled_transfers, find_unexpected_floods, find_request_leaks;

// Findings are reported in this order. What is certain comes first, and then a near miss, because it explains why a
// cycle formed, or why a rank thought that it was done.
inline constexpr std::array first_finders = {find_launcher_mismatch, find_parted_collectives, find_probed_only};
inline constexpr std::array cause_finders = {
    find_gone_ranks,      find_unstarted_collectives, find_held_mutexes, find_near_misses, find_misplaced_collectives,
    find_root_mismatches, find_early_finalizes,       find_cycles};
inline constexpr std::array last_finders = {find_stragglers, find_odd_ranks, find_stalled_transfers,
                                            find_unexpected_floods, find_request_leaks};

}  // namespace mqdump
