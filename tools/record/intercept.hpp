// What a wrapper does around MPI's own function. All of it follows from the function's row in the table.
#pragma once

#include <algorithm>

#include "record/imports.hpp"
#include "record/threads.hpp"

namespace mqdump::record {

/// Every wrapper takes this many, and looks only at those that its function has.
using Arguments = std::array<Word, 13>;

template <Function function, bool has_large_counts>
class Interception {
public:
    [[gnu::always_inline]] Interception(void* next, const Arguments& arguments) : next_(next), arguments_(arguments) {}

    [[gnu::always_inline]] int run(Word caller) {
        if (const Word fortran = std::exchange(self.fortran_caller, 0);
            fortran != 0 && self.fortran_function == function)
            caller = fortran;
        if constexpr (kind == Kind::init)
            return init(caller);
        if (memory.head.version == 0 || (self.active != nullptr && !is_from_callback(caller, frame()))) [[unlikely]]
            return call_next();
        if constexpr (kind == Kind::free_type) {
            const int result = call_next();
            std::atomic_ref(datatypes_freed).fetch_add(1);
            return result;
        }

        scope_ = scope();
        call_ = describe(caller);
        ActiveCall active(call_, scope_, row.polls(), frame());
        if constexpr (row.is_collective() || (kind == Kind::free_scope && scope_kind != ScopeKind::communicator))
            join_collective(active);
        const int result = act();
        // Nothing says how far a call has got that fails.
        if (result != 0 && scope_ != nullptr && has('T'))
            lose_count(*scope_);
        if (result != 0 && scope_ != nullptr && row.is_collective() && !has('h') && !has('F'))
            scope_->identity = 0;
        using enum ActiveCall::Outcome;
        active.leave(row.polls() && result == 0 && !has_succeeded() ? found_nothing
                     : row.polls() || kind == Kind::probe           ? no_change
                                                                    : progress);
        return result;
    }

private:
    static constexpr const Signature& row = signature_of(function);
    static constexpr Kind kind = row.kind;
    static constexpr ScopeKind scope_kind = row.has('C') || row.name.starts_with("MPI_Comm") ? ScopeKind::communicator
                                            : row.name.starts_with("MPI_File")               ? ScopeKind::file
                                                                                             : ScopeKind::window;

    [[gnu::always_inline]] static Word frame() { return word(__builtin_frame_address(0)); }

    static consteval bool has(char letter) { return row.has(letter); }

    /// The first argument with any of these letters; 0 if there is none.
    template <char... letters>
    [[gnu::always_inline]] Word& get() {
        constexpr size_t index = std::min({row.arguments.find(letters)...});
        if constexpr (index == std::string_view::npos)
            return none_;
        else
            return arguments_[index];
    }
    template <char letter>
    int32_t& result() {
        return *pointer<int32_t>(get<letter>());
    }
    template <char letter>
    int32_t tag() {
        return std::max<int32_t>(static_cast<int32_t>(get<letter>()), any);
    }
    template <char letter>
    int64_t count() {
        return has_large_counts ? static_cast<int64_t>(get<letter>()) : static_cast<int32_t>(get<letter>());
    }

    [[gnu::always_inline]] int call_next() {
        return [&]<size_t... index> [[gnu::always_inline]] (std::index_sequence<index...>) {
            return invoke(next_, arguments_[index]...);
        }(std::make_index_sequence<row.arguments.size()>());
    }

    int init(Word caller) {
        const uint64_t start = trace::now();
        const int result = call_next();
        adjust_imports();
        if (result == 0 && memory.head.version == 0 && (start_recording(), memory.head.version != 0))
            ActiveCall(describe(caller), nullptr, false, frame()).leave_since(start);
        return result;
    }

    [[gnu::always_inline]] Scope* scope() {
        if constexpr (has('K'))
            return get<'K'>() == 0 ? nullptr : find_scope(scope_kind, handle_in(scope_kind, get<'K'>()));
        return has('C') || has('W') || has('F') ? find_scope(scope_kind, get<'C', 'W', 'F'>()) : nullptr;
    }

    static Word handle_in(ScopeKind of, Word address) {
        return of == ScopeKind::file ? *pointer<Word>(address) : abi.handle_at(address);
    }

    [[gnu::always_inline]] Call describe(Word caller) {
        Call call{.caller = caller,
                  .subject = kind == Kind::send ? arguments_[0] : get<'Q'>(),
                  .count = has('N')   ? static_cast<int32_t>(get<'N'>())
                           : has('Q') ? 1
                                      : unknown,
                  .bytes = unknown,
                  .peer = has('P') ? abi.peer(get<'P'>()) : unknown,
                  .tag = has('T') ? tag<'T'>() : unknown,
                  .source = has('O') ? abi.peer(get<'O'>()) : unknown,
                  .receive_tag = has('U') ? tag<'U'>() : unknown,
                  .scope = scope_ != nullptr ? scope_->id : ScopeId(),
                  .function = function,
                  .op = has('o')   ? abi.operator_number(get<'o'>())
                        : has('l') ? static_cast<uint8_t>(static_cast<int>(get<'l'>()) == abi.lock_exclusive)
                                   : uint8_t{0},
                  .state = Call::State::active};
        // MPI ignores the datatype of a member that takes no part, so it may be anything.
        if (has('n') && (!has('P') || call.peer != nobody) && (!has('m') || scope_ != nullptr)) {
            const bool is_root =
                has('m') && (scope_->remote_run_count > 0 ? call.peer == own_root : call.peer == scope_->rank);
            call.count = is_root ? count<'m'>() : count<'n'>();
            call.bytes = bytes_of(call.count, is_root ? get<'e'>() : get<'d'>());
        }
        return call;
    }

    void join_collective(ActiveCall& active) {
        if (scope_ == nullptr)
            return;
        active.set_order(order_ = log_collective(*scope_, call_));
        if (trace::is_on)
            trace::add_effect(trace::Event::Type::joined, *scope_, nobody, 0, call_.bytes, order_);
    }

    bool has_succeeded() { return has('f') ? result<'f'>() != 0 : result<'k'>() != 0; }

    [[gnu::always_inline]] int act() {
        if constexpr (kind == Kind::send || kind == Kind::receive || kind == Kind::send_receive) {
            return scope_ != nullptr ? communicate() : call_next();
        } else if constexpr (kind == Kind::complete) {
            return complete();
        } else if constexpr (kind == Kind::start || kind == Kind::cancel || kind == Kind::free_request) {
            for (int64_t index = 0; call_.subject != 0 && index < call_.count; ++index)
                (kind == Kind::start    ? start_request
                 : kind == Kind::cancel ? cancel_request
                                        : free_request)(abi.handle_at(call_.subject, static_cast<size_t>(index)));
            return call_next();
        } else if constexpr (kind == Kind::free_scope) {
            return free();
        } else {
            const int outcome = call_next();
            if (outcome == 0)
                note_success();
            return outcome;
        }
    }

    // A blocking send is counted only afterwards, which keeps that work out of the message's way.
    [[gnu::always_inline]] int communicate() {
        const bool sends = kind != Kind::receive && call_.peer >= 0 && !has('z');
        const int32_t source = kind == Kind::receive ? call_.peer : has('O') ? call_.source : nobody;
        const int32_t wanted_tag = kind == Kind::receive ? call_.tag : call_.receive_tag;
        if (sends && trace::is_on)
            trace::add_effect(trace::Event::Type::sent, *scope_, call_.peer, call_.tag, call_.bytes, 0);
        if (source != nobody && (has('q') || trace::is_on))
            order_ = fetch_add(memory.head.receives, 1);
        std::array<Word, 4> status;
        if (has('s') && get<'s'>() == abi.status_ignore && needs_status(source, wanted_tag))
            get<'s'>() = word(status.data());

        if (const int outcome = call_next(); outcome != 0 || (has('f') && !has_succeeded()))
            return outcome;
        const uint64_t sent = sends ? count_message(*scope_, Direction::sent, call_.peer, call_.tag) : 0;
        if constexpr (has('s'))
            count_receive(*scope_, source, wanted_tag, get<'s'>(), order_);
        else if constexpr (has('q') || has('z'))
            kind == Kind::send ? open_request(call_.peer, call_.tag, sent) : open_request(source, wanted_tag, order_);
        return 0;
    }

    void open_request(int32_t peer, int32_t tag, uint64_t order) {
        if (peer != nobody || row.is_collective())
            add_request(abi.handle_at(get<'q', 'z'>()),
                        {.caller = call_.caller,
                         .order = order,
                         .bytes = has('O') ? unknown : call_.bytes,
                         .peer = peer,
                         .tag = tag,
                         .scope = call_.scope,
                         .function = function,
                         .state = has('z') ? Request::State::inactive : Request::State::active});
    }

    [[gnu::always_inline]] int complete() {
        const auto given = static_cast<int>(call_.count);
        Awaited awaited(call_.subject, given);
        get<'s'>() = awaited.statuses(get<'s'>(), has('i') && !has('k') ? 1 : static_cast<size_t>(given));
        if (const int outcome = call_next(); outcome != 0) {
            note_gap(Gap::failed_wait);
            return outcome;
        }
        const int finished = has('f') && !has_succeeded() ? 0 : has('k') ? result<'k'>() : has('i') ? 1 : given;
        for (int position = 0; position < finished; ++position)
            awaited.complete(has('i') ? (&result<'i'>())[position] : position, position);
        return 0;
    }

    // Once MPI has freed it, another thread may get the handle.
    int free() {
        if (scope_ == nullptr)
            return call_next();
        uint64_t& key = key_of(memory.scopes, *scope_);
        const uint64_t own = load(key);
        store(key, own | is_being_freed);
        const int outcome = call_next();
        outcome == 0 ? free_scope(*scope_) : store(key, own);
        return outcome;
    }

    void note_success() {
        constexpr ScopeKind made = has('w') ? ScopeKind::window : has('h') ? ScopeKind::file : ScopeKind::communicator;
        const bool is_known = scope_ != nullptr && scope_->identity != 0;
        if constexpr (kind == Kind::meet) {
            // Only the leaders need give MPI_Intercomm_create its tag.
            add_meeting(handle_in(made, get<'c'>()), function == Function::Intercomm_create ? 0 : call_.tag);
        } else if constexpr (kind == Kind::collective && has('c')) {
            add_communicator(handle_in(made, get<'c'>()), is_known ? mix(scope_->identity, order_) : 0);
        } else if (scope_ == nullptr) {
            return;
        } else if constexpr (kind == Kind::duplicate) {
            if (Scope* copy = add_duplicate(made, handle_in(made, get<'c', 'w', 'h'>()), *scope_, order_);
                copy && has('x'))
                set_name(*copy, pointer<char>(get<'x'>()));
        } else if constexpr (kind == Kind::name) {
            set_name(*scope_, pointer<char>(get<'x'>()));
        } else if constexpr (kind == Kind::lock) {
            add_lock(*scope_, has('P') ? call_.peer : any, call_.op != 0);
        } else if constexpr (kind == Kind::unlock) {
            remove_lock(*scope_, has('P') ? call_.peer : any);
        }
        if constexpr (has('q'))
            open_request(call_.peer, unknown, order_);
        // A library that is loaded late seldom works without a communicator of its own.
        if constexpr (has('c'))
            adjust_imports();
    }

    void* next_;
    Arguments arguments_;
    Word none_ = 0;
    Scope* scope_ = nullptr;
    Call call_;
    uint64_t order_ = 0;
};

}  // namespace mqdump::record
