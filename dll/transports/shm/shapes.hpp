// The shapes of ch4's active messages and of iqueue, their shared-memory channel, for the plug-in and the probe.
// Offsets are for 64 bits.
#pragma once

#include <cstdint>

namespace mqdump::shm {

/// What MPIDI_Devreq_t.type, or up to 4.0 its is_local, holds in a request for an active message.
constexpr int32_t active_message_mark = 1;

/// MPIDIG_req_ext_t.status.
namespace status {
constexpr uint64_t sender_is_synchronous = 1 << 1;
constexpr uint64_t unexpected = 1 << 2;
constexpr uint64_t matched = 1 << 6;  ///< a receive has taken this unexpected message
constexpr uint64_t rendezvous = 1 << 7;
constexpr uint64_t all = (1 << 9) - 1;
}  // namespace status

/// MPIDIG_sreq_async_t, which follows a send's data into the channel.
namespace transfer {
constexpr int64_t datatype = 0;
constexpr int64_t left = 8;       ///< data_sz_left
constexpr int64_t sent = 16;      ///< offset
constexpr int64_t segments = 24;  ///< seg_issued
constexpr int64_t size = 32;
}  // namespace transfer

/// MPIDU_genq_shmem_queue_u. Head and tail are null when it is empty.
namespace queue {
constexpr int64_t head = 0;
constexpr int64_t tail = 64;
constexpr int64_t size = 192;
}  // namespace queue

/// MPIDI_POSIX_eager_iqueue_transport_t. There is one for each pair of a sending and a receiving VCI.
namespace transport {
constexpr int64_t terminals = 8;
constexpr int64_t my_terminal = 16;  ///< the rank's inbox
constexpr int64_t cell_pool = 24;
constexpr int64_t size = 32;
}  // namespace transport

}  // namespace mqdump::shm
