// Open requests, and the counts of messages.
#pragma once

#include "record/scopes.hpp"
#include "record/trace_part.hpp"

namespace mqdump::record {

enum class Direction : uint8_t { received, sent };

/// For when a message may be sent or received unseen.
[[gnu::cold]] void lose_count(Scope& scope);

/// Null, with the scope marked, if there is no room.
[[gnu::cold]] Channel* add_channel(Scope& scope, uint64_t key, int32_t tag);

/// Returns how many its channel has now had.
inline uint64_t count_message(Scope& scope, Direction direction, int32_t peer, int32_t tag) {
    const auto key =
        std::bit_cast<uint64_t>(Channel::Key{.peer = static_cast<uint32_t>(peer),
                                             .slot = scope.id.slot(),
                                             .tag_class = static_cast<uint32_t>(tag) % Channel::tag_classes,
                                             .is_send = std::to_underlying(direction),
                                             .is_used = 1});
    Channel* channel = find(memory.channels, key);
    if (channel == nullptr && (channel = add_channel(scope, key, tag)) == nullptr)
        return 0;
    if (channel->tag != tag)
        channel->has_other_tags = true;
    return static_cast<uint32_t>(fetch_add(channel->total, Channel::weight(tag)) + 1);
}

inline bool needs_status(int32_t source, int32_t tag) {
    return source == any || (tag == any && source != nobody);
}

/// `status` is looked at only for a wildcard.
inline void count_receive(Scope& scope, int32_t source, int32_t tag, Word status, uint64_t order) {
    if (needs_status(source, tag)) {
        source = pointer<int32_t>(status + abi.status_source)[0];
        tag = pointer<int32_t>(status + abi.status_source)[1];
    }
    if (source < 0)
        return;
    count_message(scope, Direction::received, source, tag);
    if (trace::is_on)
        trace::add_effect(trace::Event::Type::received, scope, source, tag, unknown, order);
}

void add_request(Word handle, const Request& request);
/// For MPI_Start. Call it before MPI's own, as the message may arrive before that returns.
void start_request(Word handle);
void cancel_request(Word handle);
/// Call it before MPI's own, after which another thread may get the handle.
void free_request(Word handle);

/// The requests of a wait or a test. They are taken before MPI's own call, which changes their handles.
class Awaited {
public:
    Awaited(Word array, int count);
    Awaited(const Awaited&) = delete;
    Awaited& operator=(const Awaited&) = delete;
    ~Awaited();

    /// What to give MPI for this argument, which holds so many statuses.
    Word statuses(Word given, size_t count);
    /// `position` is that of its status.
    void complete(int index, int position);

private:
    static constexpr size_t usual_count = 32;

    std::array<Request*, usual_count> usual_requests_;
    std::array<Word, 4 * usual_count> usual_statuses_;
    Request** requests_ = usual_requests_.data();
    size_t count_;
    bool needs_statuses_ = false;
    Word statuses_ = 0;
    void* own_statuses_ = nullptr;
};

}  // namespace mqdump::record
