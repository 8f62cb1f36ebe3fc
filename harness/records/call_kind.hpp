// What the MPI standard says about how each function waits.
#pragma once

#include "records/rank.hpp"

namespace mqdump {

/// How an MPI function waits.
enum class CallKind : uint8_t {
    other,  ///< returns by itself, or waits in a way that is not modelled
    receive,
    send,
    send_receive,
    probe,
    wait_all,
    wait_any,
    poll,
    synchronizing,  ///< a collective that needs every member
    epoch,          ///< ends a window's epoch; what it waits for depends on assertions, so any member may have left
    rooted,         ///< one that some members may leave before others arrive
    neighbours,     ///< a collective that MPICH starts as a non-blocking one, and waits for
    detach,         ///< waits for buffered sends
    composite,      ///< a collective that is made of others, with work between them, as those of MPI-IO are
    lock,           ///< needs a lock on a window, and an answer from its target
    access,         ///< needs its targets to have called MPI_Win_post
    exposure,       ///< needs its origins to call MPI_Win_complete
    init,
    finalize
};

CallKind kind_of(std::string_view name);
inline CallKind kind_of(const Call& call) {
    return kind_of(call.name);
}
bool has_root(const Call& call);
/// Whether it blocks or not.
inline bool is_probe(const Call& call) {
    return call.name.ends_with("robe");
}
/// Whether each member says for itself how much it sends to each other, and expects from it.
bool has_counts_by_peer(std::string_view name);
/// MPI_Bcast for MPI_Ibcast. The name alone does not say whether its I stands for immediate.
std::string without_immediate_prefix(std::string_view name);
/// Such as MPI_Ibcast and MPI_Bcast_init.
bool starts_collective(std::string_view name);

inline bool is_in(const Thread& thread, CallKind kind) {
    return thread.call && kind_of(*thread.call) == kind;
}
inline bool has_thread_in(const Rank& rank, CallKind kind) {
    return std::ranges::any_of(rank.threads, [&](const Thread& thread) { return is_in(thread, kind); });
}

inline bool is_collective(CallKind kind) {
    return kind == CallKind::synchronizing || kind == CallKind::epoch || kind == CallKind::rooted ||
           kind == CallKind::composite;
}

inline bool completes_requests(CallKind kind) {
    return kind == CallKind::wait_all || kind == CallKind::wait_any || kind == CallKind::poll;
}

/// A source or tag argument in the records' terms.
inline int32_t as_wildcard(int32_t argument) {
    return argument < 0 ? any : argument;
}

}  // namespace mqdump
