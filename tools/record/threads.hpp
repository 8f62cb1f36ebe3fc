// Each thread's ring of calls.
#pragma once

#include "record/messages.hpp"

namespace mqdump::record {

struct ThreadState {
    Thread* record;
    Call* active;        ///< the innermost call that it is in
    Word active_frame;   ///< where on the stack that call's wrapper is
    trace::Event* poll;  ///< the trace's last call, if that is a poll that has failed

    // What the way in has left for the C function.
    Word fortran_caller;
    Function fortran_function;
    bool skips_tools;  ///< it was called by its PMPI_ name

    Word datatype;  ///< the last one whose size it has asked for
    uint64_t datatypes_freed;
    int64_t datatype_size;
};
// The library is preloaded, so it can have the fastest model.
[[gnu::tls_model("initial-exec")]] extern constinit thread_local ThreadState self;

extern constinit uint64_t datatypes_freed;

/// Once MPI_Init has returned. A library that is not known gets no record.
void start_recording();

[[gnu::cold]] Thread& adopt_thread();
[[gnu::cold]] void learn_datatype(Word datatype);

inline int64_t bytes_of(int64_t count, Word datatype) {
    if (count <= 0) [[unlikely]]
        return count == 0 ? 0 : unknown;
    datatype &= abi.handle_mask;
    if (datatype != self.datatype || load(datatypes_freed) != self.datatypes_freed)
        learn_datatype(datatype);
    return self.datatype_size >= 0 ? count * self.datatype_size : unknown;
}

/// Whether a call from within another is the program's, from a callback, and not part of the outer one's work.
[[gnu::cold]] bool is_from_callback(Word caller, Word frame);

/// The entry of an equal poll that has failed just before, so that a loop does not flush the ring; null if none has.
Call* earlier_poll(Thread& thread, const Call& call);

/// A plain copy is made in wide loads from the stack. Those wait for every earlier store, and so for MPI's own to
/// shared memory, which is several times what all the rest of a wrapper costs.
[[gnu::always_inline]] inline void write_members(Call& entry, const Call& call) {
    const auto [caller, subject, count, bytes, peer, tag, source, receive_tag, scope, repeats, function, op, state] =
        call;
    entry = {caller, subject, count, bytes, peer, tag, source, receive_tag, scope, repeats, function, op, state};
}

/// A call, from its entry to its return.
class ActiveCall {
public:
    [[gnu::always_inline]] ActiveCall(const Call& call, const Scope* scope, bool polls, Word frame)
        : thread_(self.record != nullptr ? *self.record : adopt_thread()), outer_(self.active),
          outer_frame_(self.active_frame), entry_(polls ? earlier_poll(thread_, call) : nullptr) {
        const bool is_repeated = polls && entry_ == &thread_.calls[(thread_.call_count - 1) % thread_.calls.size()];
        if (entry_ != nullptr) {
            entry_->repeats += entry_->repeats < UINT32_MAX ? 1 : 0;
            entry_->state = Call::State::active;
        } else {
            entry_ = &thread_.calls[thread_.call_count % thread_.calls.size()];
            write_members(*entry_, call);
            std::atomic_signal_fence(std::memory_order_release);
            ++thread_.call_count;
        }
        self.active = entry_;
        self.active_frame = frame;
        if (!trace::is_on) [[likely]]
            return;
        if (event_ = is_repeated && self.poll != nullptr && self.poll->caller == call.caller ? self.poll : nullptr;
            event_)
            ++event_->order;
        else
            event_ = trace::add_call(*entry_, scope);
        self.poll = nullptr;
    }
    ActiveCall(const ActiveCall&) = delete;
    ActiveCall& operator=(const ActiveCall&) = delete;

    void set_order(uint64_t order) { entry_->subject = order; }

    enum class Outcome : uint8_t { progress, no_change, found_nothing };
    [[gnu::always_inline]] void leave(Outcome outcome) {
        if (event_ != nullptr) [[unlikely]] {
            event_->end = trace::now();
            self.poll = outcome == Outcome::found_nothing ? event_ : nullptr;
        }
        thread_.progress += outcome == Outcome::progress ? 1 : 0;
        entry_->state = outcome == Outcome::found_nothing ? Call::State::found_nothing : Call::State::returned;
        self.active = outer_;
        self.active_frame = outer_frame_;
    }

    /// For a call that could be entered only when it was over.
    void leave_since(uint64_t start) {
        if (event_ != nullptr)
            event_->start = start;
        leave(Outcome::progress);
    }

private:
    Thread& thread_;
    Call* outer_;
    Word outer_frame_;
    Call* entry_;
    trace::Event* event_ = nullptr;
};

}  // namespace mqdump::record
