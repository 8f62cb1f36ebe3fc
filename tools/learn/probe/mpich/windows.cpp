// Finds MPIR_Win's communicator and open epochs, and the members of the groups that those name.

#include "learn/probe/experiments.hpp"
#include "learn/probe/verification/verification.hpp"

namespace mqdump::probe {
namespace {

using enum Field;

struct State {
    Blob blob;
    int locks = 0;
    int locks_of_all = 0;
};

/// Up to 4.3, each entry of MPIR_Group.lrank_to_lpid starts with its member's id.
void learn_group_table(ProbeContext& probe, const Pool& groups, const std::map<Word, std::vector<int>>& members) {
    struct GroupSample {
        Blob blob;
        std::vector<int> members;
    };
    std::vector<GroupSample> samples;
    samples.reserve(members.size());
    for (const auto& [handle, ranks] : members)
        samples.push_back({groups.read(handle), ranks});
    const auto with_entries_of = [&](int64_t size) {
        return common_offset(samples, 8, [&](const GroupSample& sample, int64_t at) {
            return all_below(std::ssize(sample.members), [&](int64_t rank) {
                return read_int(sample.blob.pointer(at) + rank * size) == sample.members[static_cast<size_t>(rank)];
            });
        });
    };
    if (const Offset size = find_offset({4, 36}, 4, [&](int64_t each) { return !with_entries_of(each).empty(); })) {
        probe.layout.set(group_table, with_entries_of(*size));
        probe.layout.set(group_entry_size, size);
    }
}

/// The learner's own side counts the locks that it has granted, so it takes only those of others.
void learn_locks(ProbeContext& probe, const Pool& pool, Word window) {
    std::vector<State> states = {{pool.read(window)}};
    const std::array targets = {neighbour_rank, remote_ranks[0], remote_ranks[1]};
    for (const int target : targets) {
        mpi("Win_lock", lock_shared, target, 0, window);
        states.push_back({pool.read(window), states.back().locks + 1});
    }
    for (const int target : targets) {
        mpi("Win_unlock", target, window);
        states.push_back({pool.read(window), states.back().locks - 1});
    }
    probe.layout.set(window_locks, find_field(states, 4, &State::locks));
    mpi("Win_lock_all", 0, window);
    states.push_back({pool.read(window), 0, rank_count});
    mpi("Win_unlock_all", window);
    states.push_back({pool.read(window)});
    probe.layout.set(window_locks_of_all, find_field(states, 4, &State::locks_of_all));
}

/// With MPI_MODE_NOCHECK, neither call waits for the other side.
Offsets open_epoch(const Pool& pool, Word window, const char* function, Word group, Address group_address) {
    mpi(function, group, mode_no_check, window);
    return find_pointer(pool.read(window), group_address);
}

void learn_fields(ProbeContext& probe, const std::vector<std::pair<Word, const Comm*>>& windows) {
    learn_communicators(probe);
    std::map<Word, std::vector<int>> members;
    std::vector<int> order = {3, 0, 2, 1};
    for (int count = 0; count < 10; ++count, std::next_permutation(order.begin(), order.end()))
        if (!std::ranges::is_sorted(order))
            members[make_group(order)] = order;
    const Pool pool = Pool::find(probe.statics, Handle::window);
    const Pool groups = Pool::find(probe.statics, Handle::group);
    probe.set_root(window_pool, pool.header());
    probe.set_root(group_pool, groups.header());
    if (!probe.layout.has(group_map))
        learn_group_table(probe, groups, members);

    probe.layout.set(window_comm, find_offset({0, pool.stride()}, 8, [&](int64_t at) {
                         return std::ranges::all_of(windows, [&](const auto& entry) {
                             const Blob comm(pool.read(entry.first).pointer(at), probe.comms.stride());
                             return Handle(static_cast<uint32_t>(comm.i32(0))).is(Handle::communicator) &&
                                    comm.i32(probe.layout[comm_rank]) == entry.second->rank;
                         });
                     }));
    const Word spare = windows.back().first;
    learn_locks(probe, pool, spare);
    for (const auto& [field, function] : {std::pair(window_exposed_to, "Win_post"), {window_accessing, "Win_start"}}) {
        const Word group = (field == window_accessing ? members.begin() : std::next(members.begin()))->first;
        probe.layout.set(field, open_epoch(pool, spare, function, group, groups.locate(group).address));
    }
    for (int member = 0; member < rank_count; ++member)
        for (const char* epoch : {"exposed_to", "accessing"})
            say_of_window(spare, epoch, member);
}

}  // namespace

void learn_windows(ProbeContext& probe) {
    ProbeRanks& ranks = probe.ranks;
    ranks.make_windows(ranks.comms().size(), make_window);
    std::vector<std::pair<Word, const Comm*>> windows;
    for (const Comm& comm : ranks.comms())
        if (comm.window != 0)
            windows.emplace_back(comm.window, &comm);
    // A pool is recognised by its first heap block.
    for (int spare = 0; spare < 4; ++spare)
        windows.emplace_back(make_window(ranks.world()), &ranks.world());
    probe.on_learner([&] {
        learn_fields(probe, windows);
        plant_locks(windows.rbegin()[1].first);
        plant_epochs(windows.rbegin()[2].first);
        for (const auto& [window, comm] : windows)
            say_of_window(window, "rank", comm->rank);
    });
    ranks.polling_barrier();
}

}  // namespace mqdump::probe
