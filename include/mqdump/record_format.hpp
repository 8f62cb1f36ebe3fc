// What the recorder keeps in a rank's memory. It is read from outside, at any moment, so it holds no pointer that must
// be valid. Ranks and tags are as in mqd_extension.h.
#pragma once

#include <bit>

#include "mqd_extension.h"
#include "mqdump/recorded_calls.hpp"

namespace mqdump::record {

constexpr const char* symbol = "mqdump_record";
constexpr std::string_view library_name = "libmqdump-record.so";
/// Of this layout, and of the parts of a trace.
constexpr uint32_t version = 1;

constexpr int32_t any = MQDUMP_ANY;
constexpr int32_t unknown = MQDUMP_UNKNOWN;
/// MPI_PROC_NULL, and MPI_ROOT.
constexpr int32_t nobody = -3;
constexpr int32_t own_root = -4;

/// Why calls may be missing.
enum class Gap : uint8_t { none, bypassed, failed_wait, abandoned_call, too_many_threads };

constexpr uint64_t mix(uint64_t digest, uint64_t value) {
    return std::rotl((digest ^ value) * 0x9e3779b97f4a7c15, 29) + 1;
}

/// An entry is free if its key is 0. A key lies within `reach` places after its home.
template <class Entry, size_t size>
struct Table {
    static constexpr size_t reach = 16;

    std::array<uint64_t, size> keys;
    std::array<Entry, size> entries;
};

/// A communicator, window or file: its place in their table, and above that how many have been there. 0 is none.
struct ScopeId {
    uint32_t value;

    constexpr uint16_t slot() const { return static_cast<uint16_t>(value); }
    explicit operator bool() const { return value != 0; }
    bool operator==(const ScopeId&) const = default;
};

enum class ScopeKind : uint8_t { communicator, window, file };

struct Scope {
    uint64_t handle;
    uint64_t identity;  ///< the same in every member; 0 if it is not known
    uint64_t collectives;
    uint64_t digest;  ///< the sum of their term()s
    uint64_t runs;    ///< the address of its group, and after that of an intercommunicator's remote one
    uint32_t run_count;
    uint32_t remote_run_count;
    ScopeId id;
    int32_t rank;
    ScopeKind kind;
    bool has_channels;
    bool is_uncounted;  ///< its channels may lack messages
    char name[53];
};

struct Call {
    uint64_t caller;   ///< a return address
    uint64_t subject;  ///< where its requests or a send's data are; for a collective, how many came before it
    int64_t count;
    int64_t bytes;
    int32_t peer;
    int32_t tag;
    int32_t source;  ///< these two are of the receive in a combined call
    int32_t receive_tag;
    ScopeId scope;
    uint32_t repeats;  ///< of a poll that has failed
    Function function;
    uint8_t op;  ///< or, for a lock, whether it is exclusive
    enum class State : uint8_t { returned, active, found_nothing } state;
};

struct Thread {
    int32_t id;  ///< 0 if no thread has had it
    uint32_t is_taken;
    uint64_t progress;  ///< counts its calls, but for probes and for polls that fail
    uint64_t call_count;
    std::array<Call, 128> calls;  ///< a ring
};

struct Request {
    /// Set in its key while a call has it.
    static constexpr uint64_t is_awaited = uint64_t{1} << 63;

    uint64_t caller;
    uint64_t order;  ///< among a rank's receives, a channel's sends or a scope's collectives
    int64_t bytes;
    int32_t peer;
    int32_t tag;
    ScopeId scope;
    Function function;
    enum class State : uint8_t { active, inactive, cancelled, complete } state;
};

/// The messages that have been sent to one peer, or received from it, with tags that leave one remainder.
struct Channel {
    static constexpr int32_t tag_classes = 64;

    struct Key {
        uint64_t peer : 32;
        uint64_t slot : 16;
        uint64_t tag_class : 8;
        uint64_t is_send : 7;
        uint64_t is_used : 1;
    };
    static constexpr uint64_t weight(int32_t tag) { return static_cast<uint64_t>(tag) << 32 | 1; }

    uint64_t total;  ///< the sum of their weights, so that where one message is outstanding, its tag is known
    int32_t tag;     ///< of the first
    bool has_other_tags;
};

/// One way in which a collective has been called.
struct Collective {
    uint64_t caller;
    int64_t bytes;
    int32_t root;
    Function function;
    uint8_t op;

    /// What it adds to the digest of a scope. Places and sizes are left out, since they are not always kept.
    constexpr uint64_t term(uint64_t order) const {
        return mix(mix(order, static_cast<uint64_t>(function) << 8 | op), static_cast<uint32_t>(root));
    }
};

struct LogEntry {
    static constexpr uint16_t not_kept = UINT16_MAX;

    uint16_t slot;
    uint16_t collective;
};

struct Lock {
    int32_t target;  ///< `any` for all
    ScopeId window;
    bool is_exclusive;
};

struct Head {
    uint32_t version;  ///< 0 until MPI_Init has returned
    Gap gap;
    uint8_t handle_size;
    bool is_thread_multiple;
    int32_t rank;
    int32_t world_size;
    uint32_t thread_count;  ///< of those ever taken
    uint64_t null_request;
    uint64_t receives;
    uint64_t log_size;
};

struct Memory {
    Head head;
    std::array<Thread, 32> threads;
    Table<Scope, 512> scopes;
    Table<Request, 4096> requests;
    Table<Channel, 8192> channels;
    Table<Collective, 1024> collectives;
    Table<Lock, 256> locks;
    std::array<LogEntry, 16384> log;  ///< a ring
};

}  // namespace mqdump::record
