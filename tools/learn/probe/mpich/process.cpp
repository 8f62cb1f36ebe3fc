// Finds the variables that describe the process as a whole.

#include <utility>

#include "learn/probe/experiments.hpp"

namespace mqdump::probe {
namespace {

using enum Field;

/// What an inquiry answers while one of the library's variables holds another value.
int answer_with(Address variable, int32_t value, const char* inquiry) {
    const int32_t before = std::exchange(int_at(variable), value);
    const int answer = mpi_result(inquiry);
    int_at(variable) = before;
    return answer;
}

/// MPIR_world_model_state, or MPIR_Process.mpich_state before it: the variable that MPI_Initialized reads.
void learn_state(ProbeContext& probe) {
    constexpr int32_t largest_state = 4;
    const std::optional<Address> state = probe.statics.find_int([](int32_t value, Address place) {
        return value > 0 && value < largest_state && answer_with(place, 0, "Initialized") == 0;
    });
    probe.set_root(init_state, state);
    // MPI_Finalized is true from one state on.
    for (int32_t value = 1; state && value <= largest_state && !probe.layout.has(finalized_state); ++value)
        if (answer_with(*state, value, "Finalized") != 0)
            probe.layout.set(finalized_state, value);
}

/// MPIR_ThreadInfo.thread_provided: the variable that MPI_Query_thread reads.
void learn_thread_level(ProbeContext& probe) {
    const int level = mpi_result("Query_thread");
    // MPI_Query_thread aborts if the state is wrong, so that variable is left alone.
    const Address state = probe.anchor + probe.layout.find(init_state).value_or(0);
    probe.set_root(thread_level, probe.statics.find_int([&](int32_t value, Address place) {
        return value == level && place != state && answer_with(place, level + 1, "Query_thread") == level + 1;
    }));
}

/// init_counter, which rises with each session and falls again.
void learn_init_count(ProbeContext& probe) {
    constexpr int count = 3;
    if (find_function("Session_init") == nullptr)
        return;
    std::array<Word, count> sessions{};
    const auto open = [&] {
        for (Word& session : sessions)
            session = mpi_handle("Session_init", info_null, errors_are_fatal);
    };
    const auto close = [&] {
        for (Word& session : sessions)
            mpi("Session_finalize", &session);
    };
    const auto ones = probe.statics.find_int([](int32_t value, Address /*place*/) { return value == 1; });
    probe.set_root(init_count, ones.rising(int_at, count, count, open).rising(int_at, -count, -count, close));
}

/// Hydra names each job kvs_PID_NUMBER. From 3.4 pmi_kvs_name points to that. Before, MPIDI_Process.my_pg points to an
/// MPIDI_PG_t, whose id does.
void learn_job_name(ProbeContext& probe) {
    constexpr int64_t no_member = -1;  // as layout files store it
    const auto is_name = [](Address text) { return Blob(text, 4).has_text(0, "kvs_"); };
    if (const std::optional<Address> name = probe.statics.find_pointer(
            [&](Address value, Address /*place*/) { return is_name(value) && !probe.statics.contains(value); })) {
        probe.set_root(job_name, name);
        probe.layout.set(job_name_member, no_member);
        return;
    }
    const auto names_in = [&](Address group) {
        const Blob members(group, 64);
        return find_offset({0, members.size()}, 8, [&](int64_t at) { return is_name(members.pointer(at)); });
    };
    // The list of process groups and its iterator point there too, but only my_pg is followed by my_pg_rank.
    const std::optional<Address> group = probe.statics.find_pointer(
        [&](Address value, Address place) { return read_int(place + 8) == learner_rank && !names_in(value).empty(); });
    probe.set_root(job_name, group);
    // MPIDI_PG_t.connData, after id, is a copy of the name under PMI.
    if (group)
        probe.layout.set(job_name_member, names_in(read_pointer(*group)).first_of_copies());
}

/// MPIR_Process.node_map, with a host number for each world rank. Communicators have such tables too, but not for the
/// job's whole life.
void learn_host_map(ProbeContext& probe) {
    probe.set_root(host_map, probe.statics.find_pointer([&](Address value, Address place) {
        const int64_t into_builtins = place - probe.builtin_comms;
        if ((into_builtins >= 0 && into_builtins < 3 * probe.comms.stride()) || probe.comms.owns(place))
            return false;
        const Blob map(value, int64_t{4} * rank_count);
        return all_below(rank_count, [&](int64_t rank) { return map.i32(4 * rank) == rank % 2; });
    }));
}

}  // namespace

void learn_process(ProbeContext& probe) {
    if (abi == &standard_abi)
        probe.layout.set(has_standard_abi, 1);
    learn_state(probe);
    learn_thread_level(probe);
    learn_init_count(probe);
    learn_job_name(probe);
    if (!probe.is_ch3())
        learn_host_map(probe);
}

}  // namespace mqdump::probe
