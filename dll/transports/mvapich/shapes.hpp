// The shape of MVAPICH's shared-memory channel, for the plug-in and the probe. Offsets are for 64 bits.
#pragma once

#include <cstdint>

namespace mqdump::mvapich {

/// mvp_shm_spsc_queue_t: one rank's private view of the ring from one sender to one receiver. It starts with pointers
/// to two shared counts of cells, which only rise.
namespace ring {
constexpr int64_t taken = 0;  ///< atomic_head
constexpr int64_t sent = 8;   ///< atomic_tail
}  // namespace ring

/// The place of a ring among those of a host with this many ranks.
constexpr int64_t ring_index(int64_t sender, int64_t receiver, int64_t ranks) {
    return receiver * ranks + sender;
}

}  // namespace mqdump::mvapich
