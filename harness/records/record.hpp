// What the recorder has kept in one rank, as plain records.
#pragma once

#include "mqdump/record_format.hpp"
#include "records/rank.hpp"

namespace mqdump {

/// An index in Record::places.
using PlaceIndex = uint32_t;

struct RecordedCall {
    record::Function function{};
    PlaceIndex place = 0;
    record::Call::State state = record::Call::State::returned;
    uint32_t scope = 0;  ///< its id; 0 for none
    int32_t peer = unknown;
    int32_t tag = unknown;
    int32_t source = unknown;  ///< these two are of the receive in a combined call
    int32_t receive_tag = unknown;
    int64_t count = unknown;
    int64_t bytes = unknown;
    uint8_t op = 0;
    uint32_t repeats = 0;
    uint64_t order = 0;                ///< of a collective, on its scope
    std::vector<MpiHandle> awaited{};  ///< by a call that is active

    const record::Signature& signature() const { return record::signature_of(function); }
    bool is_active() const { return state == record::Call::State::active; }
    bool operator==(const RecordedCall&) const = default;
};

struct RecordedThread {
    int32_t id = 0;
    std::vector<RecordedCall> calls;  ///< its latest, in order

    /// The innermost; null if it is in none.
    const RecordedCall* active_call() const {
        const auto found = std::ranges::find_if(calls.rbegin(), calls.rend(), &RecordedCall::is_active);
        return found != calls.rend() ? &*found : nullptr;
    }
    bool operator==(const RecordedThread&) const = default;
};

/// record_format.hpp describes the members of these four.
struct RecordedRequest {
    MpiHandle handle = 0;
    record::Function function{};
    record::Request::State state{};
    uint32_t scope = 0;
    int32_t peer = unknown;
    int32_t tag = unknown;
    int64_t bytes = unknown;
    uint64_t order = 0;

    bool operator==(const RecordedRequest&) const = default;
};

struct RecordedChannel {
    bool is_send = false;
    int32_t peer = 0;
    int32_t tag = 0;
    bool has_other_tags = false;
    uint64_t total = 0;

    bool operator==(const RecordedChannel&) const = default;
};

struct RecordedCollective {
    record::Function function{};
    PlaceIndex place = 0;
    int32_t root = unknown;
    uint8_t op = 0;
    int64_t bytes = unknown;

    bool operator==(const RecordedCollective&) const = default;
};

struct RecordedScope {
    uint32_t id = 0;
    record::ScopeKind kind{};
    MpiHandle handle = 0;
    uint64_t identity = 0;
    std::string name;
    int32_t rank = 0;
    Group group;
    Group remote_group;
    bool is_uncounted = false;  ///< its channels or locks may lack some
    uint64_t collectives = 0;
    uint64_t digest = 0;
    std::vector<uint16_t> log;  ///< the latest of its collectives, as indices in Record::collectives
    std::vector<RecordedChannel> channels;
    std::map<int32_t, bool> locks;  ///< by target or `any`: whether it is exclusive

    const Group& peers() const { return remote_group.empty() ? group : remote_group; }
    /// How many collectives came before those of the log.
    uint64_t first_logged() const { return collectives - log.size(); }
    bool operator==(const RecordedScope&) const = default;
};

struct Record {
    record::Gap gap = record::Gap::none;
    int32_t rank = 0;
    int32_t world_size = 0;
    bool is_thread_multiple = false;
    uint64_t progress = 0;
    std::vector<Frame> places;
    std::vector<RecordedThread> threads;  ///< empty, like the rest, if only its progress was read
    std::vector<RecordedScope> scopes;
    std::vector<RecordedRequest> requests;
    std::vector<RecordedCollective> collectives;

    /// Only then may anything be concluded from it.
    bool is_whole() const { return gap == record::Gap::none && !threads.empty(); }
    /// Whether its numbers and indices are possible ones. All that follows relies on that.
    bool is_plausible() const;

    /// Equal for the same place in any rank. A compiler may copy a line's call.
    std::pair<uint64_t, std::string_view> place_key(PlaceIndex index) const {
        const Frame& frame = places[index];
        return {frame.line > 0 ? static_cast<uint64_t>(frame.line) : frame.offset,
                frame.line > 0 ? frame.file : frame.module};
    }
    /// Null if it has been freed.
    const RecordedScope* scope_with_id(uint32_t id) const;
    const RecordedScope* scope_with_identity(uint64_t identity) const;
    /// Null if the log does not have it.
    const RecordedCollective* collective(const RecordedScope& scope, uint64_t order) const;
    /// The one that a thread is in, as its stack shows; null if that is not recorded.
    const RecordedCall* call_of(const Thread& thread) const;
};

/// Null unless the rank exists and has a record that is whole.
inline const Record* whole_record(const Rank* rank) {
    return rank != nullptr && rank->record && rank->record->is_whole() ? rank->record.get() : nullptr;
}

/// Whether the rank's queues have the handles that its program has. Those of libmpi_abi have MPICH's own.
bool has_recorded_handles(const Rank& rank);

/// Gives a rank its record, once its queues and threads have been read, and what they lack of it. `record` may be null.
void attach_record(Rank& rank, std::shared_ptr<const Record> record);

}  // namespace mqdump
