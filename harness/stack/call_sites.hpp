// The arguments of a blocked MPI call, from the places in which the probe has seen the library keep them.
#pragma once

#include "arch/processor.hpp"
#include "base/target.hpp"
#include "mqdump/layout_file.hpp"
#include "records/rank.hpp"
#include "stack/python/interpreter.hpp"

namespace mqdump {

/// Whether the library may be running under MPI_THREAD_MULTIPLE.
enum class Threading : uint8_t { serial, multiple };

inline Threading threading_of(const Rank& rank) {
    return rank.may_be_thread_multiple() ? Threading::multiple : Threading::serial;
}

/// The word that holds a call's "comm", "peer", "tag", "count", "request", "requests", "window" or "group".
using ArgumentWords = std::function<std::optional<uint64_t>(std::string_view name)>;
/// Which handles are those of the standard ABI, and not the library's own.
enum class StandardHandles : uint8_t {
    none,
    requests,  ///< inside a binding, which has converted the rest
    all
};
/// None if a handle is not of its kind. The result has the library's own handles.
std::optional<Arguments> read_arguments(Target& memory, const ArgumentWords& word, StandardHandles standard);

/// Where a library's bindings keep their arguments while they block, and which functions it runs meanwhile. They keep
/// them all, for their error messages.
class CallSites {
public:
    CallSites() = default;
    /// Reads the `calls.` and `polls.` entries of a layout file. `anchor` is the address of the anchor function.
    CallSites(const LayoutFile& file, Address anchor);

    struct Recovered {
        std::string name;
        Arguments arguments;
        size_t frame = 0;
    };
    /// The innermost blocked call on a stack. `memory` must show the stack as it was.
    std::optional<Recovered> recover(Target& memory, std::span<const Registers> stack, Threading threading) const;

    /// Whether this is in a function that a blocked call was seen to run.
    bool is_polling_code(Address pc) const;
    bool knows_polling_code() const { return !polling_code_.empty(); }

    static constexpr std::string_view call_prefix = "calls.";
    /// A polling function's entry is named for its start, and holds its size.
    static constexpr std::string_view polling_prefix = "polls.";
    /// A place is an offset from the stack pointer or, if negative, a register.
    static constexpr int64_t in_register(int number) { return -1 - number; }
    /// With this after its name, it is an offset from the caller's stack pointer.
    static constexpr std::string_view from_caller = "_from_caller";
    /// A call with this entry has other places under MPI_THREAD_MULTIPLE.
    static constexpr std::string_view not_multiple = "not_multiple";

private:
    struct Site {
        std::string name;
        Address first;  ///< the places hold at one return address, or throughout a function that loops
        Address last;
        std::map<std::string, int64_t, std::less<>> places;
    };
    StandardHandles standard_handles_ = StandardHandles::none;
    std::vector<Site> sites_;
    std::vector<std::pair<Address, Address>> polling_code_;
};

/// What a thread's registers and stack say, before anything is named.
struct StackSample {
    StackSample(Target& memory, const CallSites& sites, Threading threading, std::vector<Registers> unwound);

    /// For Thread::caller_state, of the frames outside this one.
    uint64_t state_of_callers(size_t callee) const;

    std::vector<Registers> frames;
    std::optional<CallSites::Recovered> call;
    /// Past the last if there is none; unset if the library has not been probed.
    std::optional<size_t> first_polling_frame;

    // Whoever took the sample fills these in, as far as they are known.
    bool is_in_unknown_library = false;  ///< of which nothing but the names of its functions may be used
    python::CallStack python{};
    std::optional<uint64_t> blocked_signals{};  ///< a bit for each, from 1
};

}  // namespace mqdump
