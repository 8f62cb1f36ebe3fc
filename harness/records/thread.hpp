// The plain records of one look at one thread.
#pragma once

#include <algorithm>
#include <span>

#include "records/family.hpp"

namespace mqdump {

struct Frame {
    std::string function;  ///< empty if it has no symbol
    std::string module;    ///< file name, without folders
    uint64_t offset = 0;   ///< in the module, or in a Python function's bytecode
    std::string file;
    int32_t line = 0;
    bool is_users = false;    ///< the user's own code, and not an installed library's
    bool is_inlined = false;  ///< into the next frame
    bool is_python = false;
    std::string callee{};  ///< what it calls here, where that is known better than from the frame before
    uint32_t omitted = 0;  ///< how many frames are left out after it, of a recursion or of a very deep stack

    auto operator<=>(const Frame&) const = default;
};

/// The frame that says most to the user: the innermost of the user's own, with a line if any has one, or else the
/// innermost in Python. `frames.end()` if there is none.
inline auto own_frame(std::span<const Frame> frames) {
    auto found = std::ranges::find_if(frames, [](const Frame& frame) { return frame.is_users && frame.line > 0; });
    found = found != frames.end() ? found : std::ranges::find_if(frames, &Frame::is_users);
    return found != frames.end() ? found : std::ranges::find_if(frames, &Frame::is_python);
}

/// Something that a thread is doing, which its frames alone do not show.
struct Circumstance {
    enum class Kind : uint8_t {
        on_processor,
        asleep,  ///< on something that is not known
        standard_input,
        file,       ///< `name` is its path, in the next two as well
        pipe,       ///< which may have none
        file_lock,  ///< `number` is the process that holds it
        socket,
        mutex,               ///< `number` is the thread that holds it, with its MPI call in `name` and its own frame
        own_mutex,           ///< which it holds itself
        openmp_team,         ///< it waits for other threads in the OpenMP runtime, where it may spin
        child_process,       ///< `number` and `name` are its pid and program
        signal_handler,      ///< `number` is the signal, and the frame is where it came
        unwinding,           ///< a C++ exception, whose type is `name`
        handling_exception,  ///< in Python: in an `except` or `finally` clause, or leaving a `with` block
        garbage_collection,
        interpreter_exit,
        uncaught_exception  ///< the interpreter exits for that reason; `name` and `frames` are probably of its
                            ///< traceback
    };

    Kind kind = Kind::asleep;
    std::string name{};
    int32_t number = 0;  ///< 0 if unknown
    std::vector<Frame> frames{};

    bool is_sleep() const { return kind >= Kind::asleep && kind <= Kind::child_process; }
    auto operator<=>(const Circumstance&) const = default;
};

/// The arguments of a blocked call, as far as they could be recovered. Handles and ranks are the program's own.
struct Arguments {
    std::optional<MpiHandle> communicator;
    std::optional<int32_t> peer;  ///< the root, in a collective
    std::optional<int32_t> tag;
    std::optional<int32_t> count;
    std::optional<std::vector<MpiHandle>> requests;
    std::optional<MpiHandle> window{};
    std::optional<MpiHandle> group{};

    auto operator<=>(const Arguments&) const = default;
};

/// The MPI call that a thread is in.
struct Call {
    std::string name;  ///< such as MPI_Recv; empty if it could not be named
    Frame caller;
    Arguments arguments;
    /// A call of MPI's own that this one has made, as MPI-IO does. The arguments are then that call's.
    std::string inner{};
    /// For a wait or a test: the calls that start a collective in the caller's code, and may have made its request.
    std::vector<std::string> starters{};

    auto operator<=>(const Call&) const = default;
};

enum class Activity : uint8_t {
    computing,    ///< in the program's own code
    in_callback,  ///< the same, but on top of an MPI call: an operator, an error handler or a signal's handler
    in_mpi,
    joining,       ///< waits for another thread of the process, with no time limit
    helper,        ///< MPI, a transport or a pool of workers started it, and it runs nothing of the program's
    unattributed,  ///< it runs nothing of the program's now, but nothing shows that it never will
    unreadable     ///< could not be unwound
};

/// What a breakpoint on the return address of a thread's MPI call has shown since the look before.
enum class Breakpoint : uint8_t { none, not_hit, hit };

struct Thread {
    int32_t id = 0;
    Activity activity = Activity::unreadable;
    std::optional<Call> call;
    std::vector<Frame> frames;  ///< innermost first
    uint64_t run_time = 0;      ///< nanoseconds on a processor; 0 unless the process is alive
    /// The part of that in the kernel, in whole ticks. Set only if it has just yielded the processor, in a poll.
    std::optional<uint64_t> kernel_time{};
    bool sleeping = false;
    bool is_waiting = false;      ///< its call is waiting at this moment, and not working on data
    uint64_t caller_state = 0;    ///< a digest of the caller's saved registers
    uint64_t return_address = 0;  ///< of its call
    uint64_t call_stack = 0;      ///< the frames of its call lie below this address
    Breakpoint breakpoint = Breakpoint::none;
    std::vector<Circumstance> circumstances{};
    bool naps = false;                 ///< it sleeps in a call that takes a time limit, as a polling loop may
    std::vector<Call> caught_polls{};  ///< the tests and probes that it has made since the look before
    std::vector<Call> only_polled{};   ///< in a snapshot: the polls that were all that it did while it was watched

    /// From the caller of its MPI call outwards; all of them if it is in none.
    std::span<const Frame> frames_outside_mpi() const {
        return {call ? std::ranges::find(frames, call->caller) : frames.begin(), frames.end()};
    }
    /// Outside MPI. Unlike `sleeping`, this is known of a core too.
    bool is_asleep() const { return std::ranges::any_of(circumstances, &Circumstance::is_sleep); }
    bool has(Circumstance::Kind kind) const { return std::ranges::contains(circumstances, kind, &Circumstance::kind); }
    /// Whether this is a variable of its MPI call, which cannot return while that is in use.
    bool has_on_stack(uint64_t address) const {
        constexpr uint64_t deepest = 16384;  // the smallest stack that a thread can have
        return address < call_stack && call_stack - address < deepest;
    }
    bool reads_the_clock() const { return call && call->name == "MPI_Wtime"; }
    bool runs_the_program() const { return activity == Activity::computing || activity == Activity::in_callback; }
    bool operator==(const Thread&) const = default;
};

}  // namespace mqdump
