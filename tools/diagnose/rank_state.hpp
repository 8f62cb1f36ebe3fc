// What a rank is doing, as far as other ranks depend on it.
#pragma once

#include "diagnose/evidence.hpp"

namespace mqdump {

enum class RankState : uint8_t {
    unread,      ///< nothing reliable is known of it
    starting,    ///< it is not yet through MPI_Init
    computing,   ///< a thread that may call MPI is outside it, or works inside it
    polling,     ///< it is in a call that does not block, such as MPI_Test, and may have work besides
    stopped,     ///< by a signal or a debugger
    starved,     ///< it is in MPI, but hardly runs or does not read its messages
    moving,      ///< it is in MPI, and communicates
    blocked,     ///< it is in MPI or only polls, and only another rank can release it
    finalizing,  ///< it is in MPI_Finalize, or past it
    gone         ///< it has exited or crashed
};

/// Whether a rank in this state has finished with MPI.
inline bool has_left(RankState state) {
    return state == RankState::finalizing || state == RankState::gone;
}

/// Whether a rank in this state may yet make any MPI call, with no help from another.
inline bool can_act(RankState state) {
    return state != RankState::blocked && !has_left(state);
}

/// `rank` is null if it was not found.
RankState state_of(const Rank* rank, const Observation& observation);

inline bool is_wholly_covered(const Rank& rank) {
    return rank.family == nullptr || rank.family->coverage.is_whole;
}

/// Whether the call that the thread is in has posted this receive for a variable of its own.
inline bool is_received_by_call(const Thread& thread, const Operation& operation) {
    return operation.queue == Queue::receives && operation.is_unfinished() && thread.has_on_stack(operation.buffer);
}

/// Below MPI_THREAD_MULTIPLE, no other thread may call MPI while one is blocked in it.
bool others_may_call_mpi(const Rank& rank);

/// The first thread that is not proved to leave MPI alone; null if there is none.
const Thread* doubtful_thread(const Rank& rank);

/// The first thread that is in an MPI call, which stands for the rank; null if there is none.
const Thread* thread_in_mpi(const Rank& rank);

}  // namespace mqdump
