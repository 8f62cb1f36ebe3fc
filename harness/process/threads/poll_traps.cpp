#include "process/threads/poll_traps.hpp"

#include <bit>

#include "process/threads/breakpoints.hpp"
#include "records/call_kind.hpp"

namespace mqdump {
namespace {

struct Function {
    const char* name;
    std::array<std::string_view, processor::perf_arguments.size()> arguments;
};

/// A thread has four breakpoints. The probes keep two, and the tests take turns in pairs.
constexpr std::array<Function, 8> functions = {{{"MPI_Iprobe", {"peer", "tag", "comm"}},
                                                {"MPI_Improbe", {"peer", "tag", "comm"}},
                                                {"MPI_Test", {"request"}},
                                                {"MPI_Testall", {"count", "requests"}},
                                                {"MPI_Testany", {"count", "requests"}},
                                                {"MPI_Testsome", {"count", "requests"}},
                                                {"MPI_Request_get_status", {}},
                                                {"MPI_Win_test", {"window"}}}};

constexpr uint64_t argument_bits = [] {
    uint64_t bits = 0;
    for (const int bit : processor::perf_arguments)
        bits |= uint64_t{1} << bit;
    return bits;
}();

/// A sample has its registers in the order of their bits.
Call call_from(LiveProcess& process, const Function& function, std::span<const uint64_t> sample) {
    const auto word = [&](std::string_view name) -> std::optional<uint64_t> {
        const auto index =
            static_cast<size_t>(std::ranges::find(function.arguments, name) - function.arguments.begin());
        if (index == function.arguments.size())
            return std::nullopt;
        const uint64_t lower_bits = (uint64_t{1} << processor::perf_arguments[index]) - 1;
        return sample[static_cast<size_t>(std::popcount(argument_bits & lower_bits))];
    };
    const Module* mpi = process.mpi_module();
    const auto standard = mpi != nullptr && is_named_for_standard_abi(mpi->path.filename().native())
                              ? StandardHandles::all
                              : StandardHandles::none;
    return {.name = function.name, .arguments = read_arguments(process, word, standard).value_or(Arguments())};
}

}  // namespace

std::vector<PollTraps::Trap> PollTraps::set_traps(LiveProcess& process, const Rank& rank, const Thread& thread) const {
    constexpr int most_hits = 32;
    const size_t tests = 2 + 2 * (turn_ % 3);
    const bool may_test = !rank.operations.empty() || !rank.windows.empty() || rank.has_unlisted_requests;
    std::vector<Trap> traps;
    for (const size_t index : {size_t{0}, size_t{1}, tests, tests + 1})
        if (const auto entry =
                index < 2 || may_test ? process.find_symbol(std::string("P") + functions[index].name) : std::nullopt) {
            perf_event_attr attributes = breakpoint_at(entry->value());
            attributes.sample_type = PERF_SAMPLE_REGS_USER;
            attributes.sample_regs_user = argument_bits;
            traps.push_back({index, SampledEvent(attributes, thread.id, most_hits, 4096)});
        }
    return traps;
}

void PollTraps::update(LiveProcess& process, Rank& rank) {
    for (Thread& thread : rank.threads)
        for (const Trap& trap : traps_[thread.id])
            for (const auto& sample : trap.event.samples())
                thread.caught_polls.push_back(call_from(process, functions[trap.function], sample));
    traps_.clear();
    if (std::exchange(movement_, rank.movement) != rank.movement || rank.phase != Phase::running)
        return;
    for (const Thread& thread : rank.threads)
        if ((thread.naps || is_in(thread, CallKind::poll) || !thread.caught_polls.empty()) && breakpoints_work())
            traps_[thread.id] = set_traps(process, rank, thread);
    ++turn_;
}

}  // namespace mqdump
