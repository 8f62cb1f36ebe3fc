// Finds a window's communicator and open epochs in the modules of osc/rdma and osc/sm.

#include "learn/probe/experiments.hpp"
#include "learn/probe/openmpi/objects.hpp"
#include "learn/probe/verification/verification.hpp"

namespace mqdump::probe {
namespace {

using enum Field;

constexpr int64_t largest_module = 6144;  ///< each holds a path
constexpr size_t window_count = 5;        ///< so many of the first communicators have every rank

/// Returns 0 if no component can make it, as under some PMLs.
template <class Make>
Word try_window(const Comm& comm, Make make) {
    mpi("Comm_set_errhandler", comm.handle, variable("ompi_mpi_errors_return").value());
    const Word window = make(comm);
    mpi("Comm_set_errhandler", comm.handle, variable("ompi_mpi_errors_are_fatal").value());
    return window == variable("ompi_mpi_win_null").value() ? 0 : window;
}

/// Gives the communicators windows of osc/rdma, and returns one of osc/sm on the world. On all but `free_ones`, another
/// rank holds the locks that the learner's calls ask for, so that those block.
Word make_windows(ProbeRanks& ranks, const std::vector<size_t>& free_ones) {
    ranks.make_windows(window_count, [](const Comm& comm) { return try_window(comm, make_window); });
    const Word shared = try_window(ranks.world(), [](const Comm& comm) {
        void* base = nullptr;
        return mpi_handle("Win_allocate_shared", int64_t{64}, 1, info_null, comm.handle, &base);
    });
    for (size_t i = 0; i < window_count && ranks.rank() == remote_ranks[0]; ++i)
        if (const Comm& comm = ranks.comms()[i]; comm.window != 0 && !std::ranges::contains(free_ones, i))
            for (const int target : {learner_rank, neighbour_rank})
                mpi("Win_lock", lock_exclusive, comm.peer_of(target).value(), 0, comm.window);
    ranks.polling_barrier();
    return shared;
}

Blob module_of(const Layout& layout, Word window) {
    return {read_pointer(Address(window) + layout[osc_module]), largest_module};
}

bool is_function(Address address) {
    Dl_info file{};
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return dladdr(reinterpret_cast<void*>(address.value()), &file) != 0 && segments_of(address).is_code(address);
}

void learn_module(Layout& layout, Word window) {
    const Blob object = read_object(Address(window));
    layout.set(osc_module, find_offset({8, object.size()}, 8, [&](int64_t at) {
                   const Blob module(object.pointer(at), ompi::osc::signed_part);
                   return is_function(module.pointer(module.size() - 8)) &&
                          is_function(module.pointer(module.size() - 16)) && is_function(module.pointer(8));
               }));
}

/// Of the communicators that a module makes, only its duplicate shares the group of the program's.
Offsets find_comm(const Layout& layout, const std::vector<std::pair<Word, const Comm*>>& windows) {
    const auto group_of = [&](Address comm) { return read_pointer(comm + layout[ompi_comm_group]); };
    std::vector<Holder> modules;
    modules.reserve(windows.size());
    for (const auto& [window, comm] : windows)
        modules.push_back({module_of(layout, window), group_of(Address(comm->handle))});
    return common_offset(modules, 8, [&](const Holder& module, int64_t at) {
        return is_a("ompi_communicator_t", module.blob.pointer(at)) &&
               group_of(module.blob.pointer(at)) == module.value;
    });
}

/// With MPI_MODE_NOCHECK, neither call waits for the other side.
Offsets open_epoch(const Layout& layout, Word window, const char* function) {
    const Word group = make_group({remote_ranks[0], remote_ranks[1]});
    const Blob before = module_of(layout, window);
    mpi(function, group, mode_no_check, window);
    return find_pointer(module_of(layout, window), Address(group)).where([&](int64_t at) {
        return before.u64(at) != group;
    });
}

/// MPI_Win_lock_all counts as one lock, which tells this counter from the size of the table of locks.
Offsets find_locks(const Layout& layout, Word window) {
    const Blob module = module_of(layout, window);
    const auto value_at = [&](int64_t at) { return read_int(module.address() + at); };
    Offsets counters = find_offset({0, module.size()}, 4, [&](int64_t at) { return module.i32(at) == 0; });
    for (const int target : {neighbour_rank, remote_ranks[0]})
        counters = counters.rising(value_at, 1, 1, [&] { mpi("Win_lock", lock_shared, target, 0, window); });
    for (const int target : {neighbour_rank, remote_ranks[0]})
        counters = counters.rising(value_at, -1, -1, [&] { mpi("Win_unlock", target, window); });
    counters = counters.rising(value_at, 1, 1, [&] { mpi("Win_lock_all", 0, window); });
    mpi("Win_unlock_all", window);
    return counters;
}

void learn_rdma(OpenMpiProbe& probe, Word spare) {
    Layout& layout = probe.layout;
    std::vector<std::pair<Word, const Comm*>> windows;
    for (const Comm& comm : std::span(probe.ranks.comms()).first(window_count))
        windows.emplace_back(comm.window, &comm);
    learn_module(layout, spare);
    layout.set(osc_rdma_signature, ompi::osc::signature_of(module_of(layout, spare)));
    layout.set(osc_rdma_comm, find_comm(layout, windows));
    layout.set(osc_rdma_locks, find_locks(layout, spare));
    layout.set(osc_rdma_exposed_to, open_epoch(layout, spare, "Win_post"));
    layout.set(osc_rdma_accessing, open_epoch(layout, spare, "Win_start").where([&](int64_t at) {
        return module_of(layout, spare).i32(at + ompi::osc::sync_type) == ompi::osc::started;
    }));
}

void learn_sm(OpenMpiProbe& probe, Word window) {
    Layout& layout = probe.layout;
    learn_module(layout, window);
    layout.set(osc_sm_signature, ompi::osc::signature_of(module_of(layout, window)));
    layout.set(osc_sm_exposed_to, open_epoch(layout, window, "Win_post"));
    layout.set(osc_sm_accessing, open_epoch(layout, window, "Win_start"));
    // What follows the module on the heap may point to communicators too.
    layout.set(osc_sm_comm, find_comm(layout, {{window, &probe.ranks.world()}}).where([&](int64_t at) {
        return at < layout[osc_sm_accessing];
    }));
}

}  // namespace

void learn_one_sided(OpenMpiProbe& probe) {
    constexpr size_t spare = 2;  // which learn_calls() does not use
    const Word shared = make_windows(probe.ranks, {spare});
    if (const Word window = probe.ranks.comms()[spare].window; window != 0)
        probe.on_learner([&] { learn_rdma(probe, window); });
    if (shared != 0)
        probe.on_learner([&] { learn_sm(probe, shared); });
}

// park_calls() uses neither of the first two communicators.
void plant_open_mpi_windows(ProbeRanks& ranks) {
    const Word shared = make_windows(ranks, {0, 1});
    if (!ranks.is_learner())
        return;
    for (const Comm& comm : ranks.comms())
        if (comm.window != 0)
            say_of_window(comm.window, "rank", comm.rank);
    if (ranks.world().window != 0) {
        plant_locks(ranks.comms()[0].window);
        plant_epochs(ranks.comms()[1].window);
    }
    if (shared != 0) {
        say_of_window(shared, "rank", ranks.rank());
        plant_epochs(shared);
    }
}

}  // namespace mqdump::probe
