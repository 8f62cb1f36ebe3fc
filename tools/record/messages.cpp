#include "record/messages.hpp"

#include <cstdlib>

namespace mqdump::record {
namespace {

using State = Request::State;

Kind kind_of(const Request& request) {
    return signature_of(request.function).kind;
}

bool receives(const Request& request) {
    return kind_of(request) == Kind::receive || kind_of(request) == Kind::send_receive;
}

Request* find_request(Word handle) {
    return handle != abi.request_null && handle != 0 ? find(memory.requests, handle) : nullptr;
}

void give_up_counting(const Request& request) {
    if (Scope* scope = find_scope(request.scope))
        lose_count(*scope);
}

void finish(const Request& request, Word status) {
    Scope* scope =
        request.state == State::active || request.state == State::cancelled ? find_scope(request.scope) : nullptr;
    if (scope == nullptr)
        return;
    if (trace::is_on && signature_of(request.function).is_collective())
        trace::add_effect(trace::Event::Type::left, *scope, nobody, 0, unknown, request.order);
    if (!receives(request))
        return;
    // MPICH leaves the status of a combined call unset.
    const bool has_status = status != 0 && kind_of(request) != Kind::send_receive;
    if (!has_status && (request.state == State::cancelled || needs_status(request.peer, request.tag)))
        return give_up_counting(request);
    int is_cancelled = 0;
    if (request.state == State::cancelled)
        invoke(queries.test_cancelled, status, &is_cancelled);
    if (is_cancelled == 0)
        count_receive(*scope, request.peer, request.tag, status, request.order);
}

}  // namespace

void lose_count(Scope& scope) {
    scope.is_uncounted = true;
    if (trace::is_on)
        trace::add_effect(trace::Event::Type::lost, scope, nobody, 0, unknown, 0);
}

Channel* add_channel(Scope& scope, uint64_t key, int32_t tag) {
    scope.has_channels = true;
    Channel* channel = claim(memory.channels, key);
    if (channel == nullptr)
        scope.is_uncounted = true;
    // Another thread may be claiming it too, for another tag.
    else if (int32_t none = 0; std::atomic_ref(channel->tag).compare_exchange_strong(none, tag) && channel->total != 0)
        channel->has_other_tags |= tag != 0;
    return channel;
}

void add_request(Word handle, const Request& request) {
    if (abi.is_builtin(handle) && !receives(request))
        return;
    // A component may have more such requests.
    if (Request* same = find_request(handle)) {
        if (receives(*same) || receives(request))
            note_gap(Gap::bypassed);
        same->state = State::complete;
    } else if (Request* entry = claim(memory.requests, handle)) {
        *entry = request;
    } else if (receives(request) || request.state == State::inactive) {
        give_up_counting(request);
    }
}

void start_request(Word handle) {
    Request* request = find_request(handle);
    Scope* scope = request != nullptr ? find_scope(request->scope) : nullptr;
    if (scope == nullptr)
        return;
    request->order = receives(*request) ? fetch_add(memory.head.receives, 1)
                                        : count_message(*scope, Direction::sent, request->peer, request->tag);
    request->state = State::active;
    if (trace::is_on && !receives(*request))
        trace::add_effect(trace::Event::Type::sent, *scope, request->peer, request->tag, request->bytes, 0);
}

void cancel_request(Word handle) {
    Request* request = find_request(handle);
    if (request == nullptr || request->state == State::inactive)
        return;
    if (!receives(*request))
        give_up_counting(*request);
    request->state = State::cancelled;
}

// A receive that is still active takes its message all the same, and nothing tells when.
void free_request(Word handle) {
    if (const Request* request = find_request(handle)) {
        if (receives(*request) && request->state != State::inactive)
            give_up_counting(*request);
        release(memory.requests, *request);
    }
}

Awaited::Awaited(Word array, int count) : count_(array != 0 && count > 0 ? static_cast<size_t>(count) : 0) {
    if (count_ > usual_count && (requests_ = static_cast<Request**>(std::malloc(count_ * sizeof(void*)))) == nullptr) {
        note_gap(Gap::failed_wait);
        count_ = 0;
    }
    for (size_t index = 0; index < count_; ++index) {
        const Word handle = abi.handle_at(array, index);
        Request* request = find_request(handle);
        if (request != nullptr && !replace(key_of(memory.requests, *request), handle, handle | Request::is_awaited))
            request = nullptr;
        needs_statuses_ |=
            request != nullptr && (request->state == State::cancelled || needs_status(request->peer, request->tag));
        requests_[index] = request;
    }
}

Awaited::~Awaited() {
    for (const Request* request : std::span(requests_, count_))
        if (request != nullptr) {
            uint64_t& key = key_of(memory.requests, *request);
            store(key, load(key) & ~Request::is_awaited);
        }
    if (requests_ != usual_requests_.data())
        std::free(static_cast<void*>(requests_));
    if (own_statuses_ != nullptr)
        std::free(own_statuses_);
}

Word Awaited::statuses(Word given, size_t count) {
    if (given != abi.status_ignore || !needs_statuses_)
        statuses_ = given != abi.status_ignore ? given : 0;
    else
        statuses_ =
            word(count <= usual_count ? usual_statuses_.data() : own_statuses_ = std::calloc(count, abi.status_size));
    return statuses_ != 0 ? statuses_ : given;
}

void Awaited::complete(int index, int position) {
    if (index < 0 || static_cast<size_t>(index) >= count_ || requests_[index] == nullptr)
        return;
    Request& request = *requests_[index];
    finish(request, statuses_ != 0 ? statuses_ + static_cast<size_t>(position) * abi.status_size : 0);
    request.state = State::inactive;
    if (!signature_of(request.function).has('z'))
        release(memory.requests, *std::exchange(requests_[index], nullptr));
}

}  // namespace mqdump::record
