// What every MPICH shares, whatever its release or build: the form of handles, contexts and statuses.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "mqdump/group.hpp"

namespace mqdump {

/// An MPI handle: where its object is stored, what it is, and which one.
class Handle {
public:
    enum Storage { invalid, builtin, direct, indirect };
    enum Kind { communicator = 1, group = 2, datatype = 3, window = 8, request = 0xb };

    constexpr explicit Handle(uint32_t bits) : bits_(bits) {}

    constexpr uint32_t bits() const { return bits_; }
    constexpr Storage storage() const { return static_cast<Storage>(bits_ >> 30); }
    constexpr bool is(Kind kind) const { return storage() != invalid && static_cast<int>(bits_ >> 26 & 0xf) == kind; }
    constexpr uint32_t direct_index() const { return bits_ & 0x3ffffff; }
    /// Not for requests, whose handles name a pool as well.
    constexpr uint32_t block() const { return bits_ >> 12 & 0x3fff; }
    constexpr uint32_t slot() const { return bits_ & 0xfff; }

private:
    uint32_t bits_;
};

/// Every pooled object starts with these.
namespace object_header {
constexpr int64_t handle = 0;
constexpr int64_t references = 4;
constexpr int64_t next_free = 8;  ///< in a free slot
constexpr int64_t request_kind = 8;
constexpr int64_t group_size = 8;
}  // namespace object_header

namespace request_kind {
constexpr int32_t send = 1;
constexpr int32_t receive = 2;
constexpr int32_t persistent_send = 3;
constexpr int32_t persistent_receive = 4;
constexpr int32_t persistent_collective = 5;  ///< from 4.0, like the next two
constexpr int32_t partitioned_send = 6;
constexpr int32_t partitioned_receive = 7;
}  // namespace request_kind

/// What differs inside MPICH between libmpi and libmpi_abi, which is built with the constants of the standard ABI.
struct Abi {
    /// Offsets in MPI_Status.
    struct {
        int64_t count_low;
        int64_t count_high_and_cancelled;
        int64_t source;
        int64_t tag;
    } status;
    int32_t proc_null;
    std::array<int32_t, 4> thread_levels;  ///< from single to multiple
};
inline constexpr Abi mpich_abi{.status = {0, 4, 8, 12}, .proc_null = -1, .thread_levels = {0, 1, 2, 3}};
inline constexpr Abi standard_abi{.status = {12, 16, 0, 4}, .proc_null = -3, .thread_levels = {0, 1024, 2048, 4096}};

constexpr uint32_t mpi_request_null = 0x2c000000;
constexpr uint32_t mpi_long_double_int = 0x8c000004;

/// MPICH's own handle for one of the standard ABI. That is a small constant, or the address of an object, which starts
/// with its handle. `read` gives the 32 bits at an address, if it can.
template <class Read>
std::optional<uint32_t> from_standard_handle(uint64_t handle, Read read) {
    constexpr uint64_t lowest_address = 0x1000;
    switch (handle) {
    case 0x101:
        return 0x44000000;  // MPI_COMM_WORLD
    case 0x102:
        return 0x44000001;  // MPI_COMM_SELF
    case 0x180:
        return mpi_request_null;
    default:
        return handle < lowest_address ? std::nullopt : std::optional<uint32_t>(read(handle));
    }
}

namespace context_bits {
constexpr int32_t collective = 1;
constexpr int32_t subcommunicator = 0xe;  ///< node, node roots, and the local side of an intercommunicator
}  // namespace context_bits

constexpr int32_t mpi_any_source = -2;
constexpr int32_t mpi_any_tag = -1;
constexpr int32_t mpi_thread_multiple = 3;
constexpr int64_t mpi_name_capacity = 128;

/// Blocking collectives use the tags up to this one; non-blocking ones count on from there.
constexpr int32_t last_blocking_collective_tag = 30;

constexpr int64_t most_vcis = 64;

}  // namespace mqdump
