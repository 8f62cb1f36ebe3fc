// A rank's part of a trace: a file that it has mapped, so that nothing is lost when it dies. It is made of blocks. The
// first holds the Head, and each of the others the events of one thread.
#pragma once

#include "mqdump/record_format.hpp"

namespace mqdump::trace {

/// Where the parts go, and how many bytes those of one job may take.
constexpr const char* folder_variable = "MQDUMP_TRACE";
constexpr const char* limit_variable = "MQDUMP_TRACE_LIMIT";

struct Event {
    enum class Type : uint8_t {
        none,
        thread,  ///< starts each block, with its id in `tag`
        call,
        // A call together with one of the next two, which has its scope and tag, and `partner` as its peer.
        sending_call,
        receiving_call,
        // What the call before them has done. Their peer is a world rank.
        sent,
        received,
        joined,  ///< it has started a collective
        left,    ///< it has seen one finish
        lost,    ///< a message on `scope` has been taken, or taken back, with no event
        // `bytes` of text fill the events after these.
        name,   ///< of `scope`
        module  ///< the path of what is loaded from `start` to `end`, with the bias in `caller`
    };

    uint64_t start;  ///< in nanoseconds on the host's monotonic clock
    uint64_t end;    ///< 0 if it has not returned
    uint64_t caller;
    uint64_t scope;  ///< its identity
    int64_t bytes;
    uint64_t order;  ///< as a Request has it; for a plain call, how often it was repeated
    int32_t peer;
    int32_t tag;
    record::Function function;
    uint8_t op;
    Type type;
    int32_t partner;
};
static_assert(std::has_single_bit(sizeof(Event)));

constexpr size_t block_size = 1 << 15;
constexpr size_t events_per_block = block_size / sizeof(Event);

struct Head {
    static constexpr uint64_t expected_magic = 0x6563'6172'7471'6d00 + record::version;

    uint64_t magic;
    uint64_t job;      ///< tells it from others that the same command has started
    int64_t epoch;     ///< the time of day at which the monotonic clock was 0
    uint64_t start;    ///< when MPI_Init returned
    uint64_t dropped;  ///< calls for which there was no room
    int32_t rank;
    int32_t world_size;
    record::Gap gap;
    char host[256];
};

}  // namespace mqdump::trace
