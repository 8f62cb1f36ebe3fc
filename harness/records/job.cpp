#include "records/job.hpp"

#include <set>

#include "base/error.hpp"
#include "records/call_kind.hpp"
#include "records/pmi.hpp"

namespace mqdump {
namespace {

std::string origin_of(const Rank& rank) {
    if (!rank.source.empty())
        return printable(rank.source);
    return fmt::format("process {} on {}", rank.process.pid, printable(rank.process.host));
}

[[noreturn]] void refuse_different_jobs(const Rank& a, const Rank& b) {
    throw Error("{} and {} are from different jobs; give one job at a time", origin_of(a), origin_of(b));
}

}  // namespace

Job::Job(std::vector<Rank> ranks, Coverage coverage, std::vector<std::string> problems,
         std::optional<Provenance> provenance)
    : ranks_(std::move(ranks)), problems_(std::move(problems)), provenance_(std::move(provenance)) {
    separate_singletons(coverage);
    number_ranks();
    find_ranks_outlived_by_wrappers();
    lay_out_worlds(coverage);
    index_spanning_communicators();
    complete_operations(*this, ranks_);
    reconstruct_queues(*this, ranks_);
}

// A library that cannot talk to the launcher starts as if there were none.
void Job::separate_singletons(Coverage coverage) {
    std::set<int32_t> numbers;
    bool has_singleton = false;
    for (const Rank& rank : ranks_) {
        if (rank.world_size > 1 || rank.process.spawned)
            return;
        has_singleton |= rank.world_size == 1;
        numbers.insert(rank.process.launcher_rank);
    }
    const bool is_numbered = numbers.size() == ranks_.size() && !numbers.contains(unknown);
    const bool is_unnumbered = numbers == std::set{unknown} && coverage == Coverage::whole;
    is_of_singletons_ = has_singleton && (ranks_.size() > 1 ? is_numbered || is_unnumbered
                                                            : is_numbered && ranks_[0].process.launcher_size > 1);
    for (size_t i = 0; is_of_singletons_ && i < ranks_.size(); ++i) {
        Rank& rank = ranks_[i];
        rank.world = is_numbered ? rank.process.launcher_rank : static_cast<int32_t>(i);
        rank.rank = 0;
        rank.world_size = 1;
        rank.job_name.clear();
    }
}

void Job::number_ranks() {
    std::map<int32_t, const Rank*> named;
    for (Rank& rank : ranks_) {
        if (rank.rank == unknown)
            rank.rank = rank.process.launcher_rank;
        if (rank.world_size == unknown)
            rank.world_size = rank.process.launcher_size;
        // Started without a launcher, a process is a world of its own.
        if (rank.rank == unknown && ranks_.size() == 1)
            rank.rank = 0;
        // With its last session closed, the library is as it was before the first.
        if (rank.phase == Phase::before_init && has_thread_in(rank, CallKind::finalize)) {
            rank.phase = Phase::finalized;
            rank.problem.clear();
        }
        if (rank.process.fatal_signal != 0 && rank.phase != Phase::unread)
            rank.phase = Phase::gone;
        if (rank.job_name.empty())
            continue;
        const auto [job, world] = job_and_world(rank.job_name, rank.process);
        rank.world = world;
        if (!named.empty() && job != job_and_world(named.begin()->second->job_name, rank.process).first)
            refuse_different_jobs(*named.begin()->second, rank);
        if (const Rank* first = named.try_emplace(world, &rank).first->second; first->job_name != rank.job_name)
            refuse_different_jobs(*first, rank);
    }
    // A rank outside MPI cannot tell its world's name. If it was spawned, its size usually tells which world it is in.
    for (Rank& rank : ranks_) {
        if (!rank.job_name.empty() || !rank.process.spawned || rank.world != 0)
            continue;
        const auto fits = [&](const auto& world) {
            return world.first != 0 && world.second->world_size == rank.world_size;
        };
        const auto fitting = std::ranges::count_if(named, fits);
        if (fitting > 1)
            rank.rank = unknown;
        rank.world = fitting == 1    ? std::ranges::find_if(named, fits)->first
                     : named.empty() ? 1
                                     : named.rbegin()->first + 1;
    }
    std::erase_if(ranks_, [&](const Rank& rank) {
        if (rank.rank < 0)
            problems_.push_back(
                fmt::format("{}: {}", origin_of(rank), rank.problem.empty() ? "its rank is unknown" : rank.problem));
        return rank.rank < 0;
    });
}

// No rank leaves MPI_Init before all have entered it. After that, a rank's process with no MPI in it is only the script
// that started the rank.
void Job::find_ranks_outlived_by_wrappers() {
    std::set<int32_t> started;
    for (const Rank& rank : ranks_)
        for (const Thread& thread : rank.threads)
            if (rank.phase == Phase::running && !rank.job_name.empty() && thread.call && !thread.call->name.empty() &&
                !thread.call->name.starts_with("MPI_Init") && !thread.call->name.starts_with("MPI_Session"))
                started.insert(rank.world);
    for (Rank& rank : ranks_)
        if (rank.phase == Phase::before_init && rank.process.has_no_mpi && started.contains(rank.world)) {
            rank.phase = Phase::gone;
            rank.problem = "it has exited, and only the script that started it is left";
        }
}

void Job::lay_out_worlds(Coverage coverage) {
    const auto order = [](const Rank& rank) { return std::pair(rank.world, rank.rank); };
    const auto sort_ranks = [&] {
        const auto in_order = [&](const Rank& a, const Rank& b) { return order(a) < order(b); };
        if (!std::ranges::is_sorted(ranks_, in_order))
            std::stable_sort(ranks_.begin(), ranks_.end(), in_order);
    };
    sort_ranks();
    const Rank* sized = nullptr;
    for (size_t i = 0; i < ranks_.size(); ++i) {
        const Rank& rank = ranks_[i];
        if (i > 0 && order(ranks_[i - 1]) == order(rank))
            throw Error("rank {} is given twice, in {} and in {}; give each rank once", rank.rank,
                        origin_of(ranks_[i - 1]), origin_of(rank));
        if (rank.world_size > 0 && sized != nullptr && sized->world == rank.world &&
            sized->world_size != rank.world_size)
            refuse_different_jobs(*sized, rank);
        sized = rank.world_size > 0 ? &rank : sized;
        worlds_[rank.world].size = std::max({worlds_[rank.world].size, rank.world_size, rank.rank + 1});
    }
    int64_t total = 0;
    for (auto& [number, world] : worlds_) {
        world.first = static_cast<Node>(total);
        if ((total += world.size) > most_ranks)
            throw Error("the job has more than the limit of {} ranks", most_ranks);
    }

    const auto index = [&] {
        by_node_.assign(static_cast<size_t>(total), nullptr);
        for (const Rank& rank : ranks_)
            by_node_[static_cast<size_t>(node_of(rank))] = &rank;
    };
    index();
    // While a job starts, the launcher may not have got to every rank yet. That is only a doubt once some wait for it.
    const auto is_starting = [](const Rank& rank) { return rank.phase == Phase::before_init; };
    const auto is_in_init = [](const Rank& rank) { return has_thread_in(rank, CallKind::init); };
    if (coverage == Coverage::partial || !problems_.empty() ||
        (std::ranges::any_of(ranks_, is_starting) && std::ranges::none_of(ranks_, is_in_init)))
        return;
    for (Node node = 0; node < size(); ++node)
        if (at(node) == nullptr) {
            const auto [world, rank] = world_and_rank(node);
            ranks_.push_back({.process = {.launcher_rank = rank}, .phase = Phase::gone, .world = world, .rank = rank});
        }
    sort_ranks();
    index();
}

void Job::require_readable() const {
    const auto with = [&](Phase phase) {
        return std::ranges::find_if(ranks_, [&](const Rank& rank) { return rank.phase == phase; });
    };
    if (std::ranges::any_of(ranks_, [](const Rank& rank) {
            return !rank.communicators.empty() || rank.phase == Phase::running || rank.has_only_stacks() ||
                   has_thread_in(rank, CallKind::init);
        }))
        return;
    if (const auto rank = with(Phase::unread); rank != ranks_.end())
        throw Error("{}: {}", origin_of(*rank), rank->problem);
    if (!problems_.empty())
        throw Error("{}", fmt::join(problems_, "\n        "));
    if (const auto rank = with(Phase::before_init); rank != ranks_.end())
        throw Error("{}: {}", origin_of(*rank), rank->problem);
    if (const auto rank = with(Phase::finalized); rank != ranks_.end())
        throw Error(
            "{} has called MPI_Finalize, so it has no queues; if the job hangs, look at its other ranks, or at this "
            "one with a debugger",
            origin_of(*rank));
    throw Error("the job has no rank left; it has ended, or has not started");
}

std::pair<int32_t, int32_t> Job::world_and_rank(Node node) const {
    auto world = worlds_.begin();
    while (node >= world->second.first + world->second.size)
        ++world;
    return {world->first, node - world->second.first};
}

std::pair<Node, Node> Job::world_of(const Rank& rank) const {
    const World& world = worlds_.at(rank.world);
    return {world.first, world.first + world.size};
}

void Job::index_spanning_communicators() {
    if (worlds_.size() > 1)
        for (const Rank& rank : ranks_)
            for (const Communicator& comm : rank.communicators)
                if (comm.group && (comm.group->reaches_other_worlds() || comm.peers()->reaches_other_worlds()))
                    spanning_.emplace(std::tuple(comm.receive_context, comm.size, comm.rank), Member{&rank, &comm});
}

// A process does not know the world ranks of another world. Such a peer is the process whose own communicator mirrors
// this one and gives it that rank.
std::optional<Job::Member> Job::find_in_other_world(const Rank& rank, const Communicator& comm, const Group& group,
                                                    int32_t peer) const {
    const bool remote = &group == comm.remote_group.get();
    std::optional<Member> found;
    for (auto [entry, end] =
             spanning_.equal_range({remote ? comm.send_context : comm.receive_context, group.size(), peer});
         entry != end; ++entry) {
        const Communicator& theirs = *entry->second.comm;
        if (entry->second.rank->world == rank.world ||
            theirs.send_context != (remote ? comm.receive_context : comm.send_context) ||
            !theirs.remote_group != !comm.remote_group ||
            theirs.peers()->size() != (remote ? comm.size : comm.peers()->size()))
            continue;
        if (found)
            return std::nullopt;
        found = entry->second;
    }
    return found;
}

std::optional<Node> Job::peer_node(const Rank& rank, const Communicator& comm, int32_t peer) const {
    if (comm.peers() == nullptr || peer < 0 || peer >= comm.peers()->size())
        return std::nullopt;
    const auto [first, end] = world_of(rank);
    if (const int32_t world_rank = comm.peers()->at(peer); world_rank >= 0)
        return world_rank < end - first ? std::optional(first + world_rank) : std::nullopt;
    const auto other = find_in_other_world(rank, comm, *comm.peers(), peer);
    return other ? std::optional(node_of(*other->rank)) : std::nullopt;
}

std::optional<Node> Job::peer_node(const Rank& rank, const Operation& operation) const {
    return peer_node(rank, rank.communicator_of(operation), operation.peer);
}

Members Job::members(const Rank& rank, const Communicator& comm, const Group& group) const {
    const auto [first, end] = world_of(rank);
    Members members;
    for (int32_t member = 0; member < group.size(); ++member) {
        const int32_t world_rank = group.at(member);
        const auto other = world_rank < 0 ? find_in_other_world(rank, comm, group, member) : std::nullopt;
        if (other)
            members.known.push_back(node_of(*other->rank));
        else if (world_rank >= 0 && world_rank < end - first)
            members.known.push_back(first + world_rank);
        else
            ++members.unknown_count;
    }
    return members;
}

// Each world has its own id for a communicator that spans several. That of the lowest world stands for all.
CommKey Job::key_of(const Rank& rank, const Communicator& comm) const {
    CommKey key{rank.world, comm.id};
    if (!spanning_.empty())
        for (const auto& group : {comm.group, comm.remote_group})
            for (const mqdump_run& run : group ? std::span(group->runs()) : std::span<const mqdump_run>())
                if (const auto other =
                        run.first < 0 ? find_in_other_world(rank, comm, *group, run.start) : std::nullopt)
                    key = std::min(key, {other->rank->world, other->comm->id});
    return key;
}

}  // namespace mqdump
