// Finds where each blocking function keeps its arguments. A forked child calls it with planted arguments and, since no
// peer answers, a timer can sample its stack while it is blocked. The samples also show which functions the library
// runs while it only waits.

#include <csignal>
#include <set>

#include <alloca.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>
#include <unwind.h>

#include "learn/probe/experiments.hpp"
#include "learn/probe/forks.hpp"
#include "learn/probe/signatures.hpp"
#include "stack/calls.hpp"

namespace mqdump::probe {
namespace {

constexpr int64_t stack_arguments = 8 * (most_arguments - processor::argument_registers);

/// The registers and stack of one frame inside the library.
struct FrameCopy {
    uintptr_t pc;
    std::array<uint64_t, processor::callee_saved.size()> registers;
    size_t size;
    int64_t caller;  ///< how far up the caller's stack pointer is
    std::array<std::byte, 2048> stack;
};

/// What the child leaves for its parent. Each sample has the library's two outermost frames, outermost first.
struct StackSamples {
    Arguments::Words arguments;
    Arguments::Words kept;  ///< as the binding keeps them for its error messages
    size_t wanted;
    size_t count;
    bool only_at_calls;  ///< of the outermost frame
    std::array<std::array<FrameCopy, 2>, 24> room;
    std::array<uintptr_t, 24> innermost;  ///< in the library

    auto frames() const { return std::span(room).first(count); }
};

// A signal handler can be reached only through globals.
StackSamples* samples = nullptr;
Pace pace;
const Segments* library = nullptr;
volatile uint64_t filler[10] = {0x5a01, 0x5a02, 0x5a03, 0x5a04, 0x5a05, 0x5a06, 0x5a07, 0x5a08, 0x5a09, 0x5a0a};

struct Walk {
    std::array<FrameCopy, 2> outermost{};
    uintptr_t innermost = 0;
    uintptr_t open_frame = 0;  ///< the stack pointer of the frame just seen, if it was the library's
    int is_interrupted = 0;    ///< the outermost frame is, and so is not at a call
};

_Unwind_Reason_Code visit_frame(_Unwind_Context* context, void* argument) {
    Walk& walk = *static_cast<Walk*>(argument);
    const uintptr_t sp = _Unwind_GetCFA(context);
    if (FrameCopy& frame = walk.outermost[0]; walk.open_frame != 0) {
        frame.caller = static_cast<int64_t>(sp - walk.open_frame);
        frame.size = std::min(sp - walk.open_frame + stack_arguments, frame.stack.size());
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        std::memcpy(frame.stack.data(), reinterpret_cast<void*>(walk.open_frame), frame.size);
        walk.open_frame = 0;
    }
    int is_interrupted = 0;
    const uintptr_t pc = _Unwind_GetIPInfo(context, &is_interrupted);
    if (library->is_code(Address(pc))) {
        walk.is_interrupted = is_interrupted;
        walk.innermost = walk.innermost != 0 ? walk.innermost : pc;
        walk.outermost[1] = walk.outermost[0];
        walk.outermost[0].pc = pc;
        for (size_t i = 0; i < processor::callee_saved.size(); ++i)
            walk.outermost[0].registers[i] = _Unwind_GetGR(context, processor::callee_saved[i]);
        walk.open_frame = sp;
    }
    return _URC_NO_REASON;
}

void on_tick(int /*signal*/, siginfo_t* /*details*/, void* context) {
    if (pace.has_settled(static_cast<ucontext_t*>(context)->uc_mcontext)) {
        Walk walk;
        _Unwind_Backtrace(visit_frame, &walk);
        if (walk.outermost[0].pc != 0 && walk.open_frame == 0 &&
            (!samples->only_at_calls || walk.is_interrupted == 0)) {
            samples->innermost[samples->count] = walk.innermost;
            samples->room[samples->count++] = walk.outermost;
        }
    }
    if (samples->count == samples->wanted || pace.is_hopeless())
        _exit(0);
    pace.schedule_tick();
}

[[gnu::noinline]] void scrub_stack() {
    std::array<volatile uint64_t, 4096> area;
    for (volatile uint64_t& word : area)
        word = 0x5a5a5a5a5a5a5a5a;
}

/// The callee saves our registers in its frame. The fillers occupy them, so that no argument is found there by chance.
[[gnu::noinline]] void call(void* function, const Signature& signature) {
    const Word a = filler[0], b = filler[1], c = filler[2], d = filler[3], e = filler[4];
    const Word f = filler[5], g = filler[6], h = filler[7], i = filler[8], j = filler[9];
    call_with(function, signature, samples->arguments);
    for (const Word kept : {a, b, c, d, e, f, g, h, i, j})
        filler[0] = kept;
}

bool is_handle(char kind) {
    return std::string_view("CWG").contains(kind);
}

StackSamples observe(const Signature& signature, const Arguments& arguments, size_t round) {
    *samples = {};
    samples->wanted = signature.may_loop() ? samples->room.size() : signature.polls() ? 8 : 4;
    samples->only_at_calls = signature.polls();
    samples->arguments = arguments.words_for(signature);
    samples->kept = samples->arguments;
    for (size_t i = 0; i < signature.arguments.size(); ++i)
        if (is_handle(signature.arguments[i]))
            samples->kept[i] = inner_handle(samples->arguments[i]);
    void* function = find_function(signature.name);
    const pid_t child = fork();
    if (child == 0) {
        watch_child(on_tick);
        // A function that aligns its stack keeps some values at one distance from each end of its frame.
        static_cast<volatile char*>(alloca(16 * (round + 1)))[0] = 0;
        scrub_stack();
        pace.schedule_tick();
        call(function, signature);
        _exit(0);
    }
    waitpid(child, nullptr, 0);
    return *samples;
}

struct Place {
    int64_t number;
    std::string_view suffix{};  ///< of its name in the layout file
};

/// A place that holds this argument in every sample of the frame at `depth`. A compiler may keep an argument in a
/// register and spill it too, so there can be copies; the parked calls verify the chosen one with other arguments.
/// The caller's stack pointer is the better base: a function moves its own to pass arguments on, perhaps only on a path
/// that the probe does not take.
std::optional<Place> find_place(const std::vector<StackSamples>& rounds, size_t depth, size_t argument, size_t width) {
    const auto always = [&](auto holds) {
        return std::ranges::all_of(rounds, [&](const StackSamples& round) {
            return std::ranges::all_of(round.frames(), [&](const auto& frames) {
                const void* found = holds(frames[depth]);
                return found != nullptr && std::memcmp(found, &round.kept[argument], width) == 0;
            });
        });
    };
    for (size_t i = 0; i < processor::callee_saved.size(); ++i)
        if (always([&](const FrameCopy& frame) { return &frame.registers[i]; }))
            return Place{CallSites::in_register(processor::callee_saved[i])};
    const auto step = static_cast<int64_t>(width);
    const auto on_stack = [&](const FrameCopy& frame, int64_t at) {
        return at >= 0 && static_cast<size_t>(at) + width <= frame.size ? frame.stack.data() + at : nullptr;
    };
    constexpr auto reach = static_cast<int64_t>(sizeof(FrameCopy::stack));
    const Offsets from_caller = find_offset({0, reach + stack_arguments}, step, [&](int64_t at) {
        return always([&](const FrameCopy& frame) { return on_stack(frame, frame.caller - reach + at); });
    });
    if (const Offset found = from_caller.first_of_copies())
        return Place{*found - reach, CallSites::from_caller};
    const Offsets from_own = find_offset({0, reach}, step, [&](int64_t at) {
        return always([&](const FrameCopy& frame) { return on_stack(frame, at); });
    });
    const Offset found = from_own.first_of_copies();
    return found ? std::optional(Place{*found}) : std::nullopt;
}

uintptr_t function_at(uintptr_t pc) {
    return reinterpret_cast<uintptr_t>(
        _Unwind_FindEnclosingFunction(reinterpret_cast<void*>(pc)));  // NOLINT(performance-no-int-to-ptr)
}

/// The last return address that can lie in the function that holds `pc`.
uintptr_t end_of_function(uintptr_t pc) {
    for (const uintptr_t function = function_at(pc); function_at(pc + 1) == function;)
        ++pc;
    return pc;
}

/// A test or probe keeps its arguments in other places at each call that it makes. Most of its time goes on one.
void keep_commonest_site(std::vector<StackSamples>& rounds) {
    std::map<uintptr_t, int> times;
    for (const StackSamples& round : rounds)
        for (const auto& frames : round.frames())
            ++times[frames[0].pc];
    const auto commonest = std::ranges::max_element(times, {}, [](const auto& entry) { return entry.second; });
    for (StackSamples& round : rounds) {
        const auto taken = std::span(round.room).first(round.count);
        round.count =
            static_cast<size_t>(std::remove_if(taken.begin(), taken.end(),
                                               [&](const auto& frames) { return frames[0].pc != commonest->first; }) -
                                taken.begin());
    }
    std::erase_if(rounds, [](const StackSamples& round) { return round.count == 0; });
}

/// Returns whether the frame at `depth` keeps any argument.
bool record_places(Probe& probe, const Signature& signature, const std::vector<StackSamples>& rounds, size_t depth) {
    static const std::map<char, const char*> names = {{'C', "comm"},    {'P', "peer"},   {'T', "tag"},
                                                      {'N', "count"},   {'n', "count"},  {'R', "requests"},
                                                      {'Q', "request"}, {'W', "window"}, {'G', "group"}};
    std::set<uintptr_t> sites;
    for (const StackSamples& round : rounds)
        for (const auto& frames : round.frames())
            sites.insert(frames[depth].pc);
    uintptr_t first = *sites.begin();
    uintptr_t last = *sites.rbegin();
    const uintptr_t function = function_at(first);
    if (function == 0 || function != function_at(last))
        return false;
    // A function that waits in a loop of its own can be found anywhere in that loop.
    if (first != last || signature.may_loop()) {
        first = function + 1;
        last = end_of_function(last);
    }

    const std::string prefix = std::string("calls.MPI_").append(signature.name).append(".");
    std::set<std::string> named;
    for (size_t i = 0; i < signature.arguments.size(); ++i) {
        const char kind = signature.arguments[i];
        const size_t width = kind == 'R' || kind == 'Q' ? 8 : is_handle(kind) && is_open_mpi() ? handle_size : 4;
        if (const auto place = names.contains(kind) ? find_place(rounds, depth, i, width) : std::nullopt) {
            // Of a send count and a receive count, the first is kept.
            if (const std::string name = prefix + names.at(kind); named.insert(name).second)
                probe.file.numbers[std::string(name).append(place->suffix)] = place->number;
        }
    }
    if (!named.empty()) {
        probe.file.numbers[prefix + "first"] = Address(first) - probe.anchor;
        probe.file.numbers[prefix + "last"] = Address(last) - probe.anchor;
    }
    return !named.empty();
}

}  // namespace

void learn_calls(Probe& probe, std::span<const Signature> functions) {
    library = &probe.segments;
    // The unwinder's first use is slow, and must not happen in a signal handler.
    _Unwind_Backtrace([](_Unwind_Context* /*context*/, void* /*argument*/) { return _URC_NO_REASON; }, nullptr);

    // The peer's rank takes three values, and differs from its world rank and from the caller's in some round.
    const auto& comms = probe.ranks.comms();
    std::array<Arguments, 4> all_arguments = {
        Arguments(probe.ranks, comms[0], neighbour_rank, 0), Arguments(probe.ranks, comms[3], neighbour_rank, 1),
        Arguments(probe.ranks, comms[4], neighbour_rank, 2), Arguments(probe.ranks, comms[1], learner_rank, 3)};
    for (Arguments& arguments : all_arguments)
        arguments.post_requests(probe.ranks);
    prepare_for_forks();
    void* shared = mmap(nullptr, sizeof(StackSamples), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return;
    samples = static_cast<StackSamples*>(shared);
    std::map<uintptr_t, int> times_innermost;
    for (const Signature& signature : functions) {
        std::vector<StackSamples> rounds;
        for (size_t round = 0; round < all_arguments.size(); ++round)
            if (const StackSamples seen = observe(signature, all_arguments[round], round); seen.count == seen.wanted)
                rounds.push_back(seen);
        if (signature.polls())
            keep_commonest_site(rounds);
        if (rounds.size() >= 3 && !record_places(probe, signature, rounds, 0) && !signature.polls())
            record_places(probe, signature, rounds, 1);
        if (signature.polls())
            continue;
        for (const StackSamples& round : rounds)
            for (const uintptr_t pc : std::span(round.innermost).first(round.count))
                ++times_innermost[function_at(pc)];
    }
    // Open MPI waits in a function that it exports, and works on data in the same ones that call that.
    if (is_open_mpi())
        return;
    // A single sample may be of a call that had not yet got as far as waiting.
    for (const auto& [function, times] : times_innermost)
        if (function != 0 && times > 1)
            probe.file
                .numbers[std::string(CallSites::polling_prefix) + std::to_string(Address(function) - probe.anchor)] =
                Address(end_of_function(function + 1)) - Address(function);
}

}  // namespace mqdump::probe
