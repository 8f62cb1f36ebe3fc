// Whether the other side of a message exists.
#pragma once

#include "diagnose/waits.hpp"

namespace mqdump {

/// Whether MPI_Mprobe has taken this message, and its send cannot finish until it is received.
inline bool holds_its_sender(const Operation& message) {
    // Above this, no transport sends a message ahead of its receive.
    constexpr int64_t largest_eager = 1 << 16;
    return message.has(mqdump_flag_probed) &&
           (message.has(mqdump_flag_synchronous) || message.peer_request != 0 || message.bytes > largest_eager);
}

/// A send and a receive that match are on their way, however long they take.
class Matches {
public:
    /// It can be asked only about these tags, and about any tag.
    Matches(const Job& job, const std::unordered_set<int32_t>& tags);

    /// Is there a pending send, or an unexpected message, that this receive or probe would take?
    bool has_message_for(const Rank& receiver, const Envelope& wanted) const;
    /// Is there a posted receive that would take this send?
    bool has_receive_for(const Rank& sender, const Envelope& sent) const;
    /// Whether this unfinished send lies among its receiver's unexpected messages, where only a receive can take it.
    bool is_delivered(const Rank& sender, const Operation& send) const;

private:
    /// The receiver, the communicator, whether it is collective traffic, the source's rank there, and the tag.
    using Key = std::tuple<Node, CommKey, bool, int32_t, int32_t>;

    const Job& job_;
    // The unfinished operations of the whole job. Each list is sorted.
    std::vector<Key> sends_;
    std::vector<Key> receives_;
    std::vector<Key> unexpected_;
    std::vector<Key> receivable_;  ///< the sends and unexpected messages that no probe has taken, also under wildcards
};

}  // namespace mqdump
